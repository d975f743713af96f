import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastreg import Ridge, RidgeCV
from tests.oracle import T_Y, X1, X2, T, make_data
from tests.ridge_oracle import IN_MEMORY, ridge_answer

every_storage = pytest.mark.parametrize("store", IN_MEMORY.values(), ids=IN_MEMORY)
every_shape = pytest.mark.parametrize("shape", [(25, 5), (12, 11), (12, 20), (12, 110)])


def refit_errors(X, y, alphas, weights, convention="sklearn", **options):
    errors = []
    for i in np.flatnonzero(weights):
        rest = weights * (np.arange(len(y)) != i)
        unit = rest.sum() if convention == "sklearn" else 2
        fits = [ridge_answer(X, y, a / unit, sample_weight=rest, **options) for a in alphas]
        errors.append([(y[i] - X[i] @ coef - intercept) ** 2 for coef, intercept in fits])
    return np.transpose(errors)


@parametrize_with_checks([RidgeCV()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@every_storage
@pytest.mark.parametrize("X", [T, np.c_[X1 + 1e9, X2], np.c_[T, np.ones(4)]])
def test_the_small_exact_case(store, X):
    model = RidgeCV([0, 1e-15, 4]).fit(store(X), T_Y)
    assert_allclose(model.mse_path_.mean(axis=1), [4, 4, 11])
    assert model.alpha_ == 1e-15  # a tie


@every_storage
@every_shape
@pytest.mark.parametrize("convention", ["sklearn", "mse"])
@pytest.mark.parametrize("variant", ["plain", "no intercept", "factors"])
def test_leave_one_out_equals_refitting(store, shape, convention, variant, rng):
    X, y = make_data(*shape)
    alphas, weights = [1e-3, 50, 0.5], np.arange(len(y)) % 5 * 0.7
    options = {"convention": convention, "fit_intercept": variant != "no intercept"}
    if variant == "factors":
        options["penalty_factor"] = np.append([0, np.inf], rng.uniform(0.5, 2, shape[1] - 2))
    model = RidgeCV(alphas, **options).fit(store(X), y, weights)
    assert_allclose(model.mse_path_, refit_errors(X, y, alphas, weights, **options), rtol=1e-7)
    assert_allclose(model.coef_, Ridge(model.alpha_, **options).fit(X, y, weights).coef_)


@every_storage
@every_shape
@pytest.mark.parametrize("flaw", [None, "lone row", "repeated row", "repeated column"])
def test_leave_one_out_holds_down_to_alpha_zero(store, shape, flaw):
    X, y = make_data(*shape)
    if flaw == "lone row":
        X[:, 0] = np.arange(len(y)) == 3
    elif flaw == "repeated row":
        X[1] = X[0]
    elif flaw == "repeated column":
        X[:, 1] = X[:, 0]
    expected = refit_errors(X, y, [0, 1e-5, 1], np.ones(len(y)))
    assert_allclose(RidgeCV([0, 1e-5, 1]).fit(store(X), y).mse_path_, expected, rtol=1e-7)


@every_shape
def test_standardised_leave_one_out_keeps_the_whole_scales(shape, rng):
    X, y = make_data(*shape)
    X *= 10 ** rng.uniform(-6, 6, shape[1])
    expected = RidgeCV().fit(X / X.std(axis=0), y).mse_path_
    assert_allclose(RidgeCV(standardize=True).fit(X, y).mse_path_, expected)


def test_many_blocks_of_rows_fill_their_own_places():
    X, y = make_data(9000, 40)
    ours, theirs = (m(store_cv_results=True).fit(X, y) for m in (RidgeCV, linear_model.RidgeCV))
    assert_allclose(ours.cv_results_, theirs.cv_results_, atol=1e-9)


@pytest.mark.parametrize("shape", [(30, 5), (18, 40)])
@pytest.mark.parametrize("y_shape", [(), (1,), (3,)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(
    "options",
    [{"store_cv_results": True}, {"alpha_per_target": True}, {"cv": 3}, {"cv": KFold(2)}],
)
def test_attributes_match_scikit_learn(shape, y_shape, scoring, options, rng):
    X = make_data(*shape)[0]
    y = X[:, :3] @ rng.normal(size=(3, *y_shape)) + rng.normal(size=(len(X), *y_shape))
    weights, alphas = rng.uniform(0.5, 2, len(X)), [3, 0.1, 100, 20]
    ours = RidgeCV(alphas, scoring=scoring, **options).fit(X, y, weights)
    if not y_shape:  # scikit-learn fails on alpha_per_target with a scorer and a 1-D y
        options = options | {"alpha_per_target": False}
    theirs = linear_model.RidgeCV(alphas, scoring=scoring, **options).fit(X, y, weights)
    for name in ("alpha_", "best_score_", "coef_", "intercept_", "cv_results_"):
        if hasattr(theirs, name):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    assert ours.coef_.shape == theirs.coef_.shape


@pytest.mark.parametrize("convention", ["sklearn", "mse"])
def test_folds_of_one_row_agree_with_the_closed_form(convention):
    X, y = make_data(15, 4)
    exact, folded = (
        RidgeCV(cv=cv, convention=convention).fit(X, y) for cv in (None, LeaveOneOut())
    )
    assert_allclose(folded.mse_path_, exact.mse_path_)
    assert folded.alpha_ == exact.alpha_


def test_groups_are_left_out_together():
    X, y = make_data(12, 3)
    grouped = RidgeCV().fit(X, y, groups=np.arange(12) // 4)
    assert_allclose(grouped.mse_path_, RidgeCV(cv=3).fit(X, y).mse_path_)


def test_its_own_grid_warns_at_the_weak_end():
    X, y = make_data(40, 20)
    model = RidgeCV(None).fit(X, y)
    assert model.alphas_[0] > model.alpha_ > model.alphas_[-1]
    with pytest.warns(UserWarning, match="smallest of the grid"):
        RidgeCV(None).fit(X, X[:, 0])


@pytest.mark.parametrize("shape", [(12, 3), (12, 20)])
def test_a_row_that_alone_decides_an_unpenalised_column_is_named(shape):
    X, y = make_data(*shape)
    X[:, 0] = np.arange(12) == 7
    with pytest.raises(ValueError, match="row 7 alone"):
        RidgeCV(penalty_factor=np.arange(shape[1])).fit(X, y)


@pytest.mark.parametrize("alphas", [[], [1, -1], [np.inf], [[1.0]]])
def test_bad_alphas_are_refused(alphas):
    with pytest.raises(ValueError, match="alphas must be"):
        RidgeCV(alphas).fit(T, T_Y)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_callable_scorer_sees_each_folds_model_and_rows(store):
    X, y = make_data(30, 4)

    def scorer(model, rows, truth):
        emphasis = np.abs(rows @ np.arange(4))
        return -np.mean(emphasis * (model.predict(rows) - truth) ** 2) - np.abs(model.coef_).sum()

    options = {"alphas": [1, 100, 10], "cv": 3, "scoring": scorer}
    ours, theirs = RidgeCV(**options).fit(store(X), y), linear_model.RidgeCV(**options).fit(X, y)
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])
