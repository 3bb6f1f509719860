"""Finding labelled images, in class folders or Parquet shards, without loading them."""

import glob
import json
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import parquet

from gaussianize.errors import DataWarning, InputError, counted, some_of, unknown_name

_SPLITS = {"base": "base", "train": "base", "novel": "novel", "test": "novel"}
_SPLITS |= dict.fromkeys(["val", "valid", "validation"], "val")
# Anything else is tried as an image, so that an unknown format is reported rather than lost.
_STRAYS = {".db", ".ini", ".txt", ".md", ".json", ".xml", ".csv", ".aae", ".xmp", ".parquet"}


class Item(NamedTuple):
    name: str
    label: str | None
    content: Path | bytes


@dataclass(frozen=True)
class Images:
    name: str
    count: int
    items: Callable[[], Iterator[Item]]


def find_images(source: str, split: str | None = None) -> Images:
    """`source` is a folder of class folders, or a Parquet file, folder or glob."""
    root = Path(source).expanduser()
    if root.is_dir():
        files = list(_files_under(root))
        shards = [path for path in files if _is_shard(path)]
        name = root.resolve().name
        if not shards or any(
            path.suffix.lower() not in _STRAYS for path in files if path.parent != root
        ):
            return _class_folders(root, files, split)
    else:
        shards = (
            [root] if root.exists() else sorted(map(Path, glob.glob(str(root), recursive=True)))
        )
        if not shards:
            raise InputError(f"{source}: no such folder or file. Check the path.")
        if others := [path for path in shards if not _is_shard(path)]:
            raise InputError(
                f"{others[0]} is not Parquet. Give a folder of class folders, or shards."
            )
        name = f"{shards[0].resolve().parent.name}/{root.name}"
    by_split: dict[str, list[Path]] = {}
    for shard in shards:
        by_split.setdefault(_split_of_shard(shard), []).append(shard)
    shards = by_split[_pick(source, by_split, split)]
    count = sum(_open_shard(shard).metadata.num_rows for shard in shards)
    return Images(name, count, lambda: (item for shard in shards for item in _shard_items(shard)))


def _pick(source: object, found: Mapping[str, object], split: str | None) -> str:
    """The split to read. The key of what belongs to no split is empty."""
    named = [name for name in found if name]
    if split is None:
        if len(found) > 1:
            raise InputError(
                f"{source} holds several splits ({some_of(name or 'unnamed' for name in found)}), "
                "which are never merged. Pick one with --split."
            )
        return next(iter(found))
    if not named:
        raise InputError(f"{source} has no splits, so none named {split!r}. Drop --split.")
    same = [name for name in named if name.lower() == split.lower()]
    alike = [name for name in named if _SPLITS.get(name.lower()) == _SPLITS.get(split.lower(), "")]
    if len(same or alike) != 1:
        raise InputError(f"{source}: {unknown_name('split', split, named)}")
    return (same or alike)[0]


def _files_under(root: Path) -> Iterator[Path]:
    """In a fixed order, through links but not round them, and without hidden files."""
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


def _class_folders(root: Path, files: list[Path], split: str | None) -> Images:
    paths = [path.relative_to(root).parts for path in files if path.suffix.lower() not in _STRAYS]
    foldered = [parts for parts in paths if len(parts) > 1]
    if not foldered:
        raise InputError(
            f"{root} has no images in class folders. Put each class's images in a folder of its "
            f"own, as in {root / 'cats' / '1.jpg'}."
        )
    # A folder named "train" is a split only if it holds folders. Otherwise it holds trains.
    splits = {parts[0] for parts in foldered if len(parts) > 2 and parts[0].lower() in _SPLITS}
    picked = _pick(root, dict.fromkeys(p[0] if p[0] in splits else "" for p in foldered), split)
    depth = 1 if picked else 0
    paths = [parts for parts in paths if parts[0] == picked] if picked else paths
    if loose := [parts for parts in paths if len(parts) <= depth + 1]:
        message = (
            f"Left out {counted(len(loose), 'file')} in no class folder, such as {loose[0][-1]!r}."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    items = [
        Item(
            str(root.joinpath(*parts)),
            unicodedata.normalize("NFC", parts[depth]),
            root.joinpath(*parts),
        )
        for parts in paths
        if len(parts) > depth + 1
    ]
    return Images(root.resolve().name, len(items), lambda: iter(items))


def _is_shard(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _split_of_shard(path: Path) -> str:
    """From names such as novel-00000-of-00003.parquet, birds_test.parquet or train/0000.parquet."""
    words = [*re.split(r"[\W_\d]+", path.stem), path.parent.name]
    numbered = re.fullmatch(r"(.+)-\d+-of-\d+.*", path.stem)
    return (
        numbered[1] if numbered else next((word for word in words if word.lower() in _SPLITS), "")
    )


def _open_shard(path: Path) -> parquet.ParquetFile:
    try:
        shard = parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    except pa.ArrowException as error:
        raise InputError(f"{path} is truncated or not Parquet ({error}). Copy it again.") from None
    schema = shard.schema_arrow
    if not {"image", "label"} <= set(schema.names) or "binary" not in str(
        schema.field("image").type
    ):
        raise InputError(
            f"{path} needs an `image` column of encoded images and a `label` column. It has: "
            f"{some_of(f'{field.name} ({field.type})' for field in schema)}."
        )
    return shard


def _shard_items(path: Path) -> Iterator[Item]:
    shard = _open_shard(path)
    try:
        info = json.loads((shard.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        names = info.get("info", {}).get("features", {}).get("label", {}).get("names")
        batches = shard.iter_batches(64, columns=["image", "label"])
        for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            image = row["image"] if isinstance(row["image"], dict) else {"bytes": row["image"]}
            label = row["label"]
            if isinstance(label, int):
                # The hub marks an unlabelled image with -1.
                label = None if label < 0 else names[label] if names else label
            name = f"{image.get('path') or 'the image'} (row {number} of {path})"
            yield Item(name, None if label is None else str(label), image.get("bytes") or b"")
    except (pa.ArrowException, OSError, ValueError, IndexError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again.") from None
