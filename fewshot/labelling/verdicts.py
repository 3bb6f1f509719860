"""The steps from an item to its probabilities that `fewshot export` traces.

A trace sees only torch's operations. So whatever depends on the item, from an engine's `verdict`
to `class_probabilities`, stays a tensor, and chooses with `where` rather than `if` or a mask.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor


class Verdict(NamedTuple):
    """What an engine says of items that do not affect one another. See `Guesses`."""

    probabilities: Float[Tensor, "item way"]
    chance: Float[Tensor, " item"]
    novelty: Float[Tensor, " item"]


def class_probabilities(
    columns: Float[Tensor, "item column"], chance: Float[Tensor, " item"]
) -> Float[Tensor, "item class"]:
    """The last column is "none of these". Rows sum to 1, so it is spread over the classes."""
    named = columns[:, :-1].clamp_min(1e-300)
    is_named = columns.argmax(1) < named.shape[1]
    return restated(named / named.sum(1, keepdim=True), chance * is_named)


def best_probability(
    columns: Float[Tensor, "item column"], chance: Float[Tensor, " item"]
) -> Float[Tensor, " item"]:
    """The greatest of each row of `class_probabilities`, without the rest."""
    named, count = columns[:, :-1].clamp_min(1e-300), columns.shape[1] - 1
    is_named = columns[:, :-1].amax(1) >= columns[:, -1]
    best = (named.amax(1) / named.sum(1))[:, None]
    return _blended(best, best, (chance * is_named)[:, None], torch.tensor(True), count)[:, 0]


def restated(probabilities: Tensor, chances: Tensor) -> Tensor:
    """Rows that keep their order and sum, and give the best class its chance, if they can."""
    count, best = int(probabilities.shape[1]), probabilities.amax(1, keepdim=True)
    is_best = torch.arange(count) == probabilities.argmax(1, keepdim=True)
    return _blended(probabilities, best, chances[:, None], is_best, count)


def _blended(own: Tensor, best: Tensor, chances: Tensor, is_best: Tensor, count: int) -> Tensor:
    """Moved towards even shares or towards certainty, until the best has its chance."""
    even = 1 / count
    flatter = ((best - chances) / (best - even).clamp_min(1e-12)).clamp(0, 0.99)
    sharper = ((chances - best) / (1 - best).clamp_min(1e-12)).clamp(0, 1)
    return (1 - flatter - sharper) * own + flatter * even + sharper * is_best
