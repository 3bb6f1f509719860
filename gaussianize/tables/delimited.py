"""CSV and its relatives: the encoding, the separator, and the rows."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from gaussianize.plumbing.errors import DataWarning, InputError, Remedy
from gaussianize.tables.header import SAMPLE_ROWS, find_header, named_columns
from gaussianize.tables.options import ReadOptions
from gaussianize.tables.spelling import is_number

# With more single-byte candidates, short Western files are taken for other alphabets.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Dialect:
    """How a text file was saved, so that its result can be saved the same way."""

    separator: str = ","
    encoding: str = "utf_8"
    line_end: str = "\n"


def read_delimited(source: str, raw: bytes, options: ReadOptions) -> tuple[pd.DataFrame, Dialect]:
    text, encoding = _decode(source, raw, options.encoding)
    separator = "\t" if options.separator in ("tab", "\\t") else options.separator
    # Excel's own hint. Its line stays, empty, so that rows keep their numbers.
    if hint := re.match(r"sep=(.)(?=[\r\n])", text):
        separator, text = separator or hint[1], text[hint.end() :]
    if separator is None:
        separator = max(
            _SEPARATORS, key=lambda each: _plausibility(text[:_SAMPLE_CHARACTERS], each)
        )
    elif len(separator) != 1 or separator in '"\r\n':
        raise InputError(
            f"Cannot separate fields by {separator!r}.",
            Remedy("Give {separator} one character or 'tab'."),
        )
    cells = named_columns(source, _rows(source, text, separator), options, str)
    return cells, Dialect(separator, encoding, "\r\n" if "\r\n" in text[:10_000] else "\n")


def text_lines(path: Path) -> list[str]:
    """A typed list's lines, without the space around them."""
    return [line.strip() for line in _decode(str(path), path.read_bytes(), None)[0].splitlines()]


def text_rows(path: Path) -> Iterator[list[str]]:
    """The rows of a table of words, whose separator is the one that splits the most lines."""
    text, _ = _decode(str(path), path.read_bytes(), None)
    lines = re.sub(r'"[^"]*"', "", text[:_SAMPLE_CHARACTERS]).splitlines()
    # Words hold commas more often than the other signs, so a comma loses a tie.
    separator = max(reversed(_SEPARATORS), key=lambda sign: sum(sign in line for line in lines))
    return _rows(str(path), text, separator)


def _decode(source: str, raw: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return raw.decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"Cannot read {source} as {encoding}: {error}.", Remedy("Check {encoding}.")
            ) from None
    match = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise InputError(
            f"{source} is not text in a known encoding.", Remedy("Name it with {encoding}.")
        )
    if match.encoding == "cp1252" and not raw.isascii():
        advice = Remedy("If its letters look wrong, pass {encoding}.")
        warnings.warn(DataWarning(f"Read {source} as Windows-1252.", advice), stacklevel=2)
    marked = match.bom and match.encoding == "utf_8"
    return str(match).removeprefix("\ufeff"), "utf_8_sig" if marked else match.encoding


def _reader(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    # Spaces are part of the text, unless they stand before an opening quote.
    unquoted = re.sub(r'"[^"]*"', '"', text[:_SAMPLE_CHARACTERS])
    spaced = f'{separator} "' in unquoted
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)


def _rows(source: str, text: str, separator: str) -> Iterator[list[str]]:
    done = 0
    try:
        for row in _reader(text, separator, strict=True):
            yield row
            done += 1
    except csv.Error as error:
        raise InputError(
            f"{source}: cannot read row {done + 1} ({error}).",
            Remedy("Look for a stray quotation mark there, or pass {separator}."),
        ) from None


def _plausibility(sample: str, separator: str) -> tuple[int, bool, int]:
    """The right separator leaves the most digits in numbers, below a header of the same width.

    Counting separators, as `csv.Sniffer` does, would split decimal commas.
    """
    try:
        rows = list(islice(_reader(sample, separator, strict=False), SAMPLE_ROWS))
    except csv.Error:
        return -1, False, 0
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=widths.__getitem__, default=0)
    header = find_header(rows)
    headed = header is not None and len(rows[header]) >= width
    digits = sum(sum(map(str.isdigit, cell)) for row in rows for cell in row if is_number(cell))
    return digits, headed, width
