"""Whatever a file holds, reading it gives the right answer or a clear error."""

import csv
import gzip
import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from tests.data.tables.reading import read

EXAMPLES = 3 * settings().max_examples
TABLE = pd.DataFrame(
    {
        "size": np.arange(12) ** 2 / 4,
        "city": ["Oslo", "Lima, Peru", 'Pi"sa'] * 4,
        "since": pd.date_range("2024-01-31", periods=12, freq="11D"),
        "y": np.arange(12.0) % 5,
    }
)
CSV = TABLE.to_csv(index=False).encode()
MODELS = [
    json.loads(file.read_text()) for file in sorted(Path(__file__).parent.glob("model/*.json"))
]
TOKENS = b'" "" , ; \n \r \t \0 \xff \xef\xbb\xbf - . e999 nan inf NA [ ] { } : \\'.split(b" ")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@st.composite
def damaged(draw, content, keep_length=False):
    """Some bytes with a few runs replaced, and perhaps cut short."""
    content, rng = bytearray(content), draw(st.randoms(use_true_random=True))
    for _ in range(rng.randint(1, 3)):
        start, new = rng.randrange(len(content)), rng.choice([rng.choice(TOKENS), rng.randbytes(1)])
        content[start : start + (len(new) if keep_length else rng.choice([0, 1, 1, 9]))] = new
    return bytes(content[: rng.randrange(len(content))] if rng.random() < 0.1 else content)


def read_or_refuse(path, content):
    path.write_bytes(content)
    try:
        return read(path)
    except ValueError as error:
        assert type(error) is ValueError
        assert path.name in str(error) or "to fit" in str(error), error
        return None


@settings(max_examples=EXAMPLES)
@given(content=damaged(CSV))
def test_a_damaged_csv_agrees_with_the_standard_reader_or_is_refused(content, folder):
    if (found := read_or_refuse(folder / "fuzz.csv", content)) is None:
        return
    assert np.isfinite(found.X).all()
    text = io.StringIO(content.decode("utf-8-sig", "replace"), newline="")
    targets = pd.to_numeric([row[-1] for row in csv.reader(text) if row], errors="coerce")
    remaining = iter(targets)
    assert all(value in remaining for value in found.y)
    assert len(found.y) == np.isfinite(targets).sum() or found.said


@settings(max_examples=EXAMPLES)
@given(content=st.lists(st.sampled_from([*TOKENS, b"y", b"1", b"2.5", b"x,y\n"])).map(b"".join))
@example(content=b'x,y\n\xef\xbb\xbf"')
def test_a_soup_of_tokens_gives_finite_rows_or_is_refused(content, folder):
    found = read_or_refuse(folder / "fuzz.csv", content)
    assert found is None or np.isfinite(np.column_stack([found.X, found.y])).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fuzz.csv.gz", gzip.compress(CSV, mtime=0)),
        ("fuzz.parquet", TABLE.to_parquet(write_page_checksum=True, store_schema=False)),
    ],
    ids=["gzip", "parquet"],
)
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_a_damaged_file_with_checksums_is_read_rightly_or_refused(name, content, folder, data):
    found = read_or_refuse(folder / name, data.draw(damaged(content, keep_length=True)))
    if found is not None:
        assert_array_equal(found.y, TABLE.y)


@settings(max_examples=EXAMPLES)
@given(
    numbers=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=4, max_size=4),
    word=st.text(st.sampled_from("ab ,;|\t\"'\n\\é漢=#"), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_the_standard_writer_writes_is_read_exactly(
    numbers, word, delimiter, line_end, quoting, folder
):
    words = [f"a{word}z", "other"] * 2
    with open(folder / "written.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
        writer.writerows([("x", "word", "y"), *zip(numbers, words, numbers[::-1], strict=True)])
    found = read(folder / "written.csv")
    assert found.names == ["x", f"word=a{word}z", "word=other"]
    assert_array_equal(found.X, np.column_stack([numbers, [1, 0] * 2, [0, 1] * 2]))
    assert_array_equal(found.y, numbers[::-1])


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 3)
    | st.sampled_from([10**30, 10**400, -0.5, 1e308])
    | st.sampled_from(["", "offset", "category", "date", "number", "age", "city", "\ud800", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("input"), inner),
    max_leaves=3,
)


@st.composite
def edited_models(draw):
    """A stored model with one value replaced, removed or repeated."""
    rng = draw(st.randoms(use_true_random=True))
    document = holder = json.loads(json.dumps(rng.choice(MODELS)))
    key = rng.choice([*holder, *["inputs", "terms"] * 8])
    while holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.85:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if (chance := rng.random()) < 0.2:
        del holder[key]
    elif chance < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = draw(JSON)
    return json.dumps(document).encode()


def linear_predictor(document):
    """A row for a model file, and its η, worked out from the format's description."""
    row = {}
    for entry in document["inputs"]:
        sample = {
            "category": (entry.get("levels") or ["new"])[0],
            "date": pd.Timestamp(2, unit="D"),
        }
        row[entry.get("name") or "offset"] = sample.get(entry["type"], 2.0)
    eta = np.array(document["intercept"], float)
    for term in document["terms"]:
        first = term["factors"][0]
        if isinstance(row[first["input"]], str):
            eta = eta + np.array(term["coef"], float) * (row[first["input"]] == first["level"])
        else:
            eta = eta + np.array(term["coef"], float) * 2 ** sum(
                f["power"] for f in term["factors"]
            )
    return row, eta


@settings(max_examples=2 * EXAMPLES)
@given(
    content=edited_models()
    | st.sampled_from(MODELS).flatmap(lambda model: damaged(json.dumps(model).encode()))
)
def test_a_damaged_model_file_means_what_it_says_or_is_refused(content, folder):
    (folder / "fuzz.json").write_bytes(content)
    try:
        model = fastreg.load_model(folder / "fuzz.json")
    except ValueError as error:
        assert "fuzz.json is not a usable model file" in str(error)
        return
    with warnings.catch_warnings(action="ignore"):  # of overflow here, and of new levels
        row, eta = linear_predictor(json.loads(content))
        rows = pd.DataFrame([row]) if model.schema.named else [[2.0] * len(model.schema.inputs)]
        try:
            predict = model.predict if model.classes is None else model.predict_proba
            found = predict(rows, offset=np.zeros((1, *eta.shape)))[0]
        except ValueError as error:
            assert "overflow" in str(error) and not abs(eta).max() < 700, error
            return
        odds = np.exp(eta - eta.max())
        expected = {"gaussian": eta, "poisson": np.exp(eta), "multinomial": odds / odds.sum()}
    assert_allclose(found, expected[model.family])
