"""Every way of holding the same matrix."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

from fastreg.data.dataset import Dataset, InMemory, add_all


class Blocks(Dataset):
    """Rows handed over a few at a time, as from a file."""

    def __init__(self, X, y, sample_weight=None, offset=None, classify=False, size=37):
        self.whole, self.size = InMemory.of(X, y, sample_weight, offset, classify, 1), size
        for name in ("n_rows", "n_columns", "classes", "has_offset"):
            setattr(self, name, getattr(self.whole, name))

    def reduce(self, summarise):
        self.count_pass()
        runs = (slice(i, i + self.size) for i in range(0, self.n_rows, self.size))
        return add_all(summarise(self.whole.rows.subset(run)) for run in runs)


def read_only(X):
    X = np.array(X)
    X.flags.writeable = False
    return X


def with_long_indices(X):
    X = sparse.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_repeats(X):
    X = sparse.csc_array(X[::-1])
    parts = np.repeat(X.data / 2, 2), np.repeat(X.shape[0] - 1 - X.indices, 2), 2 * X.indptr
    return sparse.csc_array(parts, shape=X.shape)


def named(X):
    return {f"c{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)}


STORAGES = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "read-only": read_only,
    "column slice": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "row slice": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "every other": lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "lists": lambda X: X.tolist(),
    "csc": sparse.csc_array,
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
    "int64 indices": with_long_indices,
    "unsorted": unsorted_with_repeats,
    "pandas": lambda X: pd.DataFrame(named(X)),
    "polars": lambda X: pl.DataFrame(named(X)),
    "arrow": lambda X: pa.table(named(X)),
}
