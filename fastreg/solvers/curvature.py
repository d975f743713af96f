"""The quadratic model of a likelihood, with the intercepts eliminated."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastreg._types import Array
from fastreg.data.dataset import InMemory
from fastreg.data.matrix import Columns
from fastreg.data.rows import Rows
from fastreg.data.sparse import compress, expand
from fastreg.kernels.column_descent import measure
from fastreg.kernels.dense import add_outer
from fastreg.kernels.intercepts import eliminate, restore
from fastreg.kernels.window import Window
from fastreg.solvers.column_quadratic import ColumnQuadratic
from fastreg.solvers.product_quadratic import ProductQuadratic
from fastreg.solvers.quadratic import GramQuadratic, Quadratic
from fastreg.solvers.row_loss import RowLoss
from fastreg.solvers.working_rows import Fits, correlate, coupling, hessian, hessian_rows

# Variances are raised by this share of the null model's, so that saturated rows leave steps finite.
VARIANCE_FLOOR = 1e-13
# A Hessian of more variables than this follows the working set, if few of their values are new.
LEAST_TO_GROW = 150
MOST_NEW = 0.15


def _variances(fits: Fits, floor: float, parts: list[Columns], rows: Rows) -> Array:
    return fits.family.raise_floor(fits.derivatives(parts, rows)[1][0], floor)


class _Blocks(NamedTuple):
    """What some rows add to the Hessian's blocks, and their variances; None where not asked for."""

    corner: Array
    edge: Array
    gram: Array | None
    variances: list[Array] | None


def _hessian_blocks(
    fits: Fits,
    floor: float,
    total_weight: float,
    with_gram: bool,
    with_variances: bool,
    parts: list[Columns],
    rows: Rows,
) -> _Blocks:
    family, weights = fits.family, rows.weights / total_weight
    variances = _variances(fits, floor, parts, rows)
    return _Blocks(
        family.intercept_hessians(variances, weights),
        coupling(family, parts, weights, variances),
        hessian(family, parts, weights, variances) if with_gram else None,
        [variances] if with_variances else None,
    )


class _Weighing:
    """The weights and variances of rows in memory, to be looked up block by block."""

    def __init__(self, loss: RowLoss, variances: list[Array]) -> None:
        assert isinstance(loss.data, InMemory)
        self.rows, self._variances = loss.data.rows, np.concatenate(variances, axis=1)
        self._weights = self.rows.weights / loss.total_weight

    def of(self, block: Rows) -> tuple[Array, Array]:
        start = block.first - self.rows.first
        run = slice(start, start + len(block))
        return self._weights[run], self._variances[:, run]


class Curvature:
    """The Hessian at one point, which serves for Newton steps from any point nearby.

    Attributes
    ----------
    wasted : int
        How many steps a fresher Hessian might have saved.
    """

    quadratic: Quadratic

    def __init__(self, loss: RowLoss, place: Array) -> None:
        fits, floor = loss.fits(place[None]), VARIANCE_FLOOR * loss.stiffness
        self._n_intercepts, self.wasted = fits.intercepts.size, 0
        self._weighing: _Weighing | None = None
        if not (loss.uses_gram or loss.uses_products):
            assert loss.rows.held
            self._hold_columns(loss, _variances(fits, floor, *loss.rows.held))
            return
        asked = loss.uses_gram, isinstance(loss.data, InMemory) and len(place) > LEAST_TO_GROW
        blocks = loss.rows.reduce(partial(_hessian_blocks, fits, floor, loss.total_weight, *asked))
        if blocks.variances:
            self._weighing = _Weighing(loss, blocks.variances)
        through_intercepts = self._eliminate_intercepts(blocks.corner, blocks.edge).T @ blocks.edge
        if blocks.gram is None:
            self._use_products(loss, through_intercepts)
            return
        for column in through_intercepts:
            add_outer(blocks.gram, column, -1.0)
        self.quadratic = GramQuadratic(loss.sub, np.require(blocks.gram, None, ["C", "O"]))

    def follow(self, loss: RowLoss) -> bool:
        """Move to the loss's new working set, if that is cheap. Returns whether it was."""
        quadratic, weighing, family = self.quadratic, self._weighing, loss.family
        if not (weighing and loss.uses_gram and isinstance(quadratic, GramQuadratic)):
            return False
        some = loss.selection(np.setdiff1d(loss.sub.variables, quadratic.sub.variables, True))
        n_stored_in = weighing.rows.X.n_stored_in
        if n_stored_in(some.columns) > MOST_NEW * n_stored_in(loss.rows.selection.columns):
            return False

        def summarise(parts: list[Columns], rows: Rows) -> tuple[Array, Array]:
            return (
                coupling(family, parts, *weighing.of(rows)),
                hessian_rows(family, some.take(rows), parts, *weighing.of(rows)),
            )

        edge, block = loss.rows.reduce(summarise)
        fresh, self._slopes = quadratic.move_to(loss.sub), self._inverse @ edge
        quadratic.fill(fresh, block - edge[: self._n_intercepts, fresh].T @ self._slopes)
        return True

    def _use_products(self, loss: RowLoss, through_intercepts: Array) -> None:
        working, family, weighing = loss.rows, loss.family, self._weighing
        assert weighing

        def multiply_block(vector: Array, parts: list[Columns], rows: Rows) -> Array:
            weights, variances = weighing.of(rows)
            pieces = zip(parts, working.selection.runs, strict=True)
            change = np.concatenate([part.combine(vector[None, run]) for part, run in pieces])
            return correlate(parts, (weights * family.times_covariance(variances, change))[None])[0]

        def multiply(vector: Array) -> Array:
            product = working.reduce(partial(multiply_block, vector))
            return product - (through_intercepts @ vector) @ through_intercepts

        diagonal = loss.sub.norms**2 * self._size / loss.n_outputs
        self.quadratic = ProductQuadratic(loss.sub, multiply, diagonal)

    def _eliminate_intercepts(self, corner: Array, edge: Array) -> Array:
        """A ``root`` with root·root′ = corner⁺. H − edge′·root·root′·edge is then what is left."""
        self._size, count = float(corner.trace()), self._n_intercepts
        values, vectors = (
            np.linalg.eigh(corner) if len(corner) > 1 else (corner[0], np.ones((1, 1)))
        )
        # Adding a constant to every class's intercept changes nothing, so one direction is flat.
        kept = slice(len(corner) > 1, count)
        root = vectors[:, kept] / np.sqrt(np.maximum(values[kept], 1e-15 * values[-1]))
        self._inverse = root[:count] @ root.T
        self._slopes = self._inverse @ edge
        return root

    def _hold_columns(self, loss: RowLoss, variances: Array) -> None:
        assert loss.rows.held
        parts, rows = loss.rows.held
        family, weights = loss.family, rows.weights / loss.total_weight
        corner = family.intercept_hessians(variances, weights)
        sums, squares = np.empty((2, len(loss.sub.variables)))
        origins = np.zeros((len(parts), len(sums)))
        for k, (part, run) in enumerate(zip(parts, loss.rows.selection.runs, strict=True)):
            own = weights * family.covariance(variances, k, k)
            measure(part.for_kernels(), own, sums[run], squares[run])
            origins[k, run] = part.origin
        if len(parts) == 1:
            columns, h, edge = parts[0].for_kernels(), own, sums[None] - corner @ origins
        else:
            # H = Σₖ Xₖ′·diag(w·pₖ)·Xₖ − M′·diag(w)·M, where M is each Xₖ times pₖ, side by side.
            by_class = [expand(part.for_kernels(), len(rows)) for part in parts]
            mixed = sparse.hstack(
                [X * p[:, None] for X, p in zip(by_class, variances, strict=True)]
            )
            columns = compress(sparse.vstack([sparse.block_diag(by_class), mixed], format="csc"))
            h, edge = (
                np.append(weights * variances, -weights),
                coupling(family, parts, weights, variances),
            )
        root = self._eliminate_intercepts(corner, edge)
        uncentred = (edge + corner @ origins).T @ root
        self.quadratic = ColumnQuadratic(loss.sub, columns, h, squares, uncentred)

    def step(self, window: Window, which: Array, max_rounds: int) -> int:
        """Set some searches' trials to the model's minima. Returns the most rounds taken."""
        searches = window, which, self._slopes, self._size
        states, alphas, targets = eliminate(*searches, self.quadratic.sub.penalty)
        rounds = self.quadratic.minimise(states, alphas, targets, max_rounds)
        restore(*searches, self._inverse, states)
        return max(rounds.tolist())
