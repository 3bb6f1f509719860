"""What both packages raise and warn about when the fault lies in the input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake that the user can mend. The message gives the cause and the remedy."""


class DataWarning(UserWarning):
    """Something about the data that the user should know, though the work went on."""


class OutOfRangeWarning(DataWarning):
    """`count` values were clipped or made NaN, as `out_of_range` asked."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one as a suggestion."""
    names = list(known)
    by_folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    suggestion = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{suggestion} Choose from: {some_of(names, 30)}.")


def newer_version(path: object, name: str, found: object, known: int) -> InputError:
    return InputError(
        f"{path} is {name} version {found}, and this release reads version {known}. Upgrade "
        "gaussianize."
    )


def some_of(names: Iterable[object], most: int = 8) -> str:
    """A comma-separated list that stays short enough for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    """'1 value', '2 values', '3 classes'."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
