"""Reading CSV and its relatives, a block at a time.

Arrow reads a block that is regular. Python's reader, which says what is wrong and where, reads any
other.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from gaussianize._user_io.errors import InputError, Remedy
from gaussianize.io.tables.compression import unpacking
from gaussianize.io.tables.dialect import (
    LONGEST_ROW,
    SAMPLE_CHARACTERS,
    SEPARATORS,
    Dialect,
    encoding_of,
)
from gaussianize.io.tables.header import Header
from gaussianize.io.tables.options import ReadOptions
from gaussianize.io.tables.source import PART_BYTES, Source


class Delimited(Source):
    def __init__(self, name: str, path: Path, options: ReadOptions) -> None:
        self.name, self._path, self._passes = name, path, 0
        self.size = path.stat().st_size
        encoding = options.encoding or _encoding(name, path)
        with _opened(name, path, encoding) as text:
            start = text.read(SAMPLE_CHARACTERS).removeprefix("\ufeff")
        _refuse_json(name, start)
        # Excel's own hint.
        self._hint = re.match(r"sep=(.)[\r\n]", start)
        given = self._hint[1] if self._hint and not options.separator else options.separator
        self.dialect = Dialect.of(start, encoding, given)
        self.separator = self.dialect.separator
        with _opened(name, path, encoding) as text:
            rows = _rows(name, self._from_start(text), self.dialect)
            self.layout = Header.of(name, rows, options, self.separator)
        self.header = self.layout.names
        self.quoted_names, self.quoted_columns = self._quoting()

    def role(self, name: str) -> str:
        return self.layout.role(name)

    def parts(self) -> Iterator[pd.DataFrame]:
        size = min(max(PART_BYTES, 10_000 * len(self.header)), 8 * PART_BYTES)
        with _opened(self.name, self._path, self.dialect.encoding) as text:
            above = islice(_rows(self.name, self._from_start(text), self.dialect), self.layout.row)
            first = sum(1 for _ in above) + 1
            while block := text.read(size) + next(_lines(self.name, text), ""):
                block = block.removeprefix("\ufeff") if first == 1 else block
                cells, count = self._regular(block, first) or self._irregular(block, text, first)
                first += count
                if len(cells):
                    yield cells
        if not self._passes:
            self.layout.warn_of_short_rows()
        self._passes += 1

    def _from_start(self, text: TextIO) -> Iterator[str]:
        """The file's lines. A `sep=` line is left empty, so that rows keep their numbers."""
        lines = _lines(self.name, text)
        first = next(lines, "").removeprefix("\ufeff")
        yield "\n" if self._hint else first
        yield from lines

    def _regular(self, block: str, first: int) -> tuple[pd.DataFrame, int] | None:
        """Parse a block with Arrow: its cells, and its row count with blank and skipped rows."""
        separator, field = self.separator, self.dialect.field
        padding = ("  ", "\n ", " \n", " \r") if separator == " " else (f"{separator} ",)
        is_padded = self.dialect.spaced and (block[0] == " " or any(p in block for p in padding))
        is_escaped = self.dialect.inner_quote != '""' and self.dialect.inner_quote in block
        if is_padded or is_escaped or not separator.isascii() or (self._hint and first == 1):
            return None
        well_quoted = rf"\A(?:{field})(?:[{re.escape(separator)}\r\n](?:{field}))*\z"
        if '"' in block and not compute.match_substring_regex(block, well_quoted).as_py():
            return None
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(block.encode()),
                arrow_csv.ReadOptions(
                    column_names=list(self.header), block_size=len(block) // 2 + 2**20
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator, newlines_in_values='"' in block, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(self.header, pa.large_string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        cells = table.to_pandas().set_axis(pd.RangeIndex(first, first + len(table)))
        blank = np.arange(len(table))
        for column in table.columns:
            if len(blank):
                own = column if len(blank) == len(table) else column.take(blank)
                blank = blank[
                    compute.utf8_length(compute.utf8_trim_whitespace(own)).to_numpy() == 0
                ]
        unwanted = [*cells.index[blank], *(n for n in self.layout.skipped if n in cells.index)]
        return cells.drop(index=unwanted) if unwanted else cells, len(table)

    def _irregular(self, block: str, text: TextIO, first: int) -> tuple[pd.DataFrame, int]:
        """Parse a block with `csv`. A last row with open quotes continues into `text`."""
        lines, rows = io.StringIO(block, newline=""), list[list[str]]()
        if self._hint and first == 1:
            lines.readline()
            rows.append([])
        reader = _rows(self.name, chain(lines, _lines(self.name, text)), self.dialect, first)
        while lines.tell() < len(block):
            rows.append(next(reader))
        full = dict(self.layout.full_rows(rows, first))
        return pd.DataFrame(list(full.values()), list(full), list(self.header), str), len(rows)

    def _quoting(self) -> tuple[bool, set[str]]:
        """Whether the names are quoted where they need not be, and which columns are."""
        with _opened(self.name, self._path, self.dialect.encoding) as text:
            row = max(self.layout.row, 1)
            header, *body = list(islice(self._from_start(text), row - 1, row + 20)) or [""]
        separator = re.escape(self.separator)
        fields = re.compile(f"(?:^|{separator})({self.dialect.field})")
        needless = re.compile(f'"[^"{separator.strip(chr(92) + " ")}\r\n]+"')
        columns: dict[str, list[str]] = {name: [] for name in self.header}
        for line in body:
            if len(found := fields.findall(line)) == len(columns):
                for cells, cell in zip(columns.values(), found, strict=True):
                    if cell not in ("", "NA"):
                        cells.append(cell)
        return any(map(needless.fullmatch, fields.findall(header))), {
            name
            for name, cells in columns.items()
            if any(map(needless.fullmatch, cells)) and all(c.startswith('"') for c in cells)
        }


def text_lines(path: Path) -> list[str]:
    """The lines of a text file, stripped of surrounding space."""
    return [line.strip() for line in _whole_text(path).splitlines()]


def text_rows(path: Path) -> Iterator[list[str]]:
    """The rows of a table of words, whose separator is the one that splits the most lines."""
    _refuse_json(str(path), text := _whole_text(path))
    lines = re.sub(r'"[^"]*"', "", text[:SAMPLE_CHARACTERS]).splitlines()
    # Words hold commas more often than the other signs, so a comma loses a tie.
    separator = max(reversed(SEPARATORS), key=lambda sign: sum(sign in line for line in lines))
    dialect = Dialect.of(text[:SAMPLE_CHARACTERS], "", separator)
    return _rows(str(path), io.StringIO(text, newline=""), dialect)


def _refuse_json(source: str, start: str) -> None:
    if found := re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', start):
        lines = ", lines=True" if not found[1] and re.search(r"\}\s*\n\{", start) else ""
        raise InputError(
            f"{source} holds {'JSON Lines' if lines else 'JSON'}, which is not read as a table.",
            f"Save it as CSV or Parquet, as pandas.read_json(FILE{lines}).to_parquet(NEW) does.",
        )


def _whole_text(path: Path) -> str:
    content = path.read_bytes()
    with _decoding(str(path), encoding := encoding_of(str(path), io.BytesIO(content))):
        return content.decode(encoding).removeprefix("\ufeff")


def _encoding(source: str, path: Path) -> str:
    with unpacking(source, path) as stream:
        return encoding_of(source, stream)


@contextmanager
def _opened(source: str, path: Path, encoding: str) -> Iterator[TextIO]:
    with _decoding(source, encoding), unpacking(source, path) as stream:
        yield io.TextIOWrapper(stream, encoding, newline="")


@contextmanager
def _decoding(source: str, encoding: str) -> Iterator[None]:
    try:
        "".encode(encoding)
        yield
    except (LookupError, UnicodeError) as error:
        if isinstance(error, KeyError | IndexError):
            raise
        raise InputError(
            f"Cannot read {source} as {encoding}: {error}.", Remedy("Check {encoding}.")
        ) from None


def _lines(source: str, text: TextIO) -> Iterator[str]:
    while line := text.readline(LONGEST_ROW):
        if len(line) == LONGEST_ROW:
            raise InputError(
                f"{source} has a line over the limit of {LONGEST_ROW:,} characters.",
                "Check that it is a table.",
            )
        yield line


def _rows(
    source: str, lines: Iterable[str], dialect: Dialect, first: int = 1
) -> Iterator[list[str]]:
    try:
        for row in dialect.reader(lines):
            yield row
            first += 1
    except csv.Error as error:
        raise InputError(
            f"{source}: cannot read row {first} ({error}).",
            Remedy("Look for a stray quotation mark there, or check {separator}."),
        ) from None
