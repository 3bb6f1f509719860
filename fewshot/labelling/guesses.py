"""What the classifier hands to an engine, and what an engine hands back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special

from fewshot.data.copies.vectors import SHORT, _usual_distance
from fewshot.data.features import Indices, Matrix
from fewshot.labelling import repeats
from fewshot.labelling.pool import ROWS_AT_ONCE
from gaussianize.stats.samples import Floats

# A share of the usual distance between two examples of one class.
_ALIKE = 0.45


@dataclass(frozen=True, eq=False)
class Examples:
    """Their classes are called ways here. Every way from 0 to the last has an example."""

    features: Matrix
    ways: Indices
    identities: Indices | None = None
    """Equal for examples that are copies, by their pixels or words. Else the features decide."""

    @cached_property
    def originals(self) -> Indices:
        """For each example, the first of its near copies. They are held out together."""
        return repeats.originals(self.features, self.ways, self.identities)

    @property
    def is_original(self) -> NDArray[np.bool_]:
        return np.asarray(self.originals == np.arange(len(self.ways)))

    @cached_property
    def is_distinct(self) -> NDArray[np.bool_]:
        """True for an original that looks like no earlier one of its way.

        Look-alikes are no copies, but held out in turn they vouch for one another as copies do.
        """
        found = self.is_original
        if self.features.shape[1] <= SHORT:
            return found
        radius = _ALIKE * _usual_distance(*self.without_copies())
        for way in np.flatnonzero(np.bincount(self.ways[found]) > 1):
            rows = np.flatnonzero(found & (self.ways == way))
            own = torch.tensor(self.features[rows] - self.features[rows].mean(0))
            for start in range(0, len(rows), ROWS_AT_ONCE):
                block = slice(start, start + ROWS_AT_ONCE)
                is_near = (torch.cdist(own[block], own) <= radius).tril(start - 1)
                found[rows[block]] = ~is_near.any(1).numpy()
        return found

    def sizes(self, way_count: int) -> Indices:
        """Each way's examples, without near copies. Ways that have only a name come last."""
        return np.bincount(self.ways[self.is_original], minlength=way_count)

    def without(self, rows: Indices) -> "Examples":
        identities = None if self.identities is None else np.delete(self.identities, rows)
        return Examples(np.delete(self.features, rows, 0), np.delete(self.ways, rows), identities)

    def without_copies(self) -> tuple[Matrix, Indices]:
        return self.features[self.is_original], self.ways[self.is_original]

    @property
    def can_be_judged(self) -> NDArray[np.bool_]:
        """True for an original whose class has another."""
        return self.is_original & repeats.can_be_hidden(self.ways, self.originals)

    def probabilities_of_truth(self, held_out: Floats) -> Floats:
        """What the held-out examples' logits give to their own classes."""
        judged = self.can_be_judged
        return np.asarray(special.softmax(held_out, 1)[judged, self.ways[judged]])


@dataclass(frozen=True, eq=False)
class Guesses:
    """An engine's answer, with a row for each item."""

    probabilities: Floats
    """[item, way], given that the item is of a known class."""
    chance: Floats
    """That the best way is right."""
    novelty: Floats
    """The chance of being in a class with no example."""
    group: Indices
    """Numbers the clusters of novel items from 1, the weightiest first. 0 is no group."""
    typicality: Floats
    """Orders the members of a group."""
    of_truth: Callable[[], Floats]
    """Each held-out example's probability of its own class. It is slow, and seldom needed."""

    @classmethod
    def plain(cls, probabilities: Floats, of_truth: Callable[[], Floats]) -> "Guesses":
        """From an engine that takes every item to be of a known class."""
        zeros = np.zeros(len(probabilities))
        return cls(probabilities, probabilities.max(1), zeros, zeros.astype(int), zeros, of_truth)

    @classmethod
    def unknown(cls, count: int) -> "Guesses":
        """For items before any label."""
        zeros = np.zeros(count)
        return cls(
            np.zeros((count, 0)), zeros, zeros + 1, zeros.astype(int), zeros, lambda: zeros[:0]
        )

    def take(self, rows: Indices) -> "Guesses":
        per_item = {name: own[rows] for name, own in vars(self).items() if name != "of_truth"}
        return replace(self, **per_item)


class Engine(Protocol):
    @property
    def held_out(self) -> Floats:
        """[example, way]: logits with the label hidden. NaN where the class has no other."""

    def alone(self, items: Matrix) -> Guesses:
        """No item affects another."""

    def together(self, items: Matrix) -> Guesses:
        """The items inform one another, whatever their order."""
