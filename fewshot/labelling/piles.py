"""A pile of photos, some of which may have labels, as features."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from fewshot.backbones.backbone import Backbone
from fewshot.backbones.extraction import extract_cached
from fewshot.backbones.loading import load_backbone
from fewshot.data.features import Features
from fewshot.data.images import Images, find_images, find_unlabelled
from fewshot.data.images.decoding import require_one_readable
from fewshot.data.images.pixel_ranges import PixelRanges
from fewshot.labelling.model import Model
from fewshot.labelling.sources import DEFAULT_BACKBONE, lasting
from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.progress import Advance, watcher


class Listing(NamedTuple):
    images: Images
    """The pile's photos, and then the labelled ones that lie outside it."""
    outside: frozenset[str]
    """The names of the latter."""


@dataclass(frozen=True, eq=False)
class Pile:
    features: Features
    """A row for each photo that could be read. The item names are their paths."""
    inside: int
    """The rows from here on are labelled photos that lie outside the pile."""
    labelled: dict[int, str]
    """A copy of a labelled photo has its label too."""
    digests: list[str]
    """The SHA-256 of each row's file."""
    unreadable: dict[str, str]
    """The reason, by path."""
    embedded: int
    """How many photos were not in the cache."""
    backbone: str
    """What to load for the same features of other photos."""

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self.features.item_names or ()]

    def examples(self, labelled: Mapping[int, str]) -> Features:
        """The labelled rows. Copies of a photo count once."""
        rows = sorted(labelled)
        if self.digests:
            rows = sorted({(self.digests[r], labelled[r]): r for r in reversed(rows)}.values())
        if not rows:
            raise InputError(
                f"Nothing in {self.features.name} has a label.",
                "Give examples of at least two classes.",
            )
        names = self.features.item_names
        return Features(
            self.features.features[rows],
            np.array([labelled[row] for row in rows]),
            name=self.features.name,
            provenance=self.features.provenance,
            item_names=[names[row] if names else f"Row {row}" for row in rows],
        )

    def model(self, labelled: Mapping[int, str]) -> Model:
        return Model.fit(self.examples(labelled), backbone=self.backbone)


def list_pile(source: Path, labels: Path | None = None) -> Listing:
    """`labels` is a folder of class folders, or a CSV file. No backbone is loaded."""
    pile = find_unlabelled(source)
    require_one_readable(pile)
    if labels is None:
        return Listing(pile, frozenset())
    items = {os.path.realpath(item.name): item for item in pile.items()}
    inside = len(items)
    for item in find_images(str(labels)).items():
        place = os.path.realpath(item.name)
        items[place] = items.get(place, item)._replace(label=item.label)
    listed = list(items.values())
    return Listing(Images.of(pile.name, listed), frozenset(item.name for item in listed[inside:]))


def embed_pile(
    listing: Listing,
    backbone: str | None,
    device: torch.device,
    *,
    framing: str | None = None,
    ranges: PixelRanges | None = None,
    network: Backbone | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Pile:
    """`network` is the backbone, if it is loaded already. `progress` is told (done, total)."""
    backbone = backbone or DEFAULT_BACKBONE
    network = network or load_backbone(backbone, framing)
    with _reported_to(progress):
        features, digests, unreadable, embedded = extract_cached(
            listing.images, network, device, ranges
        )
    own = [] if features.labels is None else features.labels.tolist()
    of_photo = {digest: label for digest, label in zip(digests, own, strict=False) if label}
    labelled = {
        row: own[row] or of_photo[digest]
        for row, digest in enumerate(digests)
        if digest in of_photo
    }
    features.labels = None
    inside = sum(name not in listing.outside for name in features.item_names or ())
    hexes = [digest.hex() for digest in digests]
    return Pile(features, inside, labelled, hexes, unreadable, embedded, lasting(backbone))


@contextmanager
def _reported_to(progress: Callable[[int, int], None] | None) -> Iterator[None]:
    """As well as to whatever is watching already."""
    earlier = watcher.get()

    @contextmanager
    def watch(description: str, total: int) -> Iterator[Advance]:
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            advance_earlier(amount)
            if progress:
                progress(done, total)

        with earlier(description, total) as advance_earlier:
            yield advance

    token = watcher.set(watch)
    try:
        yield
    finally:
        watcher.reset(token)
