from typing import TYPE_CHECKING

from gaussianize.cli.inputs import AS_FOUND, OptionalFile, Reading, Robust, chosen_numbers
from gaussianize.plumbing.commands import Format, Seed, listed, names, show

if TYPE_CHECKING:
    import pandas as pd

    from gaussianize.plumbing.printing import View


def compare(
    file: OptionalFile = None,
    /,
    *,
    columns: str | None = None,
    transforms: str | None = None,
    scores: str | None = None,
    robust: Robust = False,
    seed: Seed = 0,
    format: Format = "table",
    reading: Reading = AS_FOUND,
) -> None:
    """Measure how near to normal each transform brings each column.

    Without FILE, this prints Table 1 of the Log-Tukey paper.

    Example: gaussianize compare sales.csv --columns price,weight

    Parameters
    ----------
    columns
        The columns to compare. By default, every numeric one.
    transforms
        From none, log, tukey, inverse, log-tukey, box-cox, yeo-johnson, asinh, lambert-w,
        sinh-arcsinh and rank. By default all, or the paper's five without FILE.
    scores
        More scores, from shapiro-wilk, anderson-darling, lilliefors, skewness and kurtosis. The
        three tests come with their p-values.
    seed
        Decides the held-out folds, and the samples of Table 1.
    format
        How to print the table.
    """
    from gaussianize import comparison
    from gaussianize.tables.read import read_table

    data = None
    if file is not None:
        data, _ = chosen_numbers(read_table(file, reading), columns, measurements_only=False)
    more = names(scores) or []
    table = comparison.compare(
        data,
        columns=listed(columns) if data is None else None,
        transforms=names(transforms),
        scores=more,
        robust=robust,
        seed=seed,
    )
    show(table, _view(table, more, as_in_paper=file is None), format)


def _view(table: "pd.DataFrame", scores: list[str], *, as_in_paper: bool) -> "View":
    from gaussianize.comparison import explain_winners, lambda_text
    from gaussianize.plumbing.printing import View, cell_text
    from gaussianize.scores import TESTS

    def texts(field: str, spec: str) -> list[str]:
        return [cell_text(value, spec) for value in table[field]]

    raw = ".4f" if as_in_paper else ".4g"
    numbers = {field: texts(field, raw) for field in ("mean", "std", "wasserstein")}
    numbers |= {"scaled": texts("wasserstein_scaled", ".4f"), "held out": texts("held_out", ".4f")}
    remarks = [explain_winners(table)]
    if not as_in_paper:
        numbers["noise"] = texts("normal_noise", ".4f")
        numbers["lambda (95%)"] = [lambda_text(row) for row in table.to_dict("records")]
        remarks.append("19 in 20 truly normal samples of a column's size score below its noise.")
    if (table["unit"].dropna() != 1).any():
        remarks.append(
            "Yeo-Johnson and Log-Tukey are of the column over its median size, as `apply` fits "
            "them when it chooses. `apply --transform` takes the column as it is."
        )
    for score in scores:
        numbers[score] = texts(score, ".4g")
        if score in TESTS:
            numbers[f"{score} p"] = texts(f"{score}_p", ".2g")
    if set(scores) & set(TESTS):
        remarks.append(
            "The p-values ignore that a transform was fitted, which makes them too high."
        )
    cells = {
        "column": [str(name) for name in table["column"]],
        "transform": list(table["transform"]),
        **numbers,
        "chosen": ["yes" if chosen else "" for chosen in table["chosen"]],
    }
    return View(cells, list(numbers), [[note] if note else [] for note in table["note"]], remarks)
