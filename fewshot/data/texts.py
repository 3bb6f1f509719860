"""Texts to label: a column of a table, or a folder of text files."""

import hashlib
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from fewshot.data.images.folders import files_under
from fewshot.data.images.listing import split_named_in
from fewshot.data.images.lists import FEW_NUMBERS, IMAGE_NAME, TEXT_MARK
from fewshot.data.label_columns import LabelColumn, NoLabelsError
from fewshot.data.spellings import as_it_looks
from gaussianize._user_io.errors import InputError, Remedy, counted, some_of, warn
from gaussianize.io.tables import compression
from gaussianize.io.tables.delimited import text_lines
from gaussianize.io.tables.dialect import SEPARATORS
from gaussianize.io.tables.options import ReadOptions
from gaussianize.io.tables.read import read_table
from gaussianize.io.tables.table import Table
from gaussianize.io.tables.text_output import as_text

TEXT_SUFFIXES = (".txt", ".md", ".text")
TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".sav",
    ".zsav",
    ".dta",
    *compression.SUFFIXES,
)
MOST_CHARACTERS = 20_000
"""What follows these in a text is not read."""
_LABEL_NAMES = [re.compile(each, re.I) for each in ("labels?", "class|category|intent|topic")]
# Chinese, Japanese and Thai have no spaces, so two letters count as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|\S+")
_TITLE_ROWS = 20
_FEWEST_WORDS, _SAMPLE = 2.5, 500


@dataclass(frozen=True, eq=False)
class Texts:
    """None of them is blank."""

    name: str
    item_names: Sequence[str]
    """Each one's path, or the number of its row in the file."""
    texts: Sequence[str]
    labels: Sequence[str]
    """Empty for a text with no label."""
    table: Table | None = None
    column: str = ""

    @property
    def count(self) -> int:
        return len(self.texts)

    def take(self, rows: Sequence[int]) -> "Texts":
        names, texts, labels = (
            [own[row] for row in rows] for own in (self.item_names, self.texts, self.labels)
        )
        return Texts(self.name, names, texts, labels, self.table, self.column)


def digest_of(text: str) -> bytes:
    """The same for a text that a spreadsheet has saved again, with other line ends or spaces."""
    return hashlib.sha256(tidied(text).encode(errors="backslashreplace")).digest()


def tidied(text: str) -> str:
    return TEXT_MARK.sub("", as_it_looks(text))


def shortened(text: str, most: int = 60) -> str:
    line = as_it_looks(text)
    return line if len(line) <= most else f"{line[: most - 1].rstrip()}…"


def holds_text_files(folder: Path) -> bool:
    """Whether most of its files are text, and none is a photo. Captions do not make it so."""
    lead = 0
    for path in files_under(folder) if folder.is_dir() else ():
        if IMAGE_NAME.fullmatch(path.name):
            return False
        lead += 1 if _is_text_file(path) else -1
    return lead > 0


def _is_text_file(path: Path) -> bool:
    return path.suffix.lower() in TEXT_SUFFIXES and path.stem.upper() != "README"


def read_text_files(source: Path) -> Texts:
    """One file, or those under a folder. The folder at the top is each one's label."""
    paths = [*filter(_is_text_file, files_under(source))] if source.is_dir() else [source]
    folders = (path.relative_to(source).parts[:-1] for path in paths)
    labels = [unicodedata.normalize("NFC", own[0]) if own else "" for own in folders]
    texts = [read_text_file(path) for path in paths]
    return _without_blanks(Texts(str(source), [*map(str, paths)], texts, labels), "file")


def read_text_file(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(4 * MOST_CHARACTERS)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if error.start >= 4 * MOST_CHARACTERS - 6:  # The cut fell within a letter.
            return content.decode("utf-8-sig", "ignore")
    # A few accents are too little to tell the western code page from its relatives.
    if b"\0" not in content and 5 * sum(byte > 127 for byte in content) < len(content):
        return content.decode("cp1252", "replace")
    if (best := from_bytes(content).best()) is None:
        raise InputError(f"{path} is not text.", "Take it out, or save it as UTF-8.")
    return str(best)


def read_table_with(path: Path, column: str) -> Table:
    """A table of words has no numbers to show where its header is, but the column's name does."""
    try:
        table = read_table(path)
    except InputError:
        # In a lone column, people leave commas unquoted.
        if path.suffix.lower() in (".csv", ".txt") and text_lines(path)[:1] == [column]:
            return read_table(path, ReadOptions(separator="tab", header_row=1))
        if options := _below_title(path, column):
            return read_table(path, options)
        raise
    if not table.matches(column):
        if options := _below_title(path, column):
            return read_table(path, options)
        for row, *cells in table.cells[:_TITLE_ROWS].itertuples():
            if column.casefold() in (str(cell).strip().casefold() for cell in cells):
                return read_table(path, ReadOptions(header_row=row))
    return table


def _below_title(path: Path, column: str) -> ReadOptions | None:
    """How to read a file whose title has no separator, and so hides which one the table has."""
    lines = text_lines(path)[1:_TITLE_ROWS] if path.suffix.lower() in (".csv", ".tsv") else []
    for (row, line), separator in product(enumerate(lines, 2), SEPARATORS):
        cells = [cell.strip(' "').casefold() for cell in line.split(separator)]
        if len(cells) > 1 and column.casefold() in cells:
            return ReadOptions(separator=separator, header_row=row)
    return None


def read_text_column(table: Table, column: str, labels: str | None = None) -> Texts:
    """`labels` names their column, if there is one."""
    if not table.matches(column) and (likely := likely_text_column(table)):
        raise InputError(
            f"{table.source} has no column {column!r}.",
            Remedy("Did you mean {text} {0!r}?", likely),
        )
    (column,) = table.resolve([column])
    texts = _cells(table, column)
    given = labels_in(table, labels).labels() if labels else [""] * len(texts)
    rows = [*map(str, table.cells.index)]
    return _without_blanks(Texts(table.source, rows, texts, given, table, column), "row")


def labels_in(table: Table, column: str) -> LabelColumn:
    (column,) = table.resolve([column])
    # The columns that we add all have a prefix if one of their names was taken.
    prefix = column.lower().removesuffix("label")

    def unmarked(name: str) -> list[str]:
        return [TEXT_MARK.sub("", cell) for cell in _cells(table, name)]

    def beside(name: str) -> list[str]:
        found = table.matches(prefix + name) if prefix != column.lower() else []
        return unmarked(found[0]) if found else []

    return LabelColumn(table.source, unmarked(column), beside)


def _cells(table: Table, column: str) -> list[str]:
    return list(as_text(table.labels(column)).to_pylist())


def _without_blanks(texts: Texts, noun: str) -> Texts:
    is_filled = [bool(text.strip()) for text in texts.texts]
    if not any(is_filled):
        where = f" in the column {texts.column!r}" if texts.column else ""
        raise InputError(f"{texts.name} holds no text{where}.")
    if not all(is_filled):
        warn(
            f"{texts.name}: no text in {is_filled.count(False):,} of {counted(texts.count, noun)}, "
            f"such as {noun} {texts.item_names[is_filled.index(False)]}. Those get no label."
        )
    return texts.take([row for row, has_text in enumerate(is_filled) if has_text])


def label_column(table: Table, text: str) -> str:
    """The column that is headed like one, or else the only other, if its values repeat."""
    taken = [*table.matches(text), *table.matches("split")]
    others = [name for name in table.cells if name not in taken]
    for pattern in _LABEL_NAMES:
        if len(named := [name for name in others if pattern.fullmatch(name.strip())]) == 1:
            return str(named[0])
    repeating = [name for name in others if table.labels(name).dropna().duplicated().any()]
    if len(others) == len(repeating) == 1:
        return str(others[0])
    listed = f", such as {some_of(map(repr, repeating), 3)}" if repeating else ""
    raise NoLabelsError(
        f"{table.source} has no single column headed label.",
        Remedy("Give {labels} the name of their column{0}.", listed),
    )


def likely_text_column(table: Table) -> str | None:
    """The column with the most words, if it has several in a cell and few cells are alike."""
    words = {}
    for name in table.cells.columns.difference(table.numeric_names, sort=False):
        cells = pd.Series(as_text(table.labels(name).dropna()[:_SAMPLE]).to_pylist(), dtype=object)
        if 2 * cells.nunique() > len(cells) and not any(map(IMAGE_NAME.fullmatch, cells)):
            words[name] = cells.map(lambda cell: len(_WORD.findall(cell))).mean()
    best = max(words, key=words.__getitem__, default=None)
    return best if best and words[best] >= _FEWEST_WORDS else None


def refuse_table_of_text(table: Table) -> None:
    """A column of text is what is meant, unless the numbers beside it look like features."""
    if len(table.numeric_names) >= FEW_NUMBERS:
        return
    columns = (" ".join(_cells(table, name)[:_SAMPLE]) for name in table.numeric_names)
    fractions = sum(bool(re.search(r"\d[.,]\d", cells)) for cells in columns)
    if fractions < 2 and (column := likely_text_column(table)):
        raise InputError(
            f"{table.source} seems to hold text, in the column {column!r}.",
            Remedy("To label that, pass {text} {0!r}.", column),
        )


def refuse_file_of_text(path: Path) -> None:
    """As `refuse_table_of_text`. What cannot be read as a table is left to another reader."""
    if path.is_dir() and not any(IMAGE_NAME.fullmatch(own.name) for own in files_under(path)):
        for own in sorted(path.iterdir()):
            # Parquet may hold photos beside their captions.
            if own.is_file() and own.suffix != ".parquet" and split_named_in(Path(own.name)):
                refuse_file_of_text(own)
    if path.is_file() and path.suffix.lower() in (".jsonl", ".ndjson"):
        read_table(path)  # It says how to convert the file.
    if not (path.is_file() and path.suffix.lower() in TABLE_SUFFIXES):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            table = read_table(path)
    except InputError:
        return
    refuse_table_of_text(table)
