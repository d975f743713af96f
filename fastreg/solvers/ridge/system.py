"""The linear system (G + alpha·diag(l2))·θ = c behind ridge, and the passes that read its rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg._types import Array
from fastreg.caching import cached_property
from fastreg.data.dataset import InMemory
from fastreg.data.matrix import Columns
from fastreg.data.moments import SMALLEST_VARIANCE, Centre, Moments
from fastreg.data.rows import Rows
from fastreg.data.sparse import SparseMatrix
from fastreg.solvers.ridge.dual import Dual
from fastreg.solvers.ridge.frame import RUN_VALUES, Frame, SparseView
from fastreg.solvers.ridge.tasks import ROUNDING
from fastreg.threads import even_slices

if TYPE_CHECKING:
    from fastreg.solvers.problem import Problem


class System:
    """The columns of a `Problem` that are not held fixed, with one target or several.

    Attributes
    ----------
    data : Dataset or None
        None if only moments were given.
    l2, norms : ndarray
        Each variable's penalty per unit of alpha, and its root mean square.
    products, squares : ndarray
        Each target's mean product with every variable, and its own mean square.
    """

    def __init__(self, problem: "Problem", centre: Centre, squares: Array, products: Array) -> None:
        _, l2, lower, upper = (part[: problem.n_columns] for part in problem.penalty)
        self.variables = variables = np.flatnonzero(lower < upper)
        self.is_unbounded = bool(
            np.where(lower < upper, np.isinf(lower) & np.isinf(upper), lower == 0).all()
        )
        self.l2, self.norms = l2[variables], np.sqrt(squares[variables])
        self.products, self.squares = products[None, variables], squares[-1:]
        self.data, self.settings, self.n_rows = problem.rows, problem.settings, centre.rows
        self.moments = problem.data if isinstance(problem.data, Moments) else None
        means, has_intercept = problem.means, self.settings.fit_intercept
        drift = has_intercept * ((centre.origin - means) + centre.shift)
        self.frame = Frame(
            variables, means[variables], drift[variables], means[-1], centre.weight, has_intercept
        )

    @property
    def is_wide(self) -> bool:
        """Whether the rows are at hand, and their products make the smaller matrix."""
        return isinstance(self.data, InMemory) and self.n_rows <= len(self.variables)

    @property
    def side(self) -> int:
        """The order of the matrix that a closed form decomposes."""
        return self.n_rows if self.is_wide else len(self.variables)

    @cached_property
    def gram(self) -> Array:
        """G, the variables' mean products."""
        moments = self.moments
        if moments is None:
            assert self.data is not None
            moments = self.data.reduce(_moments_of_first_target)
        gram = moments.scatter[np.ix_(self.variables, self.variables)] / self.frame.weight
        if not self.frame.has_intercept:
            means = moments.centre.means[self.variables]
            gram += np.outer(means, means)
        return gram

    @cached_property
    def dual(self) -> Dual:
        """The rows' products with each other."""
        return Dual(self)

    def use_targets(self, targets: Array) -> None:
        """Replace y, of rows in memory, by the columns of ``targets``."""
        assert isinstance(self.data, InMemory)
        weights, count = self.data.rows.weights, targets.shape[1]
        self.data = self.data.map(lambda rows: replace(rows, y=targets))
        anchor = targets[weights.argmax()]  # so that a constant target is centred exactly
        means = anchor + weights @ (targets - anchor) / self.frame.weight
        self.frame = self.frame._replace(target_means=self.frame.has_intercept * means)
        with np.errstate(all="ignore"):
            losses, self.products = self.measure(np.zeros((count, len(self.l2))), np.arange(count))
            self.squares = 2 * losses
        varies = (targets != self.frame.target_means)[weights > 0].any(axis=0)
        unusable = varies & ~((self.squares > SMALLEST_VARIANCE) & (self.squares < np.inf))
        if unusable.any():
            raise ValueError(
                f"the values of y's column {unusable.argmax()} are too small or large to square: "
                "rescale it"
            )

    def measure(self, coefs: Array, targets: Array) -> tuple[Array, Array]:
        """The loss and its negative gradient at each row of ``coefs``, from one pass."""
        means, squares, pulls = self._read(partial(_residual_sums, coefs, targets))
        means = means * self.frame.has_intercept
        return 0.5 * np.maximum(squares - means**2, 0), pulls - means[:, None] * self.frame.drift

    def multiply(self, direction: Array) -> Array:
        """G·direction, from one pass."""
        drift = self.frame.drift
        return self._read(partial(_curvature, direction)) - drift * (drift @ direction)

    def _read(self, summarise: Callable[..., Any]) -> Any:
        assert self.data is not None
        if isinstance(self.data, InMemory) and isinstance(self.data.rows.X, SparseMatrix):
            self.data.count_pass()
            return summarise(self.frame, self.data.rows, self._sparse_view)
        return self.data.reduce(partial(_summarise, summarise, self.frame))

    @cached_property
    def _sparse_view(self) -> SparseView:
        assert isinstance(self.data, InMemory)
        return SparseView(self.frame, self.data.rows, self.data.threads)

    def estimate(self, coefs: Array, targets: Array) -> tuple[Array, Array]:
        """As `measure`, from the Gram matrix."""
        products = self.products[targets]
        pulls = products - coefs @ self.gram
        losses = self.squares[targets] - np.vecdot(coefs, products + pulls)
        return 0.5 * np.maximum(losses, 0), pulls

    def residual_rounding(self, coefs: Array, targets: Array) -> Array:
        """How much of each fit's root mean square residual may be rounding error."""
        return ROUNDING * (np.sqrt(self.squares[targets]) + np.abs(coefs) @ self.norms)


def _moments_of_first_target(rows: Rows) -> Moments:
    return Moments.of_rows(rows if rows.y.ndim == 1 else replace(rows, y=rows.y[:, 0]))


def _summarise(summarise: Callable[..., Any], frame: Frame, rows: Rows) -> Any:
    return summarise(frame, rows, frame.columns(rows))


def _curvature(direction: Array, frame: Frame, rows: Rows, columns: Columns | SparseView) -> Array:
    return columns.correlate(columns.combine(direction[None]) * (rows.weights / frame.weight))[0]


def _residual_sums(
    coefs: Array, targets: Array, frame: Frame, rows: Rows, columns: Columns | SparseView
) -> tuple[Array, ...]:
    """Σ h·r, Σ h·r² and Σ h·r·x for each row of ``coefs``, where h is a row's share of weight."""
    responses, shares, sums = frame.responses(rows), rows.weights / frame.weight, []
    for part in even_slices(len(coefs), len(coefs) * len(rows) // RUN_VALUES):
        residuals = responses[targets[part]] - columns.combine(coefs[part])
        weighted = residuals * shares
        sums.append(
            (weighted.sum(axis=1), np.vecdot(weighted, residuals), columns.correlate(weighted))
        )
    return tuple(map(np.concatenate, zip(*sums, strict=True)))
