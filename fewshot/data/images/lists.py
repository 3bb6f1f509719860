"""Files that list images and their labels: Ravi and Larochelle's CSV, and CloserLook's JSON."""

import json
import re
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path, PureWindowsPath

from fewshot.data.images.listing import Images, Item
from gaussianize.plumbing.errors import DataWarning, InputError, counted
from gaussianize.tables.delimited import text_rows

_IMAGE_NAME = re.compile(r".+\.(jpe?g|png|webp|tiff?|bmp|gif|ppm|pgm|avif|jp2)", re.I)
_LABEL_NAME = re.compile(r"labels?|class([ _]?name)?|category", re.I)


def read_csv_list(path: Path) -> Images:
    rows = [[cell.strip() for cell in row] for row in text_rows(path)]
    first = next((at for at, row in enumerate(rows) if any(map(_IMAGE_NAME.fullmatch, row))), None)
    if first is None:
        raise InputError(f"{path} names no image.", "Write each row as filename,label.")
    name_at = next(at for at, cell in enumerate(rows[first]) if _IMAGE_NAME.fullmatch(cell))
    label_at = _label_column(path, rows[:first], rows[first], name_at)
    listed = []
    for number, row in enumerate(rows[first:], first + 1):
        if not any(row):
            continue
        if len(row) <= max(name_at, label_at) or not (row[name_at] and row[label_at]):
            raise InputError(f"{path}: row {number} lacks its file name or its label.", "Mend it.")
        if any(row[len(rows[first]) :]):
            raise InputError(f"{path}: row {number} has extra fields.", "Put its label in quotes.")
        listed.append((row[name_at], row[label_at]))
    return _located(path, listed)


def _label_column(path: Path, above: list[list[str]], first: list[str], name_at: int) -> int:
    header = next((row for row in reversed(above) if any(row)), [])
    named = [at for at, cell in enumerate(header) if _LABEL_NAME.fullmatch(cell)]
    others = named or [at for at, cell in enumerate(first) if cell and at != name_at]
    if len(others) != 1:
        raise InputError(f"{path} has no single column of labels.", "Head it with filename,label.")
    return others[0]


def read_json_list(path: Path) -> Images:
    try:
        content = json.loads(path.read_bytes())
        classes = content["label_names"]
        pairs = zip(content["image_names"], content["image_labels"], strict=True)
        listed = [(str(name), str(classes[label])) for name, label in pairs]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a list of images ({error!r:.200}).",
            "It needs `label_names`, and `image_names` and `image_labels` of equal length.",
        ) from None
    return _located(path, listed)


def _located(path: Path, listed: Sequence[tuple[str, str]]) -> Images:
    """Paths may come from another computer, so find how much of their ends holds on this one."""
    here = path.resolve().parent
    folders = [here / "images", here, here.parent / "images", here.parent]
    # Windows paths split at either kind of slash.
    parts = [PureWindowsPath(name).parts for name, _ in listed]
    for sample, (name, _) in list(zip(parts, listed, strict=True))[:100]:
        if Path(name).is_absolute() and Path(name).is_file():
            paths = [Path(name) for name, _ in listed]
            break
        places = product(range(len(sample)), folders)
        if place := next(((n, at) for n, at in places if at.joinpath(*sample[n:]).is_file()), None):
            paths = [place[1].joinpath(*own[place[0] :]) for own in parts]
            break
    else:
        example = f", such as {listed[0][0]!r}" if listed else ""
        raise InputError(
            f"Cannot find the images in {path}{example}.", f"Put them in {folders[0]}."
        )
    items = {(at, label): None for at, (_, label) in zip(paths, listed, strict=True)}
    if repeats := len(listed) - len(items):
        message = f"{path}: left out {counted(repeats, 'repeated row')}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return Images.of(f"{here.name}/{path.name}", [Item(str(at), label, at) for at, label in items])
