"""The rows as gradient descent reads them, and what it measures on them."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from fastreg._types import Array
from fastreg.data import checks
from fastreg.data.rows import Rows
from fastreg.data.sparse import compress
from fastreg.kernels import epochs, updates
from fastreg.kernels.epochs import Epoch, Targets
from fastreg.kernels.row_losses import GAUSSIAN
from fastreg.kernels.row_major import RowMajor, squared_norms
from fastreg.threads import even_slices, thread_count, thread_map

Result = TypeVar("Result")

# A pass is cut by its size alone, so that its sum does not depend on the number of threads.
_VALUES_PER_PART = 2**20
_POWER_ROWS, _POWER_STEPS = 1000, 10


class Scaling(NamedTuple):
    """The descent sees each column as (x − centre)·scale."""

    centre: Array
    scale: Array


def find_scaling(rows: Rows, standardize: bool, fit_intercept: bool) -> Scaling:
    """Measure the columns in one pass, which also proves them finite."""
    share = rows.weights / rows.weights.sum()
    origin = rows.X.row(int(share.argmax()))
    sums = rows.X.column_sums(origin, share, share, thread_count(None))
    if not np.isfinite(sums).all():
        checks.refuse_non_finite(rows.X, rows.names)
    centre, scale = np.zeros_like(origin), np.ones_like(origin)
    if standardize:
        spread = np.sqrt(np.maximum(sums.squares - sums.total**2, 0))
        np.divide(1, spread, out=scale, where=spread > 0)
        if fit_intercept:
            centre = origin + sums.total
        if sparse.issparse(rows.X.source):
            # A column whose mean exceeds its spread is over half full, so filling it costs little.
            centre[np.abs(centre) <= spread] = 0
    if fit_intercept:
        scale[sums.size == 0] = 0  # the intercept does a constant column's work for free
    return Scaling(centre, scale)


def lay_out(rows: Rows, scaling: Scaling) -> RowMajor:
    """X row by row. A dense X that is stored so already is not copied."""
    X, (centre, scale) = rows.X.source, scaling
    if not sparse.issparse(X):
        values = np.ascontiguousarray(X).ravel()
        values.flags.writeable = False  # of this view only: one specialisation serves both kinds
        return RowMajor(values, None, None, centre.copy(), scale.copy())
    if centre.any():
        X = X - sparse.csc_array(np.ones((len(rows), 1))) @ sparse.csc_array(centre[None])
    return RowMajor(*compress(X.tocsr()), np.zeros_like(centre), scale.copy())


def _in_parts(measure: Callable[[Array], Result], matrix: RowMajor, chosen: Array) -> list[Result]:
    parts = even_slices(len(chosen), len(matrix.values) // _VALUES_PER_PART)
    threads = thread_count(None) if len(parts) > 1 else 1
    return thread_map(measure, [chosen[part] for part in parts], threads)


def mean_loss(matrix: RowMajor, targets: Targets, chosen: Array, theta: Array) -> float:
    """The weighted mean loss of the chosen rows."""

    def measure(part: Array) -> float:
        room = np.empty(len(matrix.scale)), np.empty(targets.outputs)
        return epochs.total_loss(matrix, targets, part, theta, *room)

    return sum(_in_parts(measure, matrix, chosen)) / float(targets.weights[chosen].sum())


class Geometry(NamedTuple):
    """What limits the step size, for weighted rows z that include the intercept's 1."""

    mean_norm: float  # the mean of ‖z‖²
    largest_norm: float
    eigenvalue: float  # the largest of the mean of z·z′


def measure_geometry(
    matrix: RowMajor, weights: Array, chosen: Array, fit_intercept: bool
) -> Geometry:
    """The norms take a pass; the eigenvalue is estimated from a sample."""

    def measure(part: Array) -> Array:
        norms = np.empty(len(part))
        squared_norms(matrix, part, np.empty(len(matrix.scale)), norms)
        return norms

    norms = weights[chosen] * (np.concatenate(_in_parts(measure, matrix, chosen)) + fit_intercept)
    mean = float(norms.mean())
    if not mean:
        return Geometry(1.0, 1.0, 1.0)
    rng = np.random.default_rng(0)
    sample = rng.choice(chosen, min(len(chosen), _POWER_ROWS), replace=False)
    # With targets of zero, a full-batch SGD step takes θ to θ − lr·H·θ: the power method's product.
    settings = np.zeros(updates.SETTING_COUNT)
    settings[[updates.RULE, updates.LR]] = updates.SGD, 1 / mean
    epoch = Epoch(sample, settings, settings * fit_intercept, 0, 0.0, 0.0)
    targets = Targets(GAUSSIAN, 1, np.zeros(len(weights)), weights)
    vector = rng.normal(size=len(matrix.scale) + 1)
    vector[-1] *= fit_intercept
    for _ in range(_POWER_STEPS):
        vector /= _length(vector) or 1
        moved, no_state = vector.copy(), np.empty((0, len(vector)))
        epochs.descend(matrix, targets, epoch, np.array([0, len(sample)]), 0, moved, no_state)
        vector -= moved
    return Geometry(mean, float(norms.max()), mean * _length(vector))


def _length(vector: Array) -> float:
    # Not through BLAS, whose threads would spin on into the first epoch.
    return float(np.sqrt(np.square(vector).sum()))
