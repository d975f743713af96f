"""A candidate solution, and the small problem in which it was found.

A *variable* is a coefficient: one per column, or for several classes, number
``class·columns + column``. Its *pull* is the negative gradient of the loss along it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.kernels.penalty import Penalty

EMPTY = np.empty(0)
NO_VARIABLES = np.empty(0, np.intp)


@dataclass(slots=True)
class Point:
    """Coefficients for a working set of ``variables``, and what the loss is like there.

    Attributes
    ----------
    intercepts : ndarray
        For centred columns. Empty when none is fitted, or centring has eliminated it.
    spread, steepest : float
        Pearson's statistic (half of it for least squares), and a bound on any row's variance.
    pinned : ndarray
        Places among ``variables`` of those whose penalty is too slight to certify them.
    pinned_hessian, pinned_reach : ndarray
        For the intercepts and then the pinned variables: the exact Hessian, and each one's
        largest value in any row (empty when the loss is quadratic).
    residuals, variances : ndarray or None
        (outputs, rows), when the rows are in memory.
    all_pulls : ndarray or None
        The pull on every variable, when reading the rows gave it at no extra cost.
    """

    alpha: float
    variables: Array
    coefs: Array
    intercepts: Array
    loss: float
    pulls: Array
    spread: float
    steepest: float = 1.0
    intercept_pulls: Array = field(default_factory=lambda: EMPTY)
    pinned: Array = field(default_factory=lambda: NO_VARIABLES)
    pinned_hessian: Array = field(default_factory=lambda: EMPTY)
    pinned_reach: Array = field(default_factory=lambda: EMPTY)
    residuals: Array | None = None
    variances: Array | None = None
    all_pulls: Array | None = None
    iterations: int = 0
    separated: bool = False

    def coefs_for(self, variables: Array) -> Array:
        """The coefficients laid out for a working set that includes every non-zero one."""
        if variables is self.variables:
            return self.coefs
        support = self.coefs.nonzero()[0]
        coefs = np.zeros(len(variables))
        coefs[variables.searchsorted(self.variables[support])] = self.coefs[support]
        return coefs


class Subproblem:
    """The problem with all but some variables held at zero.

    Attributes
    ----------
    norms : ndarray
        The root mean square of each variable's centred column.
    null, stiffness : float
        The null model's objective, and its mean variance.
    """

    def __init__(
        self, variables: Array, penalty: Penalty, norms: Array, null: float, stiffness: float
    ) -> None:
        self.variables, self.null, self.stiffness = variables, null, stiffness
        self.norms = norms[variables]
        self.penalty = l1, l2, lower, upper = Penalty(*(part[variables] for part in penalty))
        # At or under this alpha, rounding in a pull is comparable to the penalty that holds it.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            strength = np.maximum(
                1e7 * (l1 / self.norms) / np.sqrt(null * stiffness or 1.0),
                1e12 * (l2 / self.norms**2) / stiffness,
            )
            self._pinned_from = np.where(lower < upper, 1 / strength, -1.0)
        self._first_pinned = self._pinned_from.max(initial=-1.0)

    def pinned(self, alpha: float) -> Array:
        """The places of the variables that are as good as unpenalised at this alpha."""
        if alpha > self._first_pinned:
            return NO_VARIABLES
        return np.flatnonzero(alpha <= self._pinned_from)


class Limits(NamedTuple):
    """For each variable at zero, the alpha at which a unit pull moves it up, or down."""

    up: Array
    down: Array

    def pressure(self, pulls: Array, doubt: Array | float = 0.0) -> Array:
        """The largest alpha at which each pull, give or take ``doubt``, moves its variable."""
        return np.maximum((doubt + pulls) * self.up, (doubt - pulls) * self.down)

    def select(self, which: Array | slice) -> "Limits":
        """The limits of some variables."""
        return Limits(self.up[which], self.down[which])
