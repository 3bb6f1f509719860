"""Labels that may be two spellings of one class."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from gaussianize._user_io.errors import InputError, some_of, warn

NO_CLASS = "None of these"
# A gap between digits stays, since 1_11 is not 11_1.
_SPACING = re.compile(r"(?<!\d)[\s_]+|[\s_]+(?!\d)|[\u200b\ufeff]|(?<=[^\W\d])-(?=[^\W\d])")
_OTHER_WIDTHS = re.compile("[\uff00-\uffef]+")


def as_it_looks(label: str) -> str:
    """The label with its white space and its Unicode accents normalised."""
    return " ".join(unicodedata.normalize("NFC", label).split())


def at_usual_width(text: str) -> str:
    """Without the full-width letters and half-width kana of East Asian keyboards. m² stays."""
    usual = _OTHER_WIDTHS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", usual)


def class_of(label: str) -> str | None:
    """None for the label that says that an item is in no class."""
    return None if _folded(label) == _folded(NO_CLASS) else label


def as_classes(source: object, typed: Sequence[str]) -> list[str]:
    """Each label as it looks. One that is typed in two widths takes the more usual of them."""
    looks = {label: as_it_looks(label) for label in typed}
    spellings: dict[str, str] = {}
    for own in sorted({*looks.values()}, key=lambda own: (own != at_usual_width(own), own)):
        spellings.setdefault(at_usual_width(own), own)
    classes = {label: spellings[at_usual_width(own)] for label, own in looks.items()}
    if alike := _alike(filter(classes.get, classes), classes.__getitem__):
        warn(f"{source}: labels that differ only in spacing or encoding are one class: {alike}.")
    return [classes[label] for label in typed]


def warn_of_spellings(source: object, classes: Iterable[str]) -> None:
    """Warn of similar labels. They are not merged, since `a` and `A` may be two classes."""
    if alike := _alike(filter(class_of, classes), _folded):
        cause = f"{source}: labels that differ only in case or spacing are kept apart: {alike}."
        warn(cause, "If they are one class, spell them alike.")


def require_single_labels(source: object, labels: Iterable[str]) -> None:
    """Refuse `boat; ketch` if either is a class too. Otherwise it may be one class's name."""
    classes = dict.fromkeys(labels)
    known = {*map(_folded, classes)}
    for label in classes:
        parts = [part for part in re.split("[;|]", label) if part.strip()]
        if len(parts) > 1 and known.intersection(map(_folded, parts)):
            raise InputError(
                f"{source}: {label!r} is several labels, and an item takes one label.",
                "Keep the one that fits best.",
            )
    listed = [
        label
        for label in classes
        if re.search(r"\S\s*[;|]\s*\S", label)
        or (len(parts := re.split("[,/+&]", label)) > 1 and known >= {*map(_folded, parts)})
    ]
    if listed:
        warn(f"{source}: an item takes one label, so {listed[0]!r} is taken as one class.")


def _folded(label: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", label).casefold()).rstrip(".,;")


def _alike(labels: Iterable[str], key: Callable[[str], str]) -> str:
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        groups.setdefault(key(label), []).append(repr(label))
    return some_of((" and ".join(own) for own in groups.values() if len(own) > 1), 5)
