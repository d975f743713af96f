"""Kernels check no bounds, so every way in must give the right answer or a clear error."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg
from tests.oracle import make_data

# Eighths are exact in every floating-point type.
X, Y = (np.round(8 * values) / 8 for values in make_data(40, 3))
COUNTS, LABELS = np.round(np.abs(Y)), np.arange(40.0) % 3
COEF = np.array([0.5, -1.0, 2.0])


def descent(kind):
    return kind(max_epochs=2, tol=None, random_state=0)


def coefs(X, y, **settings):
    return fastreg.fit_path(X, y, alphas=[0.01], tol=1e-12, **settings).coefs.toarray()


# Each is a function of X and y, and a y that suits it.
FITS = {
    "lasso": (coefs, Y),
    "ridge": (lambda X, y: coefs(X, y, l1_ratio=0), Y),
    "poisson": (lambda X, y: coefs(X, y, family="poisson"), COUNTS),
    "multinomial": (lambda X, y: coefs(X, y, family="multinomial", l1_ratio=0.5), LABELS),
    "cv_path": (lambda X, y: fastreg.cv_path(X, y, alphas=[0.1], cv=2).errors, Y),
    "Moments": (lambda X, y: fastreg.Moments.of(X, y).scatter, Y),
    "objective": (lambda X, y: fastreg.objective(X, y, COEF, 1, alpha=1, l1_ratio=1), Y),
    "Lasso": (lambda X, y: fastreg.Lasso(0.01).fit(X, y).coef_, Y),
    "LassoCV": (lambda X, y: fastreg.LassoCV(alphas=[0.1], cv=2).fit(X, y).coef_, Y),
    "Ridge": (lambda X, y: fastreg.Ridge().fit(X, y).coef_, Y),
    "RidgeCV": (lambda X, y: fastreg.RidgeCV(alphas=[1.0]).fit(X, y).coef_, Y),
    "Logistic": (lambda X, y: fastreg.LogisticRegression(tol=1e-12).fit(X, y).coef_, LABELS),
    "Bagged": (
        lambda X, y: fastreg.BaggedElasticNet(0.1, n_estimators=2, random_state=0).fit(X, y).coef_,
        Y,
    ),
    "Descent": (lambda X, y: descent(fastreg.GradientDescentRegressor).fit(X, y).coef_, Y),
}


@cache
def predictors():
    path = fastreg.fit_path(X, Y, alphas=[0.01])
    classes = fastreg.fit_path(X, LABELS, family="multinomial", alphas=[0.001])
    return {
        "Path.predict": path.predict,
        "Model.predict": path.model(0.01).predict,
        "Model.predict_proba": classes.model(0.001).predict_proba,
        "Ridge.predict": fastreg.Ridge().fit(X, Y).predict,
        "Logistic.predict_proba": fastreg.LogisticRegression().fit(X, LABELS).predict_proba,
    }


def ways_in():
    """Everything that takes an X."""
    return {name: lambda X, f=f, y=y: f(X, y) for name, (f, y) in FITS.items()} | predictors()


def unaligned(values):
    out = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    out[...] = values
    return out


def field_of_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = values
    return records["value"]


def with_entry(values, entry, dtype=None):
    values = values.astype(dtype or values.dtype)
    values.flat[7] = entry
    return values


def changed(matrix, **changes):
    """A sparse matrix whose arrays were edited after SciPy had checked them."""
    matrix.has_canonical_format = True
    for name, change in changes.items():
        setattr(matrix, name, change(getattr(matrix, name)))
    return matrix


def swapped(values):
    return values.astype(values.dtype.newbyteorder())


ODD = {
    "swapped bytes": swapped,
    "swapped float32": lambda v: swapped(v.astype(np.float32)),
    "float16": lambda v: v.astype(np.float16),
    "long double": lambda v: v.astype(np.longdouble),
    "objects": lambda v: v.astype(object),
    "masked nowhere": lambda v: np.ma.array(v, mask=False),
    "unaligned": unaligned,
    "field of records": field_of_records,
    "backwards": lambda v: np.flip(np.flip(v).copy()),
}
ODD_MATRICES = {
    "decimals": lambda v: np.vectorize(Decimal)(v),
    "matrix": lambda v: sparse.csr_matrix(v).todense(),
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
    "dia": sparse.dia_array,
    "bsr": lambda v: sparse.bsr_array(v, blocksize=(2, 3)),
    "sparse, swapped indices": lambda v: changed(sparse.csc_array(v), indices=swapped),
    "sparse, swapped values": lambda v: changed(sparse.csc_array(v), data=swapped),
    "sparse, unaligned": lambda v: changed(sparse.csc_array(v), indices=unaligned, data=unaligned),
    "sparse, spare room": lambda v: changed(
        sparse.csc_array(v), indices=lambda i: np.append(i, -9), data=lambda d: np.append(d, 1)
    ),
}
BAD = {
    "NaN": (lambda v: with_entry(v, np.nan), "NaN"),
    "inf": (lambda v: with_entry(v, -np.inf), "inf"),
    "None": (lambda v: with_entry(v, None, object), "NaN|None"),
    "masked": (lambda v: np.ma.array(v, mask=with_entry(0 * v, 1)), "masked"),
    "complex": (lambda v: v + 1j, "(?i)complex"),
    "a complex object": (lambda v: with_entry(v, np.complex128(1j), object), "(?i)complex"),
    "a word": (lambda v: with_entry(v, "many", object), "many|mixes"),
    "a list": (lambda v: with_entry(v, {}, object), "dict|mixes"),
    "three dimensions": (lambda v: np.stack([v.reshape(40, -1)] * 2, 2), "shape|dim"),
    "no rows": (lambda v: v[:0], "no rows|0 sample|has 0"),
    "a scalar": (lambda v: 1.0, "shape|scalar"),
}
BAD_NUMBERS = {
    "a huge integer": (lambda v: with_entry(v, 10**400, object), "too large"),
    "a huge long double": (lambda v: with_entry(v, np.longdouble(10) ** 400, "g"), "inf"),
    "dates": (lambda v: v.astype(int).astype("M8[D]"), "datetime"),
    "records": (lambda v: np.zeros(v.shape, "f8,f8"), "real numbers|dtype"),
}


def broken_lil(v, **changes):
    matrix = sparse.lil_array(v)
    for name, change in changes.items():
        getattr(matrix, name)[3] = change(getattr(matrix, name)[3])
    return matrix


EDITS = {
    "index past the end": {"indices": lambda i: with_entry(i, 10**9)},
    "negative index": {"indices": lambda i: with_entry(i, -1)},
    "index of 2**32": {"indices": lambda i: with_entry(i, 2**32, np.int64)},
    "few indices": {"indices": lambda i: i[:5]},
    "few values": {"data": lambda d: d[:5]},
    "few pointers": {"indptr": lambda p: p[:-1]},
    "pointers past the end": {"indptr": lambda p: p * 1000},
    "falling pointers": {"indptr": lambda p: np.r_[0, 10**8, p[2:]]},
    "pointers that fall to 0": {"indptr": lambda p: np.r_[0, 10**8, 0 * p[2:]]},
    "negative pointers": {"indptr": lambda p: -p},
    "fractional indices": {"indices": lambda i: i + 0.5},
}
MALFORMED = {
    f"{kind.__name__}, {name}": lambda v, kind=kind, edits=edits: changed(kind(v), **edits)
    for name, edits in EDITS.items()
    for kind in (sparse.csc_array, sparse.csr_matrix, sparse.bsr_array)
} | {
    "coo, past the end": lambda v: changed(sparse.coo_array(v), row=lambda i: i + 10**8),
    "coo, negative": lambda v: changed(sparse.coo_array(v), col=lambda i: i - 1),
    "coo, few values": lambda v: changed(sparse.coo_array(v), data=lambda d: d[:5]),
    "lil, past the end": lambda v: broken_lil(v, rows=lambda row: [10**8] * len(row)),
    "lil, many values": lambda v: broken_lil(v, data=lambda row: row * 10**5),
    "lil, few values": lambda v: broken_lil(v, data=lambda row: []),
    "dia, few diagonals": lambda v: changed(sparse.dia_array(v), data=lambda d: d[:1]),
}


def assert_refused(calls, message):
    for name, call, values in calls:
        with pytest.raises((ValueError, TypeError), match=message):
            call(values)
            pytest.fail(f"{name} gave an answer")


@pytest.mark.parametrize("kind", ODD | ODD_MATRICES)
def test_an_odd_x_gives_the_plain_answer(kind):
    odd = (ODD | ODD_MATRICES)[kind](X)
    plain = sparse.csc_array(X) if sparse.issparse(odd) else X
    for name, call in ways_in().items():
        assert_allclose(call(odd), call(plain), atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", ODD)
def test_odd_vectors_give_the_plain_answer(kind):
    for name, (fit, y) in FITS.items():
        if (name, kind) != ("Logistic", "objects"):  # scikit-learn refuses such labels
            assert_allclose(fit(X, ODD[kind](y)), fit(X, y), atol=1e-9, err_msg=name)
    given = {"sample_weight": COUNTS, "offset": LABELS, "penalty_factor": abs(COEF)}
    odd = {name: ODD[kind](values) for name, values in given.items()}
    assert_allclose(coefs(X, Y, **odd), coefs(X, Y, **given))
    assert_allclose(fastreg.norm(ODD[kind](X)), np.linalg.norm(X))
    assert_allclose(fastreg.soft_threshold(ODD[kind](X), 0.5), X - X.clip(-0.5, 0.5))


@pytest.mark.parametrize("kind", BAD | BAD_NUMBERS)
def test_a_bad_x_is_refused(kind):
    spoil, message = (BAD | BAD_NUMBERS)[kind]
    assert_refused([(name, call, spoil(X)) for name, call in ways_in().items()], message)


@pytest.mark.parametrize("kind", BAD | BAD_NUMBERS)
def test_bad_vectors_are_refused(kind):
    spoil, message = (BAD | BAD_NUMBERS)[kind]
    calls = [
        (name, lambda y, fit=fit: fit(X, y), spoil(y))
        for name, (fit, y) in FITS.items()
        if kind in BAD or y is not LABELS
    ]
    calls.append(("offset", lambda offset: coefs(X, Y, offset=offset), spoil(Y)))
    if kind != "a scalar":
        calls.append(("weights", lambda w: coefs(X, Y, sample_weight=w), spoil(COUNTS)))
    assert_refused(calls, message)


@pytest.mark.parametrize("kind", MALFORMED)
def test_a_malformed_sparse_matrix_is_refused(kind):
    calls = ways_in() | {
        "split": lambda X: fastreg.split(X, Y),
        "recommend": lambda X: fastreg.recommend(X, Y),
        "diagnose": lambda X: fastreg.diagnose(fastreg.Ridge(), X, Y),
    }
    assert_refused([(name, call, MALFORMED[kind](X)) for name, call in calls.items()], "malformed")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(5, 2), (5, 4), (3, 40), (5, 0), (3,)])
def test_predict_refuses_the_wrong_shape(shape, storage):
    calls = [(name, call, storage(np.ones(shape))) for name, call in predictors().items()]
    assert_refused(calls, "column|feature")


def test_a_column_may_be_called_as_a_tables_attribute_is():
    table = pd.DataFrame(X, columns=["column_names", "format", "_mask"])
    assert_allclose(coefs(table, Y), coefs(X, Y))


@pytest.mark.parametrize("power", [-320, -200, -155, -130, 100, 150, 154, 200, 307])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_extreme_scales_give_the_rescaled_answer_or_an_error(family, storage, power):
    y, scale = {"gaussian": Y, "binomial": Y > 3, "poisson": COUNTS}[family], 10.0**power
    for l1_ratio in (0, 1):
        settings = {"family": family, "l1_ratio": l1_ratio, "standardize": True}
        try:
            found = coefs(storage(X * scale), y, **settings) * scale
        except ValueError as error:
            assert "rescale" in str(error) and abs(power) > 130
        else:
            assert_allclose(found, coefs(X, y, **settings), atol=1e-5)


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e200, 1e307])
def test_extreme_weights_and_targets_give_the_rescaled_answer_or_an_error(scale):
    for attempt in (
        lambda: coefs(X, Y, sample_weight=np.full(40, scale)),
        lambda: fastreg.fit_path(X, Y * scale, alphas=[0.01 * scale]).coefs.toarray() / scale,
    ):
        try:
            assert_allclose(attempt(), coefs(X, Y), atol=1e-5)
        except ValueError as error:
            assert "rescale" in str(error)


def test_predictions_that_overflow_are_refused():
    path = fastreg.fit_path(X / 1e9, LABELS, family="multinomial", alphas=[1e-12])
    ridge = fastreg.Ridge(1e-20).fit(X / 1e9, Y)
    calls = path.predict, path.model(1e-12).predict, ridge.predict, ridge.to_model().predict
    assert_refused([(call, call, np.full((2, 3), 1e308)) for call in calls], "overflow")


def test_more_iterations_than_a_kernel_can_count_are_no_limit():
    assert_allclose(coefs(X, Y, max_iter=10**30), coefs(X, Y))


@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_a_warm_start_that_is_not_finite_is_ignored(junk):
    model = fastreg.LogisticRegression(warm_start=True).fit(X, LABELS)
    wanted, model.coef_ = model.coef_, np.full((3, 3), junk)
    assert_allclose(model.fit(X, LABELS).coef_, wanted)
