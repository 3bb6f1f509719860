"""Reading one column's cells as numbers, or saying exactly why not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gaussianize.plumbing.errors import InputError, Remedy, counted
from gaussianize.tables.spelling import (
    CENSORING_MARK,
    CURRENCY,
    MINUS,
    SIDES,
    is_number,
    number_pattern,
)

_MARKS = ".,"


@dataclass(frozen=True)
class Cells:
    """A column as `stored` numbers, which need no reading, and the `text` of its other cells.

    Gaps are in neither. Both are indexed by row number.
    """

    where: str
    stored: pd.Series
    text: pd.Series
    marks: pd.Series
    """< or >, for each censored cell. Its text is then just the limit."""

    @classmethod
    def of(cls, where: str, column: pd.Series, missing: frozenset[str]) -> "Cells":
        column = column.dropna()
        if column.dtype == object:
            is_stored = column.map(lambda cell: not isinstance(cell, str) and is_number(cell))
        else:
            numeric = pd.api.types.is_numeric_dtype(column) and column.dtype.kind != "b"
            is_stored = pd.Series(numeric, index=column.index)
        stored = column[is_stored.astype(bool)].astype(np.float64).dropna()
        text = column[~is_stored.astype(bool)].astype(str).str.strip()
        codes = pd.to_numeric(pd.Series(list(missing)), errors="coerce").dropna()
        text = text[~text.str.lower().isin(missing)]
        limits = text[text.str.match(CENSORING_MARK)].str.replace(
            f"^{CENSORING_MARK}", "", regex=True
        )
        limits = limits[limits.map(is_number).astype(bool)]
        # With no plain number among them, they are bands such as <18 and >65.
        if len(limits) and not (len(stored) or text.drop(limits.index).map(is_number).any()):
            limits = limits[:0]
        marks = text[limits.index].map(lambda cell: "<" if SIDES[cell[0]] < 0 else ">")
        text[limits.index] = limits
        return cls(where, stored[~stored.isin(codes)], text, marks)

    def without(self, row: int) -> "Cells":
        parts = self.stored, self.text, self.marks
        return Cells(self.where, *(each.drop(row, errors="ignore") for each in parts))

    @property
    def filled_rows(self) -> pd.Index:
        return self.stored.index.union(self.text.index)

    @cached_property
    def readable(self) -> dict[str, pd.Series]:
        """For each decimal mark, which text cells are numbers under it."""
        return {mark: self.text.str.fullmatch(number_pattern(mark)) for mark in _MARKS}

    @cached_property
    def words(self) -> pd.Series:
        return self.text[~(self.readable["."] | self.readable[","])]

    @property
    def is_numeric(self) -> bool:
        """Mostly numbers. Many different words among them make it a column of codes instead."""
        share = len(self.words) / max(len(self.stored) + len(self.text), 1)
        return share <= 0.1 or (share < 0.5 and self.words.nunique() <= 5)

    @property
    def has_leading_zeros(self) -> bool:
        return bool(self.text.str.fullmatch("0[0-9]+").any())

    @cached_property
    def witnesses(self) -> dict[str, int]:
        """For each decimal mark that some cell insists on, the first such row."""
        only = {
            ".": self.readable["."] & ~self.readable[","],
            ",": self.readable[","] & ~self.readable["."],
        }
        return {mark: int(cells.idxmax()) for mark, cells in only.items() if cells.any()}

    def decimal_mark(self, given: str | None, file_marks: set[str], separator: str) -> str:
        """The option decides; else the column's own cells; else the rest of the file."""
        if len(self.witnesses) == 2 or (given and set(self.witnesses) - {given}):
            shown = " and ".join(self._cell(row) for row in self.witnesses.values())
            problem = f"does not fit the decimal mark '{given}'" if given else "mixes decimal marks"
            raise InputError(
                f"{self.where} {problem}: it has {shown}.", "Spell its numbers one way."
            )
        for marks in ({given} if given else set(), set(self.witnesses), file_marks):
            if len(marks) == 1:
                return min(marks)
        # Only 1,234 and 1.234 are left open, and a file's separator may settle those.
        ambiguous = self.text.str.contains("[.,]" if separator == ";" else ",") & self.readable["."]
        if separator != "," and ambiguous.any():
            raise InputError(
                f"{self.where} has {self._cell(ambiguous.idxmax())}, where the mark may be for "
                "decimals or for thousands.",
                Remedy("Name the decimal mark: {decimal} . or {decimal} ,"),
            )
        return "."

    def require_numbers(self) -> None:
        if not self.is_numeric:
            raise InputError(
                f"{self.where} holds text, such as {self._cell(self.words.index[0])}.",
                Remedy("Name only numeric columns in {columns}."),
            )
        if len(self.words):
            row, word = next(iter(self.words.items()))
            more = f" and {counted(len(self.words) - 1, 'more word')}" * (len(self.words) > 1)
            raise InputError(
                f"{self.where} is mostly numbers, but has {self._cell(row)}{more}.",
                Remedy(
                    "Mend the cell, or pass {missing} {0!r:.40} or {skip_rows} {1}, or leave the "
                    "column out with {columns}.",
                    word,
                    row,
                ),
            )

    def values(self, decimal: str) -> pd.Series:
        """The numbers by row, without the gaps and the words."""
        text = self.text[self.readable[decimal]]
        if not text.str.fullmatch(f"-?[0-9]*[{decimal}]?[0-9]*(?:[eE][-+]?[0-9]+)?").all():
            text = self._bare(text, decimal)
        read = text.str.replace(",", ".", regex=False).astype("float64[pyarrow]").astype(np.float64)
        values = pd.concat([self.stored, read]) if len(self.stored) else read
        if (infinite := np.isinf(values)).any():
            raise InputError(
                f"{self.where} is infinite in row {infinite.idxmax()}.",
                Remedy("Mend the cell, or pass {missing} inf."),
            )
        return values

    def _bare(self, text: pd.Series, decimal: str) -> pd.Series:
        units = text.str.extract(f"({CURRENCY}|%)", expand=False)
        # A currency sign may be typed on some rows only, but 12% beside 0.12 is ambiguous.
        kinds = (units.fillna("") if (units == "%").any() else units.dropna()).drop_duplicates()
        if len(kinds) > 1:
            shown = " and ".join(self._cell(row) for row in kinds.index[:2])
            raise InputError(f"{self.where} mixes units: it has {shown}.", "Convert them to one.")
        bare = text.str.replace(CURRENCY, "", regex=True)
        bare = bare.str.replace(f"[({MINUS}]", "-", regex=True)
        return bare.str.replace(f"[^-0-9eE{decimal}]", "", regex=True)

    def _cell(self, row: object) -> str:
        return f"{self.text[row]!r:.60} in row {row}"
