"""Saved results as files: Markdown, LaTeX, CSV and figures for each grid, and one HTML page."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from fewshot.experiments.results import GridResults
from fewshot.reporting.figures import grid_figure
from fewshot.reporting.grid_tables import Captioned, grid_tables
from gaussianize.plumbing.figures import save_figure
from gaussianize.plumbing.files import write_text
from gaussianize.plumbing.pages import render_page
from gaussianize.plumbing.printing import csv_text, escaped, footnoted, laid_out
from gaussianize.plumbing.progress import track

PAGE = "index.html"
_CSV_FIELDS = [
    *["features", "method", "variant", "options", "transform", "ways", "shots", "queries", "seed"],
    *["episodes", "accuracy", "ci95", "class_accuracy", "seconds", "difference", "difference_ci95"],
    *[
        "p_holm",
        "verdict",
        "distance_pooled",
        "distance_within",
        "status",
        "note",
        "tuning_seconds",
    ],
]


def write_report(title: str, grids: Sequence[GridResults], folder: Path) -> None:
    sections = []
    for grid in track(grids, "Drawing", len(grids)):
        tables, figure, stem = grid_tables(grid), grid_figure(grid), folder / grid.name
        picture = None
        if figure:
            for suffix in (".png", ".pdf"):
                save_figure(figure, stem.with_suffix(suffix))
            picture = b64encode(stem.with_suffix(".png").read_bytes()).decode()
        image = f"{grid.name}.png" if figure else None
        write_text(stem.with_suffix(".md"), markdown(grid.title, tables, image))
        write_text(stem.with_suffix(".tex"), _latex(grid.title, tables))
        rows = grid.rows.filter(_CSV_FIELDS).dropna(axis="columns", how="all")
        write_text(stem.with_suffix(".csv"), csv_text(rows.round(4)) + "\n")
        shown = [(caption, view, view and footnoted(view)) for caption, view in tables]
        sections.append({"title": grid.title, "picture": picture, "tables": shown})
    write_text(
        folder / PAGE, render_page("fewshot", "results.html", title=title, sections=sections)
    )


def markdown(title: str, tables: Sequence[Captioned], image: str | None) -> str:
    parts = [
        f"# {escaped(title, 'markdown')}",
        *[f"![The tables below, drawn]({image})"] * bool(image),
    ]
    for caption, view in tables:
        caption = escaped(caption, "markdown")
        parts += [f"## {caption}", laid_out(view, "markdown")] if view else [f"- {caption}"]
    return "\n\n".join(parts) + "\n"


def _latex(title: str, tables: Sequence[Captioned]) -> str:
    """To \\input into a document that loads booktabs."""
    parts = []
    for caption, view in tables:
        heading = escaped(f"{title}. {caption}.", "latex")
        if view is None:
            parts.append(heading)
        else:
            start = "\\begin{table}[htbp]\n\\footnotesize\n" + f"\\caption{{{heading}}}"
            parts.append("\n".join([start, laid_out(view, "latex"), "\\end{table}"]))
    return "\n\n".join(parts) + "\n"
