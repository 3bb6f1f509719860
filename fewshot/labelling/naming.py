"""What the classes' names say, as a prior for spreading.

A name is a vector whose product with an item's direction is its *margin*: the log odds that the
name describes the item, rather than some unrelated words.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from fewshot.data.features import Matrix
from fewshot.labelling.pool import Pool, Space
from fewshot.methods.solvers.geometry import unit

Margins = Float[Tensor, "item way"]
# No name with less of a margin than this describes an item.
LEAST_KNOWN = 2.0
_FLOOR, _NAMELESS = 0.002, 0.1


@dataclass(frozen=True, eq=False)
class Names:
    vectors: Float[Tensor, "way dim"]
    """Zero for a way with no name, such as "none of these"."""
    pool: Pool

    @property
    def is_named(self) -> Bool[Tensor, " way"]:
        return self.vectors.any(1)

    def margins(self, items: Matrix | None = None) -> Margins:
        """Of the pool's anchors, if there are no items. Minus infinity for a way with no name."""
        return self._products(items).masked_fill(~self.is_named, -torch.inf)

    def chances(
        self, items: Matrix | None = None, slope: Tensor | float = 1, centring: Tensor | float = 0
    ) -> Margins:
        """A wide name is near to everything, so `centring` takes off that share of each mean."""
        logits = slope * (self._products(items) - centring * self._of_anchors.mean(0))
        return logits.masked_fill(~self.is_named, -torch.inf).softmax(1)

    @cached_property
    def usual_margin(self) -> float:
        """What the best name reaches for a quarter of the pool."""
        return max(float(self.margins().amax(1).quantile(0.75)), 2 * LEAST_KNOWN)

    def directions(self, space: Space) -> Float[Tensor, "way dim"]:
        """What the names share says nothing of any one class, and is left out."""
        shared = self.vectors.sum(0) / (self.is_named.sum() + 1)
        return space.directions_of((self.vectors - shared) * self.is_named[:, None])

    def _products(self, items: Matrix | None) -> Margins:
        return self._of_anchors if items is None else unit(torch.tensor(items)) @ self.vectors.T

    @cached_property
    def _of_anchors(self) -> Margins:
        return self._products(self.pool.features[self.pool.space.rows])


class NamePrior:
    """The names in their pool's space: a term of every logit, and a stand-in example for each."""

    def __init__(self, names: Names, weights: dict[str, Tensor]) -> None:
        self.names, self.weights, space = names, weights, names.pool.space
        self.worth = weights["worth"]
        """How many examples each stand-in counts for."""
        self._of_anchors = self._log_chances(None)
        shares = (weights["first"] * self._of_anchors).softmax(1).clamp_min(1e-9).square()
        own = weights["own_direction"] * names.directions(space)
        self.plain = unit(own + shares.T @ space.anchors.plain)
        self.smooth = unit(own + shares.T @ space.anchors.smooth)

    def log_chances(self, items: Matrix | None) -> Margins:
        return self._of_anchors if items is None else self._log_chances(items)

    def say(self, items: Matrix | None) -> Margins:
        return self.weights["say"] * self.log_chances(items) + self.weights["offset"]

    def evening(self, counts: Margins, concentration: Tensor) -> Margins:
        """A wide name takes its neighbours' items, so a large class is held back.

        That would fill absent and rare classes, so it stops as the counts suggest any.
        """
        weight = self.weights["evening"] * (-self.weights["unevenness"] * concentration).exp()
        return -weight * (counts / counts.mean(1, keepdim=True).clamp_min(1e-3) + 0.4).log()

    def _log_chances(self, items: Matrix | None) -> Margins:
        """No class is ruled out. One with no fitting name stands a little below the best."""
        chances = self.names.chances(items, self.weights["slope"], self.weights["centring"])
        logs = (chances + _FLOOR / chances.shape[1]).log()
        neutral = (chances * logs).sum(1, keepdim=True) - _NAMELESS
        return torch.lerp(neutral, logs, self.weights["fit"] * self.names.is_named)
