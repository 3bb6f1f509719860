"""The tables of `fewshot eval` and `fewshot methods`, as people read them."""

import pandas as pd

from fewshot.evaluation.contenders import gather_contenders
from fewshot.methods import METHODS
from gaussianize.plumbing.printing import View, cell_text


def accuracy_view(table: pd.DataFrame) -> View:
    rows = table.to_dict("records")
    cells = {
        "method": [with_detail(row["method"], row["options"]) for row in rows],
        "transform": [with_detail(row["transform"], row["transform_chosen_by"]) for row in rows],
        **{
            name: [str(row[name]) for row in rows]
            for name in ("ways", "shots", "queries", "episodes")
        },
        "accuracy": [interval_text(row["accuracy"], row["ci95"], ".2f") for row in rows],
    }
    if not table["queries"].str.isdigit().all():
        cells["per class"] = [cell_text(row["class_accuracy"], ".2f") for row in rows]
    remarks = ["Accuracy is in per cent, with its 95% interval over the episodes."]
    if "baseline" in table:
        cells["difference"] = [
            interval_text(r["difference"], r["difference_ci95"], "+.2f") for r in rows
        ]
        cells["verdict"] = list(table["verdict"].fillna(""))
        remarks.append(
            f"Differences are from {rows[0]['baseline']} on the same episodes. Verdicts are paired "
            "t-tests at 5%, with Holm's correction over the table."
        )
    cells["seconds"] = [f"{row['seconds']:.2f}" for row in rows]

    notes = [row["note"].splitlines() for row in rows]
    common = [note for note in notes[0] if all(note in each for each in notes)]
    own = [[note for note in each if note not in common] for each in notes]
    numeric = [name for name in cells if name not in ("method", "transform", "verdict")]
    return View(cells, numeric, own, [*common, *remarks])


def with_detail(name: str, detail: object) -> str:
    return f"{name} ({detail})" if isinstance(detail, str) and detail else name


def interval_text(mean: float, half_width: float, spec: str) -> str:
    return cell_text(mean, spec) + ("" if pd.isna(half_width) else f" ± {half_width:.2f}")


def methods_table() -> tuple[pd.DataFrame, View]:
    records = [
        {
            "method": each.name,
            **{trait: each.trait(trait) for trait in ("paper", "transductive", "assumes_balance")},
            **{trait: each.trait(trait) for trait in ("needs_base", "transform")},
            "options": " ".join(
                f"{name}={_typed(value)}" for name, value in each.options().items()
            ),
            "tuned_on_val": " ".join(sorted(each.variants()[0].pinned)),
        }
        for each in gather_contenders(list(METHODS), {})
    ]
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
    return table, View(cells, [], notes, ["Set an option with --set METHOD.OPTION=VALUE."])


def _typed(value: object) -> str:
    """As `--set` takes it."""
    return "null" if value is None else str(value).lower()
