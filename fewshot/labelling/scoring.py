"""How a model's labels compare with those that the items came with."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from rich.cells import cell_len

from fewshot.data.class_names import name_key
from fewshot.data.data_sets import as_one_of, read_data_set
from fewshot.data.items import Items, read_items, with_photo_labels
from fewshot.data.spellings import require_single_labels
from fewshot.data.texts import label_column, labels_in, read_text_column
from fewshot.labelling.evidence import pairs_text
from fewshot.labelling.predictions import PROBABILITY_OF
from fewshot.labelling.review import share_interval
from gaussianize._user_io.errors import InputError, counted, some_of
from gaussianize._user_io.printing import View

_NO_LABEL = "(no label)"
_WIDTH, _MOST_COLUMNS = 100, 20


def true_labels(
    source: Path,
    bare: Items,
    split: str | None,
    text: str | None,
    labels: Path | None,
    classes: Sequence[str],
) -> dict[str, str]:
    """By the items' names. Folders may mean anything, so some label must be one of the classes.

    `bare` is the source as it was read without its labels.
    """
    try:
        with warnings.catch_warnings(action=None if labels else "ignore"):
            items = _with_labels(source, bare, split, text, labels)
            require_single_labels(labels or source, items.labelled.values())
    except InputError:
        if labels:
            raise
        return {}
    spelled = {spell(name): name for spell in (name_key, str) for name in classes}
    own = {
        label: spelled.get(label) or spelled.get(name_key(label)) or as_one_of(label, classes)
        for label in set(items.labelled.values())
    }
    if set(classes).isdisjoint(own.values()):
        if labels:
            raise InputError(
                f"No label in {labels} is a class of the model.", f"It knows {some_of(classes)}."
            )
        return {}
    names = items.names
    return {names[row]: own[label] for row, label in items.labelled.items()}


def _with_labels(
    source: Path, bare: Items, split: str | None, text: str | None, labels: Path | None
) -> Items:
    if bare.images and labels:
        return with_photo_labels(bare.images, labels, source)
    if bare.images:
        dropped = enumerate(bare.images.dropped_labels())
        return replace(bare, labelled={row: label for row, label in dropped if label})
    if bare.texts and (table := bare.texts.table) and text and not labels:
        if any(labels_in(table, name).has_guesses for name in table.matches("label")):
            return bare  # Labels that we wrote would only agree with themselves.
        if source.is_file() and not split:
            return Items.of_texts(read_text_column(table, text, label_column(table, text)))
    if split:
        return read_items(source, labels, own_labels=not labels, split=split, text=text)
    return read_data_set([str(source)], text, labels).items


def with_extra_columns(view: View, table: pd.DataFrame) -> View:
    """The view of the labels, with any classes' probabilities, true labels and copies."""
    numbers = [name for name in table if name.startswith(PROBABILITY_OF)]
    cells = {name: [f"{value:.2f}" for value in table[name]] for name in numbers}
    for name in table.columns.intersection(["true_label", "copy_of"]):
        if table[name].notna().any():
            cells[name.replace("_", " ")] = [*table[name].fillna("")]
    return replace(view, cells={**view.cells, **cells}, numeric=[*view.numeric, *numbers])


def score_view(table: pd.DataFrame, classes: Sequence[str], unread: int) -> View:
    """The confusion matrix of `true_label` and `label`, with the accuracy and the copies."""
    scored = table[table["true_label"].notna()]
    truth, guessed = scored["true_label"], scored["label"].fillna(_NO_LABEL)
    is_known, is_right = truth.isin(classes), truth == guessed
    known = [name for name in sorted(classes) if name in {*truth, *guessed}]
    matrix = pd.crosstab(truth, guessed).reindex(
        index=[*known, *sorted({*truth[~is_known]})],
        columns=known + [_NO_LABEL] * (_NO_LABEL in {*guessed}),
        fill_value=0,
    )
    remarks = [f"Accuracy: {_accuracy(is_right[is_known])}."]
    if others := int((~is_known).sum()):
        remarks[0] += f" That leaves out {counted(others, 'item')} of classes that the model lacks."
    if len(copies := table[table["copy_of"].notna()]):
        pairs = [*zip(copies["item"], copies["copy_of"], strict=True)]
        remarks.append(f"Copies of the model's examples: {len(pairs):,} ({pairs_text(pairs)}).")
        if (is_new := is_known & scored["copy_of"].isna()).any():
            remarks.append(f"Accuracy without the copies: {_accuracy(is_right[is_new])}.")
    else:
        remarks.append("No item was found to be a copy of an example.")
    if unread:
        remarks.append(
            f"Only the features of {counted(unread, 'example')} were at hand, which show just "
            "the closest copies."
        )
    cells = _matrix_cells(matrix, len(known))
    return View(cells, [name for name in [*cells][1:] if name != "labelled as"], [], remarks)


def _accuracy(is_right: pd.Series) -> str:
    right, count = int(is_right.sum()), len(is_right)
    low, high = share_interval(right, count)
    return f"{right / count:.1%} ({right:,} of {count:,}; 95% interval {low:.1%} to {high:.1%})"


def _matrix_cells(matrix: pd.DataFrame, known: int) -> dict[str, list[str]]:
    """Names that are too long give way to numbers, and too many columns to a list."""
    heading, names, columns = "true \\ predicted", [*matrix.index], [*matrix.columns]
    if len(columns) > _MOST_COLUMNS:
        rows = (
            own[own > 0].sort_values(ascending=False, kind="stable") for _, own in matrix.iterrows()
        )
        counts = [", ".join(f"{name} ({count:,})" for name, count in own.items()) for own in rows]
        return {"true class": names, "labelled as": counts}
    if max(map(cell_len, names)) + sum(cell_len(name) + 2 for name in columns) > _WIDTH:
        columns[:known] = map(str, range(1, known + 1))
        names[:known] = (f"{at:>2} {name}" for at, name in enumerate(names[:known], 1))
    counts_of = zip(columns, matrix.to_numpy().T, strict=True)
    return {heading: names} | {name: [f"{count:,}" for count in own] for name, own in counts_of}
