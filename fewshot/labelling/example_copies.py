"""Which items are copies of a model's examples.

A model holds no pixels or words, so its examples are read again from where they were. Those that
are gone, or were fitted on another computer, are known only by their features.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot.backbones.embedding import Pile
from fewshot.data.copies import Evidence, find_copies
from fewshot.data.copies.pixels import Pixels
from fewshot.data.copies.vectors import Vectors
from fewshot.data.copies.words import Words
from fewshot.data.data_sets import read_data_set
from fewshot.data.images.splitting import split_called
from fewshot.data.images.twins import content_digest
from fewshot.data.items import Items
from fewshot.data.tensor_files import damage_explained
from fewshot.data.texts import digest_of
from fewshot.labelling.evidence import embedded_items, sketches
from fewshot.labelling.example_places import recalled_places
from fewshot.labelling.model_files import MODEL
from gaussianize._user_io.errors import InputError


class ExampleCopies(NamedTuple):
    originals: list[str | None]
    """For each item, the example that it is a copy of."""
    unread: int
    """How many examples could be compared only by their features."""


def copies_of_examples(model: Path, items: Items, pile: Pile) -> ExampleCopies:
    tensors, about = MODEL.read(model)
    with damage_explained(model, "a model"):
        digests = (
            [bytes(row) for row in tensors["digests"].tolist()] if "digests" in tensors else []
        )
        places = recalled_places(tensors["digests"]) if digests else {}
        sources, split = [*map(Path, places.get("sources", []))], str(places.get("split") or "")
        column = about.get("preprocessing", {}).get("text")
    count, wanted = len(tensors["labels"]), set(digests)
    originals: dict[int, str] = {}
    if items.images or items.texts:
        parts = [*_examples_in(sources, split, column, wanted)]
        if parts := [own for own in parts if type(own.content) is type(items.content)]:
            every = [*parts, embedded_items(items, pile)[0]]
            originals = _copied(_evidence(every), [name for own in parts for name in _names(own)])
    if unread := [row for row in range(count) if not digests or digests[row] in wanted]:
        classes = [[*about["classes"], None][code] for code in tensors["labels"][unread].tolist()]
        features = np.concatenate([tensors["features"].numpy()[unread], pile.features.features])
        codes = np.r_[tensors["labels"].numpy()[unread], np.full(len(pile.items), -1)]
        names = [f"an example of {name or 'no class'}" for name in classes]
        originals = _copied(Vectors(features, codes), names) | originals
    return ExampleCopies([*map(originals.get, range(len(pile.items)))], len(unread))


def _examples_in(
    sources: Sequence[Path], split: str, column: Any, wanted: set[bytes]
) -> Iterator[Items]:
    """Takes out of `wanted` each digest that it finds."""
    for source in filter(Path.exists, sources):
        if not wanted:
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                data = read_data_set([str(_from_here(source))], column or None)
            if split and any(data.splits):
                split = split_called(str(source), {*filter(None, data.splits)}, split)
        except (InputError, OSError):
            continue
        rows = []
        for row, digest in enumerate(_digests(data.items)):
            if digest in wanted and (not split or data.splits[row] in (split, "")):
                wanted.remove(digest)
                rows.append(row)
        if rows:
            yield data.items.take(rows)


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path


def _digests(items: Items) -> Iterator[bytes]:
    yield from map(digest_of, items.texts.texts if items.texts else ())
    for photo in items.photos():
        digest = b""
        with suppress(OSError):
            digest = content_digest(photo.content)
        yield digest


def _names(items: Items) -> Sequence[str]:
    if items.texts and items.texts.table:
        return [f"{items.texts.name}, row {row}" for row in items.names]
    return items.names


def _evidence(parts: Sequence[Items]) -> Evidence:
    if parts[0].texts:
        return Words([text for own in parts if own.texts for text in own.texts.texts])
    return Pixels([sketch for own in parts for sketch in sketches(own.images)])


def _copied(evidence: Evidence, names: Sequence[str]) -> dict[int, str]:
    """The examples come first, and have these names."""
    count, pairs = len(names), find_copies(evidence).pairs[::-1].tolist()
    return {copy - count: names[first] for first, copy in pairs if first < count <= copy}
