"""Finding a CSV file's header and separator, under any title."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from fastreg.data.tables.table_file import fold

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 100


class Header(NamedTuple):
    """A row that may be the header, and the number of lines up to its end."""

    names: list[str]
    delimiter: str
    lines: int

    @property
    def width(self) -> int:
        return sum(bool(name.strip()) for name in self.names)

    @property
    def words(self) -> int:
        return sum(name.strip()[:1].isalpha() for name in self.names)


def find_header(lines: Sequence[str], expected: Collection[str]) -> Header | None:
    """The first row that has most of the expected names and is not much narrower than another.

    If none has any, the row with most words serves to tell the user which columns there are.
    """
    rows = sorted(_rows(lines[: MAX_TITLE_LINES + 1]), key=lambda row: row.lines)
    wanted = set(map(fold, expected))
    found = [len(wanted.intersection(map(fold, row.names))) for row in rows]
    if not any(found):
        return max(rows, key=lambda row: row.words, default=None)
    rows = [row for row, count in zip(rows, found, strict=True) if count == max(found)]
    widest = max(row.width for row in rows)
    first = next(row for row in rows if 2 * row.width > widest)
    return max((row for row in rows if row.lines == first.lines), key=lambda row: row.width)


def _rows(lines: Sequence[str]) -> Iterator[Header]:
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # a field too long to be a name
            for names in reader:
                if any(map(str.strip, names)):
                    yield Header(names, delimiter, reader.line_num)
