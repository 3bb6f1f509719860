"""Copies of photos in a folder for each class. Nothing is moved, changed or overwritten."""

import filecmp
import hashlib
import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.files import require_writable, whole_file
from gaussianize.plumbing.progress import track

UNLABELLED = "_unlabelled"
# What any common file system forbids, and the first dot, which would hide a folder.
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)
_LONGEST_BYTES = 200


class Copied(NamedTuple):
    new: int
    present: int
    """Photos that their folder held already."""
    elsewhere: list[Path]
    """Earlier copies of these photos, in the folders of other classes. They are left there."""


def require_destination(folder: Path, pile: Path) -> None:
    if pile.is_dir() and folder.resolve().is_relative_to(pile.resolve()):
        raise InputError(
            f"{folder} is inside {pile}, so the copies would join the pile.",
            "Choose a folder outside it.",
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder.", "Choose another name.")
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    require_writable(folder / ".copy")
    for each in missing:
        each.rmdir()


def folder_names(classes: Iterable[str]) -> dict[str, str]:
    """Names that are safe anywhere, and differ even where case does not count."""
    safe = {name: _safe(name) for name in classes}
    uses = Counter(map(_folded, [UNLABELLED, *safe.values()]))
    return {
        name: own if uses[_folded(own)] == 1 else f"{own} {_mark(name)}"
        for name, own in safe.items()
    }


def copy_sorted(photos: Sequence[tuple[Path, str | None]], folder: Path) -> Copied:
    """Each photo with its class, or None. Another photo of the same name gets a number."""
    names = folder_names({label for _, label in photos if label is not None})
    earlier: dict[str, list[Path]] = {}
    for path in folder.glob("*/*"):
        earlier.setdefault(_unnumbered(path), []).append(path)
    new, placed = 0, set()
    for photo, label in track(photos, "Copying photos", len(photos)):
        target = _place(photo, folder / (UNLABELLED if label is None else names[label]))
        placed.add(target)
        if not target.exists():
            with whole_file(target) as scratch:
                shutil.copyfile(photo, scratch)
                times = photo.stat()
                os.utime(scratch, ns=(times.st_atime_ns, times.st_mtime_ns))
            new += 1
    elsewhere = {
        path
        for photo, _ in photos
        for path in earlier.get(_unnumbered(photo), ())
        if path not in placed and _is_copy(path, photo)
    }
    return Copied(new, len(photos) - new, sorted(elsewhere))


def _place(photo: Path, folder: Path) -> Path:
    """The first name that is free, or that holds this very photo."""
    numbered = (f"{photo.stem} ({n}){photo.suffix}" if n > 1 else photo.name for n in count(1))
    targets = (folder / name for name in numbered)
    return next(path for path in targets if not os.path.lexists(path) or _is_copy(path, photo))


def _unnumbered(path: Path) -> str:
    return re.sub(r"( \(\d+\))+$", "", path.stem) + path.suffix


def _is_copy(path: Path, photo: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, photo, shallow=False)


def _safe(name: str) -> str:
    short = name.encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
    safe = _UNSAFE.sub("_", short) or "_"
    return f"_{safe}" if _DEVICE.fullmatch(safe) else safe


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _mark(name: str) -> str:
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]
