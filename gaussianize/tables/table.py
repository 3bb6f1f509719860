"""A user's table: its cells as they were saved, and the numbers that they mean."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from gaussianize.plumbing.errors import DataWarning, InputError, Remedy, some_of, unknown_name
from gaussianize.plumbing.progress import track
from gaussianize.samples import has_few_values
from gaussianize.tables.delimited import Dialect
from gaussianize.tables.numbers import Cells
from gaussianize.tables.options import ReadOptions
from gaussianize.tables.spelling import MISSING

_SUMMARY_LABEL = re.compile(
    r"\W*((grand |sub)?total\w{0,2}|totaux|sum|summe|somme|suma|gesamt\w*|average|mean)\W*", re.I
)


class Table:
    """`cells` is indexed by row number in the file. `dialect` is None unless the file was text."""

    def __init__(
        self, source: str, cells: pd.DataFrame, options: ReadOptions, dialect: Dialect | None = None
    ) -> None:
        self.source, self.cells, self.dialect = source, cells, dialect
        self._given_decimal = options.decimal
        extra = [options.missing, *options.missing.split(",")]
        missing = MISSING | {word.strip().lower() for word in extra}
        self._columns = {
            name: Cells.of(f"{source}: column {name!r}", column, missing)
            for name, column in cells.items()
        }
        self._values: dict[str, pd.Series] = {}
        if self._ends_in_totals():
            last = cells.index[-1]
            self.cells = cells.drop(index=last)
            self._columns = {name: each.without(last) for name, each in self._columns.items()}
            self._values.clear()

    @cached_property
    def numeric_names(self) -> list[str]:
        columns = track(self._columns.items(), "Reading columns", len(self._columns))
        return [name for name, column in columns if column.is_numeric]

    @property
    def decimal(self) -> str:
        """The mark for numbers written back. Without fractions, semicolons imply a comma."""
        marks = {self._given_decimal} if self._given_decimal else self._marks_seen
        return "," if marks == {","} or (not marks and self._separator == ";") else "."

    def decimal_of(self, name: str) -> str:
        """A column keeps its own mark, even where others in the file differ."""
        own = self._columns[name].witnesses
        return min(own) if len(own) == 1 else self.decimal

    def matches(self, name: str) -> list[str]:
        """The column of this very name, or else those that differ only in case and spacing."""
        return [name] if name in self.cells else [own for own in self.cells if _alike(own, name)]

    def resolve(self, names: Sequence[str]) -> list[str]:
        """The table's own spelling of these names."""
        resolved = []
        for name in names:
            alike = self.matches(name)
            if len(alike) != 1:
                raise unknown_name("column", name, self.cells, self.source)
            resolved += alike
        return list(dict.fromkeys(resolved))

    def numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as floats, with NaN for the gaps."""
        for name in names:
            self._columns[name].require_numbers()
        return pd.DataFrame({name: self._read(name) for name in names}, index=self.cells.index)

    def censoring(self, name: str) -> pd.Series:
        """< or > for each row that is censored. `numbers` has its limit."""
        return self._columns[name].marks

    def measurements(self, names: Sequence[str]) -> pd.DataFrame:
        """`numbers`, with each censored value as Python takes it: text such as "<0.5"."""
        frame = self.numbers(names)
        for name in names:
            if len(marks := self.censoring(name)):
                frame[name] = with_marks(frame[name], marks)
        return frame

    def labels(self, name: str) -> pd.Series:
        """A column as names of groups, with None where one is blank.

        Words such as "none" or "NA" may well name a group, so they are gaps only among numbers.
        """
        cells = self.cells[name].astype(object)
        if name in self.numeric_names:
            cells = cells.where(cells.index.isin(self._columns[name].filled_rows))
        return cells.where(cells.notna() & (cells != ""), None)

    def select(
        self,
        names: Sequence[str] | None,
        *,
        taken: Sequence[str] = (),
        counts: bool = False,
        anything: bool = False,
    ) -> dict[str, str]:
        """Each column to consider, with the reason for leaving it out, or an empty one.

        Columns `taken` for another role are passed over. With `counts`, those of few distinct
        values are kept. With `anything`, so is every numeric one if there would be no other.
        """
        if names:
            return dict.fromkeys(self.resolve(names), "")
        reasons = {name: "text" for name in self.cells if name not in taken}
        numeric = [name for name in self.numeric_names if name not in taken]
        reasons |= {name: self._not_a_measurement(name, counts) for name in numeric}
        if anything and all(reasons.values()):
            reasons |= dict.fromkeys(numeric, "")
        if all(reasons.values()):
            listed = some_of(f"{name!r} ({reason})" for name, reason in reasons.items())
            raise InputError(
                f"{self.source} has no numeric column to work on: it has {listed}.",
                Remedy("Name one with {columns}, or check {separator} and {header_row}."),
            )
        return reasons

    def is_plain_numbers(self, name: str) -> bool:
        """Whether a column's text can be stored as numbers with nothing lost."""
        column = self._columns[name]
        plain = column.text.str.fullmatch("-?[0-9]{1,15}([.,][0-9]+)?([eE][-+]?[0-9]{1,2})?").all()
        return bool(
            plain and len(column.text) and not (column.has_leading_zeros or len(column.marks))
        )

    def _not_a_measurement(self, name: str, counts: bool) -> str:
        if self._columns[name].has_leading_zeros:
            return "identifier with leading zeros"
        values = self.numbers([name])[name].dropna().to_numpy()
        distinct = np.unique(values)
        is_count = counts and len(distinct) > 2
        if has_few_values(len(distinct), len(values)) and not is_count:
            return "few distinct values" if len(values) else "empty"
        if len(distinct) == len(values) and (np.diff(distinct) == 1).all() and distinct[0] % 1 == 0:
            return "identifier of consecutive integers"
        return ""

    @property
    def _separator(self) -> str:
        # A single column has no separator, so its commas say nothing.
        return self.dialect.separator if self.dialect and self.cells.shape[1] > 1 else ""

    @cached_property
    def _marks_seen(self) -> set[str]:
        return {mark for name in self.numeric_names for mark in self._columns[name].witnesses}

    def _read(self, name: str) -> pd.Series:
        if name not in self._values:
            column = self._columns[name]
            mark = column.decimal_mark(self._given_decimal, self._marks_seen, self._separator)
            self._values[name] = column.values(mark)
        return self._values[name]

    def _ends_in_totals(self) -> bool:
        """A last row that is labelled as totals and adds up. With one sign only, it stays."""
        last = self.cells.index[-1]
        labelled = any(_SUMMARY_LABEL.fullmatch(str(cell)) for cell in self.cells.loc[last])
        adds_up = []
        for name in self.numeric_names:
            try:
                values = self._read(name)
            except InputError:
                continue  # It is raised again if the column is used.
            if last in values.index and values[last] != 0 and len(values) > (2 if labelled else 6):
                with np.errstate(over="ignore", invalid="ignore"):
                    adds_up.append(abs(values.sum() / values[last] - 2) < 1e-3)
        summed = 2 * sum(adds_up) >= max(len(adds_up), 1)
        row = f"{self.source}: row {last}"
        if labelled and summed:
            warnings.warn(DataWarning(f"{row} holds totals, and is left out."), stacklevel=2)
        elif labelled or summed:
            advice = Remedy("If so, pass {skip_rows} {0}.", last)
            warnings.warn(
                DataWarning(f"{row} may be a summary of the others.", advice), stacklevel=2
            )
        return labelled and summed


def with_marks(numbers: pd.Series, marks: pd.Series) -> pd.Series:
    marks = marks[numbers[marks.index].notna()]
    cells = numbers.astype(object)
    cells[marks.index] = [
        f"{mark}{value!r}" for mark, value in zip(marks, numbers[marks.index], strict=True)
    ]
    return cells


def _alike(first: str, second: str) -> bool:
    folded = (re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", n)) for n in (first, second))
    return len({name.casefold() for name in folded}) == 1
