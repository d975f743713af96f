"""The quadratic model of a likelihood, with the intercepts eliminated."""

from functools import partial

import numpy as np
from scipy import sparse

from fastreg._types import Array
from fastreg.data.matrix import Columns
from fastreg.data.rows import Rows
from fastreg.data.sparse import compress, expand
from fastreg.kernels.column_descent import measure
from fastreg.kernels.dense import add_outer
from fastreg.kernels.newton_step import eliminate, restore
from fastreg.solvers.column_quadratic import ColumnQuadratic
from fastreg.solvers.point import Point
from fastreg.solvers.quadratic import GramQuadratic, Quadratic
from fastreg.solvers.row_loss import RowLoss
from fastreg.solvers.working_rows import Fits, coupling, hessian

# Variances are raised by this share of the null model's, so that saturated rows leave steps finite.
VARIANCE_FLOOR = 1e-13


def _hessian_blocks(
    fits: Fits, floor: float, total_weight: float, parts: list[Columns], rows: Rows
) -> tuple[Array, Array, Array]:
    family, weights = fits.family, rows.weights / total_weight
    variances = family.raise_floor(fits.derivatives(parts, rows)[1][0], floor)
    return (
        family.intercept_hessians(variances, weights),
        coupling(family, parts, weights, variances),
        hessian(family, parts, weights, variances),
    )


class Curvature:
    """The Hessian at one point, which serves for Newton steps from any point nearby."""

    quadratic: Quadratic

    def __init__(self, loss: RowLoss, point: Point) -> None:
        self._n_intercepts = len(point.intercepts)
        floor = VARIANCE_FLOOR * loss.stiffness
        if loss.uses_gram:
            fits = Fits(
                loss.family, loss.rows.selection.runs, point.coefs[None], point.intercepts[None]
            )
            summarise = partial(_hessian_blocks, fits, floor, loss.total_weight)
            corner, edge, gram = loss.rows.reduce(summarise)
            for column in self._eliminate_intercepts(corner, edge).T @ edge:
                add_outer(gram, column, -1.0)
            self.quadratic = GramQuadratic(loss.sub, gram)
        else:
            assert point.variances is not None
            self._hold_columns(loss, loss.family.raise_floor(point.variances, floor))

    def _eliminate_intercepts(self, corner: Array, edge: Array) -> Array:
        """A ``root`` with root·root′ = corner⁺. H − edge′·root·root′·edge is then what is left."""
        self._size, count = float(corner.trace()), self._n_intercepts
        values, vectors = np.linalg.eigh(corner)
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

    def step(
        self, state: Array, near: Point, alpha: float, target: float, max_rounds: int
    ) -> tuple[Array, int]:
        """The place that minimises the model about a state, and the rounds that it took."""
        scale = 1.0
        if self._n_intercepts:  # much of a Hessian's drift along the path is a change of size
            size = sum(near.pinned_hessian.diagonal().tolist()[: self._n_intercepts])
            scale = min(max(size / self._size, 0.5), 2.0)
        quadratic, place = self.quadratic, np.empty(state.shape[1])
        coefs, pulls = np.empty((2, len(place) - self._n_intercepts))
        eliminate(state, self._slopes, scale, quadratic.sub.penalty, coefs, pulls)
        quadratic.anchor(coefs, pulls)
        rounds = quadratic.minimise(alpha / scale, target / scale, max_rounds)
        restore(state, self._inverse, self._slopes, scale, quadratic.coefs, place)
        return place, rounds
