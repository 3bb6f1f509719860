"""What a user can say about a file, where the file itself is ambiguous."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """How to read FILE. Each is worked out from the file unless given.

    Parameters
    ----------
    separator
        The character between fields; write tab as "tab".
    decimal
        The decimal mark.
    encoding
        The text encoding, such as cp1251.
    sheet
        The workbook's sheet. By default, the first that holds anything.
    header_row
        The row that names the columns, from 1; 0 if there is none.
    skip_rows
        Rows to leave out, such as units or totals: a list like 2,155.
    missing
        More words that mean a missing value: a list like -999,unknown.
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    skip_rows: str = ""
    missing: str = ""
