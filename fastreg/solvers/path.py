"""The path solver: solve a batch of alphas on a working set, then certify it over all variables."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import Penalty
from fastreg.solvers.certificate import Certificate, Outsiders, certify
from fastreg.solvers.loss import Loss, Task
from fastreg.solvers.point import EMPTY, NO_VARIABLES, Point, Subproblem
from fastreg.solvers.working_set import WorkingSet

# The small problem only estimates its gap. If the proof disagrees, it aims this much lower ...
TIGHTEN = 0.03
# ... and after this many tries in a row that bring nothing, rounding is taken to be the limit.
MAX_FUTILE = 3


class Solution(NamedTuple):
    """A finished point, and its gap as a share of the null objective."""

    point: Point
    gap: float
    converged: bool


class PathSolver:
    """Minimises loss + alpha·penalty for descending alphas, each starting from the last."""

    def __init__(self, loss: Loss, penalty: Penalty, tol: float, max_iter: int) -> None:
        self._loss, self._penalty, self._max_iter = loss, penalty, max_iter
        self._null = loss.null.loss
        self._goal = tol * self._null
        self._working = WorkingSet(loss, penalty)
        self._sub: Subproblem | None = None
        self._known = [loss.null]

    def start_from(self, variables: Array, coefs: Array, intercepts: Array | None = None) -> None:
        """Begin at these coefficients, moved into their bounds, instead of at the null model."""
        start = np.zeros(len(self._penalty.l1))
        start[variables] = coefs
        np.clip(start, self._penalty.lower, self._penalty.upper, out=start)
        sub = self._restrict(self._working.including(start.nonzero()[0]))
        intercepts = self._loss.null.intercepts if intercepts is None else intercepts
        largest = np.finfo(float).max
        (point,) = self._loss.evaluate([largest], start[sub.variables][None], intercepts[None])
        # A start from other data can be so bad that the rounding in its pulls swamps the answer.
        if len(variables) and not point.loss <= 10 * self._null:
            self.start_from(NO_VARIABLES, EMPTY)
        else:
            self._known = [replace(point, alpha=np.inf)]

    def solve(self, alphas: Array) -> Iterator[Solution]:
        """Yield the solution at each alpha in turn."""
        remaining = alphas.tolist()
        while remaining:
            batch = self._working.next_batch(remaining)
            yield from self._solve_batch(batch)
            del remaining[: len(batch)]

    def _restrict(self, variables: Array) -> Subproblem:
        if self._sub is None or not np.array_equal(variables, self._sub.variables):
            loss = self._loss
            self._sub = Subproblem(variables, self._penalty, loss.norms, self._null, loss.stiffness)
            loss.restrict(self._sub)
        return self._sub

    def _solve_batch(self, alphas: list[float]) -> Iterator[Solution]:
        sub = self._restrict(self._working.choose(self._known, alphas[-1]))
        guesses: list[Point] = []
        target, futile, best = self._goal, 0, np.inf
        while alphas:
            spent = guesses[0].iterations if guesses else 0
            task = Task(alphas, self._known, guesses, target, max(1, self._max_iter - spent))
            points = self._loss.solve(task)
            for point, guess in zip(points, guesses, strict=False):
                point.iterations += guess.iterations
            certificates, newcomers = self._certify(points, sub)
            finished = 0
            for point, certificate in zip(points, certificates, strict=True):
                converged = certificate.error <= self._goal
                is_hopeless = futile >= MAX_FUTILE and not len(newcomers)
                if not (
                    converged
                    or point.separated
                    or is_hopeless
                    or point.iterations >= self._max_iter
                ):
                    break
                self._known, finished = [self._known[-1], point], finished + 1
                yield Solution(
                    point,
                    certificate.gap / self._null if self._null else 0.0,
                    converged or not self._null,
                )
            alphas, guesses = alphas[finished:], points[finished:]
            if alphas and len(newcomers):
                sub = self._restrict(self._working.grow(self._known + guesses, newcomers))
            elif alphas:
                error = certificates[finished].error
                futile = 0 if finished or error < 0.5 * best else futile + 1
                target, best = TIGHTEN * target, error

    def _certify(self, points: list[Point], sub: Subproblem) -> tuple[list[Certificate], Array]:
        """Each point's certificate over all variables, and those that should join the set."""
        certificates = [certify(point, sub) for point in points]
        if self._working.is_complete(sub.variables):
            return certificates, sub.variables[:0]
        norms, limits = self._loss.norms, self._working.limits
        slacks = np.array([certificate.slack for certificate in certificates])
        variables, pulls, estimate = self._loss.outside(points, slacks, limits)
        estimate[sub.variables] = points[-1].pulls
        alphas = np.maximum([[point.alpha] for point in points], 1e-300)
        with np.errstate(over="ignore"):
            ratios = (
                limits.select(variables).pressure(pulls, slacks[:, None] * norms[variables])
                / alphas
            )
        for k in np.flatnonzero(ratios.max(axis=1, initial=0) > 1):
            pulling = np.flatnonzero(ratios[k] > 1)
            which = variables[pulling]
            penalty = Penalty(*(part[which] for part in self._penalty))
            certificates[k] = certify(
                points[k], sub, Outsiders(pulls[k, pulling], norms[which], penalty)
            )
        self._working.observe(points[-1].alpha, estimate)
        return certificates, self._working.newcomers(variables, ratios, pulls, points)
