"""What `fewshot suggest`, `fewshot fit` and `fewshot predict` print and write."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fewshot.backbones.embedding import Pile
from fewshot.data.images import Images
from fewshot.data.spellings import NO_CLASS
from fewshot.data.texts import Texts, shortened
from fewshot.labelling.acquisition import Suggestion
from fewshot.labelling.predictions import Predictions
from fewshot.labelling.review import HeldOut
from gaussianize._user_io.errors import counted, some_of
from gaussianize._user_io.files import write_text
from gaussianize._user_io.printing import View, cell_text, csv_text


def suggestions_table(pile: Pile, suggestions: Sequence[Suggestion]) -> pd.DataFrame:
    """`label` is blank, for the user to fill. It is no guess, which would pass for an answer."""
    names, rows = pile.items, [each.row for each in suggestions]
    records = [(names[row], None, *rest) for row, *rest in suggestions]
    table = pd.DataFrame(records, columns=["item", "label", "guess", "probability", "reason"])
    if pile.texts:
        table.insert(1, _text_heading(pile.texts), [pile.texts.texts[row] for row in rows])
    return table.assign(probability=table["probability"].where(table["guess"].notna()))


def _text_heading(texts: Texts) -> str:
    is_taken = texts.column in ("", "item", "label", "guess", "probability", "reason")
    return "text" if is_taken else texts.column


def _items_cells(items: pd.Series, texts: pd.Series | None) -> dict[str, list[str]]:
    cells = {"item": [str(item) for item in items]}
    return cells if texts is None else cells | {"text": [*map(shortened, texts)]}


def suggestions_view(table: pd.DataFrame, texts: Texts | None) -> View:
    cells = _items_cells(table["item"], table[_text_heading(texts)] if texts else None)
    if table["guess"].notna().any():
        cells["guess"] = list(table["guess"].fillna(""))
        cells["probability"] = [cell_text(value, ".2f") for value in table["probability"]]
    return View(cells | {"reason": list(table["reason"])}, ["probability"], [])


def write_sheet(path: Path, table: pd.DataFrame, pile: Pile) -> None:
    """The suggestions and then the labels so far, so that one file serves for the next round."""
    names = pile.items
    given = [{"item": names[row], "label": label} for row, label in pile.labelled.items()]
    if texts := pile.texts:
        for record, row in zip(given, pile.labelled, strict=True):
            record[_text_heading(texts)] = texts.texts[row]
    rows = [*table.round(2).to_dict("records"), *given]
    write_text(path, csv_text(pd.DataFrame(rows, columns=table.columns)) + "\n")


def with_guessed(by_class: pd.DataFrame, predictions: Predictions) -> pd.DataFrame:
    """Add the classes that have only a name, and how many of the pile each class is given."""
    records = by_class.to_dict("records")
    blank = {"examples": 0, "accuracy": float("nan"), "confused_with": {}, "suspects": []}
    listed = {record["class"] for record in records}
    records += [{"class": name} | blank for name in predictions.classes if name not in listed]
    counts = Counter(name or NO_CLASS for name in predictions.labels[~predictions.is_given])
    return pd.DataFrame([record | {"guessed": counts[record["class"]]} for record in records])


def review_view(by_class: pd.DataFrame, held_out: HeldOut) -> View:
    rows = by_class.to_dict("records")
    cells = {
        "class": [row["class"] for row in rows],
        "examples": [str(row["examples"]) for row in rows],
        "recall": [_share_text(row, "recall") for row in rows],
        "precision": [_share_text(row, "precision") for row in rows],
        "confused with": [
            some_of((f"{name} ({count})" for name, count in row["confused_with"].items()), 3)
            for row in rows
        ],
    }
    if "guessed" in by_class:
        cells["guessed"] = [f"{row['guessed']:,}" for row in rows]
    if not by_class["examples"].any():
        del cells["recall"], cells["precision"], cells["confused with"]
    notes = [
        [
            f"Mislabelled? {_item_text(each['item'])} looks like "
            f"{each['looks_like']} ({each['probability']:.0%})."
            for each in row["suspects"]
        ]
        for row in rows
    ]
    remarks = []
    if judged := held_out.is_judged.sum():
        right = held_out.is_right.sum()
        how = f"{held_out.folds}-fold" if (held_out.folds or judged) < judged else "Leave-one-out"
        remarks.append(f"{how} accuracy: {right / judged:.1%} ({right:,} of {judged:,}).")
        remarks.append(
            "Recall and precision are in per cent, with 95% intervals. They hold for other items "
            "only if the examples are a random sample."
        )
    if held_out.by_distance:
        remarks.append(
            "Items go to the nearest class mean, since the lengths of these vectors matter. Their "
            "columns should be in comparable units."
        )
    if alone := int((by_class["accuracy"].isna() & (by_class["examples"] > 0)).sum()):
        remarks.append(f"No example can be left out of {counted(alone, 'class')} with only one.")
    return View(cells, ["examples", "recall", "precision", "guessed"], notes, remarks)


def _share_text(row: dict[str, float], name: str) -> str:
    if pd.isna(row.get(name)):
        return ""
    return f"{row[name]:.0f} ({row[f'{name}_low']:.0f}-{row[f'{name}_high']:.0f})"


def _item_text(item: str | int) -> str:
    return f"Row {item}" if isinstance(item, int) else item


def labels_view(table: pd.DataFrame) -> View:
    no_label = table["probability"].isna().map({True: "(rejected)", False: "(none of these)"})
    cells = _items_cells(table["item"], table.get("text")) | {
        "label": list(table["label"].fillna(no_label)),
        "probability": [cell_text(value, ".2f") for value in table["probability"]],
        "candidates": ["; ".join(each) for each in table["candidates"]],
    }
    if not (groups := table["group"].nunique()):
        return View(cells, ["probability"], [])
    cells["group"] = [cell_text(number) for number in table["group"]]
    remark = (
        f"Of a kind with no example? {counted(int(table['group'].count()), 'item')}, in "
        f"{counted(groups, 'group')}. Label one of each group, and fit again."
    )
    return View(cells, ["probability", "group"], [], [remark])


def write_labels(
    path: Path, table: pd.DataFrame, images: Images | None, coverage: float, seal: str
) -> None:
    if path.suffix.lower() == ".csv":
        write_text(path, csv_text(table) + "\n", seal=seal)
        return
    from fewshot.labelling.contact_sheet import contact_sheet

    write_text(path, contact_sheet(table, images, coverage), seal=seal)
