"""Class names as people type them, and the words that a model should read for each."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fewshot.data.spellings import as_it_looks, at_usual_width, class_of
from gaussianize._user_io.errors import InputError
from gaussianize._user_io.files import expanded
from gaussianize.io.tables.delimited import text_lines, text_rows

# 004.Ani, 3) wren, 07_robin and n01440764_tench. The numbers of 3.5 mm and 7 up mean something.
_NUMBERING = re.compile(r"^(\d+[.)][\s_]*|(0\d+|n\d{8})[\s_-]+)(?=[^\W\d_])")
_BEFORE_DESCRIPTION = re.compile(r"\t+|:\s")
_HEADING = re.compile(r"(class|label|category|intent|topic)?[ _]?(name)?(e?s)?", re.I)
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def as_words(name: str, description: str = "") -> str:
    """The name without its numbering and the marks of a file name, and then any description.

    >>> as_words("004.Groove_billed_Ani"), as_words("AnnualCrop", "a field of wheat")
    ('Groove billed Ani', 'Annual Crop, a field of wheat')
    """
    words = _NUMBERING.sub("", name.strip())
    if " " not in words:
        words = _HUMP.sub(" ", words)
    words = as_it_looks(words.replace("_", " ")) or name
    return f"{words}, {as_it_looks(description)}" if description.strip() else words


def read_class_names(typed: str) -> dict[str, str]:
    """Each name with any description, from a file, or from a list such as `robin, wren`."""
    path = expanded(typed)
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a list too long for a name.)
        pairs = _from_file(path)
    elif re.fullmatch(r"[^,;]*\.(txt|csv|tsv|md)", typed, re.I):
        raise InputError(f"{typed}: no such file of classes.", "Check the path.")
    else:
        cells = csv.reader([typed], delimiter=";" if ";" in typed else ",", skipinitialspace=True)
        pairs = [_described(cell) for cell in next(cells, [])]
    names: dict[str, tuple[str, str]] = {}
    for name, description in pairs:
        if (name := as_it_looks(name)) and class_of(name):
            names.setdefault(name_key(name), (name, description.strip()))
    if not names:
        raise InputError(f"{typed!r} names no class.", "Give one like robin,wren or a file.")
    return dict(names.values())


def _from_file(path: Path) -> list[tuple[str, str]]:
    if path.suffix.lower() in (".csv", ".tsv"):
        pairs = [(row[0], ", ".join(filter(None, row[1:]))) for row in text_rows(path) if row]
        return pairs[1:] if pairs and _HEADING.fullmatch(pairs[0][0].strip()) else pairs
    return [_described(line) for line in text_lines(path) if not line.startswith("#")]


def _described(line: str) -> tuple[str, str]:
    name, *description = _BEFORE_DESCRIPTION.split(line.strip(), maxsplit=1)
    return name, "".join(description)


def name_key(name: str) -> str:
    """The same for `blue_tit` and `Blue tit`. Numbering stays, as it may be all that differs."""
    return " ".join(at_usual_width(name).replace("_", " ").casefold().split())


def with_labels(names: Mapping[str, str], labels: Iterable[str]) -> dict[str, str]:
    """The listed classes and those of the labels. A label's spelling takes a listed one's place."""
    given = [label for label in dict.fromkeys(labels) if class_of(label)]
    described = {name_key(name): description for name, description in names.items()}
    keys = {*map(name_key, given)}
    unlabelled = {name: own for name, own in names.items() if name_key(name) not in keys}
    return unlabelled | {label: described.get(name_key(label), "") for label in given}
