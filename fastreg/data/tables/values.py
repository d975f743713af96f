"""One Arrow column as a model's input: numbers, days, or places among a category's levels."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastreg._types import Array
from fastreg.data import checks
from fastreg.data.schema import MISSING, UNSEEN, Input

NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
MISSING_TEXT = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
TICKS_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
MAX_SHOWN = 40  # characters of a value in a message


class BadValue(ValueError):
    """A value that cannot be used. Whoever knows where the column came from names the place."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem


def show(value: str) -> str:
    """Some text, quoted and cut short for a message."""
    return repr(value if len(value) <= MAX_SHOWN else value[:MAX_SHOWN] + "…")


def refuse_unless(good: pa.Array, column: pa.Array, problem: str) -> None:
    """Raise for the first value that is neither good nor missing."""
    if pc.all(good).as_py() is False:
        row = pc.indices_nonzero(pc.invert(good))[0].as_py()
        raise BadValue(row, f"{show(column[row].as_py())} {problem}")


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is any of those for text."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain(column: pa.Array) -> pa.Array:
    """The column out of any dictionary, with its text trimmed and of one type."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    return pc.utf8_trim_whitespace(column.cast(pa.string())) if is_text(column.type) else column


def without_missing(text: pa.Array, spellings: Sequence[str] = MISSING_TEXT) -> pa.Array:
    """Trimmed text, with null for each spelling of a missing value."""
    missing = pc.is_in(text, pa.array(spellings, text.type))
    return pc.if_else(missing, pa.nulls(len(text), text.type), text)


def as_numbers(column: pa.Array) -> Array:
    """Finite float64 values, and NaN where they are missing."""
    column = plain(column)
    if is_text(column.type):
        column = without_missing(column)
        refuse_unless(pc.match_substring_regex(column, NUMBER), column, "is not a number")
    elif pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise BadValue(0, f"the values are of type {column.type}, not numbers")
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (infinite := np.isinf(values)).any():
        raise BadValue(int(infinite.argmax()), f"{values[infinite][0]} is not a finite number")
    return values


def as_days(column: pa.Array) -> Array:
    """Days since 1970-01-01 (UTC, where there is a zone), and NaN where they are missing."""
    column = plain(column)
    if is_text(column.type):
        column = without_missing(column).cast(pa.timestamp("us"))
    elif pa.types.is_date(column.type) or column.null_count == len(column):
        column = column.cast(pa.timestamp("ms"))
    elif not pa.types.is_timestamp(column.type):
        raise BadValue(0, f"the values are of type {column.type}, not dates")
    return as_numbers(column.cast(pa.int64())) / TICKS_PER_DAY[column.type.unit]


def as_levels(column: pa.Array) -> tuple[list[str | None], Array]:
    """The spellings in a column, None among them for missing, and each row's place there.

    A level is spelled alike whatever type held it: 3.0 is "3", and TRUE is "true".
    """
    if pa.types.is_nested(column.type):
        raise BadValue(0, f"the values are of type {column.type}, not levels")
    if not pa.types.is_dictionary(column.type):
        column = plain(column).dictionary_encode()
    text = plain(plain(column.dictionary).cast(pa.string()))
    text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$", r"\1")
    lower = pc.ascii_lower(text)
    text = pc.if_else(pc.match_substring_regex(lower, "^(true|false)$"), lower, text)
    absent = ["", "nan"] if pa.types.is_floating(column.dictionary.type) else [""]
    spellings = [*without_missing(text, absent).to_pylist(), None]
    return spellings, column.indices.cast(pa.int32()).fill_null(len(text)).to_numpy()


def as_values(column: pa.Array, wanted: Input) -> Array:
    """What `Schema.expand` takes for one input."""
    if wanted.type != "category":
        return as_days(column) if wanted.type == "date" else as_numbers(column)
    spellings, codes = as_levels(column)
    places = {None: MISSING} | {level: k for k, level in enumerate(wanted.levels)}
    return np.array([places.get(level, UNSEEN) for level in spellings], np.int32)[codes]


def suggest(name: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown column: the nearest name, or the first few."""
    folded = {known.casefold(): known for known in names}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean {folded[nearest[0]]!r}?"
    shown = [show(known) for known in folded.values()]
    return f"the columns are {', '.join(shown[:12])}{', …' * (len(shown) > 12)}"


def read_column(table: Any, wanted: Input) -> Array:
    """One input's values from a pandas, Polars or Arrow table."""
    try:
        column = table[wanted.name]
    except Exception:  # each library has its own error for an unknown name
        names = checks.column_names(table) or ()
        raise ValueError(
            f"X has no column {wanted.name!r}: {suggest(wanted.name, names)}"
        ) from None
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            column = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column)
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return as_values(column, wanted)
    except BadValue as bad:
        raise ValueError(f"row {bad.row}, column {wanted.name!r} of X: {bad.problem}") from None
    except pa.ArrowException as error:
        raise ValueError(f"column {wanted.name!r} of X cannot be read: {error}") from None
