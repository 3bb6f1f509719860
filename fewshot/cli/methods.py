from fewshot.catalogue import catalogue
from gaussianize.plumbing.commands import Format, show


def methods(*, format: Format = "table") -> None:
    """List the built-in methods, with their papers and options.

    Example: fewshot methods --format markdown

    Parameters
    ----------
    format
        How to print the table.
    """
    import pandas as pd

    from gaussianize.plumbing.printing import View

    records = catalogue()["methods"]
    table = pd.DataFrame(records)

    def ticks(trait: str) -> list[str]:
        return ["yes" if value else "no" for value in table[trait]]

    cells = {
        **{name: list(table[name]) for name in ("method", "paper")},
        "transductive": ticks("transductive"),
        "assumes balance": ticks("assumes_balance"),
        **{name: list(table[name]) for name in ("transform", "options")},
    }
    notes = [
        ["Needs --base."] * row["needs_base"]
        + [f"--val tunes: {row['tuned_on_val']}."] * bool(row["tuned_on_val"])
        for row in records
    ]
    show(table, View(cells, [], notes, ["Set an option with --set METHOD.OPTION=VALUE."]), format)
