"""A user's table: its cells as they were saved, and the numbers that they mean."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from gaussianize._user_io.errors import InputError, Remedy, some_of, unknown_name, warn
from gaussianize._user_io.progress import task, track
from gaussianize._user_io.spelling import is_non_detect
from gaussianize.io.tables import censoring
from gaussianize.io.tables.numbers import Cells, MissingValues
from gaussianize.io.tables.source import DATES, Source
from gaussianize.stats.codes import identifier, missing_codes, shortest
from gaussianize.stats.samples import Floats, has_few_values, present

_SUMMARY_LABEL = re.compile(
    r"\W*((grand |sub)?total\w{0,2}|totaux|sum|summe|somme|suma|gesamt\w*|average|mean)\W*", re.I
)
LISTS = "lists of choices, or else decimals"
_FLAGS = "flags of censoring"


class Table:
    """`cells` is indexed by row number in the file.

    Where they are only a sample, or are shortened, `rows` counts those of the whole file.
    """

    def __init__(
        self, origin: Source, cells: pd.DataFrame, missing: MissingValues, rows: int | None = None
    ) -> None:
        self.origin, self.source, self.cells, self.rows = origin, origin.name, cells, rows
        self._missing, self._given_decimal = missing, missing.options.decimal
        self.added_rows: list[int] = []
        """The rows of a sample that were not drawn at random."""
        self.is_made = False
        """Whether the rows are new ones, made to be handed on, rather than the user's own."""
        self._whole: Table | None = None
        self._totals: list[int] = []
        self._columns: dict[str, Cells] = {}
        self._values: dict[str, pd.Series] = {}
        self._series: dict[str, pd.Series] = {}
        self._marks: dict[str, str] = {}

    def parts(self, doing: str = "Writing rows") -> Iterator["Table"]:
        """Every row of the file in parts, parsed with this table's column types."""
        if self.rows is None:
            with task(doing, 0):
                yield self
            return
        with task(doing, self.rows) as advance:
            for cells in self.origin.parts():
                cells = cells[self.cells.columns].drop(index=self._totals, errors="ignore")
                if cells.empty:
                    continue
                part = Table(self.origin, cells, self._missing)
                part._whole = self
                yield part
                advance(len(cells))

    @cached_property
    def numeric_names(self) -> list[str]:
        if self._whole:
            return self._whole.numeric_names
        names = track(self.cells, "Reading columns", self.cells.shape[1])
        return [n for n in names if n not in self.flag_columns and self._column(n).is_numeric]

    @cached_property
    def flag_columns(self) -> list[str]:
        """The columns that say which values of another are censored."""
        return list(dict.fromkeys(flags for _, flags in self._named_flags))

    @cached_property
    def _named_flags(self) -> list[tuple[str | None, str]]:
        """The option `censored`, as pairs of any measurement and its flags."""
        pairs: list[tuple[str | None, str]] = []
        for text in self._missing.options.censored:
            # A name may hold a comma or an equals sign.
            is_one = self.matches(text) or all(map(self.matches, text.split("=", 1)))
            for item in [text] if is_one else text.split(","):
                names = [item] if self.matches(item) else item.split("=", 1)
                *measured, flags = (self.resolve([name])[0] for name in names)
                pairs.append((measured[0] if measured else None, flags))
        return pairs

    @cached_property
    def flags_by_column(self) -> dict[str, str]:
        """Each measurement's column of flags. `measurements` adds any that no name settles."""
        if self._whole:
            return self._whole.flags_by_column
        pairs = (
            (name or censoring.namesake(flags, self.numeric_names), flags)
            for name, flags in self._named_flags
        )
        return {name: flags for name, flags in pairs if name}

    def assign_flags(self, names: Sequence[str]) -> None:
        """Give flags of no stated column to the one measurement that could be meant."""
        for flags in () if self._whole else self.flag_columns:
            if flags in self.flags_by_column.values():
                continue
            free = [name for name in names if name not in self.flags_by_column]
            free = [name for name in free if self.typed_marks(name).empty] or free
            if len(free) != 1:
                example = shlex.quote(f"{free[0] if free else 'COLUMN'}={flags}")
                raise InputError(
                    f"{self.source}: it is not clear which column the flags in {flags!r} are for, "
                    f"of {some_of(map(repr, free or names))}.",
                    Remedy("Name it, as in {censored} {0}.", example),
                )
            self.flags_by_column[free[0]] = flags
            self._values.pop(free[0], None)

    @cached_property
    def decimal(self) -> str:
        """The mark for numbers written back: that of most columns, or else the separator's."""
        if self._whole or self._given_decimal:
            return self._whole.decimal if self._whole else str(self._given_decimal)
        lead = self._marks_seen[","] - self._marks_seen["."]
        lead_needed = {",": 2, ";": 0}.get(self._separator, 1)
        return "," if lead >= lead_needed else "."

    def decimal_of(self, name: str) -> str:
        """A column's own decimal mark, even where others in the file differ."""
        if self._whole:
            return self._whole.decimal_of(name)
        own = self._column(name).witnesses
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
        """These columns as floats, with NaN for missing values."""
        for name in names:
            self._column(name).require_numbers(is_numeric=self._whole is not None)
        columns = {name: self._read(name) for name in names}
        return pd.DataFrame(columns, index=self.cells.index, copy=False)

    def numbers_of(self, name: str) -> Floats:
        """One column of `numbers`, without the cost of a frame."""
        self._column(name).require_numbers(is_numeric=self._whole is not None)
        values, rows = self._read(name), self.cells.index
        return np.asarray(
            (values if values.index.equals(rows) else values.reindex(rows)).to_numpy()
        )

    def check_values(self, names: Sequence[str]) -> None:
        """Refuse codes for missing values in these columns, and warn of what is only doubtful."""
        self._require_no_codes(names)
        self._warn_of_non_detects(names)
        if flagged := [name for name in names if len(self.flags(name))]:
            row = self.flags(flagged[0]).index[0]
            warn(
                f"Letters after values, as in {self.cells[flagged[0]][row].strip()!r}, are read as "
                f"flags in {some_of(map(repr, flagged))}. Only an output that is text keeps them."
            )

    def _require_no_codes(self, names: Sequence[str]) -> None:
        options = self._missing.options
        if options.takes_codes_as_data:
            return
        # A limit such as <999 is no code.
        numbers = {name: self._exact(name).to_numpy() for name in names}
        by_name = {name: missing_codes(values) for name, values in numbers.items()}
        found = [each for own in by_name.values() for each in own.items()]
        if not found:
            return
        is_plain = any(plain for _, plain in found)
        codes = list(dict.fromkeys(code for code, plain in found if plain == is_plain))
        spelled = list(map(shortest, codes))
        # A sure code is one wherever it occurs. A doubtful one may be an ordinary value elsewhere.
        held = (n for n in names if np.isin(numbers[n] if is_plain else [*by_name[n]], codes).any())
        holders = some_of(map(repr, held), 30)
        cause = (
            f"Apart from the other values, {some_of(spelled)} may mean a missing one in {holders}."
        )
        advice, lists = "If so, pass {missing} {0}.", [options.also_missing(*spelled)]
        if is_plain:
            advice += " If it is data, say so with {missing} {1}."
            lists.append(options.also_missing("none"))
            raise InputError(f"{self.source}: {cause}", Remedy(advice, *lists))
        warn(cause, Remedy(advice, *lists))

    def _warn_of_non_detects(self, names: Sequence[str]) -> None:
        if dropped := list(filter(is_non_detect, self._missing.options.missing_words)):
            warn(
                f"If {dropped[0]!r} means below a limit, leaving it out biases every result.",
                Remedy("If so, pass {below} {0} instead.", censoring.asking_for_limits(dropped)),
            )
        for flags in filter(censoring.means_detected, self.flag_columns):
            warn(f"By its name, {flags!r} says what was detected, so its other rows are censored.")
        exact = [name for name in names if self.censoring(name).empty]
        for flags in self.cells if exact else ():
            if flags in self.flag_columns or not censoring.looks_like_flags(self.cells_of(flags)):
                continue
            owner = censoring.namesake(flags, list(self.cells.columns.drop(flags)))
            if owner in exact or (owner is None and not self.flag_columns):
                warn(
                    f"{flags!r} may flag values that are only limits, but they are taken as exact.",
                    Remedy("If so, pass {censored} {0}.", shlex.quote(flags)),
                )

    def clear_of_codes(self, values: pd.DataFrame) -> pd.DataFrame:
        """A new value that equals a missing-value code, such as 0, moves by the least amount."""
        if self._missing.codes and (is_code := values.isin(self._missing.codes)).any(axis=None):
            return values.mask(is_code, values + np.spacing(np.maximum(values.abs(), 1)))
        return values

    def flags(self, name: str) -> pd.Series:
        return self._column(name).flags

    def censoring(self, name: str) -> pd.Series:
        """< or > for each row that is censored. `numbers` has its limit."""
        marks = self.typed_marks(name)
        if flags := self.flags_by_column.get(name):
            flagged = censoring.flagged(self.source, self.cells_of(flags))
            marks = marks.combine_first(flagged[flagged.index.isin(self._read(name).index)])
        return marks

    def typed_marks(self, name: str) -> pd.Series:
        """The part of `censoring` that stands in the cells, and so is written back with them."""
        return self._column(name).marks

    def measurements(self, names: Sequence[str]) -> pd.DataFrame:
        """`numbers`, with each censored value as Python takes it: text such as "<0.5"."""
        self.assign_flags(names)
        frame = self.numbers(names)
        for name in names:
            if len(marks := self.censoring(name)):
                frame[name] = with_marks(frame[name], marks)
        return frame

    def labels(self, name: str) -> pd.Series:
        """A column as names of groups, with None where one is blank.

        Words such as "none" or "NA" may well name a group, so they are missing only among numbers.
        """
        cells = self.cells[name].astype(object)
        if name in self.numeric_names:
            column = self._column(name)
            values = column.values(min(column.witnesses, default="."))
            cells = cells.where(cells.index.isin(values.index.append(column.words.index)))
        elif (declared := self.origin.declared_missing(name, cells)) is not None:
            cells = cells.mask(declared)
        return cells.where(cells.notna() & (cells != ""), None)

    def as_found(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as numbers where they plainly are, and otherwise as their cells."""
        columns, numeric = {}, set(self.numeric_names)
        for name in names:
            cells = self.cells_of(name)
            if (declared := self.origin.declared_missing(name, cells)) is not None:
                cells = cells.mask(declared)
            columns[name] = cells
            if name in numeric and not self._column(name).has_leading_zeros:
                with suppress(InputError):
                    values = self._read(name)
                    # With no number among them, cells such as "None" may be a category.
                    if len(values) or not pd.api.types.is_string_dtype(cells):
                        columns[name] = values
        return pd.DataFrame(columns, index=self.cells.index, copy=False)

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
        others = [name for name in self.cells if name not in taken]
        reasons = {name: LISTS if self._column(name).is_list else "text" for name in others}
        reasons |= {name: DATES for name in others if self.origin.role(name) == DATES}
        reasons |= dict.fromkeys(self.flag_columns, _FLAGS)
        numeric = [name for name in self.numeric_names if name not in taken]
        reasons |= {name: self.why_no_measurement(name, counts) for name in numeric}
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
        column = self._column(name)
        if column.is_list or len(column.flags):
            return False
        plain = column.text.str.fullmatch("-?[0-9]{1,15}([.,][0-9]+)?([eE][-+]?[0-9]{1,2})?").all()
        return bool(
            plain and len(column.text) and not (column.has_leading_zeros or len(column.marks))
        )

    def why_no_measurement(self, name: str, counts: bool) -> str:
        """Why a numeric column is not a measurement; empty if it is one."""
        if role := self.origin.role(name):
            return role
        if self._column(name).has_leading_zeros:
            return "identifier with leading zeros"
        values = present(self.numbers_of(name))
        # A long column mostly shows at its start that it has many values.
        distinct = len(np.unique(values[:1000]))
        if has_few_values(distinct, len(values)):
            distinct = len(np.unique(values))
        is_count = counts and distinct > 2
        if has_few_values(distinct, len(values)) and not (is_count or self._piles_at_limits(name)):
            return "few distinct values" if len(values) else "empty"
        return identifier(
            name, values, len(values) * (self.rows or len(self.cells)) // len(self.cells)
        )

    def _exact(self, name: str) -> pd.Series:
        values, marks = self._read(name), self.censoring(name)
        return values.drop(marks.index, errors="ignore") if len(marks) else values

    def _piles_at_limits(self, name: str) -> bool:
        """Whether non-detects explain a column's few values. Flags of no column yet may be its."""
        if len(marks := self.censoring(name)):
            return bool((marks == "<").any() and self._exact(name).nunique() > 2)
        values = self._read(name)
        for flags in set(self.flag_columns) - set(self.flags_by_column.values()):
            low = values.index.isin(censoring.flagged(self.source, self.cells_of(flags)).index)
            if values[~low].nunique() > 2 and values[low].median() <= values[~low].quantile(0.1):
                return True
        return False

    @property
    def _separator(self) -> str:
        # A single column has no separator, so its commas say nothing.
        return self.origin.separator if self.cells.shape[1] > 1 else ""

    @cached_property
    def _marks_seen(self) -> Counter[str]:
        return Counter(mark for name in self.numeric_names for mark in self._column(name).witnesses)

    def cells_of(self, name: str) -> pd.Series:
        if name not in self._series:
            self._series[name] = self.cells[name]
        return self._series[name]

    def _column(self, name: str) -> Cells:
        if name not in self._columns:
            cells, where = self.cells_of(name), f"{self.source}: column {name!r}"
            if (declared := self.origin.declared_missing(name, cells)) is not None:
                cells = cells[~declared]
            is_numeric = self._whole is not None and name in self._whole.numeric_names
            self._columns[name] = Cells.of(where, cells, self._missing, is_numeric=is_numeric)
        return self._columns[name]

    def _mark_of(self, name: str) -> str:
        column = self._column(name)
        if self._whole is None:
            return column.decimal_mark(self._given_decimal, set(self._marks_seen), self._separator)
        whole = self._whole
        if name not in whole._marks:
            whole._marks[name] = whole._mark_of(name)
        return column.decimal_mark(whole._marks[name], set(), self._separator)

    def _read(self, name: str) -> pd.Series:
        if name not in self._values:
            column = self._column(name)
            values = column.values(self._mark_of(name))
            if flags := self.flags_by_column.get(name):
                limits = self._missing.options.limits(name)
                values = censoring.with_flagged_limits(
                    column.where, values, self.cells_of(flags), limits
                )
            self._values[name] = values
        return self._values[name]

    def with_flags(self, censored: tuple[str, ...]) -> "Table":
        """The same cells, read with this value of the option `censored`."""
        missing = self._missing._replace(options=replace(self._missing.options, censored=censored))
        table = Table(self.origin, self.cells, missing, self.rows)
        table._totals, table.added_rows = self._totals, self.added_rows
        return table

    def without_totals(self) -> "Table":
        if not self._ends_in_totals():
            return self
        table = Table(self.origin, self.cells.iloc[:-1], self._missing, self.rows and self.rows - 1)
        table._totals = [self.cells.index[-1]]
        return table

    def _ends_in_totals(self) -> bool:
        """Whether the last row is labelled as totals and adds up. Warns if either holds."""
        last = self.cells.index[-1]
        labelled = any(
            _SUMMARY_LABEL.fullmatch(str(self.cells_of(name).iat[-1])) for name in self.cells
        )
        adds_up = []
        # A sample gives the sum only roughly.
        scale = ((self.rows or len(self.cells)) - 1) / max(len(self.cells) - 1, 1)
        for name in self.numeric_names:
            try:
                values = self._read(name)
            except InputError:
                continue  # It is raised again if the column is used.
            if len(values) > (2 if labelled else 6) and (final := values.get(last, 0)) != 0:
                with np.errstate(over="ignore", invalid="ignore"):
                    share = (values.to_numpy().sum() / final - 1) * scale
                    adds_up.append(abs(share - 1) < (1e-3 if scale == 1 else 0.2))
        summed = 2 * sum(adds_up) >= max(len(adds_up), 1)
        row = f"{self.source}: row {last}"
        if labelled and summed:
            warn(f"{row} holds totals, and is left out.")
        elif labelled or summed:
            warn(
                f"{row} may be a summary of the others.",
                Remedy("If so, pass {skip_rows} {0}.", self._missing.options.also_skipping(last)),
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
