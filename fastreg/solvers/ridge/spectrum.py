"""Decompositions that invert G + alpha·diag(l2), for one alpha or for all."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastreg._types import Array
from fastreg.data.dataset import add_all
from fastreg.data.rows import Rows
from fastreg.solvers.ridge.frame import Frame
from fastreg.solvers.ridge.tasks import ROUNDING

if TYPE_CHECKING:
    from fastreg.solvers.ridge.system import System

# Columns whose sizes differ by more than this get Jacobi's SVD, which is slow but ignores scale.
GRADED = 1e5


class Spectrum(NamedTuple):
    """The inverse of G + alpha·diag(l2) as basis·diag(1/(values + alpha·penalised))·basis′.

    Attributes
    ----------
    fuzz : float
        The absolute error in ``values`` that the decomposition adds.
    along : ndarray or None
        Each target's products with the basis, if they are known better than from c.
    """

    basis: Array
    values: Array
    penalised: Array
    fuzz: float = 0.0
    along: Array | None = None

    def gains(self, alphas: Array) -> Array:
        """1/(values + alpha·penalised), a row for each alpha; 0 where that is lost in rounding."""
        totals = self.values + alphas[:, None] * self.penalised
        return np.divide(1, totals, np.zeros(totals.shape), where=totals > self.fuzz)

    def project(self, system: "System") -> Array:
        """Each target's products with the basis."""
        return system.products @ self.basis if self.along is None else self.along

    def solve(self, alphas: Array, right: Array) -> Array:
        """Apply the inverse at each alpha to the same row of ``right``."""
        return (right @ self.basis * self.gains(alphas)) @ self.basis.T

    def inflation(self, alphas: Array, norms: Array) -> Array:
        """The inverse's trace for columns of unit norm: how much it magnifies their errors."""
        return self.gains(alphas) @ (norms**2 @ self.basis**2)

    def error(self, alphas: Array, norms: Array) -> Array:
        """The inverse's relative error, if it was computed from a rounded Gram matrix."""
        gains = self.gains(alphas)
        errors = ROUNDING * self.inflation(alphas, norms) + self.fuzz * gains.max(axis=1, initial=0)
        return np.where(gains.all(axis=1), errors, np.inf)


def cholesky(matrix: Array, ridge: Array | float) -> Spectrum | None:
    """The inverse of ``matrix + diag(ridge)`` alone, if that is positive definite."""
    total = matrix.copy()
    total.flat[:: len(total) + 1] += ridge
    factor, failed = lapack.dpotrf(total.T, overwrite_a=True)
    if failed:
        return None
    inverse, _ = lapack.dtrtri(factor, overwrite_c=True)
    return Spectrum(inverse, np.ones(len(total)), np.zeros(len(total)))


def eigen(matrix: Array, l2: Array) -> Spectrum:
    """The inverse for all alphas, when every variable is penalised."""
    units = l2**-0.5
    values, vectors = np.linalg.eigh(matrix * units * units[:, None])
    fuzz = ROUNDING * float(np.hypot.reduce(np.abs(values)))
    return Spectrum(vectors * units[:, None], np.maximum(values, 0), np.ones(len(l2)), fuzz)


class Root(NamedTuple):
    """Independent rows A and a column b for each target, with A′A = G and A′b = c."""

    matrix: Array
    targets: Array

    @classmethod
    def of_gram(cls, system: "System") -> "Root":
        """From moments, which resolve half the digits that the rows would."""
        norms = system.norms
        values, vectors = np.linalg.eigh(system.gram / norms / norms[:, None])
        kept = values > 4 * ROUNDING * np.linalg.norm(values)
        roots, rows = np.sqrt(values[kept, None]), vectors.T[kept]
        return cls(roots * rows * norms, rows @ (system.products / norms).T / roots)

    @classmethod
    def of_rows(cls, system: "System") -> "Root":
        """From a QR decomposition of each block of rows, and then of their triangles."""
        assert system.data is not None
        skip, count = int(system.frame.has_intercept), len(system.norms)
        triangle = system.data.reduce(partial(_triangle, system.frame)).rows[skip:, skip:]
        left, sizes, right = truncated_svd(triangle[:count, :count] / system.norms)
        return cls(sizes[:, None] * right * system.norms, left.T @ triangle[:count, count:])

    def spectrum(self, system: "System") -> Spectrum:
        """Fit the unpenalised variables first, and decompose what they leave of the others."""
        is_free = system.l2 == 0
        free_norms, units = system.norms[is_free], system.l2[~is_free] ** -0.5
        left, sizes, right = truncated_svd(self.matrix[:, is_free] / free_norms)
        free_basis, rest, targets = (right / free_norms).T, self.matrix[:, ~is_free], self.targets
        effects, free_along = left.T @ rest / sizes[:, None], sizes[:, None] * (left.T @ targets)
        if len(sizes):
            complement = np.linalg.qr(left, "complete").Q[:, len(sizes) :].T
            rest, targets = complement @ rest, complement @ targets
        outer, values, inner = _graded_svd(rest * units, system.norms[~is_free] * units)
        penalised = np.arange(len(sizes) + len(values)) >= len(sizes)
        basis = np.zeros((len(is_free), len(penalised)))
        basis[~is_free, len(sizes) :] = directions = (inner * units).T
        basis[is_free] = np.hstack([free_basis, -free_basis @ (effects @ directions)])
        along = np.vstack([free_along, values[:, None] * (outer.T @ targets)]).T
        return Spectrum(basis, np.append(sizes, values) ** 2, penalised, along=along)


def truncated_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The SVD of columns of about unit norm, without the directions that are rounding error."""
    left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
    kept = sizes > 8 * ROUNDING * np.linalg.norm(sizes)
    return left[:, kept], sizes[kept], right[kept]


def _graded_svd(matrix: Array, column_sizes: Array) -> tuple[Array, Array, Array]:
    """The SVD of independent rows, accurate in its small values however the columns are scaled."""
    if matrix.size and column_sizes.max() > GRADED * column_sizes.min():
        sizes, right, left, scaling, _, failed = lapack.dgejsv(matrix.T, joba=2, jobr=0, jobp=0)
        if not failed:
            return left, sizes * (scaling[0] / scaling[1]), right.T
    return np.linalg.svd(matrix, full_matrices=False)


@dataclass(frozen=True)
class _Triangle:
    """The R of some rows' QR decomposition."""

    rows: Array

    @classmethod
    def of(cls, rows: Array) -> "_Triangle":
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle.of(np.vstack([self.rows, other.rows]))


def _triangle(frame: Frame, rows: Rows) -> _Triangle:
    """A leading column of ones centres the others exactly, which their rounded means do not."""
    responses, roots = frame.responses(rows).T, np.sqrt(rows.weights / frame.weight)

    def decompose(run: slice, values: Array) -> _Triangle:
        ones = np.ones((len(values), int(frame.has_intercept)))
        block = np.hstack([ones, values, responses[run]]) * roots[run, None]
        return _Triangle.of(block[roots[run] > 0])

    return add_all(decompose(*run) for run in frame.dense_runs(rows))
