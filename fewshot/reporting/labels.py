"""What `fewshot fit` and `fewshot predict` print and write."""

from pathlib import Path

import pandas as pd

from fewshot.data.images import Images
from fewshot.labelling.review import Review
from fewshot.reporting.contact_sheet import contact_sheet
from gaussianize.plumbing.errors import InputError, counted, some_of
from gaussianize.plumbing.files import write_text
from gaussianize.plumbing.printing import View, cell_text, csv_text


def review_view(review: Review) -> View:
    rows = review.classes.to_dict("records")
    cells = {
        "class": [row["class"] for row in rows],
        "examples": [str(row["examples"]) for row in rows],
        "accuracy": [cell_text(row["accuracy"], ".0f") for row in rows],
        "confused with": [
            some_of((f"{name} ({count})" for name, count in row["confused_with"].items()), 3)
            for row in rows
        ],
    }
    notes = [
        [
            f"Mislabelled? {'Row ' * isinstance(each['item'], int)}{each['item']} looks like "
            f"{each['looks_like']} ({each['probability']:.0%})."
            for each in row["suspects"]
        ]
        for row in rows
    ]
    remarks = []
    if review.judged:
        how = f"{review.folds}-fold" if review.folds else "Leave-one-out"
        share = review.right / review.judged
        remarks.append(f"{how} accuracy: {share:.1%} ({review.right:,} of {review.judged:,}).")
    if review.copies:
        remarks.append(
            f"Near copies of another example: {review.copies:,}. Each is left out with that "
            "example, and they count as one."
        )
    if review.by_distance:
        remarks.append(
            "Items go to the nearest class mean, since the lengths of these vectors matter. Their "
            "columns should be in comparable units."
        )
    if alone := int(review.classes["accuracy"].isna().sum()):
        remarks.append(f"No example can be left out of {counted(alone, 'class')} with only one.")
    return View(cells, ["examples", "accuracy"], notes, remarks)


def labels_view(table: pd.DataFrame) -> View:
    cells = {
        "item": [str(item) for item in table["item"]],
        "label": list(table["label"].fillna("(rejected)")),
        "probability": [cell_text(value, ".2f") for value in table["probability"]],
        "candidates": ["; ".join(each) for each in table["candidates"]],
    }
    return View(cells, ["probability"], [])


def require_label_file(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".html", ".htm"):
        raise InputError(f"Cannot write labels to {path}.", "End its name in .csv or .html.")


def write_labels(path: Path, table: pd.DataFrame, images: Images | None, coverage: float) -> None:
    is_csv = path.suffix.lower() == ".csv"
    write_text(path, csv_text(table) + "\n" if is_csv else contact_sheet(table, images, coverage))
