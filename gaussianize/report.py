"""One self-contained HTML page on what each column needs."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from gaussianize.comparison import ComparedColumn, compare_columns, lambda_text
from gaussianize.plots import panels
from gaussianize.plumbing.pages import render_page
from gaussianize.samples import obstacle
from gaussianize.scores import normal_noise, wasserstein_to_normal
from gaussianize.transforms.base import Transform


def render_report(
    title: str,
    data: pd.DataFrame,
    candidates: Mapping[str, Transform],
    seed: int,
    left_out: Mapping[str, str],
) -> str:
    """The page for the columns of `data`; `left_out` gives other columns' reasons."""
    sections = [_section(each, len(data)) for each in compare_columns(data, candidates, seed)]
    return render_page(
        "gaussianize",
        "report.html",
        title=title,
        sections=sections,
        left_out=left_out,
        lambda_text=lambda_text,
    )


def _section(column: ComparedColumn, length: int) -> dict[str, Any]:
    ordered, fit = column.ordered, column.choice.fit
    section = {
        "name": column.name,
        "size": len(ordered),
        "missing": length - len(ordered),
        "ranking": sorted(column.rows, key=lambda row: row.get("held_out") or np.inf),
        "chosen": column.choice.winner,
        "warning": fit.note if fit else obstacle(ordered) or "none of the candidates applies",
        "picture": None,
    }
    if fit is None or not fit.lowest < fit.highest:
        return section
    z = fit.forward(ordered)
    picture = BytesIO()
    # The column's name stays out of the picture: the browser has fonts for every script.
    figure = panels([("Before", ordered), (f"After {fit.transform}", z)])
    figure.savefig(picture, format="png", dpi=100)
    return section | {
        "formula": fit.formula(),
        "bounds": [bound for bound in fit.bounds if np.isfinite(bound)],
        "before": wasserstein_to_normal(ordered, scaled=True),
        "after": wasserstein_to_normal(z, scaled=True),
        "noise": normal_noise(len(ordered)),
        "picture": b64encode(picture.getvalue()).decode(),
    }
