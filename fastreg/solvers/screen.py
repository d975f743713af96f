"""Proving that most columns stay at zero without reading them.

The residual moves slowly along a path. With a few earlier residuals rₖ whose products with every
column are known, write a new one as r = Σ cₖ·rₖ + e. Then for every column xⱼ

    |xⱼ·r − Σ cₖ·(xⱼ·rₖ)| ≤ ‖xⱼ‖·‖e‖,

and only the few columns that this leaves in doubt are read.
"""

import numpy as np

from fastreg._types import Array
from fastreg.data.dataset import InMemory
from fastreg.data.matrix import PARALLEL_WORK
from fastreg.kernels.screening import bound_pressure
from fastreg.solvers.loss import Outside
from fastreg.solvers.point import Limits
from fastreg.threads import even_slices, thread_map

MEMORY = 4
# If a larger share of the columns is in doubt, another pass is cheaper than reading them.
MOST_DOUBTFUL = 0.1
# Doubtful columns are read this many values at a time.
CHUNK_VALUES = 2**17


class Screen:
    """The screen of one output. Residuals are weighted, with weights that sum to one."""

    def __init__(self, data: InMemory, means: Array, norms: Array, total_weight: float) -> None:
        self._data, self._means, self._norms = data, means, norms
        weights = data.rows.weights / total_weight
        self._metric = np.divide(1, np.sqrt(weights), np.zeros(len(weights)), where=weights > 0)
        self._residuals = np.zeros((MEMORY, data.n_rows))
        self._products = np.zeros((MEMORY, data.n_columns))
        self._count = 0
        self._last_read_at = np.inf

    def remember(self, residual: Array, products: Array | None = None) -> Array:
        """Keep a residual with its products, which take a pass over X unless they are given."""
        if products is None:
            data = self._data
            data.count_pass()
            sums = data.rows.X.column_sums(self._means, data.rows.weights, residual, data.threads)
            products = sums.product
        scaled, slot = residual * self._metric, self._count % MEMORY
        size = np.sqrt(scaled @ scaled) or 1.0
        self._residuals[slot], self._products[slot] = scaled / size, products / size
        self._count += 1
        return products

    def check(
        self, residuals: Array, alphas: Array, slacks: Array, limits: Limits, working: Array
    ) -> Outside:
        """Find the columns, other than ``working``, that may be pulled from zero at some alpha."""
        if alphas[-1] != self._last_read_at:
            self._last_read_at = alphas[-1]
            self.remember(residuals[-1])
        pressure, estimate = np.empty((2, len(self._norms)))
        for passes_left in (2, 1, 0):
            mixes, errors = self._explain(residuals)
            bound_pressure(
                self._products,
                mixes,
                errors + slacks,
                alphas,
                self._norms,
                *limits,
                estimate,
                pressure,
            )
            pressure[working] = 0
            doubtful = np.flatnonzero(pressure > 1)
            worst = int((errors / np.maximum(alphas, 1e-300)).argmax())
            is_exact = errors[worst] <= 1e-6 * np.abs(mixes[worst]).sum()
            if len(doubtful) <= MOST_DOUBTFUL * len(pressure) or is_exact or not passes_left:
                break
            self.remember(residuals[worst])
        pulls = self._read(doubtful, residuals)
        estimate[doubtful] = pulls[-1]
        return Outside(doubtful, pulls, estimate)

    def _explain(self, residuals: Array) -> tuple[Array, Array]:
        """Each residual's mix of the remembered ones, and the norm of what is left over."""
        known, scaled = self._residuals[: self._count], residuals * self._metric
        gram = known @ known.T + 1e-12 * np.eye(len(known))
        mixes = np.ascontiguousarray(np.linalg.solve(gram, known @ scaled.T).T)
        scaled -= mixes @ known
        rounding = 1e-12 * np.abs(mixes).sum(axis=1)
        return mixes, np.sqrt(np.vecdot(scaled, scaled)) + rounding

    def _read(self, columns: Array, residuals: Array) -> Array:
        rows = self._data.rows
        values = len(columns) * rows.X.n_stored // self._data.n_columns
        threads = self._data.threads if values * len(residuals) > 4 * PARALLEL_WORK else 1

        def read_part(part: slice) -> Array:
            return rows.take(columns[part], self._means[columns[part]]).correlate(residuals)

        parts = even_slices(len(columns), max(threads, values // CHUNK_VALUES))
        return np.hstack(thread_map(read_part, parts, threads))
