"""The losses, as functions of the linear predictor η. None of them sees X."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from fastreg._types import Array
from fastreg.data.checks import refuse_negative
from fastreg.data.dataset import Dataset
from fastreg.data.rows import Rows
from fastreg.kernels import families


class Family(ABC):
    """Half a unit deviance. Arrays of η and of variances have shape (fits, outputs, rows)."""

    @abstractmethod
    def _fill(self, y: Array, weights: Array, eta: Array, variances: Array, totals: Array) -> None:
        """The family's kernel, as `fastreg.kernels.families` describes."""

    @abstractmethod
    def first_intercepts(self, data: Dataset) -> Array:
        """Check the targets, and return the null model's intercepts or a guess at them."""

    def derivatives(self, y: Array, weights: Array, eta: Array) -> tuple[Array, Array]:
        """Turn ``eta`` into weighted residuals in place, and return the variances and totals."""
        variances, totals = np.empty(eta.shape), np.empty((len(eta), 3))
        self._fill(y, weights, eta, variances, totals)
        return variances, totals

    def raise_floor(self, variances: Array, floor: float) -> Array:
        """One fit's variances, kept at least ``floor`` from zero."""
        return variances + floor

    def covariance(self, variances: Array, k: int, other: int) -> Array:
        """The second derivative of each row's loss in outputs ``k`` and ``other``."""
        return variances[..., 0, :]

    def times_covariance(self, variances: Array, change: Array) -> Array:
        """Each row's matrix of `covariance` values times its ``change`` in η, for one fit."""
        return variances * change

    def intercept_hessians(self, variances: Array, weights: Array) -> Array:
        """The weighted sums of all `covariance` values: an (outputs, outputs) matrix per fit."""
        return (variances @ weights)[..., None]


class Gaussian(Family):
    """loss = ½·(y − η)²."""

    _fill = staticmethod(families.gaussian)

    def derivatives(self, y: Array, weights: Array, eta: Array) -> tuple[Array, Array]:
        return np.broadcast_to(1.0, eta.shape), super().derivatives(y, weights, eta)[1]

    def first_intercepts(self, data: Dataset) -> Array:
        return np.empty(0)  # centring y and the columns eliminates the intercept


class Binomial(Family):
    """loss = ln(1 + exp(η)) − y·η."""

    _fill = staticmethod(families.binomial)

    def first_intercepts(self, data: Dataset) -> Array:
        weights, mean_offset = class_totals(data)
        if len(weights) > 2:
            raise ValueError(f"y has {len(weights)} classes: use family='multinomial'")
        return np.diff(np.log(weights)) - mean_offset


class Multinomial(Family):
    """loss = ln Σₖ exp(ηₖ) − η_y. Its "variances" are the class probabilities."""

    _fill = staticmethod(families.multinomial)

    def first_intercepts(self, data: Dataset) -> Array:
        weights, mean_offsets = class_totals(data)
        return np.log(weights) - mean_offsets

    def raise_floor(self, variances: Array, floor: float) -> Array:
        return (variances + floor) / (1 + len(variances) * floor)

    def covariance(self, variances: Array, k: int, other: int) -> Array:
        return variances[..., k, :] * ((k == other) - variances[..., other, :])

    def times_covariance(self, variances: Array, change: Array) -> Array:
        return variances * (change - (variances * change).sum(axis=0))

    def intercept_hessians(self, variances: Array, weights: Array) -> Array:
        hessians = -(variances * weights) @ variances.swapaxes(-1, -2)
        diagonal = np.einsum("...kk->...k", hessians)
        diagonal[...] = 0.0
        diagonal[...] = -hessians.sum(axis=-1)  # p·(1 − p), without cancelling near p = 1
        return hessians


class Poisson(Family):
    """loss = μ − y − y·ln(μ/y), with μ = exp(η)."""

    _fill = staticmethod(families.poisson)

    def first_intercepts(self, data: Dataset) -> Array:
        count, log_exposures = data.reduce(_count_and_exposure)
        if not count:
            raise ValueError("every count in y is zero, so no Poisson model fits")
        return np.array([np.log(count) - logsumexp(log_exposures)])


def _count_and_exposure(rows: Rows) -> tuple[float, list[float]]:
    refuse_negative(rows.y, "the count y", rows.first)
    if not rows.weights.any():
        return 0.0, []
    offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
    return float(rows.weights @ rows.y), [logsumexp(offset, b=rows.weights)]


def _weight_by_class(rows: Rows, n_classes: int) -> tuple[Array, Any]:
    offset = 0.0 if rows.offset is None else rows.weights @ rows.offset
    return np.bincount(rows.y.astype(np.intp), rows.weights, n_classes), offset


def class_totals(data: Dataset) -> tuple[Array, Any]:
    """The total weight of each class, and the mean offset. Each class must have some weight."""
    assert data.classes is not None
    labels = data.classes.tolist()
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {labels[0]!r}: at least two are needed")
    weights, offset = data.reduce(partial(_weight_by_class, n_classes=len(labels)))
    if not weights.all():
        raise ValueError(f"class {labels[weights.argmin()]!r} has no weight in the rows to fit")
    return weights, offset / weights.sum()


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "binomial": Binomial(),
    "multinomial": Multinomial(),
    "poisson": Poisson(),
}
CLASS_FAMILIES = ("binomial", "multinomial")
