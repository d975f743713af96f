"""A ready-made loop around an optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg._types import Array
from fastreg.optim.rules import optimizer_named

# A value that ends this many times above its start, or above 1, has diverged.
_RUNAWAY = 1e8


@dataclass(frozen=True)
class Minimum:
    """Where `minimize` ended.

    Attributes
    ----------
    x : ndarray or list of ndarray
        The point after the last step.
    history : ndarray of shape (max_iter,)
        The function's value before each step, without the ``l1`` and ``weight_decay`` penalties.
    """

    x: Any
    history: Array


def minimize(
    value_and_grad: Callable[[Any], tuple[Any, Any]],
    x0: Any,
    optimizer: str = "adam",
    lr: float = 1e-2,
    max_iter: int = 1000,
    **settings: Any,
) -> Minimum:
    """Take ``max_iter`` steps down a function.

    Parameters
    ----------
    value_and_grad : callable
        Maps x to the function's value and gradient. x is updated in place: copy it to keep it.
    x0 : array-like or list of ndarray
        The starting point, which is not changed. float32 stays float32; all else is float64.
    optimizer : {"sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "adamw"}
        The update rule.
    lr : float
        The learning rate.
    max_iter : int
        The number of steps.
    **settings
        The optimiser's other arguments, such as ``l1`` or ``momentum``.

    Returns
    -------
    Minimum
        The last point ``x`` and the ``history`` of values.

    Raises
    ------
    ValueError
        If the value or the point stops being finite, or the value ends 1e8 times above its start.
    """
    if not isinstance(max_iter, Integral) or max_iter < 0:
        raise ValueError(f"max_iter must be a count, not {max_iter!r}")
    several = isinstance(x0, (list, tuple)) and all(isinstance(part, np.ndarray) for part in x0)
    params = [_float_copy(part) for part in (x0 if several else [x0])]
    x = params if several else params[0]
    descent = optimizer_named(optimizer)(params, lr=lr, **settings)
    history = np.empty(max_iter)
    for iteration in range(max_iter):
        value, grad = value_and_grad(x)
        history[iteration] = np.asarray(value).item()
        grads = grad if several else [grad]
        if len(grads) == len(params):  # otherwise the step names the fault
            grads = [np.asarray(g, param.dtype) for g, param in zip(grads, params, strict=True)]
        descent.step(grads)
        if not (np.isfinite(history[iteration]) and all(np.isfinite(p).all() for p in params)):
            raise _diverged(iteration + 1, "the value or the point is not finite", lr)
    if max_iter and history[-1] > _RUNAWAY * max(abs(history[0]), 1):
        raise _diverged(max_iter, f"the value rose from {history[0]:.3g} to {history[-1]:.3g}", lr)
    return Minimum(x, history)


def _diverged(iteration: int, sign: str, lr: float) -> ValueError:
    return ValueError(
        f"the descent diverged at iteration {iteration}: {sign}. Try an lr smaller than {lr:g}"
    )


def _float_copy(values: Any) -> Array:
    array = np.asarray(values)
    return array.astype(array.dtype if array.dtype == np.float32 else float, casting="same_kind")
