"""One self-contained HTML page on what each column needs."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from gaussianize.obstacles import hopeless
from gaussianize.pages import render_page
from gaussianize.plots import panels
from gaussianize.progress import track
from gaussianize.samples import present
from gaussianize.scores import wasserstein_to_normal
from gaussianize.selection import fit_in_own_unit
from gaussianize.transforms import named_transforms


def render_report(
    title: str,
    data: pd.DataFrame,
    comparison: pd.DataFrame,
    left_out: Mapping[str, str],
    *,
    robust: bool = False,
) -> str:
    """The page for `data` and its table from `compare`; `left_out` gives other columns' reasons."""
    by_column = comparison.groupby("column", sort=False)
    sections = [
        _section(data[name], rows, robust)
        for name, rows in track(by_column, "Drawing columns", len(by_column))
    ]
    return render_page(
        "gaussianize", "report.html", title=title, sections=sections, left_out=left_out
    )


def _section(column: pd.Series, rows: pd.DataFrame, robust: bool) -> dict[str, Any]:
    ordered = np.sort(present(column.to_numpy()))
    ranking = rows.sort_values("held_out", kind="stable").to_dict("records")
    chosen = next((row for row in ranking if row["chosen"]), None)
    section = {
        "name": column.name,
        "size": len(ordered),
        "missing": len(column) - len(ordered),
        "ranking": ranking,
        "chosen": chosen,
        "warning": hopeless(ordered) or ("" if chosen else "none of the candidates applies"),
        "picture": None,
    }
    if chosen is None or not len(ordered) or ordered[0] == ordered[-1]:
        return section
    (transform,) = named_transforms([chosen["transform"]], robust=robust)
    fit = fit_in_own_unit(transform, ordered)
    # The column's name stays out of the picture: the browser has fonts for every script.
    samples = [("Before", ordered), (f"After {fit.transform}", fit.forward(ordered))]
    picture = BytesIO()
    panels(samples).savefig(picture, format="png", dpi=100)
    return section | {
        "formula": fit.formula(),
        "before": wasserstein_to_normal(ordered, scaled=True),
        "after": wasserstein_to_normal(samples[1][1], scaled=True),
        "picture": b64encode(picture.getvalue()).decode(),
    }
