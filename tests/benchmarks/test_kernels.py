"""Each kernel's timing case. Without --benchmark-enable it runs once, on tiny data."""

import numpy as np
import pytest

from asv_benchmarks.kernels import CASES, prepare


@pytest.mark.parametrize("name", CASES)
def test_kernel(name, benchmark):
    call = prepare(name, scale=1.0 if benchmark.enabled else 0.01)
    first, again = call(), benchmark(call)
    assert type(again) is type(first)
    if isinstance(first, np.ndarray | float):
        assert np.isfinite(first).all() and np.array_equal(again, first)  # repeats do equal work
