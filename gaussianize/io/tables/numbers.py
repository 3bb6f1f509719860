"""Reading one column's cells as numbers, or saying exactly why not."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from gaussianize._user_io.errors import InputError, Remedy, counted
from gaussianize._user_io.spelling import (
    CENSORING_MARK,
    CURRENCY,
    FLAGS,
    MINUS,
    MISSING,
    SIDES,
    is_non_detect,
    is_number,
    number_pattern,
)
from gaussianize.io.tables.censoring import asking_for_limits, limits_of
from gaussianize.io.tables.options import ReadOptions

_MARKS = ".,"
_NOTHING = pd.Series([], index=pd.Index([], dtype=np.int64), dtype=str)
_NO_NUMBERS = _NOTHING.astype(np.float64)
_USUAL_MISSING = pa.array(["", "NA", "NaN", "nan", "NULL", "null", "N/A", "\\N"], pa.large_string())
_GLANCE = 200
_MOST_HINTED = 5


class MissingValues(NamedTuple):
    """The words and codes that mean a missing value. A code matches however it is spelled."""

    options: ReadOptions
    words: frozenset[str]
    codes: list[float]

    @classmethod
    def of(cls, options: ReadOptions, *, as_one: bool = False) -> "MissingValues":
        """`as_one` takes the option for one value, such as -9,99."""
        words = [options.missing.strip()] if as_one else options.missing_words
        numbers = pd.Series([word.replace(",", ".") for word in words], dtype=object)
        codes = pd.to_numeric(numbers, errors="coerce").dropna().tolist()
        with np.errstate(over="ignore"):  # A file may hold -999.9 as float32.
            codes += [
                own
                for own in np.array(codes, np.float32).tolist()
                if own % 1 > 0 or 1e15 < abs(own) < np.inf
            ]
        return cls(options, MISSING | {word.lower() for word in (*words, options.missing)}, codes)


@dataclass(frozen=True)
class Cells:
    """A column as `stored` numbers, which need no reading, and the `text` of its other cells.

    Missing values are in neither. All are indexed by row number.
    """

    where: str
    missing: MissingValues
    stored: pd.Series
    text: pd.Series
    marks: pd.Series = field(default_factory=lambda: _NOTHING)
    """< or >, for each censored cell. Its text is then just the limit."""
    flags: pd.Series = field(default_factory=lambda: _NOTHING)
    """The letters after a value, with their space."""
    plain: tuple[str, pd.Series] | None = None
    """Where all the text is bare numbers: their decimal mark, and their values."""
    is_text: bool = False
    """Whether a sample of the cells shows it to be text. `text` then holds only that sample."""

    @classmethod
    def of(
        cls, where: str, column: pd.Series, missing: MissingValues, *, is_numeric: bool = False
    ) -> "Cells":
        """Parse a column. `is_numeric` marks a part of a column that is known to be numeric."""
        limits = missing.options.limits(str(column.name))
        if limits and len(below := limits_of(_as_text(column), limits)):
            rest = cls._of(where, column.drop(below.index), missing, is_numeric)
            # Among nothing but words, ND may be North Dakota.
            if is_numeric or rest.is_numeric or (rest._has_numbers and not rest.is_text):
                marks = pd.concat([rest.marks, pd.Series("<", below.index, str)]).sort_index()
                return replace(rest, stored=pd.concat([rest.stored, below]), marks=marks)
        return cls._of(where, column, missing, is_numeric)

    @classmethod
    def _of(
        cls, where: str, column: pd.Series, missing: MissingValues, is_numeric: bool
    ) -> "Cells":
        # A wide table comes here for each column, so the usual way spares calls to pandas.
        column = column.dropna() if column.array.isna().any() else column
        if pd.api.types.is_numeric_dtype(column) and column.dtype.kind != "b":
            return cls(where, missing, column.astype(np.float64).dropna(), _NOTHING)
        if not is_numeric and len(column) > 10 * _GLANCE and not _plain(_as_text(column.iloc[:20])):
            seen = column.iloc[:: len(column) // _GLANCE]
            glance = cls._of(where, seen, missing, False)
            if len(glance.words) - len(glance.non_detects) > 0.9 * len(seen):
                return replace(glance, is_text=True)
        stored = _NO_NUMBERS
        if column.dtype == object:
            is_stored = column.map(lambda cell: not isinstance(cell, str) and is_number(cell))
            stored = column[is_stored.astype(bool)].astype(np.float64).dropna()
            column = column[~is_stored.astype(bool)]
        text = _as_text(column)
        if (is_missing := np.asarray(compute.is_in(_arrow(text), _USUAL_MISSING))).any():
            text = text[~is_missing]
        if plain := _plain(text):
            return cls(where, missing, stored, text, plain=plain)
        text = text.str.strip()
        text = text[~(text.str.lower().isin(missing.words) | text.str.fullmatch(f":{FLAGS}"))]
        limits = text[text.str.match(CENSORING_MARK)]
        limits = limits.str.replace(f"^{CENSORING_MARK}", "", regex=True)
        limits = limits[limits.map(is_number).astype(bool)]
        # With no plain number among them, they are bands such as <18 and >65.
        if len(limits) and not (
            is_numeric or len(stored) or any(map(is_number, text.drop(limits.index)))
        ):
            limits = limits[:0]
        marks = text[limits.index].map(lambda cell: "<" if SIDES[cell[0]] < 0 else ">")
        text[limits.index] = limits
        flagged = text[text.str.contains(f"[0-9]{FLAGS}$")]
        flagged = flagged[flagged.map(is_number).astype(bool)]
        flags = flagged.str.replace("^.* ", " ", regex=True)
        # If every cell has letters, and they vary, those may well be units.
        if len(flags) == len(column) + len(stored) and flags.nunique() > 1 and not is_numeric:
            flags = flags[:0]
        text[flags.index] = flagged[flags.index].str.replace(f"{FLAGS}$", "", regex=True)
        return cls(where, missing, stored, text, marks, flags, _plain(text))

    @property
    def odd_rows(self) -> pd.Index:
        """The first row of each kind that bears on how the column is read."""
        kinds = self.words, self.non_detects, self.marks, self.flags, self._with_leading_zeros
        rows = [*self.witnesses.values(), *(each.index[0] for each in kinds if len(each))]
        return pd.Index(rows, dtype=np.int64)

    @cached_property
    def readable(self) -> dict[str, pd.Series]:
        """For each decimal mark, which text cells are numbers under it."""
        return {mark: _are_numbers(self.text, mark) for mark in _MARKS}

    @cached_property
    def words(self) -> pd.Series:
        if self.plain or self.text.empty:
            return _NOTHING
        return self.text[~(self.readable["."] | self.readable[","])]

    @cached_property
    def non_detects(self) -> pd.Series:
        """The words that may mean "below the limit"."""
        if self.words.empty:
            return _NOTHING
        return self.words[
            self.words.isin(list(filter(is_non_detect, self.words.unique()[:_GLANCE])))
        ]

    @property
    def _has_numbers(self) -> bool:
        return len(self.stored) + len(self.text) > len(self.words)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the cells are mostly numbers or non-detects, with few other words among them."""
        words = self.words
        if len(words) and self._has_numbers and not self.is_text:
            words = words.drop(self.non_detects.index)
        share = len(words) / max(len(self.stored) + len(self.text), 1)
        return (share <= 0.1 or (share < 0.5 and words.nunique() <= 5)) and not self.is_list

    @cached_property
    def is_list(self) -> bool:
        """Whether cells such as 4,5 are choices from a numbered list, rather than decimals."""
        if self.missing.options.decimal == "," or "," not in self.witnesses:
            return False
        if not self.text.iloc[:_GLANCE].str.fullmatch("[1-9][0-9]?(?:, ?[1-9][0-9]?)*").all():
            return False
        counts = self.text.iloc[: 50 * _GLANCE].value_counts()
        choices = {cell: re.split(", ?", cell) for cell in counts.index}
        lists = [own for own in choices.values() if len(own) > 1]
        # Decimals soon repeat a digit, and halves and quarters have few endings.
        if any(len(set(own)) < len(own) for own in lists) or len({own[-1] for own in lists}) < 2:
            return False
        if {own[-1] for own in lists} <= {"25", "5", "75"} or not all(
            map(str.isdigit, chain(*lists))
        ):
            return False
        singles = counts[[len(own) == 1 for own in choices.values()]]
        first_choices = {int(own[0]) for own in choices.values() if own[0].isdigit()}
        in_range = max(int(own[-1]) for own in lists) <= 2 * max(first_choices) + 1
        in_order = all(own == sorted(own, key=int) for own in lists)
        is_long = any(len(own) > 2 for own in lists)
        many_singles = singles.sum() >= max(0.3 * counts.sum(), 3)
        return is_long or (in_range and (many_singles or (in_order and len(lists) >= 8)))

    @property
    def has_leading_zeros(self) -> bool:
        return not self._with_leading_zeros.empty

    @cached_property
    def _with_leading_zeros(self) -> pd.Series:
        if self.plain and (self.plain[1].to_numpy()[:_GLANCE] % 1).any():
            return _NOTHING
        return self.text[self.text.str.fullmatch("0[0-9]+")] if len(self.text) else _NOTHING

    @cached_property
    def witnesses(self) -> dict[str, int]:
        """For each decimal mark that some cell insists on, the first such row."""
        if self.text.empty:
            return {}
        if self.plain:
            mark = self.plain[0]
            # Of bare numbers, only those like 1.234 can be read the other way too.
            either = f"[^{mark}]*|[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}(?:[eE][-+]?[0-9]+)?"
            cells = _arrow(self.text)
            for at, cell in enumerate(cells[:_GLANCE].to_pylist()):
                if not re.fullmatch(either, cell):
                    return {mark: int(self.text.index[at])}
            if (
                len(cells) > _GLANCE
                and not (fits := self.text.str.fullmatch(f"(?:{either})")).all()
            ):
                return {mark: int(fits.idxmin())}
            return {}
        only = {
            ".": self.readable["."] & ~self.readable[","],
            ",": self.readable[","] & ~self.readable["."],
        }
        return {mark: int(cells.idxmax()) for mark, cells in only.items() if cells.any()}

    def decimal_mark(self, given: str | None, file_marks: set[str], separator: str) -> str:
        """The decimal mark: from the option, else the column's cells, else the other columns."""
        if len(self.witnesses) == 2 or (given and set(self.witnesses) - {given}):
            shown = " and ".join(self._cell(row) for row in self.witnesses.values())
            problem = f"does not fit the decimal mark '{given}'" if given else "mixes decimal marks"
            raise InputError(
                f"{self.where} {problem}: it has {shown}.", "Spell its numbers one way."
            )
        if self.text.empty:
            return "."
        # Between commas, decimal commas are too rare for another column to vouch for them.
        vouched = file_marks if separator != "," else file_marks - {","}
        for marks in ({given} if given else set(), set(self.witnesses), vouched):
            if len(marks) == 1:
                return min(marks)
        # Only 1,234 and 1.234 are left open, and a file's separator may settle those.
        if separator == "," and "," not in file_marks:
            return "."
        marked = self.text.str.contains("[.,]" if separator == ";" else ",")
        if marked.any() and (ambiguous := marked & self.readable["."]).any():
            raise InputError(
                f"{self.where} has {self._cell(ambiguous.idxmax())}, where the mark may be for "
                "decimals or for thousands.",
                Remedy("Name the decimal mark: {decimal} . or {decimal} ,"),
            )
        return "."

    def require_numbers(self, *, is_numeric: bool = False) -> None:
        if not is_numeric and self.is_list:
            example = self._cell(self.witnesses[","])
            raise InputError(
                f"{self.where} looks like lists of choices, such as {example}.",
                Remedy("If they are decimals, pass {decimal} ,"),
            )
        if not (is_numeric or self.is_numeric):
            raise InputError(
                f"{self.where} holds text, such as {self._cell(self.words.index[0])}.",
                Remedy("Name only numeric columns in {columns}."),
            )
        if len(found := self.non_detects):
            raise InputError(
                f"{self.where} has {counted(len(found), 'cell')} that may mean below a limit, such "
                f"as {self._cell(found.index[0])}. Leaving them out would bias every result.",
                Remedy(
                    "Give the limits: {below} {0}. If nothing was measured, empty those cells.",
                    asking_for_limits(found.unique()),
                ),
            )
        if len(self.words):
            options, words = self.missing.options, self.words.unique()
            others, hints = len(self.words) - 1, ""
            more = f" and {counted(others, 'more word')}" if others else ""
            if len(words) <= _MOST_HINTED and max(map(len, words)) <= 40:
                hints += ", or pass {missing} {0}"
            if len(self.words) <= _MOST_HINTED:
                hints += ", or pass {skip_rows} {1}"
            raise InputError(
                f"{self.where} is mostly numbers, but has {self._cell(self.words.index[0])}{more}.",
                Remedy(
                    "Mend the cell" + hints + ", or leave the column out with {columns}. If a word "
                    "means below a limit, give that with {below} instead.",
                    options.also_missing(*words[:_MOST_HINTED]),
                    options.also_skipping(*self.words.index[:_MOST_HINTED]),
                ),
            )

    def values(self, decimal: str) -> pd.Series:
        """The numbers by row, without the missing values and the words."""
        values = self.unchecked_values(decimal)
        if (infinite := np.isinf(values.to_numpy())).any():
            codes = self.missing.options.also_missing("inf", "-inf")
            raise InputError(
                f"{self.where} is infinite in row {values.index[infinite.argmax()]}.",
                Remedy("Mend the cell, or pass {missing} {0}.", codes),
            )
        return values

    def unchecked_values(self, decimal: str) -> pd.Series:
        if self.text.empty:
            values = _NO_NUMBERS
        elif self.plain and self.plain[0] == decimal:
            values = self.plain[1]
        else:
            text = self.text[self.readable[decimal]]
            if not text.str.fullmatch(f"-?[0-9]*[{decimal}]?[0-9]*(?:[eE][-+]?[0-9]+)?").all():
                text = self._bare(text, decimal)
            text = text.str.replace(",", ".", regex=False)
            values = text.astype("float64[pyarrow]").astype(float)
        if len(self.stored):
            values = pd.concat([self.stored, values]) if len(values) else self.stored
        return values[~values.isin(self.missing.codes)] if self.missing.codes else values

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


def _as_text(column: pd.Series) -> pd.Series:
    try:
        return column if column.dtype == _NOTHING.dtype else column.astype(str)
    except (UnicodeError, pa.ArrowException):  # Such as the bytes of pictures.
        return pd.Series(str(column.dtype), column.index, str)


def _arrow(text: pd.Series) -> pa.Array | pa.ChunkedArray:
    return pa.array(text.array)


def _are_numbers(text: pd.Series, mark: str) -> pd.Series:
    """pandas would first parse the long pattern in Python, for every column."""
    found = compute.match_substring_regex(_arrow(text), f"^{number_pattern(mark)}$")
    return pd.Series(np.asarray(found.fill_null(False)), text.index)


def _plain(text: pd.Series) -> tuple[str, pd.Series] | None:
    """The fast path for bare numbers: their decimal mark and values, or None."""
    cells = _arrow(text)
    for mark in _MARKS if len(text) else "":
        with suppress(pa.ArrowInvalid):
            # Arrow goes on after a cell that fails, so a few are tried first.
            for some in (cells[:_GLANCE], cells) if len(cells) > _GLANCE else (cells,):
                if mark == "," and compute.any(compute.match_substring(some, ".")).as_py():
                    return None
                spelled = some if mark == "." else compute.replace_substring(some, ",", ".")
                values = spelled.cast(pa.float64()).to_numpy()
            if np.isfinite(values).all():
                return mark, pd.Series(values, text.index, copy=False)
    return None
