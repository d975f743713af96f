"""What a fold may learn from the path that was fitted to all the rows.

That path has seen the fold's validation rows. Its supports can hasten the fold's search, but only
where the search has no choice of where to end. A least-squares lasso ends with an exact solve on
its support; other fits stop anywhere within the tolerance, and so are not seeded.
"""

import numpy as np

from fastreg._types import Array
from fastreg.model.path import Path
from fastreg.solvers.problem import Problem

# Under this many tolerances of the largest useful alpha, a gap no longer tells apart the many fits
# that pass near every training row.
LEAST_TOLERANCES = 1000
# Pulls this close together are taken for those of one column and its copy.
TIE = 1e-12


def seeds_for(fold: Problem, alphas: Array, path: Path) -> list[Array]:
    """The path's supports at those leading alphas where they cannot change the fold's fit."""
    is_lasso = fold.settings.family == "gaussian" and fold.settings.l1_ratio == 1
    if not is_lasso or fold.n_columns <= fold.loss.whole_up_to:
        return []
    l1, pulls = fold.penalty.l1, fold.loss.null.all_pulls
    assert pulls is not None
    pressures = np.sort(np.abs(pulls[0, l1 > 0]) / l1[l1 > 0])
    pressures = pressures[pressures > 0]
    # Of two columns that differ only in the validation rows, the path would pick the better there.
    if not len(pressures) or (np.diff(pressures) <= TIE * pressures[-1]).any():
        return []
    count = np.count_nonzero(alphas >= LEAST_TOLERANCES * fold.settings.tol * pressures[-1])
    return np.split(path.coefs.indices, path.coefs.indptr[1:])[:count]
