"""Changes to the data that must change the answer in a known way, or not at all."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastreg import Moments, fit_path
from tests.oracle import make_data


@st.composite
def problems(draw, families=("gaussian", "binomial", "multinomial", "poisson")):
    family = draw(st.sampled_from(families))
    shape = draw(st.sampled_from([(40, 1), (60, 7), (30, 120), (40, 400)]))
    X, y = make_data(*shape, family, density=0.4, seed=draw(st.integers(0, 999)))
    # Some ridge keeps the optimum unique, so that coefficients can be compared.
    options = {"l1_ratio": draw(st.sampled_from([0.1, 0.9])), "standardize": draw(st.booleans())}
    return X.toarray(), y, options | {"family": family, "alphas": 5, "eps": 0.05, "tol": 1e-13}


def assert_same(first, second):
    assert_allclose(first.alphas, second.alphas, rtol=1e-9)
    assert_allclose(first.coefs.toarray(), second.coefs.toarray(), atol=2e-5)
    assert_allclose(first.intercepts, second.intercepts, atol=1e-4)


@given(problems())
def test_sparse_equals_dense(problem):
    X, y, options = problem
    assert_same(fit_path(sparse.csr_array(X), y, **options), fit_path(X, y, **options))


@given(problems(), st.integers(0, 99))
def test_weights_equal_repeated_rows(problem, seed):
    X, y, options = problem
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    counts[np.unique(y, return_index=True)[1][:3]] += 1  # every class stays
    repeated = fit_path(X.repeat(counts, axis=0), y.repeat(counts), **options)
    assert_same(fit_path(X, y, sample_weight=counts / 7, **options), repeated)


@given(problems(["gaussian"]), st.integers(-30, 30), st.integers(-30, 30), st.floats(-1e4, 1e4))
def test_the_lasso_follows_shifts_and_rescalings(problem, x_power, y_power, shift):
    X, y, options = problem
    options, a, b = options | {"l1_ratio": 1, "tol": 1e-6}, 10.0**x_power, 10.0**y_power
    base, moved = fit_path(X, y, **options), fit_path(a * (X + shift), b * (y - shift), **options)
    assert_allclose(moved.alphas, base.alphas * b * (1 if options["standardize"] else a), 1e-8)
    assert_allclose(moved.predict(a * (X + shift)) / b + shift, base.predict(X), atol=1e-6)


@given(problems(["gaussian"]), st.integers(1, 29))
def test_merged_moments_equal_the_rows(problem, cut):
    X, y, options = problem
    moments = Moments.of(X[:cut], y[:cut]) + Moments.of(sparse.csr_array(X[cut:]), y[cut:])
    assert_same(fit_path(moments, **options), fit_path(X, y, **options))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(9000, 80, 1), (150, 5000, 1), (1500, 3000, 0.05)])
def test_threads_change_nothing_and_calls_repeat_exactly(family, shape):
    X, y = make_data(*shape[:2], family, density=shape[2])
    one, two, again = (
        fit_path(X, y, family=family, alphas=20, eps=0.1, tol=1e-11, n_jobs=n) for n in (1, 2, 2)
    )
    assert_same(one, two)
    assert_array_equal(two.coefs.toarray(), again.coefs.toarray())


@pytest.mark.parametrize("shape", [(100_000, 100), (250, 40_000)])
def test_a_path_over_a_memory_map_allocates_under_a_quarter_of_it(shape, tmp_path, rng):
    X = rng.standard_normal(shape)
    y = X[:, :20].sum(axis=1) + rng.standard_normal(len(X))
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = fit_path(X, y, n_jobs=2)
    tracemalloc.start()
    path = fit_path(mapped, y, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_same(path, expected)
