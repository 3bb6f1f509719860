"""Lists of images and their labels: anyone's CSV, and CloserLook's or Label Studio's JSON."""

import json
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice, product
from pathlib import Path, PureWindowsPath

from fewshot.data.images.listing import Images, Item
from fewshot.data.label_columns import LabelColumn, NoLabelsError
from fewshot.data.label_studio import as_uploaded, file_named, holds_tasks, read_tasks
from fewshot.data.spellings import as_classes, at_usual_width
from gaussianize._user_io.errors import InputError, counted, warn
from gaussianize.io.tables.delimited import text_rows

CSV_SUFFIXES = (".csv", ".tsv")
METADATA = "metadata.csv"
"""Hugging Face's list, in the folder of the images."""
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
        sample = [*islice(_rows(path), _SAMPLE_ROWS)]
    rows = [row for row in sample if any(map(IMAGE_NAME.fullmatch, row))]
    if rows and any({"label", "probability", "candidates"} <= {*row} for row in sample):
        return True  # The numbers that `predict` writes are no features.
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


class ListTable:
    """The rows of a list, from the first that holds a name."""

    def __init__(
        self,
        path: Path,
        is_name: Callable[[str], object] = IMAGE_NAME.fullmatch,
        noun: str = "image",
        rows: list[list[str]] | None = None,
    ) -> None:
        rows = [*_rows(path)] if rows is None else rows
        self.path, self._noun = path, noun
        self._advice = f"Write each row as {'filename' if noun == 'image' else 'item'},label."
        first = next((at for at, row in enumerate(rows) if any(map(is_name, row))), None)
        if first is None:
            filled = [row for row in rows if any(row)]
            is_blank = not filled or any(map(_LABEL_NAME.fullmatch, filled[-1]))
            error = NoLabelsError if is_blank else InputError
            raise error(f"{path} names no {noun}.", self._advice)
        self._header = header = _header(path, rows[:first], noun)
        self._name_at = _name_column(path, header, rows[first], is_name)
        self._width = max(len(header), len(rows[first]))
        numbered = enumerate(rows[first:], first + 1)
        self._body = {number: row for number, row in numbered if any(row) and row != header}

    def names(self) -> list[str]:
        return self._checked_names(self._width)

    @cached_property
    def column(self) -> LabelColumn:
        headings = {at_usual_width(name).lower(): at for at, name in enumerate(self._header)}
        return LabelColumn(
            self.path,
            self._cells(self._label_at),
            lambda name: self._cells(headings[name]) if name in headings else [],
        )

    def labelled(self) -> list[tuple[str, str]]:
        """The name and the label of each row that has one."""
        names = self._checked_names(max(self._width, self._label_at + 1))
        labels, guessed = self.column.labels(), self.column.guessed_rows
        if not any(labels):
            raise NoLabelsError(f"{self.path} has no labelled {self._noun}.", self._advice)
        if bare := [n for at, n in enumerate(self._body) if not (labels[at] or at in guessed)]:
            warn(
                f"{self.path}: left out {len(bare):,} of {counted(len(labels), 'row')} for having "
                f"no label, such as row {bare[0]}."
            )
        return [(name, label) for name, label in zip(names, labels, strict=True) if label]

    @cached_property
    def _label_at(self) -> int:
        return _label_column(self.path, self._header, [*self._body.values()], self._name_at)

    def _cells(self, at: int) -> list[str]:
        return [row[at] if at < len(row) else "" for row in self._body.values()]

    def _checked_names(self, width: int) -> list[str]:
        names = self._cells(self._name_at)
        for name, (number, row) in zip(names, self._body.items(), strict=True):
            if not name:
                raise InputError(f"{self.path}: row {number} lacks its file name.", "Mend it.")
            if any(row[width:]):
                cause = f"{self.path}: row {number} has extra fields."
                raise InputError(cause, "Put its label in quotes.")
        return names


def read_metadata(path: Path) -> ListTable | None:
    """None if it has no labels, but captions, say."""
    try:
        rows = _rows(path)
        sample = [*islice(rows, _SAMPLE_ROWS)]
    except InputError:
        return None
    headers = (row for row in sample if any(map(_FILE_NAME.fullmatch, row)))
    if not any(map(_LABEL_NAME.fullmatch, next(headers, []))):
        return None
    try:
        return ListTable(path, rows=[*sample, *rows])
    except NoLabelsError:
        return None


def described_by(metadata: ListTable) -> list[Item]:
    """Its labelled images, whose paths are from its own folder."""
    folder, names_in = metadata.path.parent, cache(_spellings_in)
    labels = {
        _joined(folder, PureWindowsPath(name).parts, names_in): label
        for name, label in metadata.labelled()
    }
    return [Item(str(file), label, file) for file, label in labels.items()]


def read_csv_list(path: Path, pile: Path | None = None) -> Images:
    """The labelled images. Their paths may also be relative to the folder `pile`."""
    if holds_tasks(path):
        listed = _of_tasks(path, IMAGE_NAME.fullmatch, "image", pile or path.parent)
        return located(path, listed, pile)
    table = ListTable(path)
    return located(path, table.labelled(), pile, table.column.has_guesses)


def read_unlabelled_list(path: Path) -> Images:
    table = ListTable(path)
    paths = _required_paths(path, names := table.names(), None)

    def true_labels() -> list[str]:
        label_of = {} if table.column.has_guesses else dict(table.labelled())
        pairs = zip(paths, names, strict=True)
        label_at = {at: label_of[name] for at, name in pairs if name in label_of}
        return [label_at.get(at, "") for at in dict.fromkeys(paths)]

    return replace(_images(path, paths, [""] * len(paths)), dropped_labels=true_labels)


def listed_labels(path: Path, is_name: Callable[[str], object], noun: str) -> list[tuple[str, str]]:
    """The name and the label of each row or task that has one."""
    if holds_tasks(path):
        return _of_tasks(path, is_name, noun)
    return ListTable(path, is_name, noun).labelled()


def _of_tasks(
    path: Path, is_name: Callable[[str], object], noun: str, folder: Path | None = None
) -> list[tuple[str, str]]:
    """A task names its item under `item`, or by an address. An upload is sought in `folder`."""
    uploads, listed = cache(_by_upload_name), []
    for number, (data, label) in enumerate(read_tasks(path), 1):
        if not label:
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
        listed.append((named, label))
    if not listed:
        raise NoLabelsError(f"{path} has no annotation.", "Predictions do not count as labels.")
    names, labels = zip(*listed, strict=True)
    return [*zip(names, as_classes(path, labels), strict=True)]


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
    advice = "Head it with filename,label."
    if len(others) != 1:
        raise InputError(f"{path} has no single column of labels.", advice)
    if dict(enumerate(header)).get(others[0], "").lower() == "split":
        raise NoLabelsError(f"{path} has splits, but no column of labels.", advice)
    return others[0]


def read_json_list(path: Path) -> Images:
    if holds_tasks(path):
        return read_csv_list(path)
    try:
        content = json.loads(path.read_bytes())
        classes = as_classes(path, [*map(str, content["label_names"])])
        pairs = zip(content["image_names"], content["image_labels"], strict=True)
        listed = [(str(name), classes[label]) for name, label in pairs]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a list of images ({error!r:.200}).",
            "It needs `label_names`, and `image_names` and `image_labels` of equal length.",
        ) from None
    return located(path, listed)


def located(
    path: Path,
    listed: Sequence[tuple[str, str]],
    pile: Path | None = None,
    has_guesses: bool = False,
) -> Images:
    paths = _required_paths(path, [name for name, _ in listed], pile)
    return _images(path, paths, [label for _, label in listed], has_guesses)


def _required_paths(path: Path, names: Sequence[str], pile: Path | None) -> list[Path]:
    if (paths := _paths(path, names, pile)) is None:
        here, example = path.resolve().parent, f", such as {names[0]!r}" if names else ""
        raise InputError(
            f"Cannot find the images in {path}{example}.",
            f"Write their paths from {pile}."
            if pile
            else f"Write their paths from {here}, or put them in {here / 'images'}.",
        )
    return paths


def _images(path: Path, paths: list[Path], labels: list[str], has_guesses: bool = False) -> Images:
    items = [
        Item(str(at), label, at) for at, label in dict.fromkeys(zip(paths, labels, strict=True))
    ]
    if repeats := len(paths) - len(items):
        warn(f"{path}: left out {repeats:,} of {counted(len(paths), 'row')} as repeated.")
    return Images.of(f"{path.resolve().parent.name}/{path.name}", items, has_guesses)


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
