"""The arrays that an optimiser updates, and the checks on them and on their gradients."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import byte_bounds

from fastreg._types import Array


class Parameters:
    """The user's arrays, with a flat view of each in its own memory order."""

    def __init__(self, params: Array | Iterable[Array]) -> None:
        self.arrays = _listed(params)
        if not self.arrays:
            raise ValueError("params is empty: there is nothing to optimise")
        for index, array in enumerate(self.arrays):
            _check_parameter(index, array)
        _check_disjoint(self.arrays)
        self.orders: list[Literal["C", "F"]] = [
            "C" if array.flags.c_contiguous else "F" for array in self.arrays
        ]
        self.flat = [np.asarray(array).ravel("A") for array in self.arrays]
        self._layouts = [
            (index, array, array.shape, array.dtype, self.orders[index])
            for index, array in enumerate(self.arrays)
        ]
        self._owners = {id(view.base) for view in self.flat}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copied view would no longer look into the copied array.
        return Parameters, (self.arrays,)

    def flatten(self, grads: Any) -> list[Array]:
        """Check the gradients, and lay each out as its parameter's flat view is."""
        grads = (grads,) if type(grads) is ndarray else _listed(grads)
        if len(grads) != len(self.arrays):
            raise ValueError(f"got {len(grads)} gradients for {len(self.arrays)} parameters")
        flat = []
        for index, array, shape, dtype, order in self._layouts:
            grad = grads[index]
            if type(grad) is not ndarray or grad.shape != shape or grad.dtype is not dtype:
                grad = _checked_gradient(index, grad, shape, dtype)
            if not array.flags.writeable:
                raise ValueError(f"parameter {index} is read-only")
            view = grad.ravel(order)
            # The gradient of a·b is (b, a), which the step would overwrite before reading.
            flat.append(view.copy() if id(view.base) in self._owners else view)
        return flat


def _listed(arrays: Any) -> list[Any]:
    if isinstance(arrays, dict):
        raise TypeError("expected arrays in order, not a dict: pass its values()")
    return [arrays] if hasattr(arrays, "shape") or not hasattr(arrays, "__iter__") else list(arrays)


def _check_parameter(index: int, array: Any) -> None:
    if not isinstance(array, ndarray):
        raise TypeError(
            f"parameter {index} must be a NumPy array, to be updated in place, "
            f"not {type(array).__name__}"
        )
    if array.dtype not in (np.float32, np.float64):
        raise TypeError(f"parameter {index} has dtype {array.dtype}; it must be float32 or float64")
    if not array.flags.writeable:
        raise ValueError(f"parameter {index} is read-only")
    if not (array.flags.forc and array.flags.aligned):
        raise ValueError(
            f"parameter {index} is a strided or unaligned view; it must be contiguous in memory"
        )


def _check_disjoint(arrays: list[Array]) -> None:
    extents = sorted((*byte_bounds(array), i) for i, array in enumerate(arrays) if array.size)
    for (_, end, first), (start, _, second) in pairwise(extents):
        if start < end:
            raise ValueError(
                f"parameters {first} and {second} share memory, which would be updated twice"
            )


def _checked_gradient(index: int, grad: Any, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if np.ma.is_masked(grad):
        raise ValueError(f"gradient {index} has masked values: fill them first")
    grad = np.asarray(grad)
    if grad.dtype != dtype:
        raise TypeError(f"gradient {index} has dtype {grad.dtype}, but its parameter has {dtype}")
    if grad.shape != shape:
        raise ValueError(f"gradient {index} has shape {grad.shape}, but its parameter has {shape}")
    return grad
