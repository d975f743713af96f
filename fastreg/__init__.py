"""Fast, certified Lasso, ElasticNet and Ridge."""

from importlib import import_module
from typing import Any

from fastreg.errors import ConvergenceWarning

__version__ = "0.1.0"

# Names that load on first use, because scikit-learn takes longer to import than all the rest.
_LAZY = {
    "BaggedElasticNet": "fastreg.estimators.bagging",
    "CrossValidation": "fastreg.selection.result",
    "ElasticNet": "fastreg.estimators.elastic_net",
    "ElasticNetCV": "fastreg.estimators.elastic_net_cv",
    "GradientDescentClassifier": "fastreg.estimators.gradient_descent",
    "GradientDescentRegressor": "fastreg.estimators.gradient_descent",
    "Lasso": "fastreg.estimators.elastic_net",
    "LassoCV": "fastreg.estimators.elastic_net_cv",
    "LogisticRegression": "fastreg.estimators.logistic",
    "LogisticRegressionCV": "fastreg.estimators.logistic_cv",
    "Model": "fastreg.model.model",
    "Moments": "fastreg.data.moments",
    "Path": "fastreg.model.path",
    "PoissonRegressor": "fastreg.estimators.poisson",
    "connect": "fastreg.data.cluster",
    "cv_path": "fastreg.selection.cv",
    "Ridge": "fastreg.estimators.ridge",
    "RidgeCV": "fastreg.estimators.ridge_cv",
    "diagnose": "fastreg.advice.diagnosis",
    "fit_path": "fastreg.model.fit",
    "load_model": "fastreg.model.file",
    "norm": "fastreg.model.formulas",
    "objective": "fastreg.model.formulas",
    "recommend": "fastreg.advice.recommendation",
    "soft_threshold": "fastreg.model.formulas",
    "split": "fastreg.selection.splitting",
    "save_model": "fastreg.model.file",
    "scan": "fastreg.data.tables.scan",
}
_LAZY_MODULES = ("optim", "plot")

__all__ = ["ConvergenceWarning", *_LAZY]


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"fastreg.{name}")
    if name in _LAZY:
        globals()[name] = getattr(import_module(_LAZY[name]), name)
        return globals()[name]
    raise AttributeError(f"module 'fastreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY_MODULES})
