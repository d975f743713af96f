"""What the path solver asks of a loss, and the least-squares loss that needs only moments."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.data.checks import MAX_GRAM
from fastreg.solvers.certificate import MAX_PINNED
from fastreg.solvers.point import EMPTY, NO_VARIABLES, Limits, Point, Subproblem
from fastreg.solvers.quadratic import GramQuadratic

# A variable whose pull reaches this share of its threshold is worth knowing about.
NEAR_MISS = 0.9


class Task(NamedTuple):
    """A batch of alphas to solve on the current working set.

    Attributes
    ----------
    known : list of Point
        The last one or two solutions before the batch.
    guesses : list of Point
        Solutions from an earlier attempt at this batch, if there was one.
    target : float
        The gap to reach.
    max_iter : int
        The most iterations at each alpha.
    """

    alphas: list[float]
    known: list[Point]
    guesses: list[Point]
    target: float
    max_iter: int


class Outside(NamedTuple):
    """What some points imply for the variables outside their working set.

    Attributes
    ----------
    variables, pulls : ndarray
        Those not proved to stay at zero, and their exact pulls at each point.
    estimate : ndarray
        Roughly the pull on every variable at the last point.
    """

    variables: Array
    pulls: Array
    estimate: Array


class Loss(ABC):
    """The smooth part of the objective, as a function of the coefficients.

    Attributes
    ----------
    null : Point
        The null model, with ``all_pulls``.
    norms : ndarray
        The root mean square of each variable's centred column.
    stiffness : float
        The null model's mean variance.
    whole_up_to : int
        With no more variables than this, a working set would save nothing.
    batch_size : int
        How many alphas should share a working set.
    most_newcomers : float
        More variables than this are unlikely to join the support in one batch.
    """

    null: Point
    norms: Array
    stiffness: float = 1.0
    whole_up_to: int
    batch_size: int
    most_newcomers: float = np.inf

    @abstractmethod
    def restrict(self, sub: Subproblem) -> None:
        """Move to a new working set."""

    @abstractmethod
    def solve(self, task: Task) -> list[Point]:
        """Minimise over the working set at each alpha."""

    @abstractmethod
    def evaluate(self, alphas: list[float], coefs: Array, intercepts: Array) -> list[Point]:
        """Measure the loss afresh at each row of ``coefs``."""

    @abstractmethod
    def all_pulls(self, point: Point) -> Array:
        """The pull on every variable at a point of the current working set."""

    @abstractmethod
    def outside(self, points: list[Point], slacks: Array, limits: Limits) -> Outside:
        """Check the variables that are not in the working set."""


class MomentLoss(Loss):
    """½·(squares − 2·products·θ + θ′·gram·θ): least squares, with the rows summarised away."""

    whole_up_to = MAX_GRAM
    batch_size = 25

    def __init__(self, gram: Array, products: Array, squares: float) -> None:
        self._gram, self._products, self._squares = gram, products, squares
        self.norms = np.sqrt(np.maximum(gram.diagonal(), 0))
        half = 0.5 * squares
        self.null = Point(np.inf, NO_VARIABLES, EMPTY, EMPTY, half, EMPTY, half, all_pulls=products)

    def restrict(self, sub: Subproblem) -> None:
        gram = self._gram
        if len(sub.variables) < len(gram):
            gram = gram[np.ix_(sub.variables, sub.variables)]
        self._quadratic = GramQuadratic(sub, gram)

    def solve(self, task: Task) -> list[Point]:
        quadratic = self._quadratic
        variables = quadratic.sub.variables
        start = task.known[-1].coefs_for(variables).copy()
        quadratic.anchor(start, self._products[variables] - quadratic.gram @ start)
        coefs, rounds = np.empty((len(task.alphas), len(start))), []
        for k, alpha in enumerate(task.alphas):
            rounds.append(quadratic.minimise(alpha, task.target, task.max_iter))
            coefs[k] = quadratic.coefs
        points = self.evaluate(task.alphas, coefs, EMPTY)
        for point, count in zip(points, rounds, strict=True):
            point.iterations = count
        return points

    def evaluate(self, alphas: list[float], coefs: Array, intercepts: Array) -> list[Point]:
        sub, gram = self._quadratic.sub, self._quadratic.gram
        products = self._products[sub.variables]
        pulls = products - coefs @ gram
        losses = 0.5 * np.maximum(self._squares - np.vecdot(coefs, products + pulls), 0)
        points = []
        for alpha, coef, pull, loss in zip(alphas, coefs, pulls, losses.tolist(), strict=True):
            point = Point(alpha, sub.variables, coef, EMPTY, loss, pull, loss)
            point.pinned = sub.pinned(alpha)
            if 0 < len(point.pinned) <= MAX_PINNED:
                point.pinned_hessian = gram[np.ix_(point.pinned, point.pinned)]
            points.append(point)
        return points

    def outside(self, points: list[Point], slacks: Array, limits: Limits) -> Outside:
        return all_outside(np.array([*map(self.all_pulls, points)]), points[0].variables)

    def all_pulls(self, point: Point) -> Array:
        return self._products - point.coefs @ self._gram[point.variables]


def all_outside(all_pulls: Array, working: Array) -> Outside:
    """The `Outside` when every pull is known."""
    others = np.delete(np.arange(all_pulls.shape[1]), working)
    return Outside(others, all_pulls[:, others], all_pulls[-1])
