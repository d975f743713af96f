"""Least squares on the rows, for when the columns are too many for their moments."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastreg._types import Array
from fastreg.data.dataset import Dataset, InMemory
from fastreg.data.matrix import PARALLEL_WORK, Columns
from fastreg.data.rows import Rows
from fastreg.kernels.column_descent import measure
from fastreg.kernels.dense import take_square
from fastreg.solvers.certificate import MAX_PINNED
from fastreg.solvers.column_quadratic import ColumnQuadratic
from fastreg.solvers.families import FAMILIES
from fastreg.solvers.loss import Task
from fastreg.solvers.point import EMPTY, NO_VARIABLES, Point, Subproblem
from fastreg.solvers.quadratic import GramQuadratic
from fastreg.solvers.row_loss import RowLoss
from fastreg.solvers.working_rows import Selection, WorkingRows
from fastreg.threads import even_slices, thread_map


def _centre_response(rows: Rows, mean: float) -> Rows:
    return replace(rows, y=rows.response - mean, offset=None)


def _gram(parts: list[Columns], rows: Rows) -> Array:
    return parts[0].gram(rows.weights)


def _cross(fresh: Selection, parts: list[Columns], rows: Rows) -> Array:
    return fresh.take(rows)[0].cross(parts[0], rows.weights)


class SquaredLoss(RowLoss):
    """½·Σ w·(y − η)² / Σ w. Centring has eliminated the intercept, if there is one.

    ``means``, ``squares`` and ``products`` have an entry for each column and then the response.
    """

    def __init__(
        self, data: Dataset, means: Array, squares: Array, products: Array, total_weight: float
    ) -> None:
        centred = data.map(partial(_centre_response, mean=means[-1]))
        norms = np.sqrt(squares[:-1])
        super().__init__(centred, FAMILIES["gaussian"], 1, means[:-1], norms, total_weight)
        half, pulls = 0.5 * float(squares[-1]), products[:-1]
        self.null = Point(np.inf, NO_VARIABLES, EMPTY, EMPTY, half, EMPTY, half, all_pulls=pulls)
        self._quadratic: GramQuadratic | ColumnQuadratic | None = None
        if isinstance(centred, InMemory):
            self.screens[0].remember(centred.rows.weights * centred.rows.y / total_weight, pulls)

    def restrict(self, sub: Subproblem) -> None:
        super().restrict(sub)
        old = self._quadratic
        if not self.uses_gram:
            self._quadratic = self._column_quadratic()
        elif isinstance(old, GramQuadratic):
            old.move_to(sub, self._grow_gram(old))
        else:
            self._quadratic = GramQuadratic(sub, self.rows.reduce(_gram) / self.total_weight)

    def _column_quadratic(self) -> ColumnQuadratic:
        assert self.rows.held
        (part,), rows = self.rows.held
        columns, h = part.for_kernels(), rows.weights / self.total_weight
        sums, squares = np.empty((2, part.shape[1]))
        measure(columns, h, sums, squares)
        coupling = sums[:, None] if self.means.any() else np.empty((len(sums), 0))
        return ColumnQuadratic(self.sub, columns, h, squares, coupling)

    def _grow_gram(self, old: GramQuadratic) -> Array:
        """The working set's Gram matrix, computing only the rows that ``old`` lacks."""
        variables = self.sub.variables
        places = old.sub.variables.searchsorted(variables)
        is_kept = np.append(old.sub.variables, -1)[places] == variables
        gram, fresh = np.empty((len(variables), len(variables))), np.flatnonzero(~is_kept)
        take_square(old.gram, places[is_kept], np.flatnonzero(is_kept), gram)

        def fill(part: slice) -> None:
            block = self.rows.reduce(partial(_cross, self.selection(variables[fresh[part]])))
            block /= self.total_weight
            gram[fresh[part]], gram[:, fresh[part]] = block, block.T

        held = self.rows.held
        is_large = held and held[0][0].n_stored * len(fresh) > 20 * PARALLEL_WORK
        threads = self.data.threads if is_large else 1
        if len(fresh):
            thread_map(fill, even_slices(len(fresh), threads), threads)
        return gram

    def solve(self, task: Task) -> list[Point]:
        quadratic, variables = self._quadratic, self.sub.variables
        assert quadratic is not None
        start = self.carry(task.known[-1])
        quadratic.anchor(start.coefs.copy(), start.pulls.copy())
        trail = [(point.alpha, point.coefs_for(variables)) for point in task.known]
        rounds = []
        for k, alpha in enumerate(task.alphas):
            if isinstance(quadratic, ColumnQuadratic):
                guess = task.guesses[k].coefs_for(variables) if task.guesses else None
                quadratic.jump(self._extrapolate(trail, alpha) if guess is None else guess)
            rounds.append(quadratic.minimise(alpha, task.target, self.patience(task.max_iter)))
            trail.append((alpha, quadratic.coefs.copy()))
            if self.note_rounds(rounds[-1]):
                return self.solve(task)
        coefs = np.array([coefs for _, coefs in trail[len(task.known) :]])
        points = self.evaluate(task.alphas, coefs, np.empty((len(coefs), 0)))
        for point, count in zip(points, rounds, strict=True):
            point.iterations = count
        return points

    def _extrapolate(self, trail: list[tuple[float, Array]], alpha: float) -> Array:
        """Continue the path in a straight line, as the lasso's does between changes of support."""
        last_alpha, last = trail[-1]
        if len(trail) < 2 or not last_alpha < trail[-2][0] < np.inf:
            return last
        ahead = min((last_alpha - alpha) / (trail[-2][0] - last_alpha), 2.0)
        guess = last + ahead * (last - trail[-2][1])
        return np.clip(guess * (guess * last > 0), self.sub.penalty.lower, self.sub.penalty.upper)

    def pinned_selection(self, pinned: Array) -> None:
        return None  # the Hessian is constant, so evaluate() looks it up

    def evaluate(self, alphas: list[float], coefs: Array, intercepts: Array) -> list[Point]:
        points = super().evaluate(alphas, coefs, intercepts)
        pinned = self.sub.pinned(alphas[-1])
        gram = EMPTY
        if len(pinned) > MAX_PINNED or not len(pinned):
            pass
        elif isinstance(self._quadratic, GramQuadratic):
            gram = self._quadratic.gram[np.ix_(pinned, pinned)]
        else:
            rows = WorkingRows(self.data, self.selection(self.sub.variables[pinned]))
            gram = rows.reduce(_gram) / self.total_weight
        for point in points:
            point.pinned, point.pinned_hessian, point.pinned_reach = pinned, gram, EMPTY
        return points
