"""--model auto and --test-size, and the scoring behind them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import fastreg
from fastreg.cli import evaluation
from fastreg.data.dataset import InMemory
from fastreg.selection.dealing import Holdout
from fastreg.solvers.settings import Settings

FAMILIES = ["gaussian", "binomial", "multinomial", "poisson"]


def problem(rng, family, n=120):
    X, classify = rng.normal(size=(n, 3)), "nomial" in family
    y = rng.poisson(np.exp(0.6 * X[:, 0])).clip(0, {"binomial": 1, "multinomial": 2}.get(family))
    weights = rng.uniform(0.5, 2, n)
    offset = None if family == "multinomial" else 0.2 * rng.normal(size=n)
    return X, y, weights, offset, InMemory.of(X, y, weights, offset, classify, 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_test_error_is_scikit_learns(family, rng):
    X, y, weights, offset, data = problem(rng, family)
    model = fastreg.fit_path(data, family=family, alphas=[0.02]).model(0.02)
    found, predicted = evaluation.on_test_rows(model, data), model.predict(X, offset)
    if model.classes is None:
        power = int(family == "poisson")
        error = metrics.mean_tweedie_deviance(y, predicted, sample_weight=weights, power=power)
    else:
        error = 2 * metrics.log_loss(y, model.predict_proba(X, offset), sample_weight=weights)
        expected = metrics.confusion_matrix(y, predicted, sample_weight=weights)
        assert_allclose(found.confusion, expected)
    assert_allclose(found.error, error)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_row_is_predicted_by_the_fold_that_left_it_out(family, rng):
    X, y, _, offset, _ = problem(rng, family)
    data = InMemory.of(X, y, None, offset, "nomial" in family, 1)
    folds = {"cv": 4, "shuffle": True, "random_state": 3}
    found = evaluation.across_folds(data, Settings(family=family, alphas=[0.02]), folds)
    cv = fastreg.cv_path(data, family=family, alphas=[0.02], **folds)
    assert_allclose(found.error, cv.mean[0])


def test_test_rows_change_nothing_but_the_test_error(run, shop):
    data = InMemory.of(shop[["size"]], shop.price, None, None, False, 1)
    is_test = Holdout.of(data, 0.2, 5).sides(data)[1].rows.weights > 0
    line = "fit shop.csv --target price --test-size 0.2 --seed 5 --json --out m.json"
    first = run(line).model
    errors = (fastreg.load_model("m.json").predict(shop) - shop.price)[is_test] ** 2
    details = first["details"]
    assert (first["rows"], details["test_rows"]) == (120, 30)
    assert_allclose([details["test_error"], details["test_se"]], [errors.mean(), stats.sem(errors)])
    shop.loc[is_test, ["size", "price"]] *= 50
    shop.drop(columns="tier").to_csv("shop.csv", index=False)
    second = run(line).model
    assert second["details"]["test_error"] > 100 * details["test_error"]
    assert_allclose([second["alpha"], second["l1_ratio"]], [first["alpha"], first["l1_ratio"]])
    assert second["coef"] == pytest.approx(first["coef"])


def test_there_may_be_a_fold_for_each_row_that_is_not_set_aside(run, shop):
    line = "fit shop.csv --target price --test-size 0.8 --alpha 1 --json --cv"
    folds, loo = (run(line, cv).model["details"]["cv_error"] for cv in (30, "loo"))
    assert_allclose(folds, loo)


def test_a_test_error_that_overflows_is_shown(run, rng):
    x = rng.normal(size=60)
    y = rng.poisson(np.exp(x))
    data = InMemory.of(x[:, None], y, None, None, False, 1)
    x[Holdout.of(data, 0.2, 0).sides(data)[1].rows.weights.argmax()] = 1e5
    pd.DataFrame({"x": x, "y": y}).to_csv("a.csv", index=False)
    result = run(
        "fit a.csv --target y --family poisson --alpha 0.1 --test-size 0.2 --report r.html"
    )
    assert "test error infinite" in " ".join(result.out.split())
    assert "warning" not in result.err


@pytest.mark.parametrize("unit", [1e3, 1e8])
def test_a_named_mix_finds_its_alpha_in_any_units(unit, run, shop):
    shop.assign(price=shop.price * unit).to_csv("a.csv", index=False)
    line = "fit a.csv --target price --ignore tier --json --model"
    net, lasso = (run(line, name).model["details"] for name in ("elasticnet", "lasso"))
    assert net["cv_error"] == pytest.approx(lasso["cv_error"], rel=0.05)


@pytest.mark.parametrize(("n_true", "is_ridge"), [(2, False), (20, True)])
def test_auto_is_the_default_and_gives_its_reasons(n_true, is_ridge, run, rng):
    X = pd.DataFrame(rng.normal(size=(200, 20))).add_prefix("c")
    X.assign(y=X.iloc[:, :n_true].sum(axis=1) + rng.normal(size=200)).to_csv("a.csv", index=False)
    model = run("fit a.csv --target y --json").model
    assert (model["l1_ratio"] == 0) == is_ridge
    shown = " ".join(run("fit a.csv --target y --model auto").out.split())
    assert " ".join(model["details"]["reasons"]) in shown
    assert run("fit a.csv --target y --rule 1se --json").model["alpha"] > model["alpha"]


def test_a_rule_beside_a_given_alpha_is_noted(run, shop):
    result = run("fit shop.csv --target price --alpha 0.1 --rule 1se --json")
    assert "--rule 1se has no effect" in result.err
    assert result.model["alpha"] == 0.1


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--test-size 1", 2, "between 0 and 1"),
        ("--test-size 1e-9", 1, "leaves no row of 150 to test"),
        ("--test-size 0.9999", 1, "leaves no row of 150 to fit"),
        ("--model auto --l1-ratio 0.5", 2, "needs --model elasticnet"),
    ],
)
def test_mistakes(flags, status, message, run, shop):
    assert message in run(f"fit shop.csv --target price {flags}", status=status).err
