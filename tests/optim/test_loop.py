import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg.optim import minimize
from fastreg.optim.rules import OPTIMIZERS


def parabola(x):
    return (x - 3) ** 2 / 2, x - 3


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_penalised_optimum_is_a_fixed_point(name):
    settings = {"optimizer": name, "lr": 0.5, "weight_decay": 0, "max_iter": 2000}
    assert_allclose(minimize(parabola, 0, l1=1, **settings).x, 2, rtol=1e-9)
    assert minimize(parabola, 0, l1=4, **settings).x == 0


@pytest.mark.parametrize("x0", [[1, 1], np.ones(2), np.ones(2, np.float32), np.ones(4)[::2]])
def test_the_start_is_kept_and_the_values_recorded(x0):
    result = minimize(lambda x: (x @ x / 2, list(x)), x0, "sgd", lr=0.5, max_iter=3)
    assert_array_equal(x0, 1)
    assert_array_equal(result.x, [0.125, 0.125])
    assert_array_equal(result.history, [1, 1 / 4, 1 / 16])


def test_a_list_of_arrays():
    def bowl(x):
        return sum(((part - 1) ** 2).sum() for part in x), [2 * (part - 1) for part in x]

    matrix, vector = minimize(bowl, [np.zeros((2, 2)), np.zeros(3)]).x
    assert_allclose([*matrix.flat, *vector], 1)


def test_divergence_names_the_iteration():
    with np.errstate(over="ignore"), pytest.raises(ValueError, match=r"iteration \d+.*lr smaller"):
        minimize(parabola, 0, "sgd", lr=10)


def test_an_unknown_optimizer_lists_the_known():
    with pytest.raises(ValueError, match=r"adam.*not 'lion'"):
        minimize(parabola, 0, "lion")


def test_divergence_short_of_overflow_raises():
    with pytest.raises(ValueError, match=r"diverged.*rose from 0\.5"):
        minimize(lambda x: (x @ x / 2, x.copy()), [1.0], "sgd", lr=2.1)
