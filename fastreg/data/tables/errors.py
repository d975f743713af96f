"""Messages about a table's values and names."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_SHOWN = 40  # characters of a value
MAX_LISTED = 12


class BadValue(ValueError):
    """A value that cannot be used. Whoever knows where the column came from names the place."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem


def show(value: str) -> str:
    """Some text, quoted and cut short."""
    return repr(value if len(value) <= MAX_SHOWN else value[:MAX_SHOWN] + "…")


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(items: Iterable[str]) -> str:
    """The first few items, and how many more there are."""
    items = list(items)
    more = f" and {len(items) - MAX_LISTED:,} more" if len(items) > MAX_LISTED else ""
    return ", ".join(items[:MAX_LISTED]) + more


def suggest(name: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown column: the nearest name, or the first few."""
    names = list(names)
    folded = {known.casefold(): known for known in names}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean {show(folded[nearest[0]])}?"
    return f"its columns are {listing(map(show, names))}"


def check_encoding(encoding: str) -> str:
    """The name of a text encoding."""
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise ValueError(f"{encoding!r} is not an encoding, such as cp1252 or utf-16") from None
    return encoding
