"""Guessing which variables the next alphas need. A wrong guess costs time, never accuracy."""

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import Penalty
from fastreg.solvers.loss import NEAR_MISS, Loss
from fastreg.solvers.point import Limits, Point

# A batch ends before alpha has fallen to this share of its first.
BATCH_SPAN = 0.25
# A variable is a candidate when its pull is expected to reach this share of its threshold.
CANDIDATE = 0.9
# Its Gram matrix costs about a pass over X when a working set has this many times √variables.
ROOM = 2.5


class WorkingSet:
    """Chooses sorted sets of variables from the history of their pulls."""

    def __init__(self, loss: Loss, penalty: Penalty) -> None:
        l1, _, lower, upper = penalty
        self._loss = loss
        is_free = (l1 == 0) & (lower < upper)
        self._always = np.flatnonzero(is_free | (lower > 0) | (upper < 0))
        inverse = np.divide(1, l1, np.zeros(len(l1)), where=l1 > 0)
        self.limits = Limits(inverse * (upper > 0), inverse * (lower < 0))
        self._n_variables = len(l1)
        self._room = max(int(min(ROOM * len(l1) ** 0.5, loss.most_newcomers)), 50)
        is_movable = (lower < upper) | (lower != 0)
        self._n_movable = np.count_nonzero(is_movable)
        self._whole = np.flatnonzero(is_movable) if len(l1) <= loss.whole_up_to else None
        assert loss.null.all_pulls is not None
        top = float(self.limits.pressure(loss.null.all_pulls).max())
        self._history = [(top, loss.null.all_pulls)]

    def is_complete(self, variables: Array) -> bool:
        """Whether these are all the variables that can be other than zero."""
        return len(variables) == self._n_movable

    def next_batch(self, alphas: list[float]) -> list[float]:
        """The first few of these alphas, which will share a working set."""
        if self._whole is not None:
            return (
                alphas[:100] if alphas[-1] > 0 or alphas[0] == 0 else [a for a in alphas[:100] if a]
            )
        batch = alphas[: self._loss.batch_size]
        return [alpha for alpha in batch if alpha >= BATCH_SPAN * batch[0]]

    def including(self, *variables: Array) -> Array:
        """The smallest allowed working set with these variables in it."""
        if self._whole is not None:
            return self._whole
        is_chosen = np.zeros(self._n_variables, bool)
        for some in (self._always, *variables):
            is_chosen[some] = True
        return is_chosen.nonzero()[0]

    def observe(self, alpha: float, pulls: Array) -> None:
        """Note every variable's pull at the end of a batch."""
        earlier = [seen for seen in self._history if seen[0] > alpha]
        self._history = [*earlier[-1:], (alpha, pulls)]

    def choose(self, known: list[Point], last_alpha: float) -> Array:
        """The working set for a batch that ends at ``last_alpha``."""
        if self._whole is not None:
            return self._whole
        alpha, pulls = self._history[-1]
        if len(self._history) > 1 and self._history[0][0] > alpha:
            earlier_alpha, earlier = self._history[0]
            ahead = min((alpha - last_alpha) / (earlier_alpha - alpha), 1.0)
            pulls = pulls + ahead * (pulls - earlier)
        supports = [point.variables[point.coefs != 0] for point in known]
        pressure = self.limits.pressure(pulls)
        pressure[supports[-1]] = 0
        candidates = np.flatnonzero(pressure > CANDIDATE * last_alpha)
        return self.including(
            *supports, self._strongest(candidates, pressure[candidates], known[-1])
        )

    def newcomers(
        self, variables: Array, ratios: Array, pulls: Array, points: list[Point]
    ) -> Array:
        """Which outside variables to add, from their pulls over their thresholds at each point."""
        worst = ratios.max(axis=0)
        if not (worst > 1).any():
            return variables[:0]
        near = np.flatnonzero(worst > NEAR_MISS)
        return self._strongest(variables[near], worst[near], points[-1])

    def grow(self, points: list[Point], newcomers: Array) -> Array:
        """The last point's working set with these added."""
        return self.including(points[-1].variables, newcomers)

    def _strongest(self, variables: Array, scores: Array, point: Point) -> Array:
        """As many as keep the small problem about as dear as a pass over all the columns."""
        room = max(int(np.count_nonzero(point.coefs)), self._room)
        if len(variables) <= room:
            return variables
        return variables[np.argpartition(scores, -room)[-room:]]
