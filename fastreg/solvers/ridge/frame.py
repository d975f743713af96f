"""Reading a block of rows as centred columns, without changing or keeping it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.data.dense import DenseColumns
from fastreg.data.matrix import PARALLEL_WORK, Columns
from fastreg.data.rows import Rows
from fastreg.data.sparse import SparseColumns, compress, expand
from fastreg.threads import even_slices, thread_map

# The most values in a temporary array.
RUN_VALUES = 2**20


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


class SparseView:
    """`Columns.combine` and `Columns.correlate` for a sparse X where it lies, on threads.

    Only columns that store every row are copied, since they may need an exact shift.
    """

    def __init__(self, frame: Frame, rows: Rows, threads: int) -> None:
        stored = compress(rows.X.source)
        self._threads = threads if rows.X.n_stored > PARALLEL_WORK else 1
        is_full = np.diff(stored.starts)[frame.variables] >= np.count_nonzero(rows.weights)
        self._full, self._full_columns = np.flatnonzero(is_full), frame.columns(rows, is_full)
        self._rest = np.flatnonzero(~is_full) if is_full.any() else slice(None)
        self._places, self._width = frame.variables[~is_full], rows.X.shape[1]
        origin = np.zeros(self._width)
        origin[self._places] = frame.origin[~is_full]
        shares = np.linspace(0, rows.X.n_stored, self._threads + 1)[1:-1]
        ends = [0, *stored.starts.searchsorted(shares), self._width]
        self._parts = [
            (
                slice(a, b),
                SparseColumns(stored._replace(starts=stored.starts[a:]), origin[a:b], len(rows)),
            )
            for a, b in pairwise(ends)
        ]

    def combine(self, coefs: Array) -> Array:
        spread = np.zeros((len(coefs), self._width))
        for row, given in zip(spread, coefs, strict=True):
            row[self._places] = given[self._rest]
        sums = thread_map(lambda p: p[1].combine(spread[:, p[0]]), self._parts, self._threads)
        return sum(sums, self._full_columns.combine(coefs[:, self._full]))

    def correlate(self, vectors: Array) -> Array:
        products = thread_map(lambda p: p[1].correlate(vectors), self._parts, self._threads)
        out = np.empty((len(vectors), len(self._places) + len(self._full)))
        out[:, self._rest] = np.hstack(products).take(self._places, axis=1)
        out[:, self._full] = self._full_columns.correlate(vectors)
        return out
