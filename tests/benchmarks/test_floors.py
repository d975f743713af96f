import numpy as np
import pytest

from asv_benchmarks.compare.floors import Speeds
from asv_benchmarks.problem import Problem


def path(rows, columns, **settings):
    X, alphas = np.zeros((rows, columns)), np.ones(24)
    return Problem("path", X, alphas=alphas, shape=X.shape, **settings)


@pytest.mark.parametrize(
    ("problem", "seconds"),
    [
        (path(100, 50), 100 * 50 * 50 / 40),
        (path(100, 2), 100 * 2 * 8 / 10),
        (path(100, 50, family="binomial"), 4 * 100 * 50 * 24 / 40),
        (path(5, 100), 3 * 5 * 100 * 8 / 10),
        (Problem("step", shape=(2, 5)), 7 * 10 * 4 / 10),
        (Problem("start"), 0),
    ],
)
def test_a_floor_is_the_longer_of_reading_and_arithmetic(problem, seconds):
    assert Speeds(bytes=10, flops=40).floor(problem) == seconds
