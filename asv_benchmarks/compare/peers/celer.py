"""celer's calls. Its logistic regression has no intercept, so it races least squares only."""

from functools import partial
from typing import Any

import celer
import numpy as np

from ...problem import Problem
from .common import cross_validate, with_intercept

VERSION = celer.__version__


def path(problem: Problem, tol: float, way: str) -> tuple[Any, Any]:
    """`celer_path` on centred data, pruning its working sets as celer's estimators do."""

    def solve(X: Any, y: np.ndarray, **centring: np.ndarray) -> np.ndarray:
        options = {"alphas": problem.alphas, "l1_ratio": problem.l1_ratio, "tol": tol}
        return celer.celer_path(X, y, "lasso", max_iter=1000, prune=True, **options, **centring)[1]

    return with_intercept(problem, solve)


cv = partial(cross_validate, path)
