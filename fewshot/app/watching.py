"""Keeping a job in step with its folder, as photos are added, moved and removed."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import torch

from fewshot.app.job import Job, Notice, Work
from fewshot.app.photos import Photos, Stamp, as_text, name_in, stamp_of
from fewshot.backbones.backbone import Backbone
from fewshot.backbones.loading import load_backbone
from fewshot.data.features import Features
from fewshot.data.images import Images, Item, find_unlabelled
from fewshot.data.images.decoding import why_unreadable
from fewshot.data.images.pixels import UNREADABLE, deep_values
from fewshot.labelling.piles import Listing, Pile, embed_pile
from fewshot.labelling.sources import DEFAULT_BACKBONE
from gaussianize.plumbing.errors import DataWarning, InputError, counted

MOST_PHOTOS = 200_000
_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_PER_SCAN = 30
_MOST_DETAILS = 50


def require_few_enough(images: Images) -> None:
    if images.count > MOST_PHOTOS:
        raise InputError(
            f"{images.name} holds {images.count:,} photos, and the limit is {MOST_PHOTOS:,}.",
            "Label a part of them, and give its model to `fewshot predict` for the rest.",
        )


class Watcher:
    def __init__(
        self, job: Job, listing: Listing, backbone: str | None, device: torch.device
    ) -> None:
        self._job, self._backbone, self._device = job, backbone or DEFAULT_BACKBONE, device
        self._first = list(listing.images.items())
        self._outside = [item for item in self._first if item.name in listing.outside]
        self._read: dict[str, Stamp | None] = {}
        self._seen = self._read
        self._remarks: list[Notice] = []

    def start(self, *remarks: str) -> None:
        """Embed the photos, and take any labels that came with them. The page shows `remarks`."""
        self._remarks = [Notice(as_text(text)) for text in remarks]
        self._load(self._first[: len(self._first) - len(self._outside)])

    def run(self) -> NoReturn:
        while True:
            start = time.thread_time()
            if self.has_changed():
                self.catch_up()
                start = time.thread_time()
            time.sleep(max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_SCAN * (time.thread_time() - start)))

    def has_changed(self) -> bool:
        """Only once two looks agree, so that a copy in progress is waited for."""
        try:
            now = _stamps(list(find_unlabelled(self._job.folder).items()))
        except (InputError, OSError):
            now = {}
        earlier, self._seen = self._seen, now
        return now == earlier != self._read

    def catch_up(self) -> None:
        try:
            images = find_unlabelled(self._job.folder)
            require_few_enough(images)
            self._load(list(images.items()), is_first=False)
        except (InputError, OSError) as error:
            self._read, self._job.work = self._seen, None
            text = f"The folder has changed, and cannot be read now. Your labels are safe. {error}"
            self._job.tell([Notice(as_text(text))])

    @cached_property
    def _network(self) -> Backbone:
        self._job.work = Work("Loading the image model")
        return load_backbone(self._backbone)

    def _load(self, items: list[Item], *, is_first: bool = True) -> None:
        job, stamps = self._job, _stamps(items)
        unreadable = self._unreadable(items) if is_first else {}
        listed = [item for item in items if item.name not in unreadable] + self._outside
        # Images of over 8 bits share one scale, which any change may move.
        if job.photos and not job.photos.pile.features.provenance.pixel_ranges:
            pile = self._updated(job.photos.pile, job.photos.unchanged(stamps), listed)
        else:
            pile = self._embedded(str(job.folder), listed)
        job.work = Work("Comparing the photos")
        photos = Photos(job.folder, pile, stamps)
        notices = _changes(job.note_paths(photos), photos)
        if is_first:
            labels = {pile.digests[row]: as_text(label) for row, label in pile.labelled.items()}
            notices += _taken(*job.take_labels(labels)) + self._remarks
        job.show(photos, notices + _left_out(job.folder, unreadable | pile.unreadable))
        self._read = self._seen = stamps

    def _embedded(self, name: str, items: list[Item]) -> Pile:
        def progress(done: int, total: int) -> None:
            self._job.work = Work("Reading the photos", done, total)

        outside = frozenset(item.name for item in self._outside)
        listing = Listing(Images.of(name, items), outside)
        return embed_pile(
            listing, self._backbone, self._device, network=self._network, progress=progress
        )

    def _updated(self, earlier: Pile, unchanged: dict[str, int], items: list[Item]) -> Pile:
        """Opens only the changed files, since even a look in the cache reads the whole file."""
        asked = [item for item in items if item.name not in unchanged]
        # One old photo goes along, since a set with nothing readable in it is refused.
        asked += [item for item in items if item.name in unchanged][:1]
        new = self._embedded(f"the latest scan of {self._job.folder}", asked)
        places = {name: (earlier, row) for name, row in unchanged.items()}
        places |= {name: (new, row) for row, name in enumerate(new.features.item_names or ())}
        names = [item.name for item in items if item.name in places]
        rows = [places[name] for name in names]
        features = Features(
            [pile.features.features[row] for pile, row in rows],
            name=earlier.features.name,
            provenance=replace(new.features.provenance, images=earlier.features.name),
            item_names=names,
        )
        inside = len({*names} - {item.name for item in self._outside})
        digests = [pile.digests[row] for pile, row in rows]
        return replace(new, features=features, inside=inside, labelled={}, digests=digests)

    def _unreadable(self, items: list[Item]) -> dict[str, str]:
        """By their headers, so that they are named before the wait for the backbone."""
        found = {}
        for done, item in enumerate(items):
            self._job.work = Work("Looking through the photos", done, len(items))
            try:
                deep_values(item.content)
            except UNREADABLE as error:
                found[item.name] = cause = why_unreadable(error)
                warnings.warn(f"Skipped {item.name}: {cause}.", DataWarning, stacklevel=2)
        self._job.tell(_left_out(self._job.folder, found))
        return found


def _stamps(items: list[Item]) -> dict[str, Stamp | None]:
    return {item.name: stamp_of(Path(item.name)) for item in items}


def _changes(earlier: Mapping[str, str], photos: Photos) -> list[Notice]:
    now = dict(zip(photos.names, photos.pile.digests, strict=False))
    known, present = set(earlier.values()), set(now.values())
    left = {photo for path, photo in earlier.items() if now.get(path) != photo}
    arrived = [path for path, photo in now.items() if earlier.get(path) != photo]
    moved = {path for path in arrived if now[path] in left}
    edited = {path for path in arrived if path in earlier and now[path] not in known}
    paths = {
        "added": [path for path in arrived if path not in moved and path not in edited],
        "moved": sorted(moved),
        "edited": sorted(edited),
        "removed": [p for p, photo in earlier.items() if photo not in present and p not in edited],
    }
    if not (earlier and any(paths.values())):
        return []
    counts = ", ".join(f"{len(own):,} {verb}" for verb, own in paths.items() if own)
    advice = " An edited file counts as a new photo." * bool(edited)
    details = [f"{verb}: {path}" for verb, own in paths.items() for path in own[:_MOST_DETAILS]]
    return [Notice(f"The photos have changed: {counts}.{advice}", tuple(details))]


def _taken(count: int, replaced: int) -> list[Notice]:
    others = f", {replaced:,} of them in place of other labels" * bool(replaced)
    return [Notice(f"Took {counted(count, 'label')} from your files{others}.")] if count else []


def _left_out(folder: Path, unreadable: Mapping[str, str]) -> list[Notice]:
    details = [f"{name_in(folder, path)}: {as_text(cause)}" for path, cause in unreadable.items()]
    text = f"Left out {counted(len(details), 'file')} that cannot be read."
    return [Notice(text, tuple(details[:_MOST_DETAILS]))] if details else []
