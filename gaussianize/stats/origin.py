"""What a fit remembers of its table: how it was read, and the columns that were not fitted.

People share fits, so nothing here holds a value that only a few rows have.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gaussianize._user_io.spelling import MISSING
from gaussianize.stats.codes import identifier, is_identifier_name, shortest, words_of
from gaussianize.stats.disclosure import FEWEST_SHARING
from gaussianize.stats.frames import is_censored, numbers_and_censoring
from gaussianize.stats.reference import Reference
from gaussianize.stats.samples import Floats, Sample, present

_MOST_CATEGORIES, _MOST_NUMBERED = 1000, 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Programs write NA or null for a gap, but "None" among words is an answer, as for a garage.
_NO_CATEGORY = MISSING - {"none"}
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{4}\.\d\d\.\d\d)([ T].*)?"
    rf"|\d{{4}}[- ]?[qwm]\d\d?|q\d[- ]\d{{4}}|(\d\d?[- ])?{_MONTH}[- ,.]+(\d\d?,? )?\d{{2,4}}",
    re.I,
)
_CALENDAR_NAME = re.compile(
    r"((?!.*\bper\b).* )?(date|datetime|timestamp|year|yr|quarter|month|week|period)"
)


@dataclass(frozen=True)
class Categories:
    counts: dict[str, int]
    """Of each category that enough rows share."""
    rare: int
    """The rows of all the others."""
    missing: int


Sketch = Reference | Categories


@dataclass(frozen=True)
class Origin:
    missing: str = ""
    below: tuple[str, ...] = ()
    censored: Mapping[str, str] = field(default_factory=dict)
    """Each measurement's column of flags. Like the two above, it is an option of the reader."""
    sketches: Mapping[str | None, Mapping[str, Sketch]] = field(default_factory=dict)
    """By batch, and then by column."""
    unchecked: Mapping[str, str] = field(default_factory=dict)
    """Why each remaining column has no sketch."""
    holds_rare_values: bool = False
    """As a fit does that was read from version 1 or 2 of the format."""


def origin_of(fit: object) -> Origin:
    """A fit has one only if it was saved with its table."""
    return getattr(fit, "_origin", Origin())


def sketched(
    frame: pd.DataFrame, batches: Mapping[Any, Any]
) -> tuple[dict[str | None, dict[str, Sketch]], dict[str, str]]:
    """An origin's `sketches` and `unchecked`, from the positions of each batch's rows."""
    sketches: dict[str | None, dict[str, Sketch]] = {batch: {} for batch in batches}
    unchecked = {}
    for name, column in frame.items():
        if reason := _why_unchecked(str(name), column):
            unchecked[str(name)] = reason
            continue
        for batch, rows in batches.items():
            if sketch := _sketch(column.iloc[rows]):
                sketches[batch][str(name)] = sketch
        if not any(str(name) in own for own in sketches.values()):
            unchecked[str(name)] = "too many different values"
    return sketches, unchecked


def as_numbers(column: pd.Series) -> Floats:
    """A censored value counts as its limit, and whatever else is no finite number as missing."""
    if not _is_numeric(column):
        column = column.astype(str).str.lstrip("<>≤≥= ")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def category_counts(column: pd.Series) -> Counter[str]:
    """The rows of each category, under a name that is the same in every format of file."""
    counts: Counter[str] = Counter()
    for value, count in column.value_counts().items():
        text = shortest(value) if isinstance(value, float) else str(value).strip()
        if _NUMBER.fullmatch(text) and len(text) < 16:
            text = shortest(float(text.replace(",", ".")))
        if count and text.lower() not in _NO_CATEGORY:
            counts[text.upper() if text.lower() in ("true", "false") else text] += count
    return counts


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _why_unchecked(name: str, column: pd.Series) -> str:
    """New rows bring new dates and new identifiers, which is no drift."""
    column = column.dropna()
    first = [cell for cell in column.iloc[:50] if not isinstance(cell, str) or cell.strip()]
    if any(pd.api.types.is_list_like(cell) or isinstance(cell, bytes) for cell in first):
        return "lists or records"
    is_fractional = _is_numeric(column) and (as_numbers(column) % 1 > 0).any()
    dated = sum(_DATE.fullmatch(str(cell)) is not None for cell in first)
    if 2 * dated > len(first) or (_CALENDAR_NAME.fullmatch(words_of(name)) and not is_fractional):
        return "dates"
    if column.nunique() <= _MOST_NUMBERED and 2 * column.nunique() <= len(column):
        return ""
    if _is_numeric(column):
        return identifier(name, as_numbers(column), len(column))
    return "identifier, by its name" if is_identifier_name(name) else ""


def _sketch(column: pd.Series) -> Sketch | None:
    # Text seldom begins with a digit or a sign, which spares it the reading of every cell.
    if column.iloc[:20].astype(str).str.match("[<>≤≥0-9]").any() and is_censored(column):
        column = numbers_and_censoring(column.to_frame())[0].iloc[:, 0]
    shared = column.value_counts()
    shared, distinct = shared[shared >= FEWEST_SHARING], np.count_nonzero(shared)
    if _is_numeric(column) and (distinct > _MOST_NUMBERED or shared.sum() < 0.9 * column.count()):
        values = present(as_numbers(column))
        return Reference.of(Sample(values), len(column), len(column) - len(values))
    if len(shared) > _MOST_CATEGORIES or 4 * shared.sum() < column.count():
        return None
    counts = category_counts(column)
    kept = {name: count for name, count in sorted(counts.items()) if count >= FEWEST_SHARING}
    return Categories(kept, counts.total() - sum(kept.values()), len(column) - counts.total())
