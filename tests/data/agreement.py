"""One problem for each family, and what it means for two storages to give the same answer."""

import numpy as np
from numpy.testing import assert_allclose

FAMILIES = ["gaussian", "binomial", "multinomial", "poisson"]
ROWS = 240
RAGGED = (0, 1, 70, 0, 0, 9, 160, 0)
FOLDS = {"cv": 3, "shuffle": True, "random_state": 5, "alphas": 5, "eps": 0.05, "tol": 1e-13}


def problem(family, columns=6):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(ROWS, columns))
    eta = X[:, 0] - X[:, 1] / 2 + rng.normal(size=ROWS) / 2
    y = {
        "gaussian": eta,
        "binomial": np.where(eta > 0, "yes", "no"),
        "multinomial": np.digitize(eta, [-0.5, 0.7]),
        "poisson": rng.poisson(np.exp(eta / 2)),
    }[family]
    return X + 3, y, rng.uniform(0.5, 2, ROWS)


def assert_same(found, expected):
    """Other folds would move the errors by a tenth, not by a millionth."""
    assert_allclose(found.alphas, expected.alphas, rtol=1e-9)
    assert_allclose(found.errors, expected.errors, rtol=1e-6)
    assert_allclose(found.path.coefs.toarray(), expected.path.coefs.toarray(), atol=2e-6)
    assert_allclose(found.path.intercepts, expected.path.intercepts, atol=2e-5)
    assert np.array_equal(found.path.classes, expected.path.classes)
    assert found.path.rows == expected.path.rows and found.path.converged.all()
