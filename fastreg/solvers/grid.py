"""The alphas of a path, when the user gives only their number."""

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import Penalty
from fastreg.solvers.problem import Fit, Problem
from fastreg.solvers.ridge.grid import ridge_alphas


def choose_alphas(problem: Problem) -> tuple[Array, Fit | None]:
    """The descending alphas, and the fit at infinite alpha if finding them took one."""
    settings = problem.settings
    if not isinstance(settings.alphas, int):
        return settings.alphas, None
    if settings.l1_ratio == 0:
        return ridge_alphas(problem.system, settings.alphas, settings.eps), None
    is_wide = problem.n_columns > problem.n_rows
    top, start = _largest_useful_alpha(problem)
    eps = settings.eps or (1e-2 if is_wide else 1e-3)
    return top * eps ** np.linspace(0, 1, settings.alphas), start


def _largest_useful_alpha(problem: Problem) -> tuple[float, Fit | None]:
    """The smallest alpha that holds every penalised coefficient at zero, or its nearest bound."""
    l1, l2, lower, upper = problem.penalty
    loss, start = problem.loss, None
    rest = np.clip(0.0, lower, upper)
    is_free = (l1 + l2 == 0) & (lower < upper)
    pulls = loss.null.all_pulls
    if is_free.any() or rest.any():
        nothing = np.zeros(len(l1))
        frozen = Penalty(
            nothing, nothing, np.where(is_free, lower, rest), np.where(is_free, upper, rest)
        )
        (points,) = problem.solver(frozen, tol=1e-18).solve(np.ones(1))
        pulls, start = loss.all_pulls(points), next(problem.finish(points))
    assert pulls is not None
    outward = np.maximum(pulls[0] * (upper > rest), -pulls[0] * (lower < rest))
    # Pulls at the level of rounding, as when y is constant, set no scale.
    outward[outward <= 1e-14 * loss.norms * np.sqrt(loss.null_loss * loss.stiffness)] = 0
    hold = l1 + l2 * np.abs(rest)
    return float(np.divide(outward, hold, np.zeros(len(l1)), where=hold > 0).max()) or 1.0, start
