"""The elastic-net penalty inside a box, and the duality gap that it leads to.

Throughout, a variable's *pull* is the negative gradient of the loss along it.
"""

from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.kernels.jit import exact_kernel, kernel
from fastreg.kernels.shrink import shrink

# A pull that passes its threshold by less than this share is a tie, and the variable stays zero.
TIE = 1e-13


class Penalty(NamedTuple):
    """alpha·Σⱼ (l1ⱼ·|θⱼ| + l2ⱼ/2·θⱼ²), for lowerⱼ ≤ θⱼ ≤ upperⱼ."""

    l1: Array
    l2: Array
    lower: Array
    upper: Array


@exact_kernel
def term(penalty: Penalty, j: int, alpha: float) -> tuple[float, float, float, float]:
    """One variable's (l1, l2, lower, upper) at a given alpha."""
    return alpha * penalty.l1[j], alpha * penalty.l2[j], penalty.lower[j], penalty.upper[j]


@exact_kernel
def coordinate_minimum(
    coef: float, pull: float, curvature: float, l1: float, l2: float, lower: float, upper: float
) -> float:
    """The best value of one variable while the others stay: a soft-threshold, clipped."""
    if curvature + l2 <= 0 or (coef == 0 and abs(pull) <= l1 * (1 + TIE)):
        return coef
    return min(max(shrink(pull + curvature * coef, l1) / (curvature + l2), lower), upper)


@exact_kernel
def balanced_pull(
    coef: float, pull: float, l1: float, l2: float, lower: float, upper: float
) -> float:
    """The value nearest to ``pull`` at which ``coef`` would be optimal."""
    least = -np.inf if coef <= lower else l2 * coef + (l1 if coef > 0 else -l1)
    most = np.inf if coef >= upper else l2 * coef + (-l1 if coef < 0 else l1)
    return min(max(pull, least), most)


@kernel
def balance(coefs: Array, pulls: Array, penalty: Penalty, alpha: float, out: Array) -> None:
    """`balanced_pull` for every variable."""
    for j in range(len(coefs)):
        out[j] = balanced_pull(coefs[j], pulls[j], *term(penalty, j, alpha))


@kernel
def penalty_value(coefs: Array, penalty: Penalty, alpha: float) -> float:
    """The penalty itself."""
    total = 0.0
    for j in range(len(coefs)):
        total += (penalty.l1[j] + 0.5 * penalty.l2[j] * abs(coefs[j])) * abs(coefs[j])
    return alpha * total


@kernel
def secant_minimum(state: Array, change: Array, penalty: Penalty, alpha: float) -> float:
    """How many more times to apply the last ``change`` of a state, if pulls are linear along it.

    Each argument's rows are places and pulls, with any intercepts before the variables.
    """
    n_intercepts = state.shape[1] - len(penalty.l1)
    slope = curvature = 0.0
    for k in range(state.shape[1]):
        pull, step = state[1, k], change[0, k]
        curvature -= step * change[1, k]
        if k >= n_intercepts:
            own = term(penalty, k - n_intercepts, alpha)
            pull -= balanced_pull(state[0, k], pull, *own)
            curvature += own[1] * step * step
        slope += pull * step
    return min(max(slope / curvature, -0.5), 1.0) if curvature > 0 else 0.0


@exact_kernel
def _fenchel_gap(
    coef: float, pull: float, l1: float, l2: float, lower: float, upper: float
) -> float:
    """h(θ) + h*(pull) − pull·θ, where h is one variable's penalty and h* its conjugate."""
    excess = shrink(pull, l1)
    best = min(max(excess / l2 if excess != 0 else 0.0, lower), upper)
    if abs(best) == np.inf:
        return np.inf
    return (pull - 0.5 * l2 * (best + coef)) * (best - coef) - l1 * (abs(best) - abs(coef))


@exact_kernel
def duality_gap(
    coefs: Array,
    pulls: Array,
    norms: Array,
    penalty: Penalty,
    alpha: float,
    loss: float,
    spread: float,
    decrement: float,
    slack: float,
) -> float:
    """A bound on how far the objective is above its minimum.

    The dual point is s times the projected residual, whose product with column j is within
    ``slack·norms[j]`` of ``pulls[j]``. The gap is a sum of Fenchel gaps: one for each variable,
    and the loss's, which is at most (1−s)·loss + ν² and at most ((1−s)·√spread + ν)², where ν is
    the projection's Newton ``decrement``. The better of two values of s is used: 1, and the
    largest at which no pull exceeds what its penalty can hold.
    """
    feasible = 1.0
    for j in range(len(coefs)):
        l1, l2, lower, upper = term(penalty, j, alpha)
        up, down = slack * norms[j] + pulls[j], slack * norms[j] - pulls[j]
        hold = l1 + l2 * abs(coefs[j])
        pull = max(up if coefs[j] < upper else 0.0, down if coefs[j] > lower else 0.0)
        if pull * feasible > hold:
            feasible = hold / pull * (1 - 5e-16)
    best = np.inf
    for s in (feasible, 1.0):
        gap = (1 - s) * loss + decrement**2
        if spread < np.inf:
            gap = min(gap, ((1 - s) * np.sqrt(spread) + decrement) ** 2)
        for j in range(len(coefs)):
            if gap >= best:
                break
            own, doubt = term(penalty, j, alpha), slack * norms[j]
            gap += max(
                _fenchel_gap(coefs[j], s * (pulls[j] + doubt), *own),
                _fenchel_gap(coefs[j], s * (pulls[j] - doubt), *own),
            )
        best = min(best, gap)
    return max(best, 0.0)


@kernel
def estimate_gap(
    coefs: Array, excess: Array, diagonal: Array, penalty: Penalty, alpha: float, null: float
) -> float:
    """A quick guess at the gap, from each pull's ``excess`` over balance. It proves nothing."""
    worst = size = by_ridge = by_curvature = 0.0
    for j in range(len(coefs)):
        l1, l2 = alpha * penalty.l1[j], alpha * penalty.l2[j]
        size += l1 * abs(coefs[j])
        if excess[j] == 0:
            continue
        if l1 * l1 > 1e-14 * null * diagonal[j]:
            worst = max(worst, abs(excess[j]) / l1)
            by_ridge += excess[j] ** 2 / (2 * l2)
        else:
            by_curvature += excess[j] ** 2 / (2 * l2 + 1e-3 * diagonal[j])
    return by_curvature + min(worst * (size + worst * null), by_ridge)
