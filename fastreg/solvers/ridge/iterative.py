"""Conjugate gradients and accelerated gradient descent, which only multiply by X or by G."""

import numpy as np

from fastreg._types import Array
from fastreg.kernels.linear_steps import Search, run, step
from fastreg.solvers.ridge.system import System
from fastreg.solvers.ridge.tasks import Solutions, Tasks
from fastreg.threads import stop_if_abandoned

# Multiplications in one kernel call, so that Ctrl-C is seen.
CALL_WORK = 10**8
# Without a penalty, a slope relative to its column and to y must fall to tol, but not below this.
SMALLEST_SLOPE = 1e-10


def iterate(system: System, tasks: Tasks, method: str) -> Solutions:
    """Solve each task in turn, from the solution before it if that has the same target."""
    coefs = np.zeros((len(tasks.alphas), len(system.l2)))
    results = []
    for k, (alpha, target) in enumerate(zip(*tasks, strict=True)):
        if k and target == tasks.targets[k - 1]:
            coefs[k] = coefs[k - 1]
        results.append(_minimise(system, coefs[k], alpha, target, method == "cg"))
    losses, gaps, errors, iterations = map(np.array, zip(*results, strict=True))
    return Solutions(coefs, losses, gaps, errors, iterations, method)


def _minimise(
    system: System, coefs: Array, alpha: float, target: int, is_conjugate: bool
) -> tuple[float, float, float, int]:
    """Improve ``coefs`` in place. Returns the loss, the gap, the error and the number of steps."""
    tol, max_iter = system.settings.tol, system.settings.max_iter
    ridge, squares, goal = alpha * system.l2, system.norms**2, 0.5 * tol * system.squares[target]
    is_penalised = ridge > np.finfo(float).eps ** 2 * squares
    strictness = max(tol, SMALLEST_SLOPE**2 / tol if tol else 1)
    costs = 1 / np.where(is_penalised, ridge, strictness * squares)
    # Steps in the penalty's own metric stay in the rows' span, and so end at the minimum norm.
    keeps_span = (system.n_rows <= len(coefs) or not is_penalised.any()) and system.l2.all()
    scales = 1 / (system.l2 if keeps_span else squares + ridge)
    steps, best = 0, np.inf
    while True:  # the recurrences drift, so their result is measured afresh
        loss, slopes, noise = _measure(system, coefs, target)
        slopes -= ridge * coefs
        objective = loss + 0.5 * float(ridge @ coefs**2)
        error = 0.5 * float(costs @ (np.abs(slopes) + noise * system.norms) ** 2)
        if error <= goal or steps >= max_iter or not error < 0.5 * best:
            gap = min(error, objective) if is_penalised.all() else np.inf
            return loss, gap, error, max(steps, 1)
        last = coefs.copy(), slopes.copy(), np.zeros(2)
        search, best = Search(coefs, slopes, scales * slopes, ridge, scales, costs, *last), error
        floor = 0.5 * float(costs @ (noise * system.norms) ** 2)
        steps += _advance(system, search, is_conjugate, max(goal / 2, floor), max_iter - steps)


def _measure(system: System, coefs: Array, target: int) -> tuple[float, Array, float]:
    """The loss, its negative gradient, and that gradient's rounding error for a unit column."""
    point = coefs[None], np.array([target])
    losses, pulls = (system.estimate if system.moments else system.measure)(*point)
    return losses[0], pulls[0], system.residual_rounding(*point)[0]


def _advance(system: System, search: Search, is_conjugate: bool, goal: float, most: int) -> int:
    """Step until the error seems to meet ``goal``, and say how many steps that took."""
    steps, error, product = 0, np.inf, np.empty(len(search.coefs))
    while error > goal and steps < most:
        stop_if_abandoned()
        if system.moments:
            allowed = min(most - steps, CALL_WORK // system.gram.size)
            count, error = run(search, system.gram, product, is_conjugate, goal, allowed)
        else:
            count, error = 1, step(search, system.multiply(search.direction), is_conjugate)
        steps += count
    return steps
