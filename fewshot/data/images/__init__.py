"""Finding labelled images in the layouts that people hold them in, without loading them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from fewshot.data.images.folders import files_under, folder_layout, may_be_image
from fewshot.data.images.listing import ROLES, Images, Item, Layout, split_named_in
from fewshot.data.images.lists import (
    CSV_SUFFIXES,
    read_csv_list,
    read_json_list,
    read_unlabelled_list,
)
from fewshot.data.images.public import public_layout
from fewshot.data.images.shards import is_shard, shard_layout
from fewshot.data.images.splitting import by_turns, pick_listed, pick_split
from fewshot.data.label_columns import NoLabelsError
from fewshot.data.patterns import PUBLIC_PREFIX, matching
from fewshot.data.spellings import warn_of_spellings
from gaussianize._user_io.errors import InputError
from gaussianize._user_io.files import expanded

__all__ = ["Images", "Item", "find_images", "find_splits", "find_unlabelled"]
_CUB_CLASS = re.compile(r"\d{3}\.\D")
_CUB_CLASSES = 200


def find_images(
    source: str,
    split: str | None = None,
    classes: Path | None = None,
    *,
    if_several: str = "",
    or_unlabelled: bool = False,
    for_episodes: bool = True,
) -> Images:
    """One split of `source`, or the classes in a list. `if_several` is the default split."""
    may_be_bare = or_unlabelled and not classes
    try:
        layout = _layout(source)
    except NoLabelsError:
        if not may_be_bare or split:
            raise
        return find_unlabelled(expanded(source))
    if not classes and list(layout) == [""]:
        whole = layout[""]()
        layout = by_turns(whole) if _is_cub(source, whole, bool(split)) else {"": lambda: whole}
    if classes and not split:
        images = pick_listed(source, [load() for load in layout.values()], classes)
    else:
        split = split or (len(layout) > 1 and if_several) or None
        images = pick_split(source, layout, split, for_episodes)
        if not images.classes:
            if may_be_bare:
                return images.unlabelled()
            raise InputError(
                f"{source} has no labelled image.", "Give every image a class, or a `label`."
            )
        images = pick_listed(source, [images], classes) if classes else images
    warn_of_spellings(source, images.classes)
    return images


def find_splits(source: str) -> dict[str, Images]:
    """Every split, by its name. An image with no class has an empty label."""
    return _opened(_layout(source))


def _opened(splits: Layout) -> dict[str, Images]:
    layout = {split: load() for split, load in splits.items()}
    # Beside train/cats/1.jpg, test/1.jpg is an image with no class.
    for split in layout[""].classes if len(layout) > 1 and "" in layout else ():
        if split.lower() in ROLES:
            layout[split] = layout[""].only([split]).unlabelled()
            layout[""] = layout[""].only({*layout[""].classes} - {split})
    return {split: images for split, images in layout.items() if images.count}


def find_unlabelled(source: Path) -> Images:
    """One photo, a shard, a list, or every image under a folder, with any labels dropped."""
    if is_shard(source):
        return pick_split(str(source), shard_layout(source.name, [source]), None).unlabelled()
    source.stat()
    if source.is_file() and source.suffix.lower() in CSV_SUFFIXES:
        return read_unlabelled_list(source)
    if not source.is_dir():
        return Images.of(str(source), [Item(str(source), "", source)])
    files = [*files_under(source)]
    if not (items := [Item(str(path), "", path) for path in files if may_be_image(path)]):
        raise InputError(f"{source} holds no images.", "Check the path.")

    def true_labels() -> list[str | None]:
        label_of = {
            item.name: label
            for split in _opened(_folder_layout(source, files)).values()
            for item, label in zip(split.items(), split.true_labels(), strict=True)
        }
        return [label_of.get(item.name) for item in items]

    return replace(Images.of(str(source), items), dropped_labels=true_labels)


def _is_cub(source: str, images: Images, split_asked: bool) -> bool:
    """Whether to split as CUB. A few classes with CUB's names are split only on request."""
    whole = len(images.classes) == _CUB_CLASSES or _has_cub_images(expanded(source))
    return (
        (whole or split_asked)
        and bool(images.classes)
        and all(map(_CUB_CLASS.match, images.classes))
    )


def _has_cub_images(root: Path) -> bool:
    return any(_CUB_CLASS.match(path.name) for path in root.glob("images/*/"))


def _layout(source: str) -> Layout:
    if source.lower().startswith(PUBLIC_PREFIX):
        return public_layout(source.partition(":")[2])
    root = expanded(source)
    if root.is_dir():
        return _folder_layout(root)
    paths = matching(source)
    if all(map(is_shard, paths)):
        return shard_layout(f"{paths[0].resolve().parent.name}/{root.name}", paths)
    if len(paths) == 1 and (read := _reader(paths[0])):
        return {split_named_in(paths[0]): partial(read, paths[0])}
    raise InputError(
        f"{next(path for path in paths if not is_shard(path))} is not a set of images.",
        "Give a folder of class folders, Parquet shards, or one CSV, JSON or array file.",
    )


def _reader(path: Path) -> Callable[[Path], Images] | None:
    from fewshot.data.images.arrays import is_array_file, read_arrays  # It brings torch.

    lists: dict[str, Callable[[Path], Images]] = dict.fromkeys(CSV_SUFFIXES, read_csv_list)
    lists[".json"] = read_json_list
    return read_arrays if is_array_file(path) else lists.get(path.suffix.lower())


def _folder_layout(root: Path, files: list[Path] | None = None) -> Layout:
    """`files` are those under it, if they have been listed already."""
    from fewshot.data.images.arrays import read_arrays

    layout: Layout = {}
    for path in sorted(root.iterdir(), key=lambda path: (path.suffix.lower() != ".npz", path)):
        split, read = split_named_in(Path(path.name)), _reader(path)
        # A list counts only under a split's bare name: train_log.csv is a stray.
        is_split = path.stem.lower() in ROLES or (split and read is read_arrays)
        if read and is_split and not path.name.startswith("."):
            layout.setdefault(split, partial(read, path))
    if layout:
        return layout
    if _has_cub_images(root):
        folder = root / "images"
        inside = [path for path in files or files_under(folder) if path.is_relative_to(folder)]
        images = folder_layout(folder, inside)[""]()
        return {"": lambda: Images(root.resolve().name, images.labels, images.items)}
    files = files or list(files_under(root))
    shards = list(filter(is_shard, files))
    if shards and not any(may_be_image(path) for path in files if path.parent != root):
        return shard_layout(root.resolve().name, shards)
    return folder_layout(root, files)
