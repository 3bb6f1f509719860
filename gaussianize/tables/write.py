"""Writing a table back with some columns replaced, and the others as they were."""

import datetime
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from pyarrow import parquet

from gaussianize.plumbing.errors import InputError
from gaussianize.tables.delimited import Dialect
from gaussianize.tables.table import Table, with_marks

Writer = Callable[[Table, pd.DataFrame, Path], None]
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767


def writer_for(path: Path) -> Writer:
    """The writer for this name's suffix. It takes the table, the new columns and where to write."""
    writers: dict[str, Writer] = {
        ".csv": _write_csv,
        ".txt": _write_csv,
        ".tsv": lambda table, changed, target: _write_csv(table, changed, target, "\t"),
        ".parquet": _write_parquet,
        ".xlsx": _write_workbook,
    }
    if path.suffix.lower() not in writers:
        raise InputError(
            f"Cannot write a table to {path}.", f"End its name in {', '.join(writers)}."
        )
    return writers[path.suffix.lower()]


def as_text(table: Table, changed: pd.DataFrame, separator: str | None = None) -> bytes:
    """CSV in the input's own separator, decimal mark, encoding and line ends."""
    dialect = table.dialect or Dialect()
    decimal = table.decimal if table.dialect else "."
    if separator is None and dialect.separator == "\t":
        separator = ";" if decimal == "," else ","
    dialect = replace(dialect, separator=separator or dialect.separator)
    cells = table.cells.copy() if table.dialect else table.cells.astype(object).map(_cell_text)
    for name, values in changed.items():
        # Arrow prints the shortest digits that read back as the same float.
        text = (
            pa.array(values, from_pandas=True).cast(pa.string()).to_pandas().set_axis(cells.index)
        )
        # A gap keeps its spelling. A value that was made missing is left empty.
        gaps = cells[name].where(table.numbers([name])[name].isna(), "")
        mark = table.decimal_of(name) if table.dialect else "."
        text = text.astype(str).str.replace(".", mark, regex=False)
        marks = table.censoring(name)
        if len(marks):
            text[marks.index] = marks + text[marks.index]
        cells[name] = text.where(values.notna(), gaps)
    text = cells.to_csv(index=False, sep=dialect.separator, lineterminator=dialect.line_end)
    return bytes(text.encode(dialect.encoding))


def _cell_text(cell: Any) -> str:
    if pd.isna(cell) is True:
        return ""
    # A sheet holds whole numbers as floats.
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _write_csv(
    table: Table, changed: pd.DataFrame, path: Path, separator: str | None = None
) -> None:
    path.write_bytes(as_text(table, changed, separator))


def _typed(table: Table, changed: pd.DataFrame) -> pd.DataFrame:
    """For formats that have types: text that is plainly numbers becomes numbers."""
    cells = table.cells.copy()
    for name in cells:
        if name in changed:
            marks = table.censoring(name)
            cells[name] = with_marks(changed[name], marks) if len(marks) else changed[name]
        elif table.dialect and table.is_plain_numbers(name):
            cells[name] = table.numbers([name])[name].convert_dtypes()
    return cells


def _write_parquet(table: Table, changed: pd.DataFrame, path: Path) -> None:
    columns = {}
    for name, column in _typed(table, changed).items():
        if column.dtype == object:
            # A sheet's column may mix types, which Parquet's cannot.
            filled = column[column != ""].dropna()
            mixed = filled.map(type).nunique() > 1
            column = (filled.map(_cell_text) if mixed else filled).astype(object)
        columns[name] = pa.array(column.reindex(table.cells.index), from_pandas=True)
    parquet.write_table(pa.table(columns), path)


def _write_workbook(table: Table, changed: pd.DataFrame, path: Path) -> None:
    cells = _typed(table, changed).astype(object)
    if len(cells) > _SHEET_ROWS or cells.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            f"{table.source} is too large for a sheet.", "Write CSV or Parquet instead."
        )
    rows = [
        [_sheet_value(table, number, value) for value in row]
        for number, *row in [("of names", *cells.columns), *cells.itertuples()]
    ]
    save_sheet(rows, path)


def save_sheet(rows: list[list[Any]], path: Path, *, formulas: bool = False) -> None:
    """Text that begins with = stays text, except below the header if `formulas` are wanted."""
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("data")
    for number, row in enumerate(rows):
        written = [WriteOnlyCell(sheet, value) for value in row]
        for cell in written:
            if isinstance(cell.value, str) and not (formulas and number):
                cell.data_type = "s"
        sheet.append(written)
    # If the disk fills, openpyxl leaves its archive open, to fail again as Python exits.
    packed = BytesIO()
    workbook.save(packed)
    path.write_bytes(packed.getbuffer())


def _sheet_value(table: Table, row: object, value: Any) -> Any:
    text = _cell_text(value)
    if not text:
        return None
    # A sheet has no time zones, and its numbers have 15 digits.
    dated = isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None)
    if (
        dated
        or isinstance(value, float | Decimal)
        or (isinstance(value, int) and abs(value) < 1e15)
    ):
        return value
    if len(text) > _CELL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
        raise InputError(
            f"{table.source}: a sheet cannot hold {text!r:.40} in row {row}, which is too long or "
            "has control characters.",
            "Write CSV or Parquet instead.",
        )
    return text
