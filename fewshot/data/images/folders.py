"""A folder for each class, or a `metadata.csv`, perhaps inside a folder for each split."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from fewshot.data.images.listing import ROLES, Images, Item, Layout
from fewshot.data.images.lists import METADATA, described_by, read_metadata
from fewshot.data.label_columns import NoLabelsError
from gaussianize._user_io.errors import counted, warn

# Anything else is tried as an image, so that an unknown format is reported rather than lost.
_STRAYS = {".db", ".ini", ".txt", ".md", ".json", ".xml", ".csv", ".aae", ".xmp", ".parquet"}
_STRAYS |= {".html", ".safetensors", ".npz", ".pkl"}


def files_under(root: Path) -> Iterator[Path]:
    """The files that are not hidden, in a fixed order. Links are followed, except in cycles."""
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        here = Path(folder)
        above = {each.resolve() for each in (here, *here.parents)}
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX", "@eaDir"))
            and (here / name).resolve() not in above
        )
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def _raise(error: OSError) -> None:
    raise error


def may_be_image(path: Path) -> bool:
    return path.suffix.lower() not in _STRAYS and path.name.upper() != "README"


def folder_layout(root: Path, files: list[Path]) -> Layout:
    if described := _described_layout(root, files):
        return described
    paths = [path.relative_to(root).parts for path in files if may_be_image(path)]
    tops = {parts[0] for parts in paths if len(parts) > 1}
    if not tops:
        raise NoLabelsError(
            f"{root} has no images in class folders.",
            f"Put each class's images in a folder of its own, as in {root / 'cats' / '1.jpg'}.",
        )
    # A folder named "train" is a split only if it holds folders. Otherwise it holds trains.
    splits = {parts[0] for parts in paths if len(parts) > 2 and parts[0].lower() in ROLES}
    name = root.resolve().name
    layout: Layout = {
        split: partial(_images, name, root / split, [p[1:] for p in paths if p[0] == split])
        for split in sorted(splits)
    }
    if tops - splits:
        layout[""] = partial(_images, name, root, [p for p in paths if p[0] not in splits])
    return layout


def _described_layout(root: Path, files: list[Path]) -> Layout:
    """As in Hugging Face's `imagefolder`, a list's labels overrule the folders' names."""
    lists = [*filter(None, (read_metadata(own) for own in files if own.name.lower() == METADATA))]
    guessed = {label for own in lists for label in own.column.guesses}
    folders = {path.parent for path in files if may_be_image(path)} if guessed else set()
    if root not in folders and any(folder.name in guessed for folder in folders):
        return {}  # Class folders are a person's work.
    items: list[Item] = []
    for own in lists:
        with suppress(NoLabelsError):  # A test split often has none.
            items += described_by(own)
    if not items:
        if guessed:
            raise next(own.column for own in lists if own.column.guesses).only_guesses()
        return {}
    by_top: dict[str, list[Item]] = {}
    for item in items:
        top, *below = Path(os.path.relpath(item.name, root)).parts
        by_top.setdefault(top if below else "", []).append(item)
    classes = {item.label for item in items}
    has_class_folders = "" not in by_top and any(path.parent.name in classes for path in files)
    if guessed and has_class_folders:
        return {}
    differing = [item for item in items if item.label not in Path(item.name).parts]
    if differing and has_class_folders:
        warn(
            f"{METADATA} gives {counted(len(differing), 'image')} another label than the folder's "
            f"name, such as {differing[0].name}. The list counts."
        )
    listed = {item.name for item in items}
    if bare := [path for path in files if may_be_image(path) and str(path) not in listed]:
        warn(
            f"Left out {counted(len(bare), 'file')} with no label in {METADATA}, such as {bare[0]}."
        )
    if not all(top.lower() in ROLES for top in by_top):
        by_top = {"": items}
    name, has_guesses = root.resolve().name, any(own.column.has_guesses for own in lists)
    return {top: partial(Images.of, name, own, has_guesses) for top, own in by_top.items()}


def _images(name: str, root: Path, paths: list[tuple[str, ...]]) -> Images:
    if loose := [parts[0] for parts in paths if len(parts) == 1]:
        warn(
            f"Left out {len(loose):,} of {counted(len(paths), 'file')} for being in no class "
            f"folder, such as {loose[0]!r}."
        )
    located = ((root.joinpath(*parts), parts[0]) for parts in paths if len(parts) > 1)
    return Images.of(
        name, [Item(str(path), unicodedata.normalize("NFC", top), path) for path, top in located]
    )
