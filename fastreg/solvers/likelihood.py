"""The binomial, multinomial and Poisson losses."""

from dataclasses import replace

import numpy as np

from fastreg._types import Array
from fastreg.data.dataset import Dataset
from fastreg.kernels.penalty import Penalty
from fastreg.solvers.curvature import Curvature
from fastreg.solvers.families import Family
from fastreg.solvers.loss import Task
from fastreg.solvers.newton import Newton
from fastreg.solvers.point import EMPTY, NO_VARIABLES, Point, Subproblem
from fastreg.solvers.row_loss import RowLoss


class Likelihood(RowLoss):
    """A loss that is not quadratic, minimised by proximal Newton steps."""

    def __init__(
        self,
        data: Dataset,
        family: Family,
        means: Array,
        norms: Array,
        total_weight: float,
        fit_intercept: bool,
    ) -> None:
        intercepts = family.first_intercepts(data)
        super().__init__(data, family, len(intercepts), means, norms, total_weight)
        self.restrict(Subproblem(NO_VARIABLES, Penalty(*[EMPTY] * 4), self.norms, 1.0, 1.0))
        (null,) = self.evaluate([0.0], EMPTY[None], (intercepts if fit_intercept else EMPTY)[None])
        if fit_intercept:
            self.stiffness = float(null.pinned_hessian.trace())
            if data.has_offset:
                self.sub.null = null.loss
                (null,) = self.solve(Task([0.0], [null], [], 1e-24 * null.loss, 200))
            self.stiffness = max(float(null.pinned_hessian.trace()), 1e-9 * null.loss) or 1.0
        self.null = replace(null, alpha=np.inf, all_pulls=self.all_pulls(null), iterations=0)

    def restrict(self, sub: Subproblem) -> None:
        super().restrict(sub)
        self._curvature: Curvature | None = None

    def solve(self, task: Task) -> list[Point]:
        newton = Newton(self, task, self._curvature)
        points = newton.run()
        self._curvature = newton.curvature
        return points
