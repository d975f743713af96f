"""`LogisticRegression`."""

from numbers import Real
from typing import Any, Self

import numpy as np

from fastreg._types import Array
from fastreg.data.dataset import Dataset, InMemory
from fastreg.data.rows import Rows
from fastreg.estimators.base import LinearClassifier
from fastreg.model.path import Path
from fastreg.solvers.settings import Settings


def total_weight(data: Dataset) -> float:
    """Σw, which turns C into alpha."""
    return _weight(data.rows) if isinstance(data, InMemory) else data.reduce(_weight)


def _weight(rows: Rows) -> float:
    return rows.weights.sum()


class Logistic(LinearClassifier):
    """A classifier whose penalty is stated as C = 1/(Σw·alpha)."""

    def _settings_at(self, Cs: Array, weight: float, **given: Any) -> Settings:
        for C in Cs.tolist():
            if not (isinstance(C, Real) and float(C) > 0):
                raise ValueError(f"C must be a number above 0, or inf for no penalty, not {C!r}")
        family = "multinomial" if len(self.classes_) > 2 else "binomial"
        weight = weight or 1.0  # the solver refuses a total of zero
        with np.errstate(over="ignore"):
            alphas = np.minimum(1 / weight / Cs.astype(float), np.finfo(float).max)
        return self._settings(family=family, alphas=alphas, **given)

    def _centred(self, coefs: Array, alphas: Any) -> Array:
        """Coefficients (..., classes, columns), less the classes' mean where nothing fixes it."""
        if coefs.shape[-2] == 1:
            return coefs
        settings, columns = self._settings(l1_ratio=0.0), (self.n_features_in_, self._names)
        is_free = (np.asarray(alphas)[..., None, None] == 0) | (settings.factors(*columns) == 0)
        is_free &= np.isinf(settings.box(*columns)).all(axis=0)
        return coefs - is_free * coefs.mean(axis=-2, keepdims=True)

    def _keep(self, path: Path, k: int) -> None:
        coefs = path.coefs[[k]].toarray().reshape(-1, self.n_features_in_)
        self.coef_ = self._centred(coefs, path.alphas[k])
        self.intercept_ = np.array(path.intercepts[k], ndmin=1)
        self._describe_path(path, k)


class LogisticRegression(Logistic):
    """Logistic regression, multinomial for more than two classes, with L1 and L2 penalties.

    Minimises ``C·Σ w·logloss + r·Σ|θ| + (1−r)/2·Σθ²``, where r is ``l1_ratio``.

    Parameters
    ----------
    C : float
        Smaller is a stronger penalty, and inf is none.
    l1_ratio : float
        The share of the penalty that is L1: 1 is the lasso and 0 is ridge.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by its class's. "balanced" gives classes equal totals.
    warm_start : bool
        Start from the last fit's coefficients.
    fit_intercept, standardize, penalty_factor, bounds, tol, max_iter, n_jobs
        As in `fit_path`.
    solver, dual, intercept_scaling, verbose, random_state
        Accepted as in scikit-learn, with no effect.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, columns) for two classes, or else (classes, columns)
        An unpenalised, unbounded column's coefficients sum to zero over the classes.
    intercept_ : ndarray of shape (1,) or (classes,)
    dual_gap_ : float
        A bound on the distance from the minimum, in the objective of `fit_path`.
    n_iter_ : ndarray of shape (1,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had names.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        class_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        warm_start: bool = False,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        solver: str = "lbfgs",
        dual: bool = False,
        intercept_scaling: float = 1.0,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.solver = solver
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to labels of any type."""
        data = self._weigh_classes(self._open(X, y, sample_weight, classify=True))
        settings = self._settings_at(np.array([self.C]), total_weight(data))
        path = self._solve(data, settings, self._warm_start())
        self._keep(path, 0)
        self.dual_gap_, self.n_iter_ = path.gaps[0] * path.null_objective, path.n_iter
        return self
