"""How a text file was saved: its encoding, its separator and its quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

from gaussianize._user_io.errors import InputError, Remedy, warn
from gaussianize._user_io.spelling import is_number
from gaussianize.io.tables.header import SAMPLE_ROWS, find_header

# With more single-byte candidates, short Western files are taken for other alphabets.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 1_000_000
LONGEST_ROW = 16_000_000
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    encoding: str = "utf_8"
    line_end: str = "\n"
    spaced: bool = False
    """Whether spaces before a field are padding."""
    inner_quote: str = '""'
    """R's `write.table` puts a backslash before a quotation mark, where CSV doubles it."""

    @classmethod
    def of(cls, start: str, encoding: str, given: str | None) -> "Dialect":
        separator = _SPELLED_OUT.get(given or "", given)
        if separator is None:
            separator = _likeliest_separator(start)
        elif len(separator) != 1 or separator in '"\r\n':
            raise InputError(
                f"Cannot separate fields by {separator!r}.",
                Remedy("Give {separator} one character, 'tab' or 'space'."),
            )
        line_end = "\r\n" if "\r\n" in start else "\n"
        return cls(separator, encoding, line_end, _is_spaced(start, separator), _inner_quote(start))

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        if self.inner_quote != '""':
            lines = (line.replace(self.inner_quote, '""') for line in lines)
        if self.separator == " ":
            lines = (line.rstrip(" \r\n") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.spaced, strict=strict
        )

    @property
    def field(self) -> str:
        """A pattern for one field, as it is in the file."""
        return f'"(?:[^"]|"")*"|[^"{re.escape(self.separator)}\r\n]*'


def encoding_of(source: str, stream: IO[bytes]) -> str:
    """Detect the encoding from the first stretch that is not plain ASCII."""
    while stretch := stream.read(SAMPLE_CHARACTERS):
        if b"\0" in stretch:
            break
        if not (stretch := stretch + stream.readline(LONGEST_ROW)).isascii():
            break
    else:
        return "utf_8"
    from charset_normalizer import from_bytes

    matches = from_bytes(stretch, cp_isolation=_ENCODINGS, threshold=1.0)
    # Other text is hardly ever valid UTF-8, so that outranks the library's sense of what is tidy.
    valid = (each for each in matches if each.encoding == "utf_8" and b"\0" not in stretch)
    match = next(valid, matches.best())
    if match is None:
        raise InputError(
            f"{source} is not text in a known encoding.", Remedy("Name it with {encoding}.")
        )
    if match.encoding == "cp1252" and not stretch.isascii():
        advice = Remedy("If its letters look wrong, pass {encoding}.")
        warn(f"Read {source} as Windows-1252.", advice)
    return "utf_8_sig" if match.bom and match.encoding == "utf_8" else match.encoding


def _is_spaced(start: str, separator: str) -> bool:
    """Whether spaces are padding: they are the separator, or precede an opening quote."""
    return separator == " " or f'{separator} "' in re.sub(r'"[^"]*"', '"', start)


def _inner_quote(start: str) -> str:
    """How a quote inside a field is escaped. A backslash counts only if a word follows."""
    return '\\"' if start.startswith('"') and re.search(r'\\"\w', start) else '""'


def _likeliest_separator(start: str) -> str:
    rows = {each: _first_rows(start, each) for each in (*SEPARATORS, " ")}
    scores = {each: _plausibility(own) for each, own in rows.items()}
    best = max(SEPARATORS, key=scores.__getitem__)
    digits, headed, width = scores[best]
    # Text and numbers hold spaces too, so these separate only where nothing else does.
    widths = Counter(len(row) for row in rows[" "] if row and not row[0].startswith("#"))
    is_even = 2 * max(widths.values(), default=0) >= widths.total()
    return " " if not (headed and width > 1) and is_even and scores[" "][0] > digits else best


def _first_rows(start: str, separator: str) -> list[list[str]]:
    dialect = Dialect(
        separator, spaced=_is_spaced(start[:50_000], separator), inner_quote=_inner_quote(start)
    )
    rows, cells = [], 0
    try:
        for row in islice(
            dialect.reader(io.StringIO(start, newline=""), strict=False), SAMPLE_ROWS
        ):
            rows.append(row)
            if (cells := cells + len(row)) > 20_000 and len(rows) > 10:
                break
    except csv.Error:
        return []
    return rows


def _plausibility(rows: list[list[str]]) -> tuple[int, bool, int]:
    """Score a separator by the digits that it leaves in numbers, its header and its width.

    Counting separators, as `csv.Sniffer` does, would split decimal commas.
    """
    widths = Counter(len(row) for row in rows if row)
    width = max(widths, key=widths.__getitem__, default=0)
    header = find_header(rows)
    headed = header is not None and len(rows[header]) >= width
    cells = Counter(cell for row in rows for cell in row).items()
    digits = sum(count * sum(map(str.isdigit, cell)) for cell, count in cells if is_number(cell))
    return digits, headed, width
