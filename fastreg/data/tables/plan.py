"""Which columns of some files are read, and as what."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastreg.data.schema import Input
from fastreg.data.tables.blocks import Reader
from fastreg.data.tables.errors import counted, listing, show
from fastreg.data.tables.files import check_same_columns, find_columns, open_table
from fastreg.data.tables.kinds import kind_of, looks_like_row_number
from fastreg.data.tables.listener import Listener
from fastreg.data.tables.survey import Survey
from fastreg.data.tables.values import is_text

PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
ADVICE = "; correct or empty it, or name the column in --categorical or --ignore"


class Plan:
    """The user's choice of columns, checked against the files' headers and first rows.

    Attributes
    ----------
    predictors : list of str
    declared : set of str
        The columns that are categories by the user's word or by the file's types.
    unseen : set of str
        The columns that have no value in the first rows.
    """

    def __init__(
        self,
        paths: Sequence[str],
        encoding: str,
        target: str,
        weight: str | None,
        offset: str | None,
        ignore: Sequence[str],
        categorical: Sequence[str],
    ) -> None:
        if not isinstance(target, str):
            raise TypeError(f"target must be the name of a column, not {target!r}")
        self.files = [open_table(path, [target], encoding) for path in paths]
        first = self.files[0]
        self.target = first.find(target)
        self.weight, self.offset = (n if n is None else first.find(n) for n in (weight, offset))
        ignored = {*find_columns(self.files, ignore)}
        ignored |= {name for file in self.files for name in file.names if PANDAS_INDEX.match(name)}
        self.declared = {*find_columns([first], categorical)}
        self._roles = [name for name in (self.offset, self.weight, self.target) if name is not None]
        for name in self._roles:
            clash = self._roles.count(name) > 1 or name in ignored
            if clash or (name in self.declared and name != self.target):
                raise ValueError(f"column {show(name)} is given two parts: choose one")
        for other in self.files[1:]:
            check_same_columns(first, other, ignored)
        self._look_at([name for name in first.names if name not in ignored])

    def _look_at(self, names: list[str]) -> None:
        for file in self.files:
            sample = file.sample([file.find(name) for name in names]).rename_columns(names)
            if len(sample):
                break
        else:
            raise ValueError(f"there are no rows to fit: {file.path} has only a header")
        columns = dict(zip(names, sample.columns, strict=True))
        self._types = {name: column.type for name, column in columns.items()}
        self._kinds = {
            n: "category" if n in self.declared else kind_of(c) for n, c in columns.items()
        }
        self.predictors = [n for n in names if n not in self._roles and self._kinds[n] is not None]
        self._chosen = {*self.declared, self.target}
        self.declared |= {n for n, kind in self._types.items() if pa.types.is_dictionary(kind)}
        numeric = [name for name in self.predictors if self._kinds[name] != "category"]
        first = Reader(
            file, [Input(name, self._kinds[name] or "") for name in numeric], (), self._advice
        )
        values = first.read(next(file.pieces(first.names)))[0] if numeric else {}
        self.unseen = {name for name, column in values.items() if np.isnan(column).all()}
        self._row_numbers = [
            name
            for name, column in values.items()
            if self._kinds[name] == "number"
            and looks_like_row_number(name, column[column == column])
        ]

    @property
    def _advice(self) -> dict[str, str]:
        return dict.fromkeys(self.predictors, ADVICE)

    @property
    def has_classes(self) -> bool:
        """Whether the target is text or boolean, and so cannot be taken as numbers."""
        return self._kinds[self.target] == "category"

    def columns(self, classify: bool) -> dict[str, Input]:
        """All the columns to read, with the types that their first rows suggest."""
        kinds = {name: self._kinds[name] or "" for name in self.predictors}
        kinds |= dict.fromkeys(self._roles, "number")
        if classify and self._kinds[self.target] != "number":
            kinds[self.target] = "category"
        return {name: Input(name, kind) for name, kind in kinds.items()}

    def readers(self, columns: Sequence[Input]) -> list[Reader]:
        """A reader of some columns for each file."""
        advice = self._advice
        return [Reader(file, columns, (), advice) for file in self.files]

    def settle(
        self, columns: dict[str, Input], survey: Survey, listener: Listener
    ) -> tuple[list[Input], Input]:
        """The usable predictors and the target, with their levels. The listener hears the rest."""

        def with_levels(name: str) -> Input:
            return columns[name]._replace(levels=tuple(sorted(survey.levels.get(name, ()))))

        left_out = {
            name: f"its type is {self._types[name]}"
            for name, kind in self._kinds.items()
            if kind is None and name not in self._roles
        }
        for name in self.predictors:
            if name in survey.empty:
                left_out[name] = "it is empty"
            elif name not in self._chosen and survey.is_identifier(name):
                left_out[name] = "its text is different in every row"
        inputs = [with_levels(name) for name in self.predictors if name not in left_out]
        for name, reason in left_out.items():
            listener.omit(f"left out column {show(name)}: {reason}")
        if not inputs:
            raise ValueError(f"{self.files[0].path} has no usable column besides the target")
        self._describe(inputs, listener)
        return inputs, with_levels(self.target)

    def _describe(self, inputs: list[Input], listener: Listener) -> None:
        categories = [column for column in inputs if column.type == "category"]
        sizes = [f"{show(c.name)} ({counted(len(c.levels), 'level')})" for c in categories]
        if sizes:
            listener.note(f"categories: {listing(sizes)}")
        if dates := [show(column.name) for column in inputs if column.type == "date"]:
            listener.note(f"dates, taken as days since 1970-01-01: {listing(dates)}")
        for name, kind, levels in inputs:
            if kind == "number" and self.files[0].n_rows is not None and is_text(self._types[name]):
                listener.warn(
                    f"took the text of {show(name)} as numbers; for codes use --categorical"
                )
            spellings: dict[str, str] = {}
            if twin := next((x for x in levels if spellings.setdefault(x.lower(), x) != x), None):
                pair = f"{show(spellings[twin.lower()])} and {show(twin)}"
                listener.warn(f"column {show(name)} has both {pair}, which are different levels")
        for name in self._row_numbers:
            listener.warn(
                f"column {show(name)} looks like a row number: if so, name it in --ignore"
            )
        folders = {part for file in self.files for part in Path(file.path).parent.parts}
        if len(parts := sorted(folder for folder in folders if "=" in folder)) > 1:
            listener.warn(f"the names of folders such as {show(parts[0])} are not read as columns")
