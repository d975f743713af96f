"""One pool of threads for the GIL-free kernels, with BLAS kept out of its way.

Numba's own ``parallel=True`` is not used: it kills the process after a fork on one threading
layer, and when two threads enter it on another.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Process:
    """What the threads of one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fastreg")
        self.lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limits: list[int] = []


_process = _Process()
_this_thread = threading.local()


def _renew_after_fork() -> None:
    global _process
    if _process.blas_holders:
        _set_blas_limits(_process.blas_limits)
    _process = _Process()
    _usable_cores.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_after_fork)


@cache
def _usable_cores() -> int:
    return joblib.cpu_count()


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _users_blas_limits() -> list[int]:
    if _process.blas_holders:
        return _process.blas_limits
    return [library.get_num_threads() for library in _blas_libraries()]


def _set_blas_limits(limits: Sequence[int]) -> None:
    for library, limit in zip(_blas_libraries(), limits, strict=True):
        library.set_num_threads(limit)


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that ``n_jobs`` asks for.

    None means every core that the process may use, within the limit on BLAS's threads, which is
    how threadpoolctl and joblib's workers state theirs. Negative counts follow joblib: -1 is all.
    """
    if n_jobs is None:
        with _process.lock:
            return min([_usable_cores(), *_users_blas_limits()])
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its own spin after each call and starve the pool.

    The limit is process-wide, so the first of several overlapping fits sets it and the last one
    restores it.
    """
    process = _process
    with process.lock:
        if not process.blas_holders:
            process.blas_limits = _users_blas_limits()
            _set_blas_limits([1] * len(process.blas_limits))
        process.blas_holders += 1
    try:
        yield
    finally:
        with process.lock:
            process.blas_holders -= 1
            if not process.blas_holders:
                _set_blas_limits(process.blas_limits)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """``[function(item) for item in items]`` on up to ``threads`` threads, the caller's included.

    The caller works too and waits only for helpers that have started, so calls may nest or come
    from many threads without deadlock.
    """
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))
    failures: list[BaseException] = []
    watched = (*getattr(_this_thread, "watched", ()), failures)

    def work() -> None:
        outer, _this_thread.watched = getattr(_this_thread, "watched", ()), watched
        try:
            for index in pending:
                stop_if_abandoned()
                results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)
        finally:
            _this_thread.watched = outer

    helpers = [_process.pool.submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as interrupt:
        failures.append(interrupt)
        raise
    if failures:
        raise failures[0]
    return results


def stop_if_abandoned() -> None:
    """Raise if this thread serves a `thread_map` that has failed or seen Ctrl-C."""
    if any(getattr(_this_thread, "watched", ())):
        raise CancelledError


def even_slices(length: int, parts: int) -> list[slice]:
    """Cut ``range(length)`` into at most ``parts`` runs of nearly equal size."""
    parts = max(1, min(parts, length))
    return [slice(*ends) for ends in pairwise(length * k // parts for k in range(parts + 1))]
