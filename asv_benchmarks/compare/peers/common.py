"""What the peers' path functions lack: an intercept, and cross-validation on given folds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from ...problem import Problem


def with_intercept(problem: Problem, solve: Callable[..., np.ndarray]) -> tuple[Any, Any]:
    """Centre the data for ``solve(X, y, **centring)``, which returns (columns, alphas)."""
    X, y = problem.X, problem.y - problem.y.mean()
    means = np.asarray(X.mean(axis=0)).ravel()
    if sparse.issparse(X):
        coefs = solve(X, y, X_offset=means, X_scale=np.ones_like(means))
    else:
        coefs = solve(np.subtract(X, means, order="F"), y)
    return problem.y.mean() - means @ coefs, coefs.T


def cross_validate(path: Callable, problem: Problem, tol: float, way: str) -> np.ndarray:
    """The error curve of a path function. The folds and the full fit share all cores."""
    folds = np.array_split(np.arange(problem.shape[0]), problem.folds)
    fits = [delayed(_fold_errors)(path, problem, tol, way, fold) for fold in folds]
    _, *errors = Parallel(n_jobs=-1, mmap_mode="c")([delayed(path)(problem, tol, way), *fits])
    return np.mean(errors, axis=0)


def _fold_errors(path: Callable, problem: Problem, tol: float, way: str, fold: Any) -> np.ndarray:
    held = slice(fold[0], fold[-1] + 1)
    X, y = np.delete(problem.X, held, axis=0), np.delete(problem.y, held)
    intercepts, coefs = path(replace(problem, X=X, y=y, shape=X.shape).arranged(), tol, way)
    predictions = coefs @ problem.X[held].T + intercepts[:, None]
    return np.mean((predictions - problem.y[held]) ** 2, axis=1)
