"""Proximal Newton for a batch of alphas.

Neighbouring alphas advance together in a sliding window, so that each pass over the rows serves
several of them, and share one Hessian for as long as it keeps their gaps falling quickly.
"""

import os
from dataclasses import dataclass, replace
from math import log

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import penalty_value
from fastreg.solvers.certificate import Certificate, certify
from fastreg.solvers.curvature import Curvature
from fastreg.solvers.loss import Task
from fastreg.solvers.point import Point
from fastreg.solvers.row_loss import RowLoss
from fastreg.threads import stop_if_abandoned

WINDOW = int(os.environ.get("WIN", 8))
WINDOW_IN_BLOCKS = 20
# A window holds no alpha under this share of its first.
WINDOW_SPAN = 0.5
# A step that leaves more than this share of the gap calls for a fresh Hessian.
SLOW = 0.4
MAX_ROUNDS = 200
HC = float(os.environ.get("HC", 8))
# After this many steps in a row with nothing gained, or with a flat but endless slope, give up.
MAX_IDLE = 6


@dataclass(slots=True)
class _Search:
    """The state of one alpha: its best point so far, and the next one to try."""

    alpha: float
    best: Point
    objective: float
    coefs: Array
    intercepts: Array
    error: float = np.inf
    iterations: int = 0
    idle: int = 0
    flat: int = 0
    is_evaluated: bool = False
    is_slow: bool = False
    is_backtracking: bool = False
    is_done: bool = False


class Newton:
    """Solves one `Task` on the loss's current working set."""

    def __init__(self, loss: RowLoss, task: Task, curvature: Curvature | None) -> None:
        self._loss, self._task, self.curvature = loss, task, curvature
        self._known = [loss.carry(point) for point in task.known]
        self._searches: list[_Search] = []
        self._window = WINDOW if loss.screens else WINDOW_IN_BLOCKS
        if not loss.uses_gram:
            self._window = 1
        self._wasted = 0.0

    def run(self) -> list[Point]:
        """The best point found for each alpha."""
        live: list[_Search] = []
        while live := self._admit(live):
            stop_if_abandoned()
            points = self._loss.evaluate(
                [search.alpha for search in live],
                np.array([search.coefs for search in live]),
                np.array([search.intercepts for search in live]),
            )
            for search, point in zip(live, points, strict=True):
                self._judge(search, point)
            live = [search for search in live if not search.is_done]
            self._refresh(live)
            for search in live:
                if not search.is_backtracking:
                    self._step(search, search.best, 0.01 * search.error)
        for search in self._searches:
            search.best.iterations = search.iterations
        return [search.best for search in self._searches]

    def _admit(self, live: list[_Search]) -> list[_Search]:
        """Fill the window with the next alphas."""
        alphas = self._task.alphas
        trail = self._known + [search.best for search in self._searches if search.is_evaluated]
        is_cold = len(trail) < 2 or trail[-2].alpha == np.inf
        while len(self._searches) < len(alphas) and len(live) < self._window:
            alpha = alphas[len(self._searches)]
            if live and (alpha < WINDOW_SPAN * live[0].alpha or (is_cold and len(live) > 2)):
                break
            self._searches.append(self._begin(alpha, trail))
            live.append(self._searches[-1])
        return live

    def _begin(self, alpha: float, trail: list[Point]) -> _Search:
        sub, guesses = self._loss.sub, self._task.guesses
        last = self._loss.carry(guesses[len(self._searches)]) if guesses else trail[-1]
        objective = last.loss + penalty_value(last.coefs, sub.penalty, alpha)
        search = _Search(alpha, last, objective, last.coefs, last.intercepts)
        ahead = (
            None if guesses else _extrapolate(trail, alpha, sub.penalty.lower, sub.penalty.upper)
        )
        error = 0.0
        if ahead is None:
            error = certify(replace(last, alpha=alpha), sub).error
            if error <= 1e-3 * self._task.target:
                return search
        if self.curvature is None or not self._loss.uses_gram:
            self.curvature = Curvature(self._loss, last)
        self._step(search, ahead or last, 0.01 * error)
        return search

    def _step(self, search: _Search, start: Point, target: float) -> None:
        assert self.curvature is not None
        target = max(target, 0.5 * self._task.target)
        search.coefs, search.intercepts, rounds = self.curvature.step(
            start, search.alpha, target, self._loss.patience(MAX_ROUNDS)
        )
        if self._loss.note_rounds(rounds):
            self.curvature = Curvature(self._loss, search.best)

    def _judge(self, search: _Search, point: Point) -> None:
        """Accept a trial point if it lowers the objective; otherwise back up towards the best."""
        sub, target = self._loss.sub, self._task.target
        certificate = certify(point, sub)
        search.iterations += 1
        rounding = 1e-13 * search.objective + 1e-15 * sub.null
        is_last = search.iterations >= self._task.max_iter or search.idle >= 10 * MAX_IDLE
        search.is_backtracking = not certificate.objective <= search.objective + rounding
        if search.is_backtracking and certificate.error > target:
            search.is_slow, search.idle = True, search.idle + 1
            self._back_up(search, 0.0 if is_last else 0.5)
            return
        gained = certificate.objective < search.objective - rounding
        search.idle = 0 if gained or certificate.error < 0.9 * search.error else search.idle + 1
        search.is_slow = certificate.error > SLOW * search.error
        search.best, search.is_evaluated, search.is_backtracking = point, True, False
        search.objective, search.error = certificate.objective, certificate.error
        point.separated = self._is_separated(search, certificate)
        search.is_done = (
            search.error <= target or point.separated or is_last or search.idle >= MAX_IDLE
        )
        self._wasted += search.iterations > 1 and not search.is_done

    def _back_up(self, search: _Search, share: float) -> None:
        best = search.best
        step, lift = search.coefs - best.coefs, search.intercepts - best.intercepts
        length = np.abs(step * self._loss.sub.norms).max(initial=0) + np.abs(lift).max(initial=0)
        share = min(share, 20 / max(length, 1))  # no sensible step moves η further
        search.coefs, search.intercepts = best.coefs + share * step, best.intercepts + share * lift

    def _is_separated(self, search: _Search, certificate: Certificate) -> bool:
        """Whether unpenalised coefficients keep taking long steps that gain next to nothing."""
        point, sub = search.best, self._loss.sub
        if certificate.is_short or not len(point.pinned):
            search.flat = 0
            return False
        if (point.alpha * (sub.penalty.l1 + sub.penalty.l2)[point.pinned]).all():
            return False
        negligible = max(self._task.target, 1e-10 * sub.null)
        search.flat += certificate.decrement**2 <= negligible
        return certificate.objective <= negligible or search.flat >= MAX_IDLE

    def _refresh(self, live: list[_Search]) -> None:
        """Measure the Hessian again if steps are slow, or have cost as much as a new one would."""
        ready = [search for search in live if not search.is_backtracking]
        if not ready:
            return
        is_stuck = ready[0].is_slow or self.curvature is None or not self._loss.uses_gram
        cost = len(self._loss.sub.variables) / HC + self._window
        if is_stuck or self._wasted > cost:
            self.curvature = Curvature(self._loss, ready[0 if is_stuck else -1].best)
            self._wasted = 0.0


def _extrapolate(trail: list[Point], alpha: float, lower: Array, upper: Array) -> Point | None:
    """Continue coefficients and pulls in a straight line in log alpha, to step from there."""
    last = trail[-1]
    if not 0 < WINDOW_SPAN * last.alpha < alpha < last.alpha:
        return None
    distance, earlier = log(last.alpha / alpha), None
    for point in reversed(trail[-2 * WINDOW_IN_BLOCKS : -1]):
        if last.alpha < point.alpha < np.inf:
            earlier, back = point, log(point.alpha / last.alpha)
            if back > 0.99 * distance:
                break
    if earlier is None:
        return None
    ahead = min(distance / back, 2.0)
    coefs = last.coefs + ahead * (last.coefs - earlier.coefs)
    return replace(
        last,
        coefs=np.minimum(np.maximum(coefs, lower), upper),
        intercepts=last.intercepts + ahead * (last.intercepts - earlier.intercepts),
        pulls=last.pulls + ahead * (last.pulls - earlier.pulls),
        intercept_pulls=last.intercept_pulls
        + ahead * (last.intercept_pulls - earlier.intercept_pulls),
    )
