from typing import TYPE_CHECKING

from gaussianize.cli.inputs import AS_FOUND, OptionalFile, Output, Reading, Robust, chosen_numbers
from gaussianize.plumbing.commands import Seed, listed, names, tell
from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.files import refuse_overwriting

if TYPE_CHECKING:
    from gaussianize.samples import Floats
    from gaussianize.transforms.base import Transform

_MOST_ROWS = 60


def plot(
    file: OptionalFile = None,
    /,
    *,
    output: Output,
    columns: str | None = None,
    transforms: str | None = None,
    robust: Robust = False,
    seed: Seed = 0,
    reading: Reading = AS_FOUND,
) -> None:
    """Draw transformed columns over their matched normals, with Q-Q plots.

    Without FILE, this draws Figures 1 and 2 of the Log-Tukey paper.

    Example: gaussianize plot sales.csv --columns price --transforms none,log -o price.png

    Parameters
    ----------
    output
        The figure: .png, .pdf, .svg or .jpg.
    columns
        The columns to draw. By default, every one that holds measurements.
    transforms
        The transforms to draw. By default, the one chosen for each column.
    seed
        Decides the held-out folds, and the paper's samples.
    """
    import numpy as np

    from gaussianize import plots
    from gaussianize.comparison import numeric_columns, table_1_data
    from gaussianize.plumbing.figures import figure_format, save_figure
    from gaussianize.plumbing.printing import printable
    from gaussianize.plumbing.progress import track
    from gaussianize.samples import present
    from gaussianize.tables.read import read_table
    from gaussianize.transforms import candidates_of

    figure_format(output)
    refuse_overwriting(output, file)
    if file is None:
        data = numeric_columns(table_1_data(seed), listed(columns) or ["exponential"])
        transforms = transforms or "tukey,log-tukey"
    else:
        data, _ = chosen_numbers(read_table(file, reading), columns, measurements_only=True)
    candidates = candidates_of(names(transforms), robust=robust)
    groups = [{name: each} for name, each in candidates.items()] if transforms else [candidates]
    if (rows := data.shape[1] * len(groups)) > _MOST_ROWS:
        raise InputError(
            f"That is {rows} rows of plots, and a figure holds {_MOST_ROWS}.",
            "Pick some with --columns, or use `gaussianize report`.",
        )

    samples, failures = [], []
    for name, column in track(data.items(), "Transforming columns", data.shape[1]):
        ordered = np.sort(present(column.to_numpy()))
        for group in groups:
            try:
                label, values = _transformed(ordered, group, seed, unit_free=file is not None)
                samples.append((f"{printable(name)}: {label}", values))
            except InputError as error:
                failures.append(f"Cannot draw column {name!r}: {error.cause}")
    if not samples:
        raise InputError(failures[0], "Choose other --columns or --transforms.")
    for failure in failures:
        tell(failure)
    save_figure(plots.panels(samples), output)
    tell(f"Wrote {output}")


def _transformed(
    ordered: "Floats", candidates: "dict[str, Transform]", seed: int, *, unit_free: bool
) -> tuple[str, "Floats"]:
    """A chosen transform as `apply` would write it; a named one as its row of `compare` has it."""
    from gaussianize.samples import obstacle
    from gaussianize.selection import choose
    from gaussianize.transforms.base import NotApplicableError, fit_column, textbook

    if not len(ordered) or ordered[0] == ordered[-1]:
        raise InputError(f"{obstacle(ordered)}.")
    if len(candidates) > 1 and (fit := choose(ordered, candidates, seed).fit):
        return fit.transform, fit.forward(ordered)
    fit = fit_column(next(iter(candidates.values())), ordered, unit_free=unit_free)
    label = fit.transform if fit.unit == 1 else f"{fit.transform} of x / {fit.unit:.6g}"
    try:
        return label, textbook(fit).forward(ordered)
    except NotApplicableError:
        return f"{label}, standardised", fit.forward(ordered)
