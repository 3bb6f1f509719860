"""From rows of cells, whether typed text or a sheet's, to named columns."""

import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from gaussianize.plumbing.errors import DataWarning, InputError, Remedy, counted
from gaussianize.tables.options import ReadOptions
from gaussianize.tables.spelling import is_blank, is_missing, is_number

Row = Sequence[Any]
SAMPLE_ROWS = 200
_ROWS_AT_ONCE = 20_000


def find_header(rows: Sequence[Row]) -> int | None:
    """The index of the row that names the columns: the fullest row of words above the numbers."""
    width = max(map(len, rows), default=0)
    # 1 for a number, -1 for a word, 0 for a gap.
    kinds = [[0 if is_missing(c) else 1 if is_number(c) else -1 for c in row] for row in rows]
    tallies = [[row[at] for row in kinds if at < len(row) and row[at]] for at in range(width)]
    numeric = {at for at, tally in enumerate(tallies) if sum(tally[len(tally) // 2 :]) > 0}
    if not numeric:
        return next((index for index, row in enumerate(kinds) if any(row)), None)

    candidates: list[tuple[int, int, int, int]] = []
    fewest_words = 1
    for index, row in enumerate(kinds):
        over_numbers = [kind for at, kind in enumerate(row) if at in numeric]
        words, numbers = over_numbers.count(-1), over_numbers.count(1)
        filled = len(row) - row.count(0)
        if numbers > words and (2 * numbers > len(numeric) or 2 * filled > width):
            if candidates or filled == width:
                break
            # Either data with gaps, or a title such as "Sales, 2024" if a plain header follows.
            fewest_words = len(numeric)
        elif words >= max(numbers, fewest_words):
            # Of two such rows, the header is the one below a title, or above a row of units.
            opens_block = index == 0 or not any(kinds[index - 1])
            candidates.append((words, filled, index if opens_block else -index, index))
    return max(candidates)[-1] if candidates else None


def named_columns(
    source: str, rows: Iterator[Row], options: ReadOptions, dtype: type
) -> pd.DataFrame:
    """The cells below the header, indexed by their row numbers in the file."""
    skipped = _row_numbers(options.skip_rows)
    rows = (() if number in skipped else row for number, row in enumerate(rows, 1))
    sample = list(islice(rows, SAMPLE_ROWS + max(options.header_row or 0, 0)))
    header_row = _header_row(source, sample, options.header_row)
    header = sample[header_row - 1] if header_row else [""] * max(map(len, sample))

    body = _full_rows(source, chain(sample[header_row:], rows), header_row + 1, len(header))
    parts = []
    while part := dict(islice(body, _ROWS_AT_ONCE)):
        parts.append(pd.DataFrame(list(part.values()), index=list(part), dtype=dtype))
    if not parts:
        raise InputError(f"{source} has no rows of data below its header.")
    cells = pd.concat(parts)
    used = [at for at, name in enumerate(header) if not is_blank(name) or (cells[at] != "").any()]
    return cells[used].set_axis(unique_names([header[at] for at in used]), axis="columns")


def unique_names(header: Row) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        whole = isinstance(cell, float) and cell.is_integer()
        name = unicodedata.normalize("NFC", str(int(cell) if whole else cell).strip())
        name = name or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def _header_row(source: str, sample: list[Row], given: int | None) -> int:
    filled = [index for index, row in enumerate(sample) if not all(map(is_blank, row))]
    if not filled:
        raise InputError(f"{source} is empty.", "Save the table again.")
    if given is not None:
        if not 0 <= given <= len(sample):
            raise InputError(f"{source} has no such row as {given}.", Remedy("Check {header_row}."))
        return given
    found = find_header(sample)
    if found is None:
        raise InputError(
            f"{source}: row {filled[0] + 1} looks like data, not column names.",
            Remedy(
                "Pass {header_row} {0} if it does name the columns, or {header_row} 0 if no row "
                "does.",
                filled[0] + 1,
            ),
        )
    if found > filled[0]:
        message = f"{source}: took row {found + 1} as the header, and left out the rows above it."
        warnings.warn(message, DataWarning, stacklevel=2)
    return found + 1


def _full_rows(
    source: str, rows: Iterator[Row], first: int, width: int
) -> Iterator[tuple[int, Row]]:
    short = []
    for number, row in enumerate(rows, first):
        if all(map(is_blank, row)):
            continue
        if len(row) > width:
            if not all(map(is_blank, row[width:])):
                raise InputError(
                    f"{source}: row {number} has {len(row)} fields, but the header has {width}.",
                    Remedy(
                        "Quote any text that holds the separator, or pass {separator}, "
                        "{header_row} or {skip_rows} {0}.",
                        number,
                    ),
                )
            row = row[:width]
        elif len(row) < width:
            short.append(number)
            row = [*row, *[""] * (width - len(row))]
        yield number, row
    if short:
        warnings.warn(
            f"{source}: fewer fields than the header in {counted(len(short), 'row')}, from row "
            f"{short[0]}. Their last cells count as missing.",
            DataWarning,
            stacklevel=2,
        )


def _row_numbers(listed: str) -> set[int]:
    try:
        return {int(number) for number in listed.split(",") if number.strip()}
    except ValueError:
        raise InputError(
            f"Cannot read {listed!r} as row numbers.",
            Remedy("Give {skip_rows} a list such as 2,155."),
        ) from None
