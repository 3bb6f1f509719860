"""A whole data set, with all its splits, as one list of items."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewshot.data.feature_files import holds_features, load_features
from fewshot.data.features import Features
from fewshot.data.images import Images, find_splits, find_unlabelled
from fewshot.data.images.decoding import require_one_readable
from fewshot.data.images.listing import ROLES
from fewshot.data.items import Items, read_items
from fewshot.data.label_columns import NoLabelsError
from fewshot.data.spellings import require_single_labels, warn_of_spellings
from fewshot.data.splits import split_of, split_places, splits_by_row, splits_of_list
from fewshot.data.texts import Texts, holds_text_files, refuse_file_of_text
from gaussianize._user_io.errors import InputError, warn
from gaussianize._user_io.files import expanded

_ORDER = {"base": 0, "val": 1, "novel": 3}


@dataclass(frozen=True, eq=False)
class DataSet:
    items: Items
    splits: Sequence[str]
    """Each item's, or an empty name."""


class _Part(NamedTuple):
    items: Items
    splits: list[str]


def split_rank(split: str) -> int:
    """Training comes first, and testing last."""
    return _ORDER.get(ROLES.get(split.lower(), ""), 2)


def as_one_of(label: str, classes: Container[str]) -> str:
    """One blank cell makes pandas write a column's 2 as 2.0."""
    whole = label.removesuffix(".0")
    return whole if whole.removeprefix("-").isdecimal() and whole in classes else label


def read_data_set(
    sources: Sequence[str], text: str | None = None, labels: Path | None = None
) -> DataSet:
    """Of several sources, each is a split. An item need have no label."""
    parts = []
    for source in sources:
        own = _parts(source, text, labels)
        if len(sources) > 1:
            name = split_of(Path(source))
            is_plain = name and [split_of(Path(each)) for each in sources].count(name) == 1
            name = name if is_plain else source
            own = [_Part(items, [split or name for split in splits]) for items, splits in own]
        parts += own
    items = parts[0].items if len(parts) == 1 else _joined([part.items for part in parts], sources)
    if len(parts) > 1 or items.images:
        warn_of_spellings(sources[0], sorted({*items.labelled.values()}))
    require_single_labels(sources[0], items.labelled.values())
    return DataSet(items, [split for part in parts for split in part.splits])


def _parts(source: str, text: str | None, labels: Path | None) -> list[_Part]:
    path = expanded(source)
    if places := split_places(path, text):
        found = {split: _read(place, text, labels) for split, place in places.items()}
        return [_Part(items, [split] * len(items.names)) for split, items in found.items()]
    if text or labels or holds_text_files(path) or holds_features(path):
        items, by_row = _read(path, text, labels), splits_by_row(path, text)
        return [_Part(items, [by_row.get(name, "") for name in items.names])]
    try:
        layout = splits_of_list(path) or find_splits(source)
    except NoLabelsError:
        refuse_file_of_text(path)
        layout = {"": find_unlabelled(path)}
    except InputError:
        refuse_file_of_text(path)
        raise
    if not layout:
        raise InputError(f"{source} holds no images.", "Check the path.")
    parts = [_Part(_readable(images), [split] * images.count) for split, images in layout.items()]
    return sorted(parts, key=lambda part: split_rank(part.splits[0]))


def _readable(images: Images) -> Items:
    """A reader would skip an image whose label is None."""
    require_one_readable(images)
    return Items.of_images(
        Images(
            images.name,
            [label or "" for label in images.labels],
            lambda: (photo._replace(label=photo.label or "") for photo in images.items()),
        )
    )


def _read(path: Path, text: str | None, labels: Path | None) -> Items:
    if not (text or labels) and holds_features(path):
        features = load_features(path)
        if features.labels is None:
            return Items(features, {})
        return Items(features, dict(enumerate(map(str, features.labels.tolist()))))
    try:
        return read_items(path, labels, own_labels=not labels, text=text)
    except NoLabelsError as error:
        warn(error.cause, error.remedy)
        return read_items(path, text=text)


def _joined(parts: list[Items], sources: Sequence[str]) -> Items:
    contents, name = [part.content for part in parts], ", ".join(sources)
    if len({*map(type, contents)}) > 1:
        raise InputError(f"{name} are not of one kind.", "Give photos, text or features alone.")
    if photos := [own for own in contents if isinstance(own, Images)]:
        labels = [label for own in photos for label in own.labels]
        return Items.of_images(Images(name, labels, lambda: chain(*(p.items() for p in photos))))
    names = [
        f"{part.content.name}, row {item}" if item.isdecimal() else item
        for part in parts
        for item in part.names
    ]
    given = [part.labelled.get(row, "") for part in parts for row in range(len(part.names))]
    spelled = {*given}
    labels = [as_one_of(label, spelled) for label in given]
    if texts := [own for own in contents if isinstance(own, Texts)]:
        every = [text for own in texts for text in own.texts]
        joined = replace(texts[0], name=name, item_names=names, texts=every, table=None)
        return Items.of_texts(replace(joined, labels=[label or "" for label in labels]))
    first, *others = sets = [own for own in contents if isinstance(own, Features)]
    for other in others:
        other.require_width_of(first)
        if difference := first.provenance.difference(other.provenance):
            raise InputError(
                f"{first.name} and {other.name} come from different {difference}.",
                "Extract both in the same way.",
            )
    rows = np.concatenate([own.features for own in sets])
    features = Features(rows, name=name, provenance=first.provenance, item_names=names)
    return Items(features, {row: label for row, label in enumerate(labels) if label})
