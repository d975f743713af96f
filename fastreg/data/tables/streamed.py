"""The data interface over blocks that come from files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from fastreg._types import Array
from fastreg.caching import cached_property
from fastreg.data.checks import check_class_count
from fastreg.data.dataset import Dataset, InMemory, Summary, add_all
from fastreg.data.rows import Rows
from fastreg.data.tables.blocks import Load
from fastreg.data.tables.errors import counted, show
from fastreg.data.tables.layout import Layout, Tally, Values
from fastreg.data.tables.listener import Listener
from fastreg.data.tables.pipeline import Pipeline

# A block has at least the first number of values and at most the second. Between the two, it is
# long enough to pay for merging a summary that has a row for each column.
BLOCK_VALUES = (2**20, 2**22)
ROWS_PER_COLUMN = 16


class Streamed(Dataset):
    """Rows that are fetched afresh for each pass, while earlier ones are being summarised."""

    def __init__(
        self, loads: Callable[[], Iterable[Load]], layout: Layout, threads: int, listener: Listener
    ) -> None:
        self._loads, self.layout, self.threads, self._listener = loads, layout, threads, listener
        self.schema, self.names = layout.schema, layout.schema.labels
        self.n_columns, self.has_offset = len(self.names), layout.schema.has_offset
        self._tally: Tally | None = None

    @cached_property
    def n_rows(self) -> int:
        if self._tally is None:
            with Pipeline(self.threads) as pipeline:
                return sum(len(values[0]) for values in self._selected(pipeline))
        return self._tally.kept

    def reduce(self, summarise: Callable[[Rows], Summary]) -> Summary:
        with Pipeline(self.threads) as pipeline:
            runs = self._runs(self._selected(pipeline))
            return add_all(pipeline.map(lambda run: summarise(self.layout.rows(*run)), runs))

    def find_classes(self) -> None:
        """Take the targets as classes: those that occur in the rows that are kept."""
        target, seen = self.layout.target, np.empty(0)
        with Pipeline(self.threads) as pipeline:
            for values in self._selected(pipeline):
                seen = np.union1d(seen, values[-1])
                check_class_count(len(seen), f"the target {show(target.name)}")
        self.layout, self.classes = (
            replace(self.layout, class_values=seen),
            _labels(seen, target.levels),
        )

    def in_memory(self) -> InMemory:
        """All the rows at once."""
        with Pipeline(self.threads) as pipeline:
            rows = self.layout.rows(list(self._selected(pipeline)), 0)
        data = InMemory(rows, self.classes, self.threads)
        data.schema = self.schema
        return data

    def _selected(self, pipeline: Pipeline) -> Iterator[Values]:
        """One pass over the complete rows. The first one reports what was dropped."""

        def select(load: Load) -> tuple[Values, Tally, float]:
            block = load()
            return *self.layout.select(block), block.progress

        self.count_pass()
        total = Tally()
        for values, tally, progress in pipeline.map(select, self._loads()):
            total += tally
            self._listener.progress(progress, total.read)
            yield values
        if not total.kept:
            reason = total.dropped or f"{self.layout.files[0].path} has only a header"
            raise ValueError(f"there are no rows to fit: {reason}")
        if self._tally is None and total.blank:
            self._listener.note(f"skipped {counted(total.blank, 'empty row')}")
        if self._tally is None and total.dropped:
            self._listener.omit(total.dropped)
        self._tally = total

    def _runs(self, selected: Iterable[Values]) -> Iterator[tuple[list[Values], int]]:
        """Runs of one length, whatever the files' pieces were, each with its first row's place."""
        least, most = (count // self.layout.schema.values_per_row for count in BLOCK_VALUES)
        length = max(1, least, min(ROWS_PER_COLUMN * self.n_columns, most))
        parts: list[Values] = []
        first = held = 0
        for values in selected:
            start = 0
            while taken := min(length - held, len(values[0]) - start):
                parts.append([column[start : start + taken] for column in values])
                start, held = start + taken, held + taken
                if held == length:
                    yield parts, first
                    parts, first, held = [], first + length, 0
        if parts:
            yield parts, first


def _labels(seen: Array, levels: tuple[str, ...]) -> Array:
    """The classes, in the type that a table would give them."""
    if not levels:
        whole = not (seen % 1).any() and np.abs(seen).max() <= 2**53
        return seen.astype(np.int64) if whole else seen
    labels = np.array(levels, object)[seen.astype(int)]
    return labels == "true" if set(labels) <= {"true", "false"} else labels
