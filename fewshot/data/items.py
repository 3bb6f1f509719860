"""The one reader from any source to `Items`. Only this module decides what a source holds."""

import os
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from fewshot.data.class_names import name_key
from fewshot.data.feature_files import holds_features, load_features, load_unlabelled
from fewshot.data.features import Features
from fewshot.data.images import Images, Item, find_images, find_splits, find_unlabelled
from fewshot.data.images.decoding import require_one_readable
from fewshot.data.images.lists import is_list, listed_labels, read_csv_list
from fewshot.data.images.splitting import pick_listed, pick_split, split_called
from fewshot.data.images.twins import warn_of_duplicate_rows
from fewshot.data.label_columns import NoLabelsError
from fewshot.data.label_studio import holds_tasks, tasks_table
from fewshot.data.spellings import require_single_labels, warn_of_spellings
from fewshot.data.splits import split_places, splits_by_row, splits_of_list
from fewshot.data.texts import (
    TEXT_SUFFIXES,
    Texts,
    digest_of,
    holds_text_files,
    label_column,
    read_table_with,
    read_text_column,
    read_text_files,
    refuse_file_of_text,
)
from gaussianize._user_io.errors import InputError, Remedy, counted, warn

_Key = TypeVar("_Key", str, int)


@dataclass(frozen=True, eq=False)
class Items:
    """What a source holds, before any backbone is loaded."""

    content: Features | Images | Texts
    labelled: dict[int, str]
    """The label of each row that has one."""
    outside: frozenset[str] = frozenset()
    """The names of the labelled items that are not in the source. They are the last rows."""

    @classmethod
    def of_images(cls, images: Images, outside: Iterable[str] = ()) -> "Items":
        labelled = {row: label for row, label in enumerate(images.labels) if label}
        return cls(images, labelled, frozenset(outside))

    @classmethod
    def of_texts(cls, texts: Texts, outside: Iterable[str] = ()) -> "Items":
        labelled = {row: label for row, label in enumerate(texts.labels) if label}
        return cls(texts, labelled, frozenset(outside))

    @property
    def texts(self) -> Texts | None:
        return self.content if isinstance(self.content, Texts) else None

    @property
    def images(self) -> Images | None:
        return self.content if isinstance(self.content, Images) else None

    def photos(self) -> Iterator[Item]:
        """Each photo's name, label and content. A feature file has none."""
        return self.images.items() if self.images else iter(())

    @property
    def are_files(self) -> bool:
        """False for a feature file, a table, and images that are packed in shards or arrays."""
        if self.texts:
            return not self.texts.table
        first = next(self.photos(), None)
        return first is not None and isinstance(first.content, Path)

    @property
    def names(self) -> Sequence[str]:
        """Each item's path, or the number of its row."""
        if isinstance(self.content, Images):
            return [photo.name for photo in self.photos()]
        if isinstance(self.content, Texts):
            return self.content.item_names
        return self.content.item_names or [*map(str, range(len(self.content.features)))]

    def take(self, rows: list[int]) -> "Items":
        content = self.content
        if isinstance(content, Images):
            return Items.of_images(photos_at(content, rows))
        if isinstance(content, Texts):
            return Items.of_texts(content.take(rows))
        names, labelled = self.names, self.labelled
        features = Features(
            content.features[rows],
            name=content.name,
            provenance=content.provenance,
            item_names=[names[row] for row in rows],
        )
        return Items(features, {at: labelled[r] for at, r in enumerate(rows) if r in labelled})


def photos_at(images: Images, rows: Iterable[int]) -> Images:
    """In their own order. Packed images are read only as they are needed."""
    kept = set(rows)
    return Images(
        images.name,
        [images.labels[row] for row in sorted(kept)],
        lambda: (photo for row, photo in enumerate(images.items()) if row in kept),
    )


def read_items(
    source: str | Path,
    labels: Path | None = None,
    *,
    own_labels: bool = False,
    split: str | None = None,
    text: str | None = None,
) -> Items:
    """Read a feature file or texts, or list the photos of a folder, a list, shards or a public set.

    With `own_labels`, the source must label its items, and `split` chooses among its splits.
    Otherwise only `labels` counts: a CSV file, or a folder of class folders.
    `text` names a table's column of text, and `labels` may then name another of its columns.
    """
    if split and (part := _read_split(Path(source), split, labels, own_labels, text)):
        return part
    if texts := _find_texts(Path(source), text, own_labels):
        if split:
            raise InputError(f"{source} has no splits.", Remedy("Omit {split}."))
        items = _with_text_labels(texts, labels) if labels else Items.of_texts(texts)
        warn_of_spellings(labels or source, sorted({*items.labelled.values()}))
    else:
        items = _read_others(source, labels, own_labels, split)
    require_single_labels(labels or source, items.labelled.values())
    return items


def _read_split(
    source: Path, split: str, labels: Path | None, own_labels: bool, text: str | None
) -> Items | None:
    """Of text, features or a list. None if it has no such splits."""
    name = str(source)
    if places := split_places(source, text):
        place = places[split_called(name, places, split)]
        return read_items(place, labels, own_labels=own_labels, text=text)
    if not text and (lists := splits_of_list(source, own_labels)):
        images = lists[split_called(name, lists, split)]
        return Items.of_images(images.only(images.classes) if own_labels else images.unlabelled())
    if not (by_row := splits_by_row(source, text)):
        return None
    whole = read_items(source, labels, own_labels=own_labels, text=text)
    split = split_called(name, {*filter(None, by_row.values())}, split)
    return whole.take([row for row, own in enumerate(whole.names) if by_row.get(own) == split])


def read_items_of_classes(source: str, names: Collection[str], text: str | None) -> Items:
    """A pile, with its own labels only if some are among the `names`. Folders may mean anything."""
    path, keys = Path(source), {*map(name_key, names)}
    try:
        with warnings.catch_warnings(action="ignore"):
            own = _find_texts(path, text, own_labels=True) or _read_others(source, None, True, None)
        labels = own.labels if isinstance(own, Texts) else [*own.labelled.values()]
    except InputError:
        labels = []  # If it is no pile either, reading it as one will say why.
    if keys.isdisjoint(map(name_key, labels)):
        return read_items(path, text=text)
    if path.is_dir() and not (text or holds_text_files(path)):
        return read_items(path, path)  # The photos in no class folder are the pile.
    return read_items(source, own_labels=True, text=text)


def _find_texts(source: Path, column: str | None, own_labels: bool) -> Texts | None:
    """None if the source is not text. An empty `column` says that it is files of text."""
    is_lone = column == "" and source.is_file() and source.suffix.lower() in TEXT_SUFFIXES
    if is_lone or holds_text_files(source):
        texts = read_text_files(source)
        return texts if own_labels else replace(texts, labels=[""] * texts.count)
    if not column:
        return None
    if source.is_dir() and not any(source.rglob("*.parquet")):
        raise InputError(f"{source} holds no text files, and is no table.", "Check the path.")
    table = tasks_table(source) if holds_tasks(source) else read_table_with(source, column)
    return read_text_column(table, column, label_column(table, column) if own_labels else None)


def texts_to_extract(source: Path, column: str | None, classes: Path | None) -> Items:
    """The texts of the listed classes, or else all that have labels, or else all."""
    try:
        items = read_items(source, own_labels=True, text=column)
    except NoLabelsError:
        items = read_items(source, text=column)
    if not (items.texts and (items.labelled or classes)):
        return items
    texts = items.texts
    kept = {*items.labelled.values()}
    if classes:
        listed = Images(texts.name, texts.labels, lambda: iter(()))
        kept = {*pick_listed(texts.name, [listed], classes).classes}
    elif bare := texts.count - len(items.labelled):
        warn(f"{source}: left out {bare:,} of {counted(texts.count, 'text')} for having no label.")
    return Items.of_texts(texts.take([row for row, own in items.labelled.items() if own in kept]))


def _with_text_labels(pile: Texts, labels: Path) -> Items:
    """A label follows its text, so the table may be sorted or added to between rounds."""
    if pile.table and not labels.exists():
        return Items.of_texts(read_text_column(pile.table, pile.column, str(labels)))
    given = _labelled_texts(pile, labels)
    digests = [*map(digest_of, pile.texts)]
    inside = set(digests)
    rows = [row for row, label in enumerate(given.labels) if label]
    keys = [digest_of(given.texts[row]) for row in rows]
    row_of = dict(zip(keys, rows, strict=True))
    # Messages name a text by its last row.
    pairs = zip((given.item_names[row_of[key]] for key in keys), rows, strict=True)
    _last_labels(labels, ((name, given.labels[row]) for name, row in pairs))
    outside = given.take([row for key, row in row_of.items() if key not in inside])
    names = [f"{labels}, row {name}" if given.table else name for name in outside.item_names]
    own = [given.labels[row_of[key]] if key in row_of else "" for key in digests]
    joined = replace(
        pile,
        item_names=[*pile.item_names, *names],
        texts=[*pile.texts, *outside.texts],
        labels=[*own, *outside.labels],
    )
    return Items.of_texts(joined, names)


def _labelled_texts(pile: Texts, labels: Path) -> Texts:
    """From class folders, from a table of texts, or from a list of the pile's items."""
    if labels.is_dir():
        return read_text_files(labels)
    if (are_tasks := holds_tasks(labels)) or pile.column:
        table = tasks_table(labels) if are_tasks else read_table_with(labels, pile.column)
        for column in filter(table.matches, [pile.column or "text", "text"]):
            return read_text_column(table, column, label_column(table, column))
    # A file may go by its path from the pile, from here or from the root.
    names = dict(zip(pile.item_names, range(pile.count), strict=True))
    for name, row in [] if pile.table else [*names.items()]:
        names |= {os.path.realpath(name): row, os.path.relpath(name, pile.name): row}
    by_row = _labels_by_row(labels, pile.name, names, are_numbers=bool(pile.table))
    return replace(pile.take([*by_row]), labels=[*by_row.values()])


def _read_others(
    source: str | Path, labels: Path | None, own_labels: bool, split: str | None
) -> Items:
    path = Path(source)
    if holds_features(path):
        if own_labels:
            examples = load_features(source, split)
            classes = [examples.classes[code] for code in examples.codes]
            warn_of_duplicate_rows(examples.features, examples.item_names, classes)
            return Items(examples, dict(enumerate(classes)))
        if split:
            raise InputError(f"{source} has no splits.", Remedy("Omit {split}."))
        features = load_unlabelled(path)
        names = features.item_names or map(str, range(len(features.features)))
        row_of, are_numbers = {name: row for row, name in enumerate(names)}, not features.item_names
        labelled = _labels_by_row(labels, features.name, row_of, are_numbers) if labels else {}
        return Items(features, labelled)
    try:
        if own_labels:
            images = find_images(str(source), split, for_episodes=False)
        elif split:
            splits = {
                name: partial(Images.unlabelled, own)
                for name, own in find_splits(str(source)).items()
            }
            images = pick_split(str(source), dict(splits), split, for_episodes=False)
        else:
            images = find_unlabelled(path)
        require_one_readable(images)
    except InputError:
        refuse_file_of_text(path)
        raise
    return with_photo_labels(images, labels, path) if labels else Items.of_images(images)


def with_photo_labels(pile: Images, labels: Path, source: Path) -> Items:
    # Links to one file are each a photo of the pile, and share its label.
    inside = [(os.path.realpath(item.name), item) for item in pile.items()]
    given = [(os.path.realpath(item.name), item) for item in _labelled_photos(labels, source)]
    paths = {path for path, _ in inside}
    outside = {path: item for path, item in given if path not in paths}
    label_at = _last_labels(labels, ((path, item.label or "") for path, item in given))
    listed = [item._replace(label=label_at.get(at, "")) for at, item in [*inside, *outside.items()]]
    return Items.of_images(Images.of(pile.name, listed), (item.name for item in outside.values()))


def _labelled_photos(labels: Path, source: Path) -> Iterable[Item]:
    if not is_list(labels):
        return find_images(str(labels)).items()
    try:
        images = read_csv_list(labels, pile=source if source.is_dir() else None)
    except NoLabelsError:
        return []
    warn_of_spellings(labels, images.classes)
    return images.items()


def _labels_by_row(
    labels: Path, pile: str, row_of: dict[str, int], are_numbers: bool
) -> dict[int, str]:
    """The file names items as `suggest` does: by their own names, or else by row number."""
    # A Mac stores accents apart from their letters, and a list may have them either way.
    composed = {unicodedata.normalize("NFC", name): name for name in row_of}

    def as_stored(cell: str) -> str:
        return cell if cell in row_of else composed.get(unicodedata.normalize("NFC", cell), cell)

    def is_name(cell: str) -> bool:
        return as_stored(cell) in row_of or (cell.isdecimal() and are_numbers)

    try:
        listed = listed_labels(labels, is_name, noun=f"item of {pile}")
    except NoLabelsError:
        return {}
    listed = [(as_stored(name), label) for name, label in listed]
    if unknown := [name for name, _ in listed if name not in row_of]:
        raise InputError(
            f"{labels} labels {unknown[0]!r}, which is no item of {pile}.",
            f"Its items go from {next(iter(row_of))!r} to {next(reversed(row_of))!r}.",
        )
    warn_of_spellings(labels, sorted({label for _, label in listed}))
    return _last_labels(labels, ((row_of[name], label) for name, label in listed))


def _last_labels(source: Path, pairs: Iterable[tuple[_Key, str]]) -> dict[_Key, str]:
    """Keep each item's last label, so that a correction can be added at the end of a file."""
    last: dict[_Key, str] = {}
    changed = {}
    for item, label in pairs:
        if last.get(item, label) != label:
            changed[item] = f"{item} ({last[item]}, then {label})"
        last[item] = label
    if changed:
        warn(
            f"{source} gives two labels to {counted(len(changed), 'item')}, such as "
            f"{next(iter(changed.values()))}. The later one counts."
        )
    return last
