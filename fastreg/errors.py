"""The warnings that fastreg issues. Bad input raises the built-in ValueError or TypeError."""

import inspect
import warnings


class ConvergenceWarning(UserWarning):
    """A fit stopped before its duality gap reached ``tol``, or has no finite optimum."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the first caller outside fastreg."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("fastreg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
