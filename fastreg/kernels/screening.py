"""Finding the variables that a batch of residuals might move away from zero."""

from fastreg._types import Array
from fastreg.kernels.jit import kernel

_RUN = 1024  # columns whose bounds stay in the first-level cache


@kernel
def bound_pressure(
    products: Array,
    mixes: Array,
    errors: Array,
    alphas: Array,
    norms: Array,
    up: Array,
    down: Array,
    pulls: Array,
    out: Array,
) -> None:
    """Set ``out[j]`` to a bound on variable j's pull over its threshold, at the worst alpha.

    At ``alphas[k]`` the pull is within ``errors[k]·norms[j]`` of ``mixes[k] @ products[:, j]``,
    and the thresholds are alpha/up[j] and −alpha/down[j]. ``pulls`` receives the last estimate.
    """
    for start in range(0, len(out), _RUN):
        run = slice(start, start + _RUN)
        worst, estimate, norm, rise, fall = out[run], pulls[run], norms[run], up[run], down[run]
        for j in range(len(worst)):
            worst[j] = 0.0
        for k in range(len(alphas)):
            for j in range(len(worst)):
                estimate[j] = 0.0
            for b in range(mixes.shape[1]):
                mix, known = mixes[k, b], products[b][run]
                for j in range(len(worst)):
                    estimate[j] += mix * known[j]
            error, inverse = errors[k], 1 / max(alphas[k], 1e-300)
            for j in range(len(worst)):
                doubt = error * norm[j]
                pressure = max((doubt + estimate[j]) * rise[j], (doubt - estimate[j]) * fall[j])
                worst[j] = max(worst[j], pressure * inverse)


@kernel
def exact_pressure(
    products: Array,
    sums: Array,
    slacks: Array,
    alphas: Array,
    means: Array,
    norms: Array,
    up: Array,
    down: Array,
    pulls: Array,
    out: Array,
) -> None:
    """As `bound_pressure`, from products with uncentred columns and the residuals' ``sums``."""
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(len(alphas)):
        known, total, slack, inverse = products[k], sums[k], slacks[k], 1 / max(alphas[k], 1e-300)
        for j in range(len(out)):
            pull, doubt = known[j] - total * means[j], slack * norms[j]
            pulls[j] = pull
            out[j] = max(out[j], max((doubt + pull) * up[j], (doubt - pull) * down[j]) * inverse)
