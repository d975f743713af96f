"""Proximal Newton for a batch of alphas.

Neighbouring alphas advance together in a sliding window, so that each pass over the rows serves
several of them, and share one Hessian for as long as it keeps their gaps falling quickly.

A *state* is a 2 × (intercepts + variables) array: a place, and the pulls there. A weighted mean
of nearby states is nearly a state too, so a step can start from one that was never evaluated.
That is how the path is extrapolated, and how a stale Hessian's worst direction is corrected.
"""

from dataclasses import dataclass, replace
from math import log, prod

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import penalty_value, secant_minimum
from fastreg.solvers.certificate import Certificate, certify
from fastreg.solvers.curvature import Curvature
from fastreg.solvers.loss import Task
from fastreg.solvers.point import Point
from fastreg.solvers.row_loss import RowLoss
from fastreg.threads import stop_if_abandoned

# A window holds no alpha under this share of its first.
WINDOW_SPAN = 0.45
# A step that leaves more than this share of the gap calls for a fresh Hessian.
SLOW = 0.5
# A Hessian costs as much as one evaluation for every this many variables.
VARIABLES_PER_EVALUATION = 8
MAX_ROUNDS = 200
# A search ends after this many steps in a row that gain nothing, or halvings that fail.
MAX_IDLE = 8
MAX_HALVINGS = 50


def _window(loss: RowLoss) -> int:
    """How many alphas advance together. The dearer a pass, the more it pays to guess far ahead."""
    if not loss.uses_gram:
        return 1  # each has its own Hessian anyway
    if not loss.screens:
        return 20
    return 4 if loss.data.n_rows <= 1000 else 8


def _state(point: Point) -> Array:
    parts = point.intercepts, point.coefs, point.intercept_pulls, point.pulls
    return np.concatenate(parts).reshape(2, -1)


@dataclass(slots=True)
class _Search:
    """One alpha: its best point so far, the state before that, and the next place to try."""

    alpha: float
    best: Point
    state: Array
    objective: float
    trial: Array
    earlier: Array | None = None
    error: float = np.inf
    iterations: int = 0
    idle: int = 0
    flat: int = 0
    halvings: int = 0
    is_gamble: bool = False  # the trial started from a state that was never evaluated
    is_slow: bool = False
    is_done: bool = False


class Newton:
    """Solves one `Task` on the loss's current working set."""

    def __init__(self, loss: RowLoss, task: Task, curvature: Curvature | None) -> None:
        self._loss, self._task, self.curvature = loss, task, curvature
        self._known = [(point, _state(point)) for point in map(loss.carry, task.known)]
        self._n_intercepts = len(task.known[-1].intercepts)
        self._searches: list[_Search] = []
        self._window = _window(loss)
        self._wasted = 0

    def run(self) -> list[Point]:
        """The best point found for each alpha."""
        live: list[_Search] = []
        while live := self._admit(live):
            stop_if_abandoned()
            intercepts, coefs = self._split(np.array([search.trial for search in live]))
            points = self._loss.evaluate([search.alpha for search in live], coefs, intercepts)
            for search, point in zip(live, points, strict=True):
                self._judge(search, point)
            live = [search for search in live if not search.is_done]
            ready = [search for search in live if not search.halvings]
            self._refresh(ready)
            for search in ready:
                self._step(
                    search,
                    self._along_secant(search),
                    0.01 * min(search.error, self._loss.sub.null),
                )
        for search in self._searches:
            search.best.iterations = search.iterations
        return [search.best for search in self._searches]

    def _split(self, places: Array) -> tuple[Array, Array]:
        return places[..., : self._n_intercepts], places[..., self._n_intercepts :]

    def _admit(self, live: list[_Search]) -> list[_Search]:
        """Fill the window with the next alphas, though not far ahead of what is known."""
        alphas, recent = self._task.alphas, self._searches[-3 * self._window :]
        trail = self._known + [(each.best, each.state) for each in recent if each.error < np.inf]
        room = min(self._window, len(live) + sum(point.alpha < np.inf for point, _ in trail) + 2)
        while len(self._searches) < len(alphas) and len(live) < room:
            alpha = alphas[len(self._searches)]
            if live and alpha < WINDOW_SPAN * live[0].alpha:
                break
            self._searches.append(self._begin(alpha, trail))
            live.append(self._searches[-1])
        return live

    def _begin(self, alpha: float, trail: list[tuple[Point, Array]]) -> _Search:
        sub, guesses = self._loss.sub, self._task.guesses
        if guesses:
            last = self._loss.carry(guesses[len(self._searches)])
            state, ahead = _state(last), None
        else:
            (last, state), ahead = trail[-1], _extrapolate(trail, alpha)
        objective = last.loss + penalty_value(last.coefs, sub.penalty, alpha)
        search = _Search(alpha, last, state, objective, state[0])
        if self.curvature is None or not self._loss.uses_gram:
            self.curvature = Curvature(self._loss, last)
        if ahead is not None:
            self._step(search, ahead, 0.0)
        elif (error := certify(replace(last, alpha=alpha), sub).error) > 1e-3 * self._task.target:
            self._step(search, state, 0.01 * error)
        return search

    def _along_secant(self, search: _Search) -> Array:
        """The best state on the line through the last two."""
        if search.earlier is None:
            return search.state
        change = search.state - search.earlier
        further = secant_minimum(search.state, change, self._loss.sub.penalty, search.alpha)
        return search.state + further * change

    def _step(self, search: _Search, state: Array, target: float) -> None:
        assert self.curvature is not None
        search.is_gamble = state is not search.state
        target, patience = max(target, 0.3 * self._task.target), self._loss.patience(MAX_ROUNDS)
        search.trial, rounds = self.curvature.step(
            state, search.best, search.alpha, target, patience
        )
        if self._loss.note_rounds(rounds):
            self.curvature = Curvature(self._loss, search.best)

    def _judge(self, search: _Search, point: Point) -> None:
        """Accept a trial point if it lowers the objective; otherwise back up towards the best."""
        sub, target = self._loss.sub, self._task.target
        certificate = certify(point, sub)
        search.iterations += 1
        rounding = 1e-13 * search.objective + 1e-15 * sub.null
        is_last = search.iterations >= self._task.max_iter or search.halvings >= MAX_HALVINGS
        is_worse = not certificate.objective <= search.objective + rounding
        if is_worse and certificate.error > target and (search.trial != search.state[0]).any():
            search.earlier = None
            if is_last or not search.is_gamble:  # a lost gamble is followed by a plain step
                self._back_up(search, 0.0 if is_last else 0.5)
            return
        has_gained = certificate.objective < search.objective - rounding
        search.idle = 0 if has_gained or certificate.error < 0.9 * search.error else search.idle + 1
        search.is_slow = search.halvings > 0 or certificate.error > SLOW * search.error
        # The secant describes the loss only over a short step that went as planned.
        is_near = search.error < 0.1 * sub.null and not search.is_slow
        search.earlier = search.state if is_near else None
        search.best, search.state, search.halvings = point, _state(point), 0
        search.objective, search.error = certificate.objective, certificate.error
        point.separated = self._is_separated(search, certificate)
        search.is_done = (
            search.error <= target or point.separated or is_last or search.idle >= MAX_IDLE
        )
        self._wasted += search.iterations > 1 and not search.is_done

    def _back_up(self, search: _Search, share: float) -> None:
        step = search.trial - search.state[0]
        lift, move = self._split(np.abs(step))
        length = lift.max(initial=0) + (move * self._loss.sub.norms).max(initial=0)
        share = min(share, 20 / max(length, 1))  # no sensible step moves η further
        search.trial, search.halvings = search.state[0] + share * step, search.halvings + 1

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

    def _refresh(self, ready: list[_Search]) -> None:
        """Measure the Hessian again if steps are slow, or have cost as much as a new one would."""
        if not ready:
            return
        is_stuck = ready[0].is_slow or not self._loss.uses_gram
        cost = len(self._loss.sub.variables) / VARIABLES_PER_EVALUATION + self._window
        if is_stuck or self._wasted > cost:
            self.curvature = Curvature(self._loss, ready[0 if is_stuck else -1].best)
            self._wasted = 0


def _extrapolate(trail: list[tuple[Point, Array]], alpha: float) -> Array | None:
    """The state at ``alpha`` on a line or parabola in log alpha through earlier states."""
    last = trail[-1][0].alpha
    if not 0 < WINDOW_SPAN * last < alpha < last:
        return None
    # Nodes are spaced about as far apart as the leap is long, which keeps the weights small.
    leap = log(last / alpha)
    nodes, states = [leap], [trail[-1][1]]
    for point, state in reversed(trail):
        if nodes[-1] + 0.4 * leap <= (node := log(point.alpha / alpha)) < np.inf:
            nodes.append(node)
            states.append(state)
        if len(nodes) == 3:
            break
    if len(nodes) == 1:
        return None
    weights = [prod(other / (other - node) for other in nodes if other != node) for node in nodes]
    return np.dot(weights, np.array(states).reshape(len(nodes), -1)).reshape(2, -1)
