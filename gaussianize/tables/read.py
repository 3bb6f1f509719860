"""Opening a table, whichever kind of file holds it."""

import io
import sys
import warnings
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from gaussianize.plumbing.errors import DataWarning, InputError, Remedy, some_of, unknown_name
from gaussianize.plumbing.limits import (
    TABLE_GIGABYTES,
    parquet_values,
    require_size,
    require_small_sheets,
)
from gaussianize.tables.delimited import read_delimited
from gaussianize.tables.header import named_columns, unique_names
from gaussianize.tables.options import ReadOptions
from gaussianize.tables.table import Table

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGED_WORKBOOK = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    UnicodeError,
)


def read_table(path: Path, options: ReadOptions | None = None) -> Table:
    """Read CSV, TSV, Parquet or a workbook, told apart by content. `-` is standard input."""
    options = options or ReadOptions()
    piped = str(path) == "-"
    source = "standard input" if piped else str(path)
    if not piped:
        require_size(source, path.stat().st_size, TABLE_GIGABYTES)
    raw = sys.stdin.buffer.read() if piped else path.read_bytes()
    if raw.startswith(b"PAR1\x15") or path.suffix.lower() == ".parquet":
        return Table(source, _parquet_cells(source, raw), options)
    if raw.startswith(_WORKBOOK_SIGNATURES):
        return Table(source, _sheet_cells(source, raw, options), options)
    if raw.startswith(b"\x1f\x8b"):
        raise InputError(f"{source} is compressed.", "Unpack it first.")
    cells, dialect = read_delimited(source, raw, options)
    return Table(source, cells, options, dialect)


def _parquet_cells(source: str, raw: bytes) -> pd.DataFrame:
    try:
        file = parquet.ParquetFile(pa.BufferReader(raw))
        require_size(source, 8 * parquet_values(file), TABLE_GIGABYTES)
        stored = file.read()
        stored.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {source} as Parquet ({error}).", "Save it again.") from None
    if not stored.num_rows:
        raise InputError(f"{source} has no rows of data.")
    stored = stored.rename_columns(unique_names(stored.column_names))
    cells = stored.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return cells.set_axis(range(1, len(cells) + 1))


def _sheet_cells(source: str, raw: bytes, options: ReadOptions) -> pd.DataFrame:
    try:
        if raw.startswith(b"PK"):
            require_small_sheets(source, zipfile.ZipFile(io.BytesIO(raw)))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = workbook.sheet_names
        if options.sheet is not None and options.sheet not in names:
            raise unknown_name("sheet", options.sheet, names, source)
        sheets = map(workbook.get_sheet_by_name, [options.sheet] if options.sheet else names)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    except _DAMAGED_WORKBOOK as error:
        raise InputError(
            f"Cannot read {source} as a workbook ({error}).", "Save it again."
        ) from None
    if sheet is None:
        raise InputError(f"{source} is empty.", "Save the table again.")
    if options.sheet is None and len(names) > 1:
        advice = Remedy("{sheet} picks from: {0}.", some_of(names))
        warnings.warn(DataWarning(f"{source}: read sheet {sheet.name!r}.", advice), stacklevel=2)
    return named_columns(source, iter(sheet.to_python(skip_empty_area=False)), options, object)
