"""The small problem when its penalty is smooth, so that products with the Hessian are enough."""

from collections.abc import Callable

import numpy as np

from fastreg._types import Array
from fastreg.solvers.point import Subproblem
from fastreg.solvers.quadratic import Quadratic
from fastreg.threads import stop_if_abandoned

# Scaling by the whole diagonal would scatter the eigenvalues that wide data leaves at the ridge.
DIAGONAL_SHARE = 0.01


class ProductQuadratic(Quadratic):
    """A quadratic with an L2 penalty and no bounds, minimised by conjugate gradients.

    ``multiply`` gives the Hessian times a vector, and ``diagonal`` is roughly its diagonal.
    """

    def __init__(
        self, sub: Subproblem, multiply: Callable[[Array], Array], diagonal: Array
    ) -> None:
        self.sub, self._multiply, self._diagonal = sub, multiply, diagonal

    def minimise(self, states: Array, alphas: Array, targets: Array, max_rounds: int) -> Array:
        return np.array(
            [self._descend(*each, max_rounds) for each in zip(states, alphas, targets, strict=True)]
        )

    def _descend(self, state: Array, alpha: float, target: float, max_rounds: int) -> int:
        # SciPy's cg stops on the residual's plain norm, not on the weighted one that is the gap.
        (coefs, pulls), ridge = state, alpha * self.sub.penalty.l2
        scale = 1 / (ridge + DIAGONAL_SHARE * self._diagonal)
        price = 0.5 / (ridge + 1e-12 * self._diagonal)
        excess, direction, previous = pulls - ridge * coefs, np.zeros(len(coefs)), np.inf
        for done in range(max_rounds):
            stop_if_abandoned()
            alignment = excess @ (scale * excess)
            direction = scale * excess + alignment / previous * direction
            image = self._multiply(direction) + ridge * direction
            if not (curvature := direction @ image) > 0:
                return done + 1
            coefs += alignment / curvature * direction
            excess -= alignment / curvature * image
            if excess @ (price * excess) <= target:
                return done + 1
            previous = alignment
        return max_rounds
