"""Losses that read the rows, a working set of columns at a time."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastreg._types import Array
from fastreg.data.checks import MAX_GRAM
from fastreg.data.dataset import Dataset, InMemory
from fastreg.data.matrix import PARALLEL_WORK
from fastreg.solvers.certificate import MAX_PINNED
from fastreg.solvers.families import Family
from fastreg.solvers.loss import Loss, Outside, all_outside
from fastreg.solvers.point import EMPTY, Limits, Point, Subproblem
from fastreg.solvers.screen import Screen, screen_for
from fastreg.solvers.working_rows import Fits, Selection, WorkingRows, correlate, evaluate_block
from fastreg.threads import even_slices, thread_map

# A Gram matrix is used while it is small, or within a multiple of the columns' own size.
SMALL_GRAM = 500
GRAM_TO_COLUMNS = 4
# After this many rounds at one alpha the columns give way to a Gram matrix, if it is no larger.
CRAWLING_ROUNDS = 60
RESCUE_GRAM = 6000
# Passes over files are dear, so more alphas share each.
BATCH_IN_BLOCKS = 25


class RowLoss(Loss):
    """Σ w·loss(y, η) / Σ w for a family, where η is linear in the columns less ``means``."""

    whole_up_to = 300

    def __init__(
        self,
        data: Dataset,
        family: Family,
        n_outputs: int,
        means: Array,
        norms: Array,
        total_weight: float,
    ) -> None:
        self.data, self.family, self.means = data, family, means
        self.n_outputs, self.total_weight = n_outputs, total_weight
        self.norms = np.tile(norms, n_outputs)
        self.is_crawling = False
        self._is_mild = bool((np.abs(means) <= 30 * norms).all())
        self.screens: list[Screen] = []
        self.batch_size = BATCH_IN_BLOCKS
        if isinstance(data, InMemory):
            self.screens = [screen_for(data, means, norms, total_weight) for _ in range(n_outputs)]
            self.batch_size = self.screens[0].batch_size
            self.most_newcomers = data.n_rows * n_outputs

    def selection(self, variables: Array) -> Selection:
        """The columns behind some variables."""
        return Selection.of(variables, self.means, self.n_outputs, self._is_mild)

    def restrict(self, sub: Subproblem) -> None:
        self.sub, size = sub, len(sub.variables)
        self.uses_gram = self._prefers_gram(size)
        if self.uses_gram and size > MAX_GRAM:
            raise ValueError(
                f"this fit needs {size:,} coefficients at once, and data read in blocks allows "
                f"{MAX_GRAM:,}: raise alpha or l1_ratio, or load the data into memory"
            )
        self.rows = WorkingRows(self.data, self.selection(sub.variables), not self.uses_gram)
        if self.rows.held and self.uses_gram and size > SMALL_GRAM and not self.is_crawling:
            stored = sum(part.n_stored for part in self.rows.held[0])
            self.uses_gram = size**2 <= GRAM_TO_COLUMNS * stored

    def _prefers_gram(self, size: int) -> bool:
        if not isinstance(self.data, InMemory) or size <= SMALL_GRAM:
            return True
        is_narrow = size <= GRAM_TO_COLUMNS * self.data.n_rows
        return size <= RESCUE_GRAM and (is_narrow or self.is_crawling)

    def patience(self, max_rounds: int) -> int:
        """How many rounds to give the small problem before looking for a better way."""
        can_switch = not self.uses_gram and len(self.sub.variables) <= RESCUE_GRAM
        return min(max_rounds, CRAWLING_ROUNDS) if can_switch else max_rounds

    def note_rounds(self, rounds: int) -> bool:
        """Switch to a Gram matrix if the columns ran out of `patience`. Returns whether it did."""
        if rounds < CRAWLING_ROUNDS or self.patience(rounds + 1) > rounds:
            return False
        self.is_crawling = True
        self.restrict(self.sub)
        return True

    def carry(self, point: Point) -> Point:
        """The same point, laid out for the current working set."""
        variables = self.sub.variables
        if point.variables is variables:
            return point
        coefs = point.coefs_for(variables)
        if point.all_pulls is not None:
            pulls = point.all_pulls[variables]
        elif self.rows.held and point.residuals is not None:
            pulls = correlate(self.rows.held[0], point.residuals[None])[0]
        else:
            return self.evaluate([point.alpha], coefs[None], point.intercepts[None])[0]
        return replace(point, variables=variables, coefs=coefs, pulls=pulls)

    def evaluate(self, alphas: list[float], coefs: Array, intercepts: Array) -> list[Point]:
        held, threads = self.rows.held, self.data.threads
        work = sum(part.n_stored for part in held[0]) * len(alphas) if held else 0
        parts = even_slices(len(alphas), threads if work > 8 * PARALLEL_WORK else 1)
        batches = thread_map(
            lambda part: self._evaluate(alphas[part], coefs[part], intercepts[part]), parts, threads
        )
        return [point for batch in batches for point in batch]

    def pinned_selection(self, pinned: Array) -> Selection | None:
        """The pinned variables whose Hessian each evaluation must measure."""
        if 0 < len(pinned) <= MAX_PINNED:
            return self.selection(self.sub.variables[pinned])
        return None

    def all_pulls(self, point: Point) -> Array:
        if point.residuals is None and point.all_pulls is None:
            (point,) = self._evaluate(
                [point.alpha], point.coefs[None], point.intercepts[None], True
            )
        if point.residuals is None:
            assert point.all_pulls is not None
            return point.all_pulls
        return np.concatenate([*map(Screen.read_all, self.screens, point.residuals)])

    def _evaluate(
        self, alphas: list[float], coefs: Array, intercepts: Array, look_outside: bool = False
    ) -> list[Point]:
        coefs = np.ascontiguousarray(coefs)
        variables, pinned = self.sub.variables, self.sub.pinned(alphas[-1])
        look_outside |= len(variables) < len(self.norms)
        sums = self.rows.reduce(
            partial(
                evaluate_block,
                Fits(self.family, self.rows.selection.runs, coefs, intercepts),
                self.pinned_selection(pinned),
                self.means if look_outside and not self.screens else None,
                bool(self.screens) and (look_outside or not self.uses_gram),
            )
        )
        scale, count = 1 / self.total_weight, len(alphas)
        residuals = variances = None
        if sums.by_row:
            residuals, variances = (
                np.concatenate(part, 2) for part in zip(*sums.by_row, strict=True)
            )
        reach = np.ones(intercepts.shape[1])
        if sums.pinned_reach:
            reach = np.append(reach, sums.pinned_reach.value)

        def each(totals: Array | None, otherwise: Array | None) -> Any:
            return [otherwise] * count if totals is None else totals * scale

        losses, spreads = (sums.totals * scale).T.tolist()
        return list(
            map(
                Point,
                alphas,
                [variables] * count,
                coefs,
                intercepts,
                losses,
                sums.pulls * scale,
                spreads,
                sums.steepest.value.tolist(),
                each(sums.intercept_pulls, EMPTY),
                [pinned] * count,
                each(sums.pinned_hessians, EMPTY),
                [reach] * count,
                each(residuals, None),
                [None] * count if variances is None else variances,
                each(sums.all_pulls, None),
            )
        )

    def outside(self, points: list[Point], slacks: Array, limits: Limits) -> Outside:
        if not self.screens:
            return all_outside(np.array([point.all_pulls for point in points]), self.sub.variables)
        alphas = np.array([point.alpha for point in points])
        residuals = np.array([point.residuals for point in points])
        selection, width = self.rows.selection, len(self.means)
        found = []
        for k, (screen, run) in enumerate(zip(self.screens, selection.runs, strict=True)):
            own = limits.select(slice(k * width, (k + 1) * width))
            outside = screen.check(residuals[:, k], alphas, slacks, own, selection.columns[run])
            found.append(outside._replace(variables=outside.variables + k * width))
        return found[0] if len(found) == 1 else Outside(*map(np.hstack, zip(*found, strict=True)))
