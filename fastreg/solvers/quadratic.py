"""The small problem: a penalised quadratic, held as a Gram matrix or as columns."""

from abc import ABC, abstractmethod

import numpy as np

from fastreg._types import Array
from fastreg.kernels import cholesky, gram_descent
from fastreg.solvers.point import Subproblem
from fastreg.threads import stop_if_abandoned


class Quadratic(ABC):
    """½·d′·H·d − pulls·d + penalty(anchor + d), minimised over d.

    Attributes
    ----------
    coefs : ndarray
        anchor + d, updated in place.
    """

    sub: Subproblem
    coefs: Array

    @abstractmethod
    def anchor(self, coefs: Array, pulls: Array) -> None:
        """Start from ``coefs``, where the loss has these pulls. Both may be overwritten."""

    @abstractmethod
    def minimise(self, alpha: float, target: float, max_rounds: int) -> int:
        """Move on until the gap seems under ``target``. Returns the number of rounds."""


class GramQuadratic(Quadratic):
    """A quadratic with an explicit Hessian, and a Cholesky factor that follows the support."""

    def __init__(self, sub: Subproblem, gram: Array) -> None:
        self.sub, self.gram = sub, gram
        self._factor = cholesky.Factor.empty(len(gram))
        self._scratch = np.empty((gram_descent.SCRATCH_ROWS, len(gram)))
        self._ledger = np.zeros(gram_descent.LEDGER_SIZE)

    def inherit_factor(self, old: "GramQuadratic") -> None:
        """Take over the factor of the same Hessian on another working set, as far as it applies."""
        ours, theirs = self._factor, old._factor
        members = old.sub.variables[theirs.members[: theirs.size[0]]]
        places = self.sub.variables.searchsorted(members)
        is_kept = np.append(self.sub.variables, -1)[places] == members
        for place in np.flatnonzero(~is_kept)[::-1]:
            cholesky.remove(theirs, place, *old._scratch[:2])
        size = ours.size[0] = theirs.size[0]
        ours.packed[: size * (size + 1) // 2] = theirs.packed[: size * (size + 1) // 2]
        ours.members[:size], ours.ridge[:size] = places[is_kept], theirs.ridge[:size]
        ours.jitter[0], self._ledger = theirs.jitter[0], old._ledger

    def anchor(self, coefs: Array, pulls: Array) -> None:
        self.coefs, self._pulls = coefs, pulls

    def minimise(self, alpha: float, target: float, max_rounds: int) -> int:
        rounds, is_over = 0, False
        while not is_over and rounds < max_rounds:
            stop_if_abandoned()
            more, is_over = gram_descent.minimise(
                self.gram,
                self._factor,
                self.coefs,
                self._pulls,
                self.sub.penalty,
                alpha,
                self.sub.null,
                target,
                max_rounds - rounds,
                self._scratch,
                self._ledger,
            )
            rounds += more
        return rounds
