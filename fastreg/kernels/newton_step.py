"""Taking the intercepts out of a Newton step, and putting them back.

A state's rows are a place and its pulls, with the intercepts first. With B the Hessian's block of
intercepts and E its block between them and the variables, ``inverse`` is B⁺ and ``slopes`` is B⁺·E.
"""

from fastreg._types import Array
from fastreg.kernels.jit import kernel
from fastreg.kernels.penalty import Penalty


@kernel
def eliminate(
    state: Array, slopes: Array, scale: float, penalty: Penalty, coefs: Array, pulls: Array
) -> None:
    """Set the coefficients, within bounds, and their pulls once the intercepts have adjusted."""
    count = len(slopes)
    for j in range(len(coefs)):
        coefs[j] = min(max(state[0, count + j], penalty.lower[j]), penalty.upper[j])
        pull = state[1, count + j]
        for c in range(count):
            pull -= state[1, c] * slopes[c, j]
        pulls[j] = pull / scale


@kernel
def restore(
    state: Array, inverse: Array, slopes: Array, scale: float, coefs: Array, out: Array
) -> None:
    """Set ``out`` to the best intercepts for new coefficients, and then those coefficients."""
    count = len(slopes)
    for c in range(count):
        intercept = state[0, c]
        for other in range(count):
            intercept += inverse[c, other] * state[1, other] / scale
        for j in range(len(coefs)):
            intercept -= slopes[c, j] * (coefs[j] - state[0, count + j])
        out[c] = intercept
    for j in range(len(coefs)):
        out[count + j] = coefs[j]
