"""The small problem when a Gram matrix would cost more than the columns themselves."""

import os
from typing import Any

import numpy as np

from fastreg._types import Array
from fastreg.kernels import column_descent
from fastreg.kernels.penalty import estimate_gap
from fastreg.solvers.point import Subproblem
from fastreg.solvers.quadratic import Quadratic
from fastreg.threads import stop_if_abandoned

MEMORY = int(os.environ.get("MEM", 3))
MODE = os.environ.get("MODE", "ff")


class ColumnQuadratic(Quadratic):
    """A quadratic whose Hessian is X′·diag(h)·X − coupling·coupling′."""

    def __init__(
        self, sub: Subproblem, columns: Any, h: Array, squares: Array, coupling: Array
    ) -> None:
        self.sub, self._columns, self._coupling = sub, columns, coupling
        self._h = np.append(h, np.full(coupling.shape[1], -1.0))
        self._diagonal = np.maximum(squares - np.vecdot(coupling, coupling), 1e-15 * squares)
        self._order = np.arange(len(squares))
        self._excess = np.zeros(len(squares))

    def anchor(self, coefs: Array, pulls: Array) -> None:
        self.coefs, self._anchor, self._pulls = coefs.copy(), coefs.copy(), pulls.copy()
        self._image = np.zeros(len(self._h))

    def jump(self, coefs: Array) -> None:
        """Go to a guess at the next minimum."""
        column_descent.shift(self._columns, self._coupling, coefs - self.coefs, self._image)
        self.coefs[:] = coefs

    def minimise(self, alpha: float, target: float, max_rounds: int) -> int:
        sub = self.sub
        steps = np.zeros((MEMORY, len(self.coefs)))
        images = np.zeros((MEMORY, len(self._image)))
        for done in range(max_rounds):
            stop_if_abandoned()
            start, start_image = self.coefs.copy(), self._image.copy()
            for c in MODE:
                self._sweep(
                    alpha,
                    self._order
                    if c == "f"
                    else self._order[::-1].copy()
                    if c == "b"
                    else self.coefs.nonzero()[0],
                )
                gap = estimate_gap(
                    self.coefs, self._excess, self._diagonal, sub.penalty, alpha, sub.null
                )
                if gap <= target:
                    return done + 1
            newest, used = done % MEMORY, min(done + 1, MEMORY)
            steps[newest], images[newest] = self.coefs - start, self._image - start_image
            self._accelerate(alpha, steps[:used], images[:used])
            steps[newest], images[newest] = self.coefs - start, self._image - start_image
        return max_rounds

    def _sweep(self, alpha: float, order: Array) -> None:
        column_descent.sweep(
            self._columns,
            self._coupling,
            self._h,
            self._diagonal,
            self._pulls,
            self.coefs,
            self._image,
            self.sub.penalty,
            alpha,
            order,
            self._excess,
        )

    def _accelerate(self, alpha: float, steps: Array, images: Array) -> None:
        l1, l2, lower, upper = self.sub.penalty
        coefs = self.coefs
        stopped = ((coefs == 0) & (l1 > 0)) | (coefs <= lower) | (coefs >= upper)
        for step, image in zip(steps, images, strict=True):
            removed = -step * stopped
            column_descent.shift(self._columns, self._coupling, removed, image)
            step += removed
        weighted = images * self._h
        right = (
            steps @ (self._pulls - alpha * (l1 * np.sign(coefs) + l2 * coefs))
            - weighted @ self._image
        )
        curvature = weighted @ images.T + (steps * (alpha * l2)) @ steps.T
        mix = np.linalg.lstsq(curvature, right, rcond=1e-12)[0]
        free = coefs + mix @ steps
        trial = np.clip(np.where((free * coefs < 0) & (l1 > 0), 0.0, free), lower, upper)
        change = mix @ images
        column_descent.shift(self._columns, self._coupling, trial - free, change)
        gain = self._pulls @ (trial - coefs) - (change * self._h) @ (self._image + 0.5 * change)
        gain -= alpha * (
            l1 @ (np.abs(trial) - np.abs(coefs)) + 0.5 * (l2 * (trial + coefs)) @ (trial - coefs)
        )
        if gain > 0:
            self.coefs[:] = trial
            self._image += change
