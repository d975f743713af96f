"""fastreg as a guest in someone else's process."""

import gc
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import fastreg
from fastreg import threads
from fastreg.solvers.quadratic import GramQuadratic
from tests.oracle import make_data

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def job(kind):
    """A fit large enough to use the thread pool."""
    if kind == "tall":
        path = fastreg.fit_path(*make_data(9000, 70), alphas=10, n_jobs=2)
    elif kind == "ridge":
        path = fastreg.fit_path(*make_data(150, 4000), alphas=5, l1_ratio=0, n_jobs=2)
    elif kind == "logistic":
        X, y = make_data(150, 4000, "binomial")
        path = fastreg.fit_path(X, y, family="binomial", alphas=8, eps=0.2, n_jobs=2)
    else:
        return fastreg.cv_path(*make_data(60, 900), alphas=8, eps=0.2, n_jobs=2).errors
    return path.coefs.toarray()


KINDS = ["tall", "ridge", "logistic", "cv"]


@pytest.fixture(scope="module")
def expected():
    return [job(kind) for kind in KINDS]


def assert_all_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted)


def process_state():
    smallest = np.float64(5e-324)
    return (
        [library["num_threads"] for library in threadpool_info()],
        list(warnings.filters),
        np.geterr(),
        float(smallest * 3),  # zero if subnormals are being flushed
        random.getstate(),
        np.random.get_state()[1].tolist(),
    )


def test_many_threads_at_once_agree_and_leave_nothing_behind(expected):
    before = process_state()
    with ThreadPoolExecutor(8) as pool:
        assert_all_equal(pool.map(job, KINDS * 4), expected * 4)
    assert process_state() == before


def test_estimators_and_optimisers_leave_nothing_behind():
    X, y = make_data(200, 5)
    estimators = [
        fastreg.LassoCV(shuffle=True),
        fastreg.RidgeCV(),
        fastreg.BaggedElasticNet(0.1, 0.5, n_estimators=3),
        fastreg.GradientDescentRegressor(tol=None, max_epochs=2, dropout=0.1),
    ]
    optimiser = fastreg.optim.Adam(np.ones(10**6))
    before = process_state()
    for estimator in estimators:
        estimator.fit(X, y)
    optimiser.step(np.full(10**6, 1e-300))
    with pytest.raises(ValueError, match="NaN"):
        fastreg.fit_path(X * np.nan, y)
    assert process_state() == before


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_child_processes_agree_even_if_started_in_mid_fit(start, expected):
    with threads.serial_blas(), multiprocessing.get_context(start).Pool(1) as pool:
        assert_all_equal(pool.map_async(job, KINDS).get(timeout=120), expected)


def test_joblib_workers_agree_and_share_out_the_cores():
    X, y = make_data(80, 10)
    scores = [
        GridSearchCV(fastreg.Lasso(), {"alpha": [0.1, 0.01]}, n_jobs=n).fit(X, y).best_score_
        for n in (1, 2)
    ]
    assert scores[0] == scores[1]
    counts = joblib.Parallel(2)(joblib.delayed(threads.thread_count)(None) for _ in range(2))
    assert max(counts) <= max(joblib.cpu_count() // 2, 1)


def test_threadpoolctl_limits_the_threads():
    with threadpool_limits(1):
        assert threads.thread_count(None) == 1
        assert threads.thread_count(3) == 3


@posix_only
def test_ctrl_c_reaches_every_thread_and_the_next_fit_works(expected, monkeypatch):
    minimise, calls, interrupting = GramQuadratic.minimise, [], threading.Lock()

    def interrupt_once(*arguments):
        calls.append(None)
        if len(calls) > 20 and interrupting.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        return minimise(*arguments)

    before = process_state()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GramQuadratic, "minimise", interrupt_once)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        fastreg.cv_path(*make_data(60, 900), alphas=5000, n_jobs=2)
    time.sleep(0.2)
    assert len(calls) < 2000  # of 30,000
    assert process_state() == before
    assert_all_equal(map(job, KINDS), expected)


def test_ten_thousand_fits_leak_nothing():
    X, y = make_data(20, 3)

    def live_blocks_after(count):
        for _ in range(count):
            fastreg.fit_path(X, y, alphas=[0.1])
        gc.collect()
        return sys.getallocatedblocks()

    start = live_blocks_after(200)
    assert live_blocks_after(10_000) - start < 500
