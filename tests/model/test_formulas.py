from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastreg import fit_path, norm, objective, soft_threshold
from tests.oracle import T_Y, Oracle, T, make_data


@given(st.lists(st.floats(-1e300, 1e300), max_size=20), st.sampled_from([1, 1.5, 2, 7, 400]))
def test_norm_matches_exact_arithmetic(values, p):
    total = sum((abs(Decimal(value)) ** Decimal(p) for value in values), Decimal(0))
    assert norm(values, p) == pytest.approx(float(total ** (1 / Decimal(p))), 1e-13, 1e-320)


def test_norm_at_its_edges():
    assert [norm([[3, 0], [-4, 0]], p) for p in (0, 1, 2, np.inf)] == [2, 7, 5, 4]
    assert norm(np.full(4, 3e38, "f4")) == pytest.approx(6e38)
    assert norm([1, -np.inf]) == np.inf
    assert all(np.isnan(norm([1, np.nan, 2], p)) for p in (0, 1, 2, np.inf))
    with pytest.raises(ValueError, match="p must be"):
        norm([1], 0.5)


def test_soft_threshold(rng):
    x, t = rng.standard_normal((4, 5)), rng.random(5)
    assert_array_equal(soft_threshold(x, t), np.sign(x) * np.maximum(abs(x) - t, 0))
    assert soft_threshold(-3, 1) == -2 and np.isnan(soft_threshold(np.nan, 1))
    assert soft_threshold(x.astype("f4"), 0.5).dtype == np.float32
    with pytest.raises(ValueError, match="negative"):
        soft_threshold(x, -1)


def test_objective_in_both_conventions():
    arguments = T, T_Y, [2.5, -0.5], 10
    assert objective(*arguments, alpha=1, l1_ratio=1) == 0.375 + 3
    assert objective(*arguments, alpha=2, l1_ratio=0.5, convention="mse") == 0.75 + 3 + 3.25
    with pytest.raises(ValueError, match="coef has shape"):
        objective(T, T_Y, [1, 2, 3], 0, alpha=1, l1_ratio=1)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "poisson"])
def test_objective_of_every_family(family):
    X, y = make_data(300, 6, family, density=0.5)
    path = fit_path(X, y, family=family, alphas=[0.01], l1_ratio=0.5)
    model = path.model(0.01)
    value = objective(X, y, model.coef, model.intercept, alpha=0.01, l1_ratio=0.5, family=family)
    assert_allclose(value, Oracle(X, y, family, 0.5).objectives(path), rtol=1e-13)


@pytest.mark.parametrize(
    ("family", "x", "y", "coef", "value"),
    [
        ("poisson", 1, 0, 1, np.e + 1),
        ("poisson", 1, 1, 400, np.exp(400)),
        ("binomial", 1, 1, 1, np.log1p(1 / np.e) + 1),
        ("binomial", 1, False, 1, np.log1p(np.e) + 1),
        ("gaussian", 1e-200, 1, 1e200, 1e200),
        ("gaussian", 1, 1, 1e200, np.inf),
    ],
)
def test_objective_of_one_row_and_of_huge_coefficients(family, x, y, coef, value):
    found = objective([[x]], [y], [coef], 0, alpha=1, l1_ratio=1, family=family)
    assert found == pytest.approx(value, rel=1e-13)
