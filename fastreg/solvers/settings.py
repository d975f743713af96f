"""The arguments that shape a fit, checked once."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg._types import Array
from fastreg.data import checks
from fastreg.data.checks import Names
from fastreg.solvers.families import CLASS_FAMILIES, FAMILIES

# What each convention's objective is, as a multiple of the ½·MSE form that the solvers minimise.
CONVENTIONS = {"sklearn": 1.0, "mse": 2.0}
MAX_ALPHAS = 100_000


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit_path` other than the data. ``alphas`` becomes a count or an array."""

    family: str = "gaussian"
    l1_ratio: float = 1.0
    alphas: Any = 100
    eps: float | None = None
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    convention: str = "sklearn"
    tol: float = 1e-6
    max_iter: int = 1000

    def __post_init__(self) -> None:
        checks.check_choice(self.family, "family", FAMILIES)
        checks.check_choice(self.convention, "convention", CONVENTIONS)
        if self.convention != "sklearn" and self.family != "gaussian":
            raise ValueError(f"convention={self.convention!r} applies only to least squares")
        max_iter = checks.check_count(self.max_iter, "max_iter")
        if self.eps is not None and not 0 < checks.check_number(self.eps, "eps", 0, 1) < 1:
            raise ValueError(f"eps must lie strictly between 0 and 1, not {self.eps!r}")
        for name in ("fit_intercept", "standardize"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        object.__setattr__(self, "max_iter", min(max_iter, 2**62))  # kernels count in 64 bits
        object.__setattr__(self, "tol", checks.check_number(self.tol, "tol"))
        object.__setattr__(self, "l1_ratio", checks.check_number(self.l1_ratio, "l1_ratio", 0, 1))
        object.__setattr__(self, "alphas", _count_or_descending(self.alphas))

    @property
    def classifies(self) -> bool:
        """Whether the targets are classes."""
        return self.family in CLASS_FAMILIES

    @property
    def n_alphas(self) -> int:
        """The length of the path."""
        return self.alphas if isinstance(self.alphas, int) else len(self.alphas)

    @property
    def objective_scale(self) -> float:
        """The user's objective as a multiple of the one that the solvers minimise."""
        return CONVENTIONS[self.convention]

    def factors(self, n_columns: int, names: Names) -> Array:
        """Each column's penalty factor."""
        factors = _per_column(self.penalty_factor, "penalty_factor", 1.0, n_columns, names)
        if self.penalty_factor is not None and (factors < 0).any():
            place = checks.describe_column(int(factors.argmin()), names)
            raise ValueError(f"penalty_factor is negative for {place}")
        return factors

    def box(self, n_columns: int, names: Names) -> tuple[Array, Array]:
        """Each column's lower and upper bound."""
        try:
            lower, upper = (None, None) if self.bounds is None else self.bounds
        except (TypeError, ValueError):
            raise ValueError("bounds must be a pair (lower, upper)") from None
        lower = _per_column(lower, "the lower bound", -np.inf, n_columns, names)
        upper = _per_column(upper, "the upper bound", np.inf, n_columns, names)
        if self.bounds is not None:
            empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
            if empty.any():
                j = int(empty.argmax())
                raise ValueError(
                    f"the bounds of {checks.describe_column(j, names)} leave no value: "
                    f"lower is {lower[j]:g} and upper is {upper[j]:g}"
                )
        return lower, upper


def check_alphas(alphas: Any, name: str) -> Array:
    """One or more penalties, as a vector."""
    values = np.atleast_1d(checks.as_floats(alphas, name)).astype(np.float64)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a number or a list of at least one number")
    for extreme in (values.min(), values.max()):
        checks.check_number(float(extreme), name)
    return values


def _count_or_descending(alphas: Any) -> int | Array:
    if isinstance(alphas, Integral):
        count = checks.check_count(alphas, "alphas, as a count,")
        values = None
    else:
        values = np.sort(check_alphas(alphas, "alpha"))[::-1].copy()
        count = len(values)
    if count > MAX_ALPHAS:
        raise ValueError(f"a path has at most {MAX_ALPHAS:,} alphas, not {count:,}: use fewer")
    return count if values is None else values


def _per_column(values: Any, name: str, default: float, n_columns: int, names: Names) -> Array:
    if values is None:
        return np.full(n_columns, default)
    array = checks.as_floats(values, name)
    if array.shape not in ((), (n_columns,)):
        raise ValueError(f"{name} has shape {array.shape}, but X has {n_columns} columns")
    array = np.full(n_columns, array, np.float64)
    if np.isnan(array).any():
        place = checks.describe_column(int(np.isnan(array).argmax()), names)
        raise ValueError(f"{name} is NaN for {place}")
    return array
