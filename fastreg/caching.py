"""A cached property that takes no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """As `functools.cached_property` from Python 3.12 on.

    In 3.11 all instances share one lock there, which makes concurrent fits take turns, and
    deadlocks a child forked while it is held.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
