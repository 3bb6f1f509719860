from typing import TYPE_CHECKING

from gaussianize.cli.inputs import AS_FOUND, OptionalFile, Output, Reading, Robust, chosen_numbers
from gaussianize.cli.running import Seed, listed, names, tell
from gaussianize.errors import InputError
from gaussianize.files import refuse_overwriting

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
    from gaussianize.progress import track
    from gaussianize.samples import present
    from gaussianize.tables.read import read_table
    from gaussianize.tables.render import printable
    from gaussianize.transforms import named_transforms

    plots.figure_format(output)
    refuse_overwriting(output, file)
    if file is None:
        data = numeric_columns(table_1_data(seed), listed(columns) or ["exponential"])
        transforms = transforms or "tukey,log-tukey"
    else:
        data, _ = chosen_numbers(read_table(file, reading), columns, measurements_only=True)
    candidates = named_transforms(names(transforms), robust=robust)
    groups = [[candidate] for candidate in candidates] if transforms else [candidates]
    if (rows := data.shape[1] * len(groups)) > _MOST_ROWS:
        raise InputError(
            f"That is {rows} rows of plots, and a figure holds {_MOST_ROWS}. Pick some with "
            "--columns, or use `gaussianize report`."
        )

    samples, failures = [], []
    for name, column in track(data.items(), "Transforming columns", data.shape[1]):
        ordered = np.sort(present(column.to_numpy()))
        for group in groups:
            try:
                label, values = _transformed(ordered, group, seed)
                samples.append((f"{printable(name)}: {label}", values))
            except InputError as error:
                failures.append(f"Cannot draw column {name!r}: {error}.")
    if not samples:
        raise InputError(f"{failures[0]} Choose other --columns or --transforms.")
    for failure in failures:
        tell(failure)
    plots.save_figure(plots.panels(samples), output)
    tell(f"Wrote {output}")


def _transformed(
    ordered: "Floats", candidates: "list[Transform]", seed: int
) -> tuple[str, "Floats"]:
    """One named transform is drawn by its raw formula; a chosen one, as `apply` would write it."""
    from contextlib import suppress

    from gaussianize.obstacles import hopeless
    from gaussianize.selection import choose, fit_in_own_unit, require_domain
    from gaussianize.transforms.base import unstandardized

    if not len(ordered) or ordered[0] == ordered[-1]:
        raise InputError(hopeless(ordered))
    transform = candidates[0]
    if len(candidates) > 1:
        fit = fit_in_own_unit(choose(ordered, candidates, seed).transform or transform, ordered)
        return fit.transform, fit.forward(ordered)
    try:
        require_domain(transform, ordered)
    except InputError as error:
        raise InputError(f"{transform.name} {error}") from None
    fit = transform._fit_standardized(ordered)
    with suppress(InputError):
        return fit.transform, unstandardized(fit).forward(ordered)
    return f"{fit.transform}, standardised", fit.forward(ordered)
