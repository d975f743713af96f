import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg
from fastreg import ElasticNet, Lasso
from tests.oracle import T_Y, T, make_data


@parametrize_with_checks([Lasso(), ElasticNet()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "coef"),
    [
        (Lasso(0), (3, -1)),
        (Lasso(0.5), (2.5, -0.5)),
        (Lasso(1, convention="mse"), (2.5, -0.5)),
        (ElasticNet(2, l1_ratio=0.5, convention="mse"), (5 / 3, -1 / 3)),
        (ElasticNet(1, l1_ratio=1), (2, 0)),
        (Lasso(3), (0, 0)),
        (Lasso(2, penalty_factor=(1, 0)), (1, -1)),
        (Lasso(0.5, positive=True, bounds=(None, 2)), (2, 0)),
    ],
)
def test_exact_answers(estimator, coef):
    estimator.fit(T.astype(int), T_Y)
    assert_allclose(estimator.coef_, coef, rtol=1e-12)
    assert estimator.intercept_ == pytest.approx(10)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
def test_same_model_and_shapes_as_scikit_learn(storage, targets, options, rng):
    X, y = make_data(60, 8)
    y = np.multiply.outer(y, rng.standard_normal(targets))
    weights = rng.random(60)
    ours = ElasticNet(0.02, tol=1e-13, **options).fit(storage(X), y, weights)
    theirs = linear_model.ElasticNet(0.02, tol=1e-13, max_iter=10**5, **options).fit(X, y, weights)
    for name in ("coef_", "intercept_", "dual_gap_", "n_iter_", "sparse_coef_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.predict(storage(X)), theirs.predict(X), atol=1e-8, strict=True)


def test_grid_search_over_a_pipeline_picks_what_scikit_learn_picks():
    X, y = make_data(80, 30)
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), lasso), {"lasso__alpha": [1, 0.1, 0.01]})
        for lasso in (Lasso(), linear_model.Lasso(tol=1e-12))
    )
    assert ours.fit(X, y).best_params_ == theirs.fit(X, y).best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_warm_start_saves_iterations_and_never_changes_the_answer():
    X, y = make_data(50, 400, correlation=0.9)
    cold = Lasso(0.01).fit(X, y)
    warm = Lasso(0.0101, warm_start=True).fit(X, y).set_params(alpha=0.01).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert_allclose(warm.coef_, cold.coef_, atol=1e-8)
    warm.coef_ = np.full(400, 1e12)
    assert_allclose(warm.fit(X, y).coef_, cold.coef_, atol=1e-8)


def test_the_warning_is_fastregs_and_scikit_learns():
    X, y = make_data(50, 400, correlation=0.99)
    with pytest.warns(exceptions.ConvergenceWarning, match="max_iter") as caught:
        Lasso(1e-4, max_iter=1).fit(X, y)
    assert [issubclass(w.category, fastreg.ConvergenceWarning) for w in caught] == [True]


def test_errors_name_a_tables_column():
    table = pd.DataFrame(T, columns=["age", "dose"])
    model = Lasso(0.5).fit(table, T_Y)
    table.loc[2, "dose"] = np.nan
    for call in (model.predict, lambda X: Lasso().fit(X, T_Y)):
        with pytest.raises(ValueError, match="NaN in row 2, column 'dose'"):
            call(table)


def test_a_saved_estimator_predicts_alike(tmp_path):
    table = pd.DataFrame(T, columns=["age", "dose"])
    model = Lasso(1, convention="mse").fit(table, T_Y)
    fastreg.save_model(model, tmp_path / "model.json")
    loaded = fastreg.load_model(tmp_path / "model.json")
    assert (loaded.alpha, loaded.convention, loaded.rows) == (1, "mse", 4)
    assert_allclose(loaded.predict(table[["dose", "age"]]), model.predict(table))


def test_the_published_prostate_lasso(public_data):
    table = pd.read_csv(public_data / "prostate.csv")
    published = pd.read_csv(public_data / "prostate_table_3_3.csv", index_col=0)["Lasso"]
    X = table.drop(columns=["id", "train", "lpsa"])
    X, train = (X - X.mean()) / X.std(), table["train"] == "T"
    model = Lasso(0.2092, standardize=True).fit(X[train], table["lpsa"][train])
    assert_allclose([model.intercept_, *model.coef_], published[:9].fillna(0), atol=5e-4)
