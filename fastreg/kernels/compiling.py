"""Telling a waiting user that kernels are being compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


class _FirstCompile(event.Listener):
    def __init__(self, tell: Callable[[], None]) -> None:
        self._pending = [tell]

    def on_start(self, event: Any) -> None:
        if self._pending:  # Numba compiles under one lock
            self._pending.pop()()

    def on_end(self, event: Any) -> None:
        pass


def on_first_compile(tell: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within the block, call ``tell`` once if some kernel is not in the cache."""
    return event.install_listener("numba:compile", _FirstCompile(tell))
