import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg
from fastreg.data import moments

X = pd.DataFrame({"a": [1.0, 1, -1, -1], "time": np.array([1, -1, 1, -1]) + 1e12})
y, weights = np.array([12.5, 13.5, 5.5, 8.5]), [2, 2, 2, 2]
# Every format has a file of these rows, which is never written again.
STORED = [
    Path(__file__).with_name(f"moments_format_{version}.pickle")
    for version in range(1, moments.FORMAT_VERSION + 1)
]


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.stem)
def test_every_stored_format_opens_merges_and_fits(file):
    stored = pickle.loads(file.read_bytes())
    assert (stored.names, stored.centre.rows, stored.centre.weight) == (("a", "time"), 4, 8)
    assert_allclose(stored.centre.means, [0, 1e12, 10], rtol=1e-15)
    assert_allclose(stored.scatter, [[8, 0, 24], [0, 8, -8], [24, -8, 82]], atol=1e-13)
    path = fastreg.fit_path(stored + fastreg.Moments.of(X, y), alphas=[0.5])
    assert_allclose(path.coefs.toarray(), [[2.5, -0.5]])
    assert path.rows == 8


def test_a_round_trip_is_exact_and_names_one_class():
    summary = fastreg.Moments.of(X / 3, y, weights)
    stored = pickle.dumps(summary)
    assert stored.count(b"fastreg") == 1 and b"numpy" not in stored
    assert np.array_equal(pickle.loads(stored).scatter, summary.scatter)
    assert np.array_equal(pickle.loads(stored).centre.shift, summary.centre.shift)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(moments, "FORMAT_VERSION", 99)
        stored = pickle.dumps(fastreg.Moments.of(X, y))
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        pickle.loads(stored)
