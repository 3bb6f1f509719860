"""Images that have been found, but not yet loaded."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Content = Path | bytes | NDArray[np.uint8]
ROLES = {"base": "base", "train": "base", "novel": "novel", "test": "novel"}
ROLES |= dict.fromkeys(["val", "valid", "validation"], "val")


class Item(NamedTuple):
    name: str
    label: str | None
    content: Content


@dataclass(frozen=True)
class Images:
    name: str
    labels: Sequence[str | None]
    items: Callable[[], Iterator[Item]]
    has_guesses: bool = False
    """Whether their list has guesses of ours, even if those were left out."""
    dropped_labels: Callable[[], Sequence[str | None]] = list
    """Of images that were listed without labels: the `true_labels` that their source has."""

    @classmethod
    def of(cls, name: str, items: Sequence[Item], has_guesses: bool = False) -> "Images":
        return cls(name, [item.label for item in items], lambda: iter(items), has_guesses)

    def true_labels(self) -> Sequence[str | None]:
        """A list that we wrote has none, since it would only agree with us."""
        return [""] * self.count if self.has_guesses else self.labels

    @property
    def count(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[str]:
        return sorted({label for label in self.labels if label})

    def unlabelled(self) -> "Images":
        return Images(
            self.name,
            [""] * self.count,
            lambda: (item._replace(label="") for item in self.items()),
            dropped_labels=self.true_labels,
        )

    def only(self, classes: Collection[str]) -> "Images":
        kept = set(classes)
        return Images(
            self.name,
            [label for label in self.labels if label in kept],
            lambda: (item for item in self.items() if item.label in kept),
        )


Layout = dict[str, Callable[[], Images]]
"""How to open each split, by its name. What belongs to no split is under the empty name."""


def split_named_in(path: Path) -> str:
    """The split in a name such as novel-00000-of-00003.parquet or train/0000.parquet."""
    if numbered := re.fullmatch(r"(.+)-\d+-of-\d+.*", path.stem):
        return numbered[1]
    words = [*re.split(r"[\W_\d]+", path.stem), path.parent.name]
    return next((word for word in words if word.lower() in ROLES), "")
