import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from gaussianize.cli.inputs import AS_FOUND, File, Output, Reading, Robust, chosen_numbers
from gaussianize.plumbing.commands import Seed, tell
from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.files import refuse_overwriting, whole_file

if TYPE_CHECKING:
    import pandas as pd

    from gaussianize.samples import Floats
    from gaussianize.tables.table import Table
    from gaussianize.transforms.base import ColumnWise
    from gaussianize.transforms.curve import ColumnFit


def apply(
    file: File,
    /,
    *,
    output: Output,
    columns: str | None = None,
    transform: str | None = None,
    save: Path | None = None,
    using: Path | None = None,
    inverse: bool = False,
    standardize: Annotated[bool | None, Parameter(negative="--no-standardize")] = None,
    out_of_range: Literal["raise", "clip", "nan"] | None = None,
    robust: Robust = False,
    seed: Seed = 0,
    reading: Reading = AS_FOUND,
) -> None:
    """Write a copy of a table with its columns made normal, or undo that.

    Example: gaussianize apply sales.csv -o normal.csv --save fit.json

    Example: gaussianize apply normal.csv -o restored.csv --using fit.json --inverse

    Parameters
    ----------
    output
        The table to write: .csv, .tsv, .parquet or .xlsx; - for standard output.
    columns
        The columns to transform. By default, the numeric ones, except identifiers and those with
        few distinct values.
    transform
        One transform for all the columns, each in its own unit. By default, one is chosen for each.
    save
        Keep the fit in this JSON file.
    using
        Apply this saved fit instead of fitting.
    inverse
        Undo the fit given by --using.
    standardize
        Give each column mean 0 and standard deviation 1. On, except for a fixed formula or rank
        named by --transform.
    out_of_range
        What to do with a value outside a transform's domain, or beyond its inverse's reach. By
        default raise, or what the fit given by --using was saved with.
    seed
        Decides the held-out folds.
    """
    from gaussianize.saved import load_fit, save_fit
    from gaussianize.tables.read import read_table
    from gaussianize.tables.write import as_text, writer_for

    if using and (transform or save or robust or standardize is not None):
        raise InputError(
            "--using applies a fit as it was saved.",
            "Drop --transform, --save, --robust and --standardize.",
        )
    if inverse and not using:
        raise InputError("--inverse needs the fit to undo.", "Give it with --using FIT.json.")
    piped = str(output) == "-"
    write = None if piped else writer_for(output)
    refuse_overwriting(None if piped else output, file, using)
    refuse_overwriting(save, file, output)

    model = load_fit(using) if using else _new_model(transform, standardize, robust, seed)
    if out_of_range:
        model.set_params(out_of_range=out_of_range)
    table = read_table(file, reading)
    if using:
        numbers = _columns_of_fit(model, table, columns, using)
    else:
        numbers, _ = chosen_numbers(table, columns, measurements_only=True)
        model.fit(numbers)
    changed = _restored(model, numbers) if inverse else _transformed(model, numbers)

    # Neither file appears until both are complete.
    with ExitStack() as files:
        if save:
            save_fit(model, files.enter_context(whole_file(save)))
        if write:
            write(table, changed, files.enter_context(whole_file(output)))
        else:
            sys.stdout.buffer.write(as_text(table, changed))
    for name, fit in zip(numbers, model.fits_, strict=True):
        tell(f"{name!r}: {'undid ' * inverse}{fit.transform}, z = {fit.formula()}")
    tell(f"Wrote {' and '.join(str(path) for path in (output, save) if path)}")


def _new_model(name: str | None, standardize: bool | None, robust: bool, seed: int) -> "ColumnWise":
    from gaussianize.selection import Gaussianizer
    from gaussianize.transforms import as_transform

    if name is None:
        return Gaussianizer(robust=robust, standardize=standardize is not False, seed=seed)
    model = as_transform(name.lower(), robust=robust)
    if robust and not hasattr(model, "robust"):
        raise InputError(f"--robust applies to box-cox and yeo-johnson, not to {model.name}.")
    if standardize is not None:
        model.standardize = standardize
    return model


def _columns_of_fit(
    model: "ColumnWise", table: "Table", columns: str | None, path: Path
) -> "pd.DataFrame":
    """The table's columns that the fit is for. The model is narrowed to them, in their spelling."""
    import numpy as np

    if not hasattr(model, "feature_names_in_"):
        raise InputError(f"{path} was fitted without column names.", "Fit it on a DataFrame.")
    fits = dict(zip(model.feature_names_in_, model.fits_, strict=True))
    if columns is None:
        matched = {table.resolve([name])[0]: fit for name, fit in fits.items()}
    else:
        wanted, _ = chosen_numbers(table, columns, measurements_only=False)
        matched = {own: fits[name] for name in fits for own in table.matches(name) if own in wanted}
        if absent := [name for name in wanted if name not in matched]:
            raise InputError(f"{path} has no fit for column {absent[0]!r}. It has: {list(fits)}.")
    model.fits_ = list(matched.values())
    model.feature_names_in_, model.n_features_in_ = np.array(list(matched), object), len(matched)
    return table.numbers(list(matched))


def _transformed(model: "ColumnWise", numbers: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(model.transform(numbers), index=numbers.index, columns=numbers.columns)


def _restored(model: "ColumnWise", numbers: "pd.DataFrame") -> "pd.DataFrame":
    restored = model.inverse_transform(numbers)
    for name, fit in zip(numbers, model.fits_, strict=True):
        restored[name] = _shortest(fit, restored[name].to_numpy(), numbers[name].to_numpy())
    return restored


def _shortest(fit: "ColumnFit", x: "Floats", z: "Floats") -> "Floats":
    """x with the fewest decimals that still maps to z: 41, rather than 40.99999999999999."""
    import numpy as np

    x, pending = x.copy(), np.flatnonzero(np.isfinite(x))
    for decimals in range(16):
        with np.errstate(all="ignore"):
            rounded = x[pending].round(decimals) + 0.0
        same = fit.forward(rounded) == z[pending]
        x[pending[same]] = rounded[same]
        pending = pending[~same]
    return x
