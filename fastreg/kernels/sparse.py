"""Products with a compressed sparse matrix.

A column is *covered* when it stores an entry for every row that has weight. Only such a column
can be constant, or far from zero beside its spread, so only it is shifted entry by entry. Any
other is shifted implicitly, which keeps it sparse.
"""

from typing import NamedTuple

import numpy as np

from fastreg._types import Array
from fastreg.kernels.jit import exact_kernel, kernel

LANES = 8


class Compressed(NamedTuple):
    """CSC or CSR arrays. Unsigned indices spare each access a test for wrapping around."""

    values: Array
    indices: Array
    starts: Array


@kernel
def line(matrix: Compressed, j: int) -> tuple[Array, Array]:
    """The indices and values stored in column (or row) ``j``."""
    start, stop = matrix.starts[j], matrix.starts[j + 1]
    return matrix.indices[start:stop], matrix.values[start:stop]


@kernel
def _is_covered(rows: Array, weights: Array, n_weighted: int) -> bool:
    if len(rows) < n_weighted:
        return False
    count = 0
    for i in rows:
        count += weights[i] > 0
    return count == n_weighted


@exact_kernel
def sum_columns(
    matrix: Compressed, origin: Array, weights: Array, vector: Array, out: Array
) -> None:
    """As `dense.sum_down_columns`, for a vector that is zero in rows without weight."""
    all_weight = all_vector = 0.0
    n_weighted = 0
    for i in range(len(weights)):
        all_weight += weights[i]
        all_vector += vector[i]
        n_weighted += weights[i] > 0
    for j in range(len(origin)):
        start, stop = np.uint64(matrix.starts[j]), np.uint64(matrix.starts[j + 1])
        total = squares = size = product = stored_weight = stored_vector = 0.0
        n_covered = 0
        for k in range(start, stop):
            i = matrix.indices[k]
            d, w, v = matrix.values[k] - origin[j], weights[i], vector[i]
            n_covered += w > 0
            total += w * d
            squares += w * d * d
            size += w * abs(d)
            product += v * d
            stored_weight += w
            stored_vector += v
        if n_covered < n_weighted:
            d, w = -origin[j], max(all_weight - stored_weight, 0.0)
            total += w * d
            squares += w * d * d
            size += w * abs(d)
            product += (all_vector - stored_vector) * d
        out[0, j], out[1, j], out[2, j], out[3, j] = total, squares, size, product


@kernel
def take_columns(
    matrix: Compressed, which: Array, origin: Array, weights: Array, out: Compressed
) -> None:
    """Copy columns to ``out``. Covered ones are shifted, and their ``origin`` is set to zero."""
    n_weighted = 0
    for w in weights:
        n_weighted += w > 0
    for j in range(len(which)):
        rows, values = line(matrix, which[j])
        out_rows, out_values = line(out, j)
        shift = 0.0
        if _is_covered(rows, weights, n_weighted):
            shift, origin[j] = origin[j], 0.0
        for k in range(len(rows)):
            out_rows[k], out_values[k] = rows[k], values[k] - shift


@kernel
def read_row(matrix: Compressed, i: int, out: Array) -> None:
    """Write row ``i`` of a CSC matrix into ``out``."""
    for j in range(len(out)):
        low, high = matrix.starts[j], matrix.starts[j + 1]
        while low < high and matrix.indices[low] < i:
            low += 1
        if low < high and matrix.indices[low] == i:
            out[j] = matrix.values[low]


@kernel
def multiply(matrix: Compressed, coefs: Array, out: Array) -> None:
    """Add ``coefs @ X′`` to ``out``, for a CSC matrix X."""
    for j in range(coefs.shape[1]):
        rows, values = line(matrix, j)
        for b in range(len(coefs)):
            coef, target = coefs[b, j], out[b]
            if coef != 0:
                for k in range(len(rows)):
                    target[rows[k]] += coef * values[k]


@kernel
def multiply_transposed(matrix: Compressed, vector: Array, out: Array) -> None:
    """Set ``out = vector @ X``, for a CSC matrix X."""
    for j in range(len(out)):
        rows, values = line(matrix, j)
        total = 0.0
        for k in range(len(rows)):
            total += values[k] * vector[rows[k]]
        out[j] = total


@exact_kernel  # or the loop is vectorised across entries, with gathers that cost more than it saves
def multiply_lanes(matrix: Compressed, lanes: Array, out: Array) -> None:
    """Set ``out = lanes′ @ X`` for `LANES` vectors side by side, one cache line to a row."""
    for j in range(out.shape[1]):
        a = b = c = d = e = f = g = h = 0.0
        for k in range(np.uint64(matrix.starts[j]), np.uint64(matrix.starts[j + 1])):
            x, i = matrix.values[k], matrix.indices[k]
            a, b, c, d = (
                a + x * lanes[i, 0],
                b + x * lanes[i, 1],
                c + x * lanes[i, 2],
                d + x * lanes[i, 3],
            )
            e, f, g, h = (
                e + x * lanes[i, 4],
                f + x * lanes[i, 5],
                g + x * lanes[i, 6],
                h + x * lanes[i, 7],
            )
        out[0, j], out[1, j], out[2, j], out[3, j] = a, b, c, d
        out[4, j], out[5, j], out[6, j], out[7, j] = e, f, g, h


@kernel
def cross(left: Compressed, right: Compressed, weights: Array, is_square: bool, out: Array) -> None:
    """Add ``left′·diag(weights)·right`` to ``out``, for CSC ``left`` and CSR ``right``.

    If they are one matrix, ``is_square`` halves the work.
    """
    for j in range(len(out)):
        rows, values = line(left, j)
        target, last = out[j], j if is_square else out.shape[1]
        for k in range(len(rows)):
            i = np.int64(rows[k])
            factor = values[k] * weights[i]
            for e in range(np.uint64(right.starts[i]), np.uint64(right.starts[i + 1])):
                if right.indices[e] > last:
                    break
                target[right.indices[e]] += factor * right.values[e]
        for k in range(j if is_square else 0):
            out[k, j] = target[k]
