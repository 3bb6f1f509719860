"""Refusing a file that would unpack to too much, by its index alone. docs/limits.md lists them."""

import math
import re
import zipfile

from openpyxl.utils import column_index_from_string
from pyarrow import parquet

from gaussianize.plumbing.errors import InputError

TABLE_GIGABYTES, ARRAY_GIGABYTES = 4, 16
_MOST_SHEET_CELLS = 200_000_000


def require_size(source: object, size: float, gigabytes: int) -> None:
    if size > gigabytes * 1e9:
        raise InputError(
            f"{source} holds {math.ceil(size / 1000000000.0):,} GB once unpacked, and the limit "
            f"is {gigabytes} GB.",
            "Split it, or keep fewer rows.",
        )


def archive_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def parquet_values(file: parquet.ParquetFile) -> int:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return sum(group.column(n).num_values for group in groups for n in range(group.num_columns))


def require_small_sheets(source: str, workbook: zipfile.ZipFile) -> None:
    """A sheet is read as a full rectangle, so one stray cell in a far corner can fill memory."""
    require_size(source, archive_size(workbook), TABLE_GIGABYTES)
    for name in workbook.namelist():
        if name.startswith("xl/worksheets/"):
            with workbook.open(name) as sheet:
                start = sheet.read(4096).decode("latin1")
            corner = re.search(r'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"', start)
            if corner and column_index_from_string(corner[1]) * int(corner[2]) > _MOST_SHEET_CELLS:
                raise InputError(
                    f"{source} has a sheet that reaches cell {corner[1]}{corner[2]}, and the "
                    f"limit is {_MOST_SHEET_CELLS:,} cells.",
                    "Delete the rows and columns beyond the table.",
                )
