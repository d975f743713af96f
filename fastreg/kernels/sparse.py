"""Products with a compressed sparse matrix.

A column is *covered* when it stores an entry for every row that has weight. Only such a column
can be constant, or far from zero beside its spread, so only it is shifted entry by entry. Any
other is shifted implicitly, which keeps it sparse.
"""

from typing import NamedTuple

from fastreg._types import Array
from fastreg.kernels.dense import shifted
from fastreg.kernels.jit import kernel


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


@kernel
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
        rows, values = line(matrix, j)
        total = squares = size = product = stored_weight = stored_vector = 0.0
        for k in range(len(rows)):
            d, w, v = shifted(values[k], origin[j]), weights[rows[k]], vector[rows[k]]
            total += w * d
            squares += w * d * d
            size += w * abs(d)
            product += v * d
            stored_weight += w
            stored_vector += v
        if not _is_covered(rows, weights, n_weighted):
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
    """Write row ``i`` of a CSC matrix into a zeroed ``out``."""
    for j in range(len(out)):
        rows, values = line(matrix, j)
        for k in range(len(rows)):
            if rows[k] >= i:
                out[j] = values[k] if rows[k] == i else 0.0
                break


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
def multiply_transposed(matrix: Compressed, vectors: Array, out: Array) -> None:
    """Set ``out = vectors @ X``, for a CSC matrix X."""
    last = len(vectors) - 1
    for b in range(0, last + 1, 2):  # in pairs, which share each read of the matrix
        other = min(b + 1, last)
        first, second = vectors[b], vectors[other]
        for j in range(out.shape[1]):
            rows, values = line(matrix, j)
            one = two = 0.0
            for k in range(len(rows)):
                one += values[k] * first[rows[k]]
                two += values[k] * second[rows[k]]
            out[b, j], out[other, j] = one, two


@kernel
def cross(left: Compressed, right_by_row: Compressed, weights: Array, out: Array) -> None:
    """Add ``left′·diag(weights)·right`` to ``out``, for a CSC ``left`` and a CSR ``right``."""
    for j in range(len(out)):
        rows, values = line(left, j)
        target = out[j]
        for k in range(len(rows)):
            factor = values[k] * weights[rows[k]]
            columns, entries = line(right_by_row, int(rows[k]))
            for e in range(len(columns)):
                target[columns[e]] += factor * entries[e]
