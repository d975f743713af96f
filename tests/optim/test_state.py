import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from fastreg import optim
from fastreg.optim.rules import OPTIMIZERS

# Each file holds states as a released format wrote them. Never rewrite one: add the next.
STORED = sorted(Path(__file__).parent.glob("states_v*.json"))


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_resuming_is_bit_exact(rng, name, dtype):
    theta, *grads = rng.normal(size=(11, 5, 9)).astype(dtype)
    opt = OPTIMIZERS[name](theta, lr=0.03, weight_decay=0.2, l1=0.1)
    for grad in grads[:5]:
        opt.step(grad)
    saved, resumed = opt.state_dict(), theta.copy(order="F")
    for grad in grads[5:]:
        opt.step(grad)
    fresh = type(opt)(resumed)
    fresh.load_state_dict(saved)
    for grad in grads[5:]:
        fresh.step(grad)
    assert_array_equal(resumed, theta)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_updates_the_copied_parameters(rng, clone):
    theta, first, second = rng.normal(size=(3, 2, 4))
    opt = optim.Adam(theta)
    opt.step(first)
    twin_theta, twin = clone((theta, opt))
    for optimizer in (opt, twin):
        optimizer.lr = 0.5
        optimizer.step(second)
    assert_array_equal(twin_theta, theta)


def test_float32_adam_counts_past_two_to_the_24():
    beta = 1 - 2.0**-26  # 1 in float32
    theta = np.zeros(1, np.float32)
    opt = optim.Adam(theta, lr=1, betas=(0, beta), eps=0)
    opt.load_state_dict(opt.state_dict() | {"step": 2**24})
    opt.step(np.ones_like(theta))
    assert opt.state_dict()["step"] == 2**24 + 1
    assert_allclose(theta, -np.sqrt((1 - beta ** (2**24 + 1)) / (1 - beta)), rtol=1e-6)


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_stored_states_still_open(file, name):
    stored = json.loads(file.read_text())[name]
    theta = np.array(stored["theta"])
    opt = OPTIMIZERS[name](theta)
    opt.load_state_dict(stored["state_dict"])
    opt.step(np.array(stored["next_gradient"]))
    assert_allclose(theta, stored["next_theta"], rtol=1e-14)


def test_the_current_format_is_stored():
    version = optim.SGD(np.zeros(1)).state_dict()["format_version"]
    assert f"states_v{version}" in [file.stem for file in STORED]


@pytest.mark.parametrize(
    ("foreign", "message"),
    [
        (optim.AdamW(np.zeros(3)).state_dict(), "from AdamW"),
        (optim.Adam(np.zeros(1)).state_dict(), r"shape \(1,\)"),
        (optim.Adam(np.zeros(3, np.float32)).state_dict(), "float32"),
        (optim.Adam([np.zeros(3), np.zeros(3)]).state_dict(), "2 parameters"),
        (optim.Adam(np.zeros(3)).state_dict() | {"format_version": 99}, "version 99"),
        (optim.Adam(np.zeros(3)).state_dict() | {"step": -1}, "step"),
        (optim.Adam(np.zeros(3)).state_dict() | {"settings": {}}, "lacks 'lr'"),
        ({"state": {}, "param_groups": []}, "not the state_dict"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(foreign, message):
    opt = optim.Adam(np.zeros(3), lr=0.5)
    opt.step(np.ones(3))
    before = opt.state_dict()
    with pytest.raises(ValueError, match=message):
        opt.load_state_dict(foreign)
    assert_equal(opt.state_dict(), before)
