"""Choosing a method by the data's shape, and moving to a surer one when it falls short."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.solvers.ridge import primal
from fastreg.solvers.ridge.dual import Dual
from fastreg.solvers.ridge.system import Solutions, System, Tasks

# The largest order of matrix that is decomposed unasked.
QUICK_SIDE = 4096
# The most values in the singular vectors (256 MiB).
MAX_SVD_VALUES = 2**25
# The share of the null objective at which a gap leaves the fitted values right to eight digits.
EXACT_GAP = 1e-16


def applies(system: System) -> bool:
    """Whether the problem is least squares without bounds, of a size that these methods suit."""
    is_linear = system.settings.family == "gaussian" and system.is_unbounded
    return is_linear and system.side <= QUICK_SIDE


def fit_fields(system: System, tasks: Tasks, solutions: Solutions) -> Iterator[tuple[Any, ...]]:
    """The arguments of each task's `Fit`."""
    frame, nulls = system.frame, 0.5 * system.squares[tasks.targets]
    means = np.atleast_1d(frame.target_means)[tasks.targets]
    intercepts = means - solutions.coefs @ frame.origin
    gaps = np.divide(solutions.gaps, nulls, np.zeros(len(nulls)), where=nulls > 0)
    converged = solutions.errors <= system.settings.tol * nulls
    numbers = (part.tolist() for part in (solutions.losses, gaps, converged, solutions.iterations))
    for coefs, *rest in zip(solutions.coefs, intercepts[:, None], *numbers, strict=True):
        support = slice(None) if coefs.all() else coefs.nonzero()[0]
        yield system.variables[support], coefs[support], *rest


def solve(system: System, tasks: Tasks) -> Solutions:
    """Solve every task from one decomposition."""
    if not len(system.variables):
        losses = 0.5 * system.squares[tasks.targets]
        return Solutions.direct(np.empty((len(losses), 0)), losses, 0 * losses, "cholesky")
    if system.is_wide and system.moments is None:
        solutions = Dual(system).solve(tasks)
        is_exact = solutions.gaps <= EXACT_GAP * system.squares[tasks.targets]
        if is_exact.all() or not fits_svd(system):
            return solutions
    else:
        is_single = tasks.alphas.min() == tasks.alphas.max()
        if quick := (primal.by_cholesky if is_single else primal.by_eigenvalues)(system, tasks):
            return quick
    return primal.by_svd(system, tasks)


def fits_svd(system: System) -> bool:
    """Whether the singular vectors take a tolerable amount of memory."""
    return system.side * len(system.variables) <= MAX_SVD_VALUES
