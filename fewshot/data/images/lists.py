"""Lists of images and their labels: anyone's CSV, and CloserLook's or Label Studio's JSON."""

import json
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, product
from pathlib import Path, PureWindowsPath

from fewshot.data.images.listing import Images, Item, NoLabelsError
from fewshot.data.label_studio import as_uploaded, file_named, holds_tasks, read_tasks
from fewshot.data.spellings import NO_CLASS, as_it_looks, warn_of_merged
from gaussianize._user_io.errors import InputError, counted, warn
from gaussianize.io.tables.delimited import text_rows

CSV_SUFFIXES = (".csv", ".tsv")
METADATA = "metadata.csv"
"""Hugging Face's list, in the folder of the images."""
GIVEN, GUESSED = "given", "guessed"
"""In the column `source` of an export. A blank label that was given is "none of these"."""
_ACCEPTING = f"Where you have checked one, set its source to {GIVEN}."
IMAGE_NAME = re.compile(
    r".+\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[gp]m|avif|jp2|hei[cf]|hif)", re.I
)
_LABEL_NAME = re.compile(r"labels?|class([ _]?name)?|category", re.I)
_FILE_NAME = re.compile(r"file[ _]?name", re.I)
_ITEM_NAME = re.compile(r"item|row", re.I)
_NUMBER = re.compile(r"[-+]?(\d+|(?P<fraction>\d*[.,]\d+))(e[-+]?\d+)?", re.I)
# `predict` puts this mark before text that a spreadsheet would take for a formula.
TEXT_MARK = re.compile(r"^'(?=[-=+@])")
_SAMPLE_ROWS = 100
FEW_NUMBERS = 8


def lists_images(path: Path) -> bool:
    """Whether `path` is a list of images, rather than a table of features that names them.

    A list may have a few whole numbers beside each name, such as a width and a height.
    """
    if path.suffix.lower() not in CSV_SUFFIXES:
        return False
    with path.open("rb") as file:
        start = file.read(2**16).replace(b"\0", b"").decode("latin1")
    if not any(map(IMAGE_NAME.match, re.split(r"[\s,;|]", start))):
        return False
    with warnings.catch_warnings(action="ignore"):  # Whichever reader follows says it again.
        sample = islice(_rows(path), _SAMPLE_ROWS)
        rows = [row for row in sample if any(map(IMAGE_NAME.fullmatch, row))]
    numbers = [[*filter(None, map(_NUMBER.fullmatch, row))] for row in rows]
    if not rows or max(map(len, numbers)) >= FEW_NUMBERS:
        return False
    if max(sum(bool(each["fraction"]) for each in own) for own in numbers) > 1:
        message = f"{path} names images, but its columns of numbers are read as the features."
        advice = "To read the images, keep only the paths and the labels."
        warn(message, advice)
        return False
    names = [next(filter(IMAGE_NAME.fullmatch, row)) for row in rows]
    return max(map(len, numbers)) < 2 or _paths(path, names) is not None


def is_list(path: Path) -> bool:
    """Whether `read_csv_list` can read it. It reads Label Studio's tasks too."""
    return holds_tasks(path) or (path.is_file() and path.suffix.lower() in CSV_SUFFIXES)


def read_metadata(path: Path) -> list[Item] | None:
    """The labelled images of a `metadata.csv`. None if it has no labels, but captions, say."""
    with warnings.catch_warnings(action="ignore"):
        try:
            rows = [*islice(_rows(path), _SAMPLE_ROWS)]
        except InputError:
            return None
    headers = (row for row in rows if any(map(_FILE_NAME.fullmatch, row)))
    if not any(map(_LABEL_NAME.fullmatch, next(headers, []))):
        return None
    listed = listed_labels(path, IMAGE_NAME.fullmatch)
    names_in = cache(_spellings_in)
    files = [_joined(path.parent, PureWindowsPath(name).parts, names_in) for name, _ in listed]
    labels = dict(zip(files, (label for _, label in listed), strict=True))
    return [Item(str(file), label, file) for file, label in labels.items()]


def guesses_in(path: Path) -> list[str]:
    """The label of each row of a `metadata.csv` that says it is a guess."""
    with warnings.catch_warnings(action="ignore"):
        try:
            rows = [*_rows(path)]
        except InputError:
            return []
    header = next((row for row in rows if "source" in map(str.lower, row)), [])
    return [_cell(header, row, "label") for row in rows if _source(header, row) == GUESSED]


def _cell(header: list[str], row: list[str], name: str) -> str:
    return dict(zip(map(str.lower, header), row, strict=False)).get(name, "")


def _source(header: list[str], row: list[str]) -> str:
    return _cell(header, row, "source").lower()


def only_guesses(source: object) -> NoLabelsError:
    return NoLabelsError(f"{source} has only guesses, which are not labels.", _ACCEPTING)


def warn_of_guesses(source: object, count: int) -> None:
    """A model that learnt from guesses would be judged by how well it agrees with them."""
    if count:
        warn(f"{source}: left out {counted(count, 'label')} marked as guessed.", _ACCEPTING)


def read_csv_list(path: Path, labelled: bool = True, pile: Path | None = None) -> Images:
    """The listed images. Their paths may also be relative to the folder `pile`."""
    if holds_tasks(path):
        listed = _of_tasks(path, IMAGE_NAME.fullmatch, labelled, "image", pile or path.parent)
    else:
        listed = listed_labels(path, IMAGE_NAME.fullmatch, labelled)
    return located(path, listed, pile)


def listed_labels(
    path: Path, is_name: Callable[[str], object], labelled: bool = True, noun: str = "image"
) -> list[tuple[str, str]]:
    """Each row's name and label. The table starts at the first row that holds a name."""
    if holds_tasks(path):
        return _of_tasks(path, is_name, labelled, noun)
    rows = list(_rows(path))
    advice = f"Write each row as {'filename' if noun == 'image' else 'item'},label."
    first = next((at for at, row in enumerate(rows) if any(map(is_name, row))), None)
    if first is None:
        filled = [row for row in rows if any(row)]
        is_blank = not filled or any(map(_LABEL_NAME.fullmatch, filled[-1]))
        raise (NoLabelsError if is_blank else InputError)(f"{path} names no {noun}.", advice)
    header = _header(path, rows[:first], noun)
    name_at = _name_column(path, header, rows[first], is_name)
    body = {n: row for n, row in enumerate(rows[first:], first + 1) if any(row) and row != header}
    label_at = _label_column(path, header, [*body.values()], name_at) if labelled else name_at
    width = max(len(header), len(rows[first]), label_at + 1)
    listed, bare, guesses = [], [], 0
    for number, row in body.items():
        name, label = (row[at] if at < len(row) else "" for at in (name_at, label_at))
        if not name:
            raise InputError(f"{path}: row {number} lacks its file name.", "Mend it.")
        if any(row[width:]):
            raise InputError(f"{path}: row {number} has extra fields.", "Put its label in quotes.")
        source = _source(header, row) if labelled else ""
        if source == GUESSED:
            guesses += 1
        elif label := label or (NO_CLASS if source == GIVEN else ""):
            listed.append((name, label if labelled else ""))
        else:
            bare.append(number)
    warn_of_guesses(path, guesses)
    if not listed:
        raise (
            only_guesses(path)
            if guesses
            else NoLabelsError(f"{path} has no labelled {noun}.", advice)
        )
    if bare:
        warn(
            f"{path}: left out {len(bare):,} of {counted(len(body), 'row')} for having no label, "
            f"such as row {bare[0]}."
        )
    warn_of_merged(path, (label for _, label in listed))
    return [(name, as_it_looks(label)) for name, label in listed]


def _of_tasks(
    path: Path,
    is_name: Callable[[str], object],
    labelled: bool,
    noun: str,
    folder: Path | None = None,
) -> list[tuple[str, str]]:
    """A task names its item under `item`, or by an address. An upload is sought in `folder`."""
    uploads, listed = cache(_by_upload_name), []
    for number, (data, label) in enumerate(read_tasks(path), 1):
        if labelled and not label:
            continue
        own = [str(data["item"])] if "item" in data else []
        for address in (v for key, v in data.items() if isinstance(v, str) and key != "item"):
            name, is_upload = file_named(address)
            found = uploads(folder).get(as_uploaded(name), []) if is_upload and folder else []
            if len(found) > 1 and not own:
                raise InputError(
                    f"{path}: the upload {name!r} may be {found[0]} or {found[1]}.",
                    "Give the files names of their own, or serve them as local files.",
                )
            if IMAGE_NAME.fullmatch(name):
                parts = (str(found[0].absolute()) if found else name).split("/")
                own += ["/".join(parts[cut:]) for cut in range(len(parts))]
        # `item` is from the pile, so without that folder the address says more.
        if folder and "item" in data and not os.path.isfile(folder / own[0]):  # noqa: PTH113
            own.append(own.pop(0))
        if (named := next(filter(is_name, own), None)) is None:
            raise InputError(f"{path}: task {number} names no {noun}.")
        listed.append((named, label if labelled else ""))
    if not listed:
        raise NoLabelsError(f"{path} has no annotation.", "Predictions do not count as labels.")
    warn_of_merged(path, (label for _, label in listed))
    return [(name, as_it_looks(label)) for name, label in listed]


def _by_upload_name(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for file in sorted(folder.rglob("*")):
        found.setdefault(as_uploaded(unicodedata.normalize("NFC", file.name)), []).append(file)
    return found


def _rows(path: Path) -> Iterator[list[str]]:
    return ([TEXT_MARK.sub("", cell.strip()) for cell in row] for row in text_rows(path))


def _header(path: Path, above: list[list[str]], noun: str) -> list[str]:
    """The last row above the names that has a label heading, or else the last filled one."""
    filled = [at for at, row in enumerate(above) if any(row)]
    titled = [at for at in filled if any(map(_LABEL_NAME.fullmatch, above[at]))]
    if titled and (skipped := [at + 1 for at in filled if at > titled[-1]]):
        warn(
            f"{path}: left out {counted(len(skipped), 'row')} for naming no {noun}, such as row "
            f"{skipped[0]}."
        )
    return above[(titled or filled)[-1]] if filled else []


def _name_column(
    path: Path, header: list[str], first: list[str], is_name: Callable[[str], object]
) -> int:
    """The column of names. If they are row numbers, the header tells them from other numbers."""
    found = [at for at, cell in enumerate(first) if is_name(cell)]
    if not first[found[0]].isdecimal():
        return found[0]
    titles = dict(enumerate(header))
    headed = [at for at in found if _ITEM_NAME.fullmatch(titles.get(at, ""))]
    others = headed or [at for at in found if not _LABEL_NAME.fullmatch(titles.get(at, ""))]
    if len(others) != 1:
        raise InputError(f"{path} has no single column of rows.", "Head it with item,label.")
    return others[0]


def _label_column(path: Path, header: list[str], rows: list[list[str]], name_at: int) -> int:
    """The column that is headed like one, or else the only other that is filled."""
    named = [at for at, cell in enumerate(header) if _LABEL_NAME.fullmatch(cell)]
    first = next((row for row in rows if sum(map(bool, row)) > 1), [])
    others = named or [at for at, cell in enumerate(first) if cell and at != name_at]
    if len(others) != 1:
        raise InputError(f"{path} has no single column of labels.", "Head it with filename,label.")
    return others[0]


def read_json_list(path: Path) -> Images:
    if holds_tasks(path):
        return read_csv_list(path)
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
    return located(path, listed)


def located(path: Path, listed: Sequence[tuple[str, str]], pile: Path | None = None) -> Images:
    here = path.resolve().parent
    if (paths := _paths(path, [name for name, _ in listed], pile)) is None:
        example = f", such as {listed[0][0]!r}" if listed else ""
        raise InputError(
            f"Cannot find the images in {path}{example}.",
            f"Write their paths from {pile}."
            if pile
            else f"Write their paths from {here}, or put them in {here / 'images'}.",
        )
    items = {(at, label): None for at, (_, label) in zip(paths, listed, strict=True)}
    if repeats := len(listed) - len(items):
        warn(f"{path}: left out {repeats:,} of {counted(len(listed), 'row')} as repeated.")
    return Images.of(f"{here.name}/{path.name}", [Item(str(at), label, at) for at, label in items])


def _paths(path: Path, names: Sequence[str], pile: Path | None = None) -> list[Path] | None:
    """Find the listed files. Leading folders are dropped if they are another computer's."""
    here = path.resolve().parent
    folders = [here / "images", here, here.parent / "images", here.parent, Path()]
    folders[:0] = [pile] if pile else []
    # Windows paths split at either kind of slash.
    parts = [PureWindowsPath(os.path.expanduser(name)).parts for name in names]  # noqa: PTH111
    joined = partial(_joined, names_in=cache(_spellings_in))
    sample = parts[:_SAMPLE_ROWS]
    places = product(range(max(map(len, sample), default=0)), folders)
    found = {
        (cut, at): len({*filter(os.path.isfile, (joined(at, own[cut:]) for own in sample))})
        for cut, at in places
    }
    if not any(found.values()):
        return None
    cut, folder = max(found, key=found.__getitem__)
    # One list may mix whole paths with relative ones.
    choices = ([joined(folder, own[cut:]), joined(here, own), joined(Path(), own)] for own in parts)
    return [next(filter(os.path.isfile, own), own[0]) for own in choices]


def _joined(folder: Path, parts: Sequence[str], names_in: Callable[[Path], dict[str, str]]) -> Path:
    for part in parts:
        if not part.isascii():
            on_disk = names_in(folder)
            part = on_disk.get(part) or on_disk.get(unicodedata.normalize("NFC", part), part)
        folder /= part.replace("\\", os.sep)
    return folder


def _spellings_in(folder: Path) -> dict[str, str]:
    """Each name in the folder, by itself and by its composed form. A Mac stores accents apart."""
    try:
        names = sorted(path.name for path in folder.iterdir())
    except (OSError, ValueError):
        return {}
    composed = {unicodedata.normalize("NFC", name): name for name in names}
    return composed | {name: name for name in names}
