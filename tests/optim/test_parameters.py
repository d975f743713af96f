import copy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastreg import optim


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "lay_out", [np.copy, np.asfortranarray, read_only, lambda g: np.repeat(g, 2, 1)[:, ::2]]
)
def test_any_memory_order(rng, order, lay_out):
    theta, grad = np.zeros((3, 4), order=order), rng.normal(size=(3, 4))
    opt = optim.Momentum(theta, lr=1)
    opt.step(lay_out(grad))
    assert_array_equal(theta, -grad)
    assert_array_equal(opt.state_dict()["state"][0]["velocity"], grad)


def test_scalars_empty_arrays_views_and_mixed_dtypes():
    backing = np.zeros(6)
    params = [np.zeros(()), np.zeros((0, 2)), backing[2:4], np.zeros((1, 1, 2), np.float32)]
    optim.SGD(iter(params), lr=1).step([1.0, *map(np.ones_like, params[1:])])
    assert all((param == -1).all() for param in params)
    assert_array_equal(backing, [0, 0, -1, -1, 0, 0])


def test_a_memory_map_is_updated_in_place(tmp_path):
    theta = np.memmap(tmp_path / "theta", np.float64, "w+", shape=(2, 2))
    optim.SGD(theta, lr=1).step(np.ones((2, 2)))
    assert_array_equal(theta, -1)


@pytest.mark.parametrize("views", [False, True])
def test_a_gradient_may_be_another_parameter(views):
    a, b = np.array([[2.0], [3.0]]) if views else (np.array([2.0]), np.array([3.0]))
    optim.SGD([a, b], lr=1).step([b, a])
    assert_array_equal([a, b], [[-1], [1]])


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (np.zeros(3, int), TypeError, "parameter 1 has dtype int64"),
        (np.zeros(3, np.float16), TypeError, "parameter 1 has dtype float16"),
        (np.zeros(3, ">f8"), TypeError, "parameter 1 has dtype >f8"),
        ([1.0], TypeError, "parameter 1 must be a NumPy array"),
        (read_only(np.zeros(3)), ValueError, "parameter 1 is read-only"),
        (np.zeros(6)[::2], ValueError, "parameter 1 is a strided"),
    ],
)
def test_bad_parameters_are_named(bad, error, message):
    with pytest.raises(error, match=message):
        optim.Adam([np.zeros(3), bad])


def test_overlapping_or_absent_parameters_are_refused():
    backing = np.zeros(5)
    with pytest.raises(ValueError, match="parameters 0 and 1 share memory"):
        optim.SGD([backing[:3], backing[2:]])
    with pytest.raises(ValueError, match="empty"):
        optim.SGD([])


@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ([], ValueError, "1 gradients for 2 parameters"),
        ([np.ones((3, 2))], ValueError, r"gradient 1 has shape \(3, 2\)"),
        ([np.ones((2, 3), np.float32)], TypeError, "gradient 1 has dtype float32"),
        ([None], TypeError, "gradient 1 has dtype object"),
        ([np.full((2, 3), np.nan)], ValueError, "gradient 1 contains NaN"),
        ([np.full((2, 3), -np.inf)], ValueError, "gradient 1 contains NaN or infinity"),
    ],
)
def test_a_bad_gradient_changes_nothing(rest, error, message):
    params = [np.zeros(3), np.zeros((2, 3))]
    opt = optim.Adam(params, check_finite=True)
    before = opt.state_dict()
    with pytest.raises(error, match=message):
        opt.step([np.ones(3), *rest])
    assert not any(param.any() for param in params)
    np.testing.assert_equal(opt.state_dict(), before)


def test_a_parameter_frozen_later_is_refused():
    params = [np.zeros(3), np.zeros(3)]
    opt = optim.SGD(params)
    read_only(params[1])
    with pytest.raises(ValueError, match="parameter 1 is read-only"):
        opt.step([np.ones(3), np.ones(3)])
    assert not params[0].any()


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (optim.SGD, "lr", -1),
        (optim.SGD, "lr", np.nan),
        (optim.SGD, "l1", "0.1"),
        (optim.Momentum, "momentum", 1),
        (optim.Momentum, "nesterov", "no"),
        (optim.RMSprop, "decay", 1.5),
        (optim.Adam, "betas", (0.9, 1)),
        (optim.Adam, "betas", 0.9),
        (optim.AdamW, "weight_decay", np.inf),
    ],
)
def test_bad_settings_are_named_whenever_they_are_set(kind, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        kind(np.zeros(1), **{name: value})
    with pytest.raises((TypeError, ValueError), match=name):
        setattr(kind(np.zeros(1)), name, value)


def test_scikit_learn_is_not_imported():
    code = "import sys, fastreg.optim; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_gradients_may_be_any_iterable_but_a_dict():
    params = {"a": np.zeros(2), "b": np.zeros(1)}
    grads = {"a": np.ones(2), "b": np.full(1, 2.0)}
    opt = optim.SGD(params.values(), lr=1)
    with pytest.raises(TypeError, match="values"):
        opt.step(grads)
    opt.step(grads.values())
    assert np.concatenate(list(params.values())).tolist() == [-1, -1, -2]


def test_a_masked_gradient_is_refused():
    with pytest.raises(ValueError, match="gradient 0 has masked"):
        optim.SGD(np.zeros(2)).step(np.ma.array([1.0, 2.0], mask=[0, 1]))


def test_a_shallow_copy_has_its_own_settings():
    theta = np.zeros(1)
    opt = optim.SGD(theta, lr=1)
    copy.copy(opt).lr = 5
    opt.step(np.ones(1))
    assert theta == -1
