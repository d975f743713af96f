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

    def move_to(self, sub: Subproblem, gram: Array) -> None:
        """Change to the same Hessian on another working set, keeping what applies of the factor."""
        old, self.gram = self._factor, gram
        members = self.sub.variables[old.members[: old.size[0]]]
        places = sub.variables.searchsorted(members)
        is_kept = np.append(sub.variables, -1)[places] == members
        for place in np.flatnonzero(~is_kept)[::-1]:
            cholesky.remove(old, place, *self._scratch[:2])
        if len(gram) > len(old.members):
            new = self._factor = cholesky.Factor.empty(len(gram))._replace(
                size=old.size, jitter=old.jitter
            )
            used = old.size[0] * (old.size[0] + 1) // 2
            new.packed[:used], new.ridge[: len(old.ridge)] = old.packed[:used], old.ridge
            self._scratch = np.empty((gram_descent.SCRATCH_ROWS, len(gram)))
        self._factor.members[: old.size[0]], self.sub = places[is_kept], sub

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
