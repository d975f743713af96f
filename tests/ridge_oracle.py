"""Ridge by NumPy's least squares on augmented rows, and the storages to compare with it."""

import numpy as np
from scipy import sparse

from fastreg import Moments
from tests.oracle import Oracle
from tests.storages import Blocks


def ridge_answer(X, y, alpha, offset=None, **options):
    """The coefficients and intercept of `fit_path` at ``l1_ratio=0``."""
    y = np.asarray(y, float) - (0 if offset is None else offset)
    oracle = Oracle(X, y, l1_ratio=0.0, **options)
    used = np.broadcast_to(oracle.lower < oracle.upper, oracle.l2.shape)
    roots, mean = np.sqrt(oracle.w), oracle.fit_intercept * (oracle.w @ y)
    rows = np.vstack([roots[:, None] * oracle.centred, np.diag(np.sqrt(alpha * oracle.l2))])
    coef = np.zeros(len(used))
    targets = np.append(roots * (y - mean), np.zeros(len(used)))
    coef[used] = np.linalg.lstsq(rows[:, used], targets, rcond=1e-13)[0]
    return coef, oracle.fit_intercept * (mean - oracle.w @ oracle.X @ coef)


IN_MEMORY = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "sparse": sparse.csr_array}
STORAGES = [*IN_MEMORY, "blocks", "moments"]


def stored(storage, X, y, sample_weight=None, offset=None):
    """The data arguments of `fit_path`."""
    if storage == "blocks":
        return {"X": Blocks(X, y, sample_weight, offset, size=len(y) // 3)}
    if storage == "moments":
        return {"X": Moments.of(X, y if offset is None else y - offset, sample_weight)}
    return {"X": IN_MEMORY[storage](X), "y": y, "sample_weight": sample_weight, "offset": offset}
