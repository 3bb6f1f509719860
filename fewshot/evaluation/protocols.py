"""The shape of an episode, and drawing episodes as row indices from a seed."""

import math
from dataclasses import dataclass

import numpy as np

from fewshot.data.features import Features, Indices
from gaussianize.plumbing.errors import InputError, Remedy, counted, require_whole

DIRICHLET_QUERIES_PER_WAY = 15
MOST_POINTS = 10_000
MOST_INDICES = 200_000_000
_MOST_REDRAWS = 1000


@dataclass(frozen=True)
class Protocol:
    """`counts` are the queries of each class. With a `concentration`, only their sum is kept."""

    ways: int
    shots: int
    counts: tuple[int, ...]
    concentration: float | None = None

    @classmethod
    def parse(cls, ways: int, shots: int, queries: int | str) -> "Protocol":
        require_whole("ways", ways, 2)
        require_whole("shots", shots, 1)
        text, concentration = str(queries).strip().lower(), None
        try:
            if text.startswith("dirichlet:"):
                concentration, counts = float(text.partition(":")[2]), [DIRICHLET_QUERIES_PER_WAY]
            else:
                counts = [int(count) for count in text.split(",")]
        except ValueError:
            counts = [0]
        if (
            min(counts) < 0
            or not any(counts)
            or not (concentration is None or 0 < concentration < math.inf)
        ):
            raise InputError(
                f"Cannot read the queries {queries!r}.",
                "Give a count for every class such as 15, a count for each such as "
                "20,20,10,10,15, or dirichlet:2.",
            )
        if len(counts) not in (1, ways):
            raise InputError(
                f"The queries {text} are {len(counts)} counts, but there are {ways} ways.",
                Remedy("Give a count for each way; repeat {queries} for several protocols."),
            )
        if (points := ways * shots + sum(counts) * (ways // len(counts))) > MOST_POINTS:
            raise InputError(
                f"An episode would hold {points:,} images, and the limit is {MOST_POINTS:,}.",
                "Use fewer ways, shots or queries.",
            )
        return cls(int(ways), int(shots), tuple(counts * (ways // len(counts))), concentration)

    @property
    def queries(self) -> str:
        if self.concentration:
            return f"dirichlet:{self.concentration:g}"
        return str(self.counts[0]) if self.is_balanced else ",".join(map(str, self.counts))

    @property
    def is_balanced(self) -> bool:
        return self.concentration is None and len(set(self.counts)) == 1

    def draw_counts(self, random: np.random.Generator) -> Indices:
        """In a fresh order each time, so that a label says nothing of its class's share."""
        if self.concentration is None:
            return random.permutation(self.counts)
        total = sum(self.counts)
        exact = total * random.dirichlet([self.concentration] * self.ways)
        counts = exact.astype(np.int64)
        counts[np.argsort(counts - exact)[: total - counts.sum()]] += 1  # Largest remainders.
        return counts


@dataclass(frozen=True, eq=False)
class Tasks:
    """Episodes as rows of a feature file, with the query labels that methods never see."""

    protocol: Protocol
    support: Indices
    query: Indices
    query_labels: Indices
    seeds: Indices
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.seeds)


def draw_tasks(
    features: Features, protocol: Protocol, episodes: int, seed: int, *, disjoint: bool = False
) -> Tasks:
    """A longer run begins with the episodes of a shorter one. `disjoint` ones share no image."""
    ways, shots, queries = protocol.ways, protocol.shots, sum(protocol.counts)
    if episodes * (ways * shots + queries) > MOST_INDICES:
        raise InputError(
            f"{episodes:,} such episodes would draw more than {MOST_INDICES:,} images.",
            "Use fewer.",
        )
    random, seed_stream = np.random.default_rng(seed).spawn(2)
    sizes = np.bincount(features.codes)
    members = np.split(np.argsort(features.codes, kind="stable"), np.cumsum(sizes)[:-1])
    largest = np.sort(sizes)[::-1][:ways]
    support, query, labels = (
        np.empty((episodes, n), np.int64) for n in (ways * shots, queries, queries)
    )

    left, drawn, redrawn, greatest_need = sizes.copy(), 0, 0, 0
    for episode in range(episodes):
        for attempt in range(_MOST_REDRAWS if protocol.concentration else 1):
            needs = shots + protocol.draw_counts(random)
            if len(largest) == ways and (np.sort(needs)[::-1] <= largest).all():
                redrawn += attempt > 0
                break
        else:
            raise _too_small(features, protocol, sizes, needs)
        classes = _pick_classes(left, needs, random)
        if classes is None:
            break
        picks = [
            random.choice(left[c], need, replace=False)
            for c, need in zip(classes, needs, strict=True)
        ]
        rows = [members[c][picked] for c, picked in zip(classes, picks, strict=True)]
        if disjoint:
            for c, picked in zip(classes, picks, strict=True):
                members[c], left[c] = np.delete(members[c], picked), left[c] - len(picked)
        order = random.permutation(queries)
        support[episode] = np.concatenate([own[:shots] for own in rows])
        query[episode] = np.concatenate([own[shots:] for own in rows])[order]
        labels[episode] = np.repeat(np.arange(ways), needs - shots)[order]
        drawn, greatest_need = episode + 1, max(greatest_need, int(needs.max()))

    notes = []
    if small := int((sizes < greatest_need).sum()):
        notes.append(
            f"{small} of {counted(len(sizes), 'class')} had under {greatest_need} images, and "
            "were not drawn where an episode needed more than they hold."
        )
    if redrawn:
        notes.append(
            f"The shares of {counted(redrawn, 'episode')} were redrawn to fit the classes."
        )
    if disjoint:
        notes.append(f"These {counted(drawn, 'episode')} share no image.")
    seeds = seed_stream.integers(2**32, size=drawn)
    return Tasks(protocol, support[:drawn], query[:drawn], labels[:drawn], seeds, tuple(notes))


def _pick_classes(sizes: Indices, needs: Indices, random: np.random.Generator) -> Indices | None:
    """A class for each place, uniformly among the assignments that fit; None if there is none.

    Whatever fits a needier place fits the later ones too, so this is a partial shuffle of the
    classes sorted by size.
    """
    by_size, places = np.argsort(-sizes, kind="stable"), np.argsort(-needs, kind="stable")
    eligible = np.searchsorted(-sizes[by_size], -needs[places], side="right")
    turns = np.arange(len(needs))
    if (eligible <= turns).any():
        return None
    for turn, pick in enumerate(random.integers(turns, eligible).tolist()):
        by_size[turn], by_size[pick] = by_size[pick], by_size[turn]
    classes = np.empty_like(needs)
    classes[places] = by_size[: len(needs)]
    return classes


def _too_small(
    features: Features, protocol: Protocol, sizes: Indices, needs: Indices
) -> InputError:
    ways = protocol.ways
    if len(sizes) < ways:
        return InputError(
            f"{features.name} has {counted(len(sizes), 'class')}, too few for {ways} ways.",
            Remedy("Lower {ways}, or add classes."),
        )
    need = max(n for n in needs.tolist() if (sizes >= n).sum() < (needs >= n).sum())
    smallest = int(sizes.argmin())
    places = counted(int((needs >= need).sum()), "class")
    return InputError(
        f"An episode needs {places} of at least {need} images ({counted(protocol.shots, 'shot')} "
        f"and {need - protocol.shots} queries), but {features.name} has {(sizes >= need).sum()}; "
        f"class {features.classes[smallest]!r} has only {sizes[smallest]}.",
        Remedy("Lower {shots}, {queries} or {ways}, or add images."),
    )
