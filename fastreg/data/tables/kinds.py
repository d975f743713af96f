"""Telling numbers, dates and categories apart."""

import re

import numpy as np
import pyarrow as pa

from fastreg.data.tables.dates import DATE_LIKE
from fastreg.data.tables.values import count_matches, is_number, is_text, plain

# Wider than what can be read, so that "$1,234" is reported rather than taken for a level.
NUMBER_LIKE = (
    r"^[(+\-−']?\p{Sc}?\p{Zs}?[+\-−]?[.,]?\d+([.,'’_\p{Zs}]\d{3})*([.,]\d*)?([eE][+-]?\d+)?"
    r"\p{Zs}?[%\p{Sc}]?[)-]?$|^=\"[\d.,-]+\"$"
)
MIN_ROW_NUMBERS = 10


def kind_of_text(text: pa.Array) -> str:
    """Numbers or dates if half of the values, or of the distinct ones, look so; else a category."""
    text = text.drop_null()
    for kind, pattern in (("number", NUMBER_LIKE), ("date", DATE_LIKE)):
        for some in (text, text.unique()):
            if 0 < len(some) <= 2 * count_matches(some, pattern):
                return kind
    return "category"


def kind_of(column: pa.ChunkedArray) -> str | None:
    """The type of input that a sample of a column suggests, if any."""
    stored = column.type
    if is_number(stored) or pa.types.is_duration(stored):
        return "number"
    if pa.types.is_date(stored) or pa.types.is_timestamp(stored):
        return "date"
    if is_text(stored):
        return kind_of_text(plain(column))
    return (
        "category" if pa.types.is_dictionary(stored) or stored in (pa.bool_(), pa.null()) else None
    )


def looks_like_row_number(name: str, numbers: np.ndarray) -> bool:
    """Whether whole numbers never repeat, and either leave no gaps or are called an identifier."""
    if len(numbers) < MIN_ROW_NUMBERS or not numbers[0].is_integer() or (numbers % 1).any():
        return False
    named = re.search(r"(?i)^unnamed: |(^|[ _.])(id|index|row)$", name) is not None
    return (named or np.ptp(numbers) == len(numbers) - 1) and len(np.unique(numbers)) == len(
        numbers
    )
