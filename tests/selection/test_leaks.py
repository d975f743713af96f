import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastreg import cv_path
from fastreg.data.dataset import InMemory
from fastreg.selection.validator import CrossValidator
from fastreg.solvers.settings import Settings
from tests.oracle import make_data

ROWS, COLUMNS, HELD = 60, 900, 15
ALPHAS = np.geomspace(0.5, 0.01, 30)


def first_fold(X, y, alphas=ALPHAS, family="gaussian", **options):
    """The coefficients that are fitted without the first rows."""
    data = InMemory.of(X, y, None, None, family != "gaussian", 1)
    pair = np.arange(HELD, ROWS), np.arange(HELD)
    coefs = np.zeros((len(alphas), X.shape[1]))

    def observe(fold, mix, fits):
        for row, fit in zip(coefs, fits, strict=True):
            row[fit.variables] = fit.coefs

    settings = Settings(alphas=alphas, family=family, **options)
    CrossValidator(data, settings, cv=[pair]).run(observe=observe)
    return coefs


def with_other_validation_rows(X):
    return np.vstack([make_data(HELD, X.shape[1], seed=99)[0], X[HELD:]])


def test_wide_folds_match_a_loop_of_scikit_learn():
    X, y = make_data(ROWS, COLUMNS)
    cv = cv_path(X, y, cv=3, alphas=ALPHAS, standardize=True)
    for errors, (train, test) in zip(cv.errors.T, KFold(3).split(X), strict=True):
        for error, alpha in zip(errors[::7], ALPHAS[::7], strict=True):
            lasso = make_pipeline(StandardScaler(), Lasso(alpha, tol=1e-11, max_iter=10**6))
            misses = lasso.fit(X[train], y[train]).predict(X[test]) - y[test]
            assert error == pytest.approx(np.mean(misses**2), rel=1e-7)


@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 0.5}, {"family": "binomial"}, {"tol": 1e-3}, {"alphas": ALPHAS * 1e-7}],
    ids=["lasso", "ridge term", "likelihood", "loose tolerance", "tiny alphas"],
)
def test_validation_rows_change_no_digit_of_a_wide_fold(options):
    X, y = make_data(ROWS, COLUMNS, options.get("family", "gaussian"))
    changed = first_fold(with_other_validation_rows(X), y, **options)
    assert_array_equal(changed, first_fold(X, y, **options))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-2.54, 30)])
def test_validation_rows_never_choose_between_twin_columns(scale, shift, dtype):
    X, y = make_data(ROWS, COLUMNS // 2)
    spoiled = with_other_validation_rows(X)
    first_is_better = np.hstack([X, scale * spoiled + shift]).astype(dtype)
    second_is_better = np.hstack([spoiled, scale * X + shift]).astype(dtype)
    assert_array_equal(
        first_fold(first_is_better, y, standardize=True),
        first_fold(second_is_better, y, standardize=True),
    )
