"""The linear system (G + alpha·diag(l2))·θ = c behind ridge, and the passes that read its rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.data.dataset import InMemory
from fastreg.data.dense import DenseColumns
from fastreg.data.matrix import Columns
from fastreg.data.moments import Moments
from fastreg.data.rows import Rows
from fastreg.data.sparse import expand
from fastreg.threads import even_slices

if TYPE_CHECKING:
    from fastreg.solvers.problem import Problem

# The relative error allowed for in a sum of products.
ROUNDING = 4 * float(np.finfo(float).eps)
# The most values in a temporary array.
RUN_VALUES = 2**20


class Tasks(NamedTuple):
    """The fits wanted: each has an alpha and the number of its target."""

    alphas: Array
    targets: Array

    def select(self, which: Array | slice) -> "Tasks":
        return Tasks(self.alphas[which], self.targets[which])


class Solutions(NamedTuple):
    """A row for each task.

    Attributes
    ----------
    gaps : ndarray
        Absolute bounds on the objective's distance from its minimum; inf if there is none.
    errors : ndarray
        What is compared with the tolerance: the gap, or failing that a test of optimality.
    """

    coefs: Array
    losses: Array
    gaps: Array
    errors: Array
    iterations: Array
    method: str

    @classmethod
    def direct(cls, coefs: Array, losses: Array, gaps: Array, method: str) -> "Solutions":
        return cls(coefs, losses, gaps, gaps, np.ones(len(gaps), int), method)


class Frame(NamedTuple):
    """How to centre a block of rows. It is small, so that it can travel to the rows.

    Attributes
    ----------
    drift : ndarray
        The mean that is left in each column once its rounded ``origin`` is subtracted.
    """

    variables: Array
    origin: Array
    drift: Array
    target_means: Array
    weight: float
    has_intercept: bool

    def columns(self, rows: Rows, part: Array | slice = slice(None)) -> Columns:
        return rows.take(self.variables[part], self.origin[part])

    def responses(self, rows: Rows) -> Array:
        """The centred targets, one in each row of the result."""
        return np.atleast_2d((rows.response - self.target_means).T)

    def dense_runs(
        self, rows: Rows, part: Array | slice = slice(None)
    ) -> Iterator[tuple[slice, Array]]:
        """Runs of rows and their centred values, which the caller may overwrite."""
        columns = self.columns(rows, part)
        if isinstance(columns, DenseColumns):
            yield slice(None), columns.array
            return
        by_row, width = expand(columns.for_kernels(), len(rows)).tocsr(), max(columns.shape[1], 1)
        for run in even_slices(len(rows), len(rows) // max(RUN_VALUES // width, width)):
            yield run, by_row[run].toarray() - columns.origin


def _residual_sums(frame: Frame, coefs: Array, targets: Array, rows: Rows) -> tuple[Array, ...]:
    """Σ h·r, Σ h·r² and Σ h·r·x for each row of ``coefs``, where h is a row's share of weight."""
    columns, responses = frame.columns(rows), frame.responses(rows)
    shares, sums = rows.weights / frame.weight, []
    for part in even_slices(len(coefs), len(coefs) * len(rows) // RUN_VALUES):
        residuals = responses[targets[part]] - columns.combine(coefs[part])
        weighted = residuals * shares
        sums.append(
            (weighted.sum(axis=1), np.vecdot(weighted, residuals), columns.correlate(weighted))
        )
    return tuple(map(np.concatenate, zip(*sums, strict=True)))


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

    def __init__(self, problem: "Problem", squares: Array, products: Array) -> None:
        _, l2, lower, upper = (part[: problem.n_columns] for part in problem.penalty)
        self.variables = variables = np.flatnonzero(lower < upper)
        self.is_unbounded = bool(
            np.where(lower < upper, np.isinf(lower) & np.isinf(upper), lower == 0).all()
        )
        self.l2, self.norms = l2[variables], np.sqrt(squares[variables])
        self.products, self.squares = products[None, variables], squares[-1:]
        self.data, self.settings, self.n_rows = problem.rows, problem.settings, problem.centre.rows
        self.moments = problem.data if isinstance(problem.data, Moments) else None
        centre, means, has_intercept = problem.centre, problem.means, self.settings.fit_intercept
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
        if not np.isfinite(losses).all():
            raise ValueError("the values of y are too large to square: rescale it")
        self.squares = 2 * losses

    def measure(self, coefs: Array, targets: Array) -> tuple[Array, Array]:
        """The loss and its negative gradient at each row of ``coefs``, from one pass."""
        assert self.data is not None
        means, squares, pulls = self.data.reduce(
            partial(_residual_sums, self.frame, coefs, targets)
        )
        means = means * self.frame.has_intercept
        return 0.5 * np.maximum(squares - means**2, 0), pulls - means[:, None] * self.frame.drift

    def estimate(self, coefs: Array, targets: Array) -> tuple[Array, Array]:
        """As `measure`, from the Gram matrix."""
        products = self.products[targets]
        pulls = products - coefs @ self.gram
        losses = self.squares[targets] - np.vecdot(coefs, products + pulls)
        return 0.5 * np.maximum(losses, 0), pulls

    def residual_rounding(self, coefs: Array, targets: Array) -> Array:
        """How much of each fit's root mean square residual may be rounding error."""
        return ROUNDING * (np.sqrt(self.squares[targets]) + np.abs(coefs) @ self.norms)

    def plain_gaps(self, coefs: Array, losses: Array, slopes: Array, alphas: Array) -> Array:
        """Gaps that need no decomposition, given bounds on the objective's absolute slopes.

        The residual as dual point gives ½·Σ slope²/(alpha·l2), and zero gives the objective.
        """
        ridges = alphas[:, None] * self.l2
        with np.errstate(over="ignore"):
            terms = np.divide(slopes**2, ridges, np.full(slopes.shape, np.inf), where=ridges > 0)
            return np.minimum(0.5 * terms.sum(axis=1), losses + 0.5 * np.vecdot(ridges, coefs**2))


def _moments_of_first_target(rows: Rows) -> Moments:
    return Moments.of_rows(rows if rows.y.ndim == 1 else replace(rows, y=rows.y[:, 0]))
