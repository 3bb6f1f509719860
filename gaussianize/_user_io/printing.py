"""Printing a table of results in each output format, with users' text escaped."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

if TYPE_CHECKING:  # A view alone is printed without waiting for pandas.
    import pandas as pd

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"Δ": r"$\Delta$", "†": r"\dag{}"}
    # After the \\ that ends a row, these two would be taken for its arguments.
    | {"[": "{[}", "*": "{*}"}
)


@dataclass(frozen=True)
class View:
    """A table formatted for people: cells as text, and each row's `notes` as footnotes."""

    cells: Mapping[str, Sequence[str]]
    numeric: Sequence[str]
    notes: Sequence[Sequence[str]]
    remarks: Sequence[str] = field(default=())


def render(records: "pd.DataFrame", view: View, style: str) -> str:
    """Format `records` at full precision for JSON and CSV, and `view` for the other styles."""
    if style == "json":
        rows = records.astype(object).where(records.notna(), None).to_dict("records")
        return json.dumps(rows, indent=2, allow_nan=False)
    if style == "csv":
        return csv_text(records)
    return laid_out(view, style)


def csv_text(records: "pd.DataFrame") -> str:
    return str(records.map(inert).to_csv(index=False, lineterminator="\n")).rstrip("\n")


def footnoted(view: View) -> tuple[dict[str, Sequence[str]], list[str]]:
    """The cells, with a column of note numbers, and the lines that go below them."""
    footnotes = list(dict.fromkeys(note for notes in view.notes for note in notes))
    numbers = {note: str(number) for number, note in enumerate(footnotes, 1)}
    cells = dict(view.cells)
    if footnotes:
        cells["note"] = [",".join(numbers[note] for note in notes) for notes in view.notes]
    return cells, [*(f"({numbers[n]}) {n}" for n in footnotes), *filter(None, view.remarks)]


def escaped(text: str, style: str) -> str:
    return _STYLES[style][0](printable(text))


def laid_out(view: View, style: str) -> str:
    (cells, below), lay_out = footnoted(view), _STYLES[style][1]
    columns = [[escaped(text, style) for text in (name, *cells[name])] for name in cells]
    right = [name in view.numeric for name in cells]
    padded = [_padded(column, flush) for column, flush in zip(columns, right, strict=True)]
    lines = lay_out([list(row) for row in zip(*padded, strict=True)], right)
    below = [escaped(text, style) for text in below]
    if style == "table" and below:
        below = ["\n".join(textwrap.fill(text, 100, break_on_hyphens=False) for text in below)]
    return "\n\n".join(["\n".join(lines), *below])


def cell_text(value: Any, spec: str = "") -> str:
    import pandas as pd

    return "" if pd.isna(value) else format(value, spec or ",")


def printable(text: str) -> str:
    """Escape line breaks and terminal control codes."""
    if text.isprintable():
        return text
    return "".join(
        repr(sign)[1:-1] if unicodedata.category(sign) in ("Cc", "Cs") else sign for sign in text
    )


def inert(value: Any) -> Any:
    """A value as a CSV cell, escaped so that a spreadsheet does not run it as a formula."""
    if isinstance(value, dict | list):
        is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
        value = "; ".join(value) if is_names else json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    is_plain = not is_formula or re.fullmatch(r"-[0-9]+(\.[0-9]+)?", value)
    return value if is_plain else f"'{value}"


def _padded(column: list[str], right: bool) -> list[str]:
    width = max(3, *map(cell_len, column))
    gaps = [" " * (width - cell_len(text)) for text in column]
    return [gap + text if right else text + gap for gap, text in zip(gaps, column, strict=True)]


def _plain(rows: list[list[str]], right: list[bool]) -> list[str]:
    rule = ["-" * cell_len(name) for name in rows[0]]
    return ["  ".join(row).rstrip() for row in [rows[0], rule, *rows[1:]]]


def _markdown(rows: list[list[str]], right: list[bool]) -> list[str]:
    rule = [
        "-" * (cell_len(name) - 1) + (":" if flush else "-")
        for name, flush in zip(rows[0], right, strict=True)
    ]
    return [f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]]]


def _latex(rows: list[list[str]], right: list[bool]) -> list[str]:
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    alignment = "".join("r" if flush else "l" for flush in right)
    start = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
    return [*start, *body, r"\bottomrule", r"\end{tabular}"]


def _escape_markdown(text: str) -> str:
    text = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


_LayOut = Callable[[list[list[str]], list[bool]], list[str]]
_STYLES: dict[str, tuple[Callable[[str], str], _LayOut]] = {
    "table": (str, _plain),
    "markdown": (_escape_markdown, _markdown),
    "latex": (lambda text: text.translate(_LATEX), _latex),
}
