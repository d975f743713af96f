"""Small problems whose answers are known on paper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastreg import ConvergenceWarning, fit_path
from tests.oracle import T_Y, X1, X2, T
from tests.storages import STORAGES

L_X, L_Y = np.repeat([[0.0], [1.0]], 4, axis=0), [1, 0, 0, 0, 1, 1, 1, 0]


@pytest.fixture(params=["row-major", "column-major", "csc"])
def storage(request):
    return STORAGES[request.param]


def fit(X, y, alpha, **options):
    path = fit_path(X, y, alphas=[alpha], **{"tol": 1e-14} | options)
    return path.coefs.toarray()[0], path.intercepts[0]


def columns(*values):
    return np.column_stack(np.broadcast_arrays(*values))


CASES = {
    "least squares": (T, 0, {}, (3, -1), 10),
    "lasso": (T, 0.5, {}, (2.5, -0.5), 10),
    "lasso, mse": (T, 1, {"convention": "mse"}, (2.5, -0.5), 10),
    "elastic net": (T, 2, {"convention": "mse", "l1_ratio": 0.5}, (5 / 3, -1 / 3), 10),
    "at the top": (T, 3, {}, (0, 0), 10),
    "over the top": (T, 1e300, {}, (0, 0), 10),
    "timestamp": (columns(X1 + 1e9, X2), 0.5, {}, (2.5, -0.5), 10 - 2.5e9),
    "float32": (columns(X1 + 1e4, X2).astype("f4"), 0.5, {}, (2.5, -0.5), 10 - 2.5e4),
    "constant": (columns(X1, X2, 0.1), 0, {}, (3, -1, 0), 10),
    "constant, scaled": (columns(X1, X2, 0.1), 0.5, {"standardize": True}, (2.5, -0.5, 0), 10),
    "tiny": (columns(X1, X2 * 1e-12), 0.5, {"standardize": True}, (2.5, -0.5e12), 10),
    "own intercept": (columns(X1, X2, 2), 0, {"fit_intercept": False}, (3, -1, 5), 0),
    "near copies": (columns(X1, X1 + X2 / 100), 0, {}, (103, -100), 10),
    "unpenalised": (T, 2, {"penalty_factor": (1, 0)}, (1, -1), 10),
    "excluded": (T, 0.5, {"penalty_factor": (np.inf, 1)}, (0, -0.5), 10),
    "bounded": (columns(X1, X1 + X2), 0, {"bounds": (0, np.inf)}, (3, 0), 10),
    "forced from zero": (T, 5, {"bounds": ([1, -3], [4, -2])}, (1, -2), 10),
    "indicators": (T.clip(0), 0.25, {}, (5, -1), 8),
    "integers": (T.astype(int), 1, {"l1_ratio": 1}, (2, 0), 10),
    "offset": (T, 0.5, {"offset": 2 * X1 + 1}, (0.5, -0.5), 9),
}


@pytest.mark.parametrize("case", CASES)
def test_least_squares(case, storage, method):
    X, alpha, options, coef, intercept = CASES[case]
    assert_allclose(np.append(*fit(storage(X), T_Y, alpha, **options)), [*coef, intercept], 1e-7)


@pytest.mark.parametrize("name", STORAGES)
def test_every_storage_gives_the_exact_answer_at_the_default_tolerance(name):
    path = fit_path(STORAGES[name](T.clip(0)), T_Y, alphas=[0.25])
    assert_allclose([*path.coefs.toarray()[0], *path.intercepts], [5, -1, 8], rtol=1e-13)


def test_weights_are_repeated_rows(storage, method):
    counts = [3, 1, 1, 2]
    weighted = fit_path(storage(T), T_Y, sample_weight=counts, tol=1e-14)
    repeated = fit_path(storage(T.repeat(counts, axis=0)), T_Y.repeat(counts), tol=1e-14)
    assert weighted.alphas[0] == pytest.approx(18 / 7, rel=1e-14)
    assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-14)
    assert_allclose(weighted.coefs.toarray(), repeated.coefs.toarray(), atol=1e-10)


def test_a_row_without_weight_has_no_say(storage, method):
    X = np.vstack([[0, 1e6, 0], columns(X1 + 1e9, X2, 0.3)])
    coef, _ = fit(storage(X), [1e6, *T_Y], 0.5, sample_weight=[0, 1, 1, 1, 1], standardize=True)
    assert_allclose(coef, [2.5, -0.5, 0], rtol=1e-9)


def test_constant_y(storage, method):
    path = fit_path(storage(T), np.full(4, 0.1))
    assert path.coefs.nnz == 0 and path.converged.all()
    assert_array_equal(path.intercepts, 0.1)
    assert_array_equal(path.gaps, 0)
    assert np.isfinite(path.alphas).all() and (path.alphas > 0).all()


def test_copies_share_their_coefficient(storage, method):
    coef, _ = fit(storage(columns(X1, X1, X2)), T_Y, 0.5)
    assert_allclose([coef[0] + coef[1], coef[2]], [2.5, -0.5])


def test_columns_too_alike_for_their_gram_matrix_warn(storage, method):
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        path = fit_path(storage(columns(X1, X1 + 1e-9 * X2)), T_Y, alphas=[0], max_iter=100)
    assert not path.converged[0]


def test_logistic_without_a_penalty(storage):
    coef, intercept = fit(storage(L_X), L_Y, 0, family="binomial")
    assert_allclose([intercept, *coef], [-np.log(3), 2 * np.log(3)], rtol=1e-6)


def test_logistic_lasso_on_separable_classes(storage):
    coef, _ = fit(storage(-X1[:, None]), [0, 0, 1, 1], 0.1, family="binomial")
    assert coef == pytest.approx(np.log(9), rel=1e-7)  # the root of tol


@pytest.mark.parametrize(
    ("family", "x", "y"),
    [
        ("binomial", [-1, -1, 1, 1], [0, 0, 1, 1]),
        ("binomial", [-1, 0, 0, 1], [0, 0, 1, 1]),
        ("multinomial", [-1, -1, 0, 0, 1, 1], [0, 0, 1, 2, 1, 2]),
        ("poisson", [0, 0, 1, 1], [0, 0, 2, 5]),
    ],
)
def test_separation_is_named(family, x, y, storage):
    with pytest.warns(ConvergenceWarning, match="separation") as caught:
        path = fit_path(storage(np.array(x, float)[:, None]), y, family=family, alphas=[0])
    assert len(caught) == 1
    assert np.isfinite(path.coefs.data).all() and path.n_iter[0] < 100


def test_poisson_lasso(storage):
    X = storage(np.array([[0.0], [0], [1], [1]]))
    path = fit_path(X, [1, 3, 6, 10], family="poisson", alphas=[0.5], tol=1e-13)
    assert_allclose(path.predict(X)[:, 0], [3, 3, 7, 7], rtol=1e-9)


@pytest.mark.parametrize("size", [1e-9, 1e14])
def test_poisson_follows_the_size_of_the_counts(size):
    X = sparse.csr_array([[0.0], [0], [1], [1]])
    y = size * np.array([1, 3, 6, 10])
    path = fit_path(X, y, family="poisson", alphas=[0.5 * size], tol=1e-12)
    assert_allclose(path.predict(X)[:, 0], size * np.array([3, 3, 7, 7]), rtol=1e-8)


@pytest.mark.parametrize("margin", [40, 2000])
def test_an_offset_that_saturates_a_row_on_the_wrong_side(margin):
    X, y = np.vstack([L_X, [[0.0]]]), [*L_Y, 1]
    coef, intercept = fit(X, y, 0, family="binomial", offset=[0] * 8 + [-margin])
    assert_allclose([intercept, *coef], [0, np.log(3)], atol=1e-5)
