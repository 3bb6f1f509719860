from gaussianize.cli.inputs import AS_FOUND, OptionalFile, Output, Reading, Robust, chosen_numbers
from gaussianize.plumbing.commands import Seed, listed, names, tell
from gaussianize.plumbing.files import refuse_overwriting, whole_file


def report(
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
    """Write one HTML page with each column's plots, ranking, formula and warnings.

    Without FILE, the page is about the three samples of the Log-Tukey paper.

    Example: gaussianize report sales.csv -o sales.html

    Parameters
    ----------
    output
        The page to write.
    columns
        The columns to report on. By default, every numeric one.
    transforms
        The candidates. By default, all.
    seed
        Decides the held-out folds.
    """
    from gaussianize.comparison import numeric_columns, table_1_data
    from gaussianize.plumbing.printing import printable
    from gaussianize.report import render_report
    from gaussianize.tables.read import read_table
    from gaussianize.transforms import candidates_of

    refuse_overwriting(output, file)
    candidates = candidates_of(names(transforms), robust=robust)
    left_out: dict[str, str] = {}
    if file is None:
        title, data = "the paper's samples", numeric_columns(table_1_data(seed), listed(columns))
    else:
        table = read_table(file, reading)
        title = table.source if str(file) == "-" else printable(file.name)
        data, left_out = chosen_numbers(table, columns, measurements_only=False)
    with whole_file(output) as scratch:
        page = render_report(title, data, candidates, seed, left_out)
        scratch.write_text(page, encoding="utf-8")
    tell(f"Wrote {output}")
