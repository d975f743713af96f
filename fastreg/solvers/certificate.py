"""Proof of how close a point is to the optimum. docs/convergence.md derives the bound."""

from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import Penalty, balance, duality_gap, penalty_value
from fastreg.solvers.point import Point, Subproblem

# Beyond this many pinned variables the projection costs more than the fit.
MAX_PINNED = 2048
EPSILON = np.finfo(float).eps


class Certificate(NamedTuple):
    """What is proved about a point.

    Attributes
    ----------
    gap : float
        A true bound on the objective's distance from its minimum; inf if there is none.
    error : float
        What is compared with the tolerance: the gap, unless too many variables are pinned.
    slack : float
        The projection changes a pull by at most this times its column's norm.
    decrement : float
        The projection's Newton decrement.
    is_short : bool
        Whether the projection is a step short enough to leave every mean in its range.
    """

    objective: float
    gap: float
    error: float
    slack: float = 0.0
    decrement: float = 0.0
    is_short: bool = True


class Outsiders(NamedTuple):
    """Variables outside the working set whose pull may exceed their threshold."""

    pulls: Array
    norms: Array
    penalty: Penalty


def certify(point: Point, sub: Subproblem, outsiders: Outsiders | None = None) -> Certificate:
    """Bound the point's error, given that no variable outside ``sub`` and ``outsiders`` pulls."""
    alpha, coefs, pulls = point.alpha, point.coefs, point.pulls
    norms, penalty, pinned = sub.norms, sub.penalty, point.pinned
    objective = point.loss + penalty_value(coefs, penalty, alpha)
    excess, unproved = point.intercept_pulls, 0.0
    if len(pinned):
        balanced = np.empty(len(coefs))
        balance(coefs, pulls, penalty, alpha, balanced)
        excess = np.concatenate([excess, (pulls - balanced)[pinned]])
        # Projection gives these variables exactly their balanced pulls.
        pulls, norms = pulls.copy(), norms.copy()
        pulls[pinned], norms[pinned] = balanced[pinned], 0.0
    if len(pinned) > MAX_PINNED:
        scaled = excess / np.append(np.ones(len(point.intercepts)), sub.norms[pinned])
        unproved, decrement, is_short = 100 * float(scaled @ scaled) / sub.stiffness, 0.0, True
    else:
        decrement, is_short = _project(point, excess, sub)
    if decrement == np.inf or not is_short:  # the loss is never negative, so this much is known
        return Certificate(objective, objective, objective, 0.0, decrement, is_short)
    if outsiders is not None:
        coefs = np.append(coefs, np.zeros(len(outsiders.pulls)))
        pulls, norms = np.append(pulls, outsiders.pulls), np.append(norms, outsiders.norms)
        penalty = Penalty(*map(np.append, penalty, outsiders.penalty))
    slack = decrement * point.steepest**0.5
    gap = duality_gap(
        coefs, pulls, norms, penalty, alpha, point.loss, point.spread, decrement, slack
    )
    error = min(gap + unproved, objective)
    gap = np.inf if len(pinned) > MAX_PINNED and error < objective else error
    return Certificate(objective, gap, error, slack, decrement)


def _project(point: Point, excess: Array, sub: Subproblem) -> tuple[float, bool]:
    """The Newton step that balances the intercepts and pinned variables.

    Returns its decrement √(excess′·H⁻¹·excess), and whether it moves no row's η by more than ½.
    """
    if not len(excess):
        return 0.0, True
    if len(excess) == 1 and not len(point.pinned):
        pull, curvature = abs(float(excess[0])), float(point.pinned_hessian[0, 0])
        return pull / curvature**0.5, pull <= 0.5 * curvature
    scales = np.append(np.ones(len(point.intercepts)), sub.norms[point.pinned])
    values, vectors = np.linalg.eigh(point.pinned_hessian / np.outer(scales, scales))
    along = (excess / scales) @ vectors
    size = np.abs(point.coefs) @ sub.norms + np.abs(point.intercepts).sum()
    rounding = EPSILON * (np.sqrt(2 * sub.null * sub.stiffness) + point.steepest * size)
    is_flat = values <= 4 * EPSILON * len(values) * values[-1]
    if (np.abs(along[is_flat]) > 100 * rounding * np.sqrt(len(values))).any():
        return np.inf, True  # the loss slopes where its curvature is lost in rounding
    values, vectors, along = values[~is_flat], vectors[:, ~is_flat], along[~is_flat]
    if not len(point.pinned_reach):  # pulls from moments hide their rounding, so allow for it
        return float(np.sqrt((np.abs(along) + rounding) ** 2 @ (1 / values))), True
    step = vectors @ (along / values) / scales
    return float(np.sqrt(along**2 @ (1 / values))), bool(np.abs(step) @ point.pinned_reach <= 0.5)
