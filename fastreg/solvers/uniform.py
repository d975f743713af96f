"""Per-variable settings that are the same for every variable, held in the space of one."""

import numpy as np

from fastreg._types import Array

# Shorter vectors are not worth the check.
LEAST_LENGTH = 1000


def compact(values: Array) -> Array:
    """The same vector, as a read-only view of one number if all its entries are equal."""
    if len(values) < LEAST_LENGTH or (values != values[0]).any():
        return values
    return np.broadcast_to(values[0], len(values))
