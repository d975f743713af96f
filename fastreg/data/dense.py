"""Dense storage: float32 or float64, in either order, read where it lies."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastreg._types import Array
from fastreg.data.matrix import Columns, Matrix
from fastreg.kernels import dense
from fastreg.threads import even_slices


class DenseColumns(Columns):
    """Columns held as a shifted copy."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape, self.n_stored = array.shape, array.size

    def combine(self, coefs: Array) -> Array:
        return coefs @ self.array.T

    def correlate(self, vectors: Array) -> Array:
        return vectors @ self.array

    def gram(self, weights: Array) -> Array:
        # NumPy sees that both operands are one array, and computes only a triangle.
        if (weights == 1).all():
            return self.array.T @ self.array
        scaled = self.array * np.sqrt(weights)[:, None]
        return scaled.T @ scaled

    def cross(self, other: "DenseColumns", weights: Array) -> Array:
        return (self.array.T * weights) @ other.array

    def largest(self) -> Array:
        return np.maximum(self.array.max(axis=0), -self.array.min(axis=0))

    def for_kernels(self) -> Array:
        self.array = np.asfortranarray(self.array)
        return self.array.T


class DenseMatrix(Matrix):
    """A NumPy array or memory map. It is copied only if neither rows nor columns are contiguous."""

    def __init__(self, array: Array) -> None:
        if not (_has_contiguous_rows(array) or _has_contiguous_rows(array.T)):
            array = array.copy()
        self.source, self.shape, self.n_stored = array, array.shape, array.size
        self._by_column = _has_contiguous_rows(array.T)
        lines = array.T if self._by_column else array
        self._stride = lines.strides[0] // array.itemsize
        span = (len(lines) - 1) * self._stride + lines.shape[1] if array.size else 0
        self._values = as_strided(array, (span,), (array.itemsize,), writeable=False)

    def row(self, i: int) -> Array:
        return self.source[i].astype(np.float64)

    def subset(self, rows: slice | Array) -> "DenseMatrix":
        if self._by_column and not isinstance(rows, slice):
            return DenseMatrix(self.source.T.take(rows, axis=1).T)
        return DenseMatrix(self.source[rows])

    def take(self, which: Array, origin: Array, weights: Array) -> DenseColumns:
        out = np.empty((self.shape[0], len(which)), order="F" if self._by_column else "C")
        if self._by_column:
            dense.take_down_columns(self._values, self._stride, which, origin, out.T)
        else:
            dense.take_across_rows(self._values, self._stride, which, origin, out)
        return DenseColumns(out)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        for part in even_slices(self.shape[0], self.n_stored // 2**20):  # X may exceed memory
            found = np.argwhere(~np.isfinite(self.source[part]))
            if len(found):
                i, j = part.start + int(found[0, 0]), int(found[0, 1])
                return i, j, float(self.source[i, j])
        return None

    def _sum_columns(
        self, part: slice, origin: Array, weights: Array, vector: Array, out: Array
    ) -> None:
        if self._by_column:
            values = self._values[part.start * self._stride :]
            dense.sum_down_columns(values, self._stride, origin, weights, vector, out)
        else:
            values = self._values[part.start :]
            dense.sum_across_rows(values, self._stride, origin, weights, vector, out)


def _has_contiguous_rows(array: Array) -> bool:
    between, within = array.strides
    in_step = between >= 0 and between % array.itemsize == 0
    return within == array.itemsize and in_step and array.flags.aligned
