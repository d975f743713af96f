"""Choosing the storage for whatever is passed as X."""

from typing import Any

from fastreg.data.dataset import Dataset, InMemory, Source
from fastreg.data.moments import Moments


def open_data(
    X: Any, y: Any, sample_weight: Any, offset: Any, classify: bool, threads: int
) -> Dataset | Moments:
    """The data behind the arguments of `fit_path`."""
    if not isinstance(X, Source | Dataset | Moments):
        return InMemory.of(X, y, sample_weight, offset, classify, threads)
    for name, value in {"y": y, "sample_weight": sample_weight, "offset": offset}.items():
        if value is not None:
            raise ValueError(f"a scan or Moments carries its own {name}: do not pass another")
    return X.open(classify, threads) if isinstance(X, Source) else X
