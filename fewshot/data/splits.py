"""The splits of text, features and lists: a file or a folder for each, or a `split` column."""

import unicodedata
import warnings
from pathlib import Path

from fewshot.data.feature_files import holds_features, load_unlabelled, named_array
from fewshot.data.images.listing import ROLES, Images, split_named_in
from fewshot.data.images.lists import IMAGE_NAME, ListTable, lists_images, located
from fewshot.data.label_columns import NoLabelsError
from fewshot.data.texts import TABLE_SUFFIXES, holds_text_files, read_table_with
from gaussianize._user_io.errors import InputError
from gaussianize.io.tables.table import Table
from gaussianize.io.tables.text_output import as_text

_COLUMN = "split"


def split_places(folder: Path, text: str | None) -> dict[str, Path]:
    """The table, feature file or folder of text files that holds each split. Photos have none."""
    inside = sorted(folder.iterdir()) if folder.is_dir() else []
    named = [path for path in inside if split_of(path) and not path.name.startswith(".")]
    if text:
        places = [path for path in named if path.suffix.lower() in TABLE_SUFFIXES]
    elif folders := [path for path in named if path.is_dir()]:
        # A folder named "train" is a split only if some split holds folders.
        has_classes = any(any(path.glob("*/")) for path in folders)
        places = folders if has_classes and holds_text_files(folder) else []
    else:
        places = [*filter(_has_features, named)]
    by_split = {split_of(path): path for path in places}
    if len(by_split) < len(places):
        twice = next(path for path in places if path not in by_split.values())
        raise InputError(
            f"{twice} and {by_split[split_of(twice)]} are of one split.", "Give the files by name."
        )
    return by_split


def split_of(path: Path) -> str:
    """The split that a file or a folder is named after, if any."""
    if path.is_dir():
        return path.name if path.name.lower() in ROLES else ""
    return split_named_in(Path(path.name))


def _has_features(path: Path) -> bool:
    """An archive or a pickle may hold images."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return holds_features(path) and bool(load_unlabelled(path))
    except InputError:
        return False


def splits_by_row(path: Path, text: str | None) -> dict[str, str]:
    """Each item's split by its name, if the file has a column or an array of them."""
    if not path.is_file():
        return {}
    if not text and holds_features(path):
        return {str(row): split for row, split in enumerate(_splits_of_features(path))}
    table = _quietly_read(path, text) if text else None
    return dict(zip(map(str, table.cells.index), _splits_in(table), strict=False)) if table else {}


def splits_of_list(path: Path, needs_labels: bool = False) -> dict[str, Images]:
    """Each split's images, if this is a list of them with a column of splits."""
    is_list = path.is_file() and lists_images(path)
    if not (is_list and (table := _quietly_read(path)) and (splits := _splits_in(table))):
        return {}
    whole = ListTable(path)
    try:
        label_of, has_guesses = dict(whole.labelled()), whole.column.has_guesses
    except NoLabelsError:
        if needs_labels:
            raise
        label_of, has_guesses = {}, False
    listed: dict[str, list[tuple[str, str]]] = {}
    for row, split in zip(table.cells.itertuples(index=False), splits, strict=True):
        if name := next(filter(IMAGE_NAME.fullmatch, (str(cell).strip() for cell in row)), ""):
            listed.setdefault(split, []).append((name, label_of.get(name, "")))
    return {split: located(path, own, None, has_guesses) for split, own in listed.items()}


def _quietly_read(path: Path, text: str | None = None) -> Table | None:
    """Whichever reader follows says what is wrong with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return read_table_with(path, text or _COLUMN)
    except InputError:
        return None


def _splits_in(table: Table) -> list[str]:
    columns = table.matches(_COLUMN)
    return _tidied(as_text(table.labels(columns[0])).to_pylist() if columns else [])


def _splits_of_features(path: Path) -> list[str]:
    if path.suffix.lower() in {*TABLE_SUFFIXES} - {".parquet"}:
        return _splits_in(table) if (table := _quietly_read(path)) else []
    splits = named_array(path, _COLUMN)
    return _tidied([] if splits is None else splits.ravel().astype(str).tolist())


def _tidied(splits: list[str]) -> list[str]:
    return [unicodedata.normalize("NFKC", split).strip().lower() for split in splits]
