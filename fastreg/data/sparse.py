"""Sparse storage: CSC, centred implicitly so that it stays sparse."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from fastreg._types import Array
from fastreg.data.matrix import Columns, Matrix
from fastreg.kernels import sparse
from fastreg.kernels.sparse import Compressed


def compress(matrix: Any) -> Compressed:
    """The arrays of a SciPy CSC or CSR matrix, in the one set of types that kernels take."""
    indices = matrix.indices
    indices = indices.view(np.uint32) if indices.dtype == np.int32 else indices
    return Compressed(
        np.require(matrix.data, np.float64, "CAW"),
        np.require(indices, np.uint32, "CAW"),
        matrix.indptr.astype(np.int64),
    )


class SparseColumns(Columns):
    """Columns Z = ``stored`` − ``origin``, of which only the first term is held."""

    def __init__(self, stored: Compressed, origin: Array, n_rows: int) -> None:
        self.stored, self.origin = stored, origin
        self.shape, self.n_stored = (n_rows, len(origin)), len(stored.values)

    def combine(self, coefs: Array) -> Array:
        out = np.repeat(-(coefs @ self.origin)[:, None], self.shape[0], axis=1)
        sparse.multiply(self.stored, np.ascontiguousarray(coefs), out)
        return out

    def correlate(self, vectors: Array) -> Array:
        out = np.empty((len(vectors), self.shape[1]))
        sparse.multiply_transposed(self.stored, np.ascontiguousarray(vectors), out)
        return out - vectors.sum(axis=1)[:, None] * self.origin

    def gram(self, weights: Array, left: Array | None = None) -> Array:
        matrix = self.stored_matrix()
        stored = self.stored if left is None else compress(matrix[:, left])
        chosen = slice(None) if left is None else left
        out = np.zeros((len(stored.starts) - 1, self.shape[1]))
        sparse.cross(stored, compress(matrix.tocsr()), weights, out)
        sums = self.correlate(weights[None])[0]
        out -= np.outer(self.origin[chosen], sums)
        out -= np.outer((sums + weights.sum() * self.origin)[chosen], self.origin)
        return out

    def toarray(self) -> Array:
        return self.stored_matrix().toarray() - self.origin

    def stored_matrix(self) -> csc_array:
        """The held term, for SciPy."""
        return csc_array(tuple(self.stored), shape=self.shape)


class SparseMatrix(Matrix):
    """A CSC array whose indices are in range, sorted and not repeated."""

    def __init__(self, matrix: csc_array) -> None:
        self.source, self.shape, self.n_stored = matrix, matrix.shape, matrix.nnz
        self._stored = compress(matrix)

    def row(self, i: int) -> Array:
        out = np.zeros(self.shape[1])
        sparse.read_row(self._stored, i, out)
        return out

    def subset(self, rows: slice | Array) -> "SparseMatrix":
        part = self.source[rows]
        part.sort_indices()
        return SparseMatrix(part)

    def take(self, which: Array, origin: Array, weights: Array) -> SparseColumns:
        starts = np.zeros(len(which) + 1, np.int64)
        np.cumsum(self._stored.starts[which + 1] - self._stored.starts[which], out=starts[1:])
        out = Compressed(np.empty(starts[-1]), np.empty(starts[-1], np.uint32), starts)
        implicit = origin.copy()
        sparse.take_columns(self._stored, which, implicit, weights, out)
        return SparseColumns(out, implicit, self.shape[0])

    def first_non_finite(self) -> tuple[int, int, float] | None:
        values, rows, starts = self._stored
        found = np.flatnonzero(~np.isfinite(values))
        if not len(found):
            return None
        k = found[rows[found].argmin()]
        return int(rows[k]), int(np.searchsorted(starts, k, "right")) - 1, float(values[k])

    def _column_parts(self, parts: int) -> list[slice]:
        column_cost = 10  # in stored values
        work = self._stored.starts + column_cost * np.arange(self.shape[1] + 1)
        ends = np.searchsorted(work, np.linspace(0, work[-1], parts + 1))
        return [slice(*pair) for pair in pairwise(ends.tolist())]

    def _sum_columns(
        self, part: slice, origin: Array, weights: Array, vector: Array, out: Array
    ) -> None:
        columns = self._stored._replace(starts=self._stored.starts[part.start :])
        sparse.sum_columns(columns, origin, weights, vector, out)
