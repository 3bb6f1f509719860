"""The FILE and the options that every gaussianize command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gaussianize.plumbing.commands import listed, tell
from gaussianize.tables.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from gaussianize.tables.table import Table

_FILE_HELP = "A CSV, TSV, Parquet or Excel file; - for standard input."
File = Annotated[Path, Parameter(allow_leading_hyphen=True, help=_FILE_HELP)]
OptionalFile = Annotated[Path | None, Parameter(allow_leading_hyphen=True, help=_FILE_HELP)]
Output = Annotated[Path, Parameter(alias="-o", allow_leading_hyphen=True)]
Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading FILE")]
Robust = Annotated[bool, Parameter(help="Fit Box-Cox and Yeo-Johnson to the bulk, not outliers.")]
AS_FOUND = ReadOptions()


def chosen_numbers(
    table: "Table", columns: str | None, *, measurements_only: bool
) -> tuple["pd.DataFrame", dict[str, str]]:
    """The columns to work on, and why each other one was left alone, which is also said."""
    # One name that holds a comma needs no quotes.
    names = [columns] if columns is not None and columns in table.cells else listed(columns)
    reasons = table.select(names, measurements_only=measurements_only)
    left = {name: reason for name, reason in reasons.items() if reason}
    numbers = table.numbers([name for name in reasons if name not in left])
    for reason in dict.fromkeys(left.values()):
        tell(f"Left alone ({reason}): {', '.join(repr(n) for n in left if left[n] == reason)}")
    return numbers, left
