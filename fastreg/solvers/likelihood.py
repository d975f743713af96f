"""The binomial, multinomial and Poisson losses."""

import numpy as np

from fastreg._types import Array
from fastreg.data.dataset import Dataset
from fastreg.kernels.penalty import Penalty
from fastreg.solvers.curvature import Curvature
from fastreg.solvers.families import Family
from fastreg.solvers.newton import Newton
from fastreg.solvers.point import EMPTY, NO_VARIABLES, Points, Subproblem, Task
from fastreg.solvers.row_loss import RowLoss


class Likelihood(RowLoss):
    """A loss that is not quadratic, minimised by proximal Newton steps."""

    growth = 1.0  # a second try at a batch is dear
    _curvature: Curvature | None = None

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
        self.null = self.measure((intercepts if fit_intercept else EMPTY)[None])
        if fit_intercept:
            self.stiffness = float(self.null.facts["stiffness"][0])
            if data.has_offset:
                self.sub.null = start = self.null_loss
                self.null = self.solve(Task(np.zeros(1), self.null, None, 1e-24 * start, 200))
                self.null.facts["alpha"] = np.inf
            stiffness = float(self.null.facts["stiffness"][0])
            self.stiffness = max(stiffness, 1e-9 * self.null_loss) or 1.0
        self.null.all_pulls = self.all_pulls(self.null)
        # As for constant counts: the null model is exact, and all that is left is rounding in η.
        if self.null_loss <= 1e-28 * self.stiffness and fit_intercept:
            self.null.facts["loss"], self.null.all_pulls[:] = 0.0, 0.0

    def restrict(self, sub: Subproblem) -> None:
        super().restrict(sub)
        if self._curvature and not self._curvature.follow(self):
            self._curvature = None

    def solve(self, task: Task) -> Points:
        newton = Newton(self, task, self._curvature)
        points = newton.run()
        self._curvature = newton.curvature
        return points
