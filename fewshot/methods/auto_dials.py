"""The constants of `auto`, each a log-linear function of a few facts about the task."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

FACTS = ("1", "base", "shots", "ways", "crowd", "progress", "uneven", "sure", "agree")


class Dials(NamedTuple):
    centring: Tensor
    """The odds of the share of the episode's mean that is subtracted."""
    ridge: Tensor
    smoothing: Tensor
    sharpness: Tensor
    temperature: Tensor
    length_penalty: Tensor
    doubt: Tensor
    """A bonus for a centre of few points, which lies off its class's true one."""
    weight: Tensor
    """Of a query in a centre, where an example has 1."""
    rate: Tensor
    """The odds of the share of the way that memberships move in a step."""
    pseudo_count: Tensor
    trust: Tensor
    evening: Tensor
    like_examples: Tensor
    confidence: Tensor
    outside: Tensor
    outside_slope: Tensor

    @classmethod
    def of(
        cls,
        table: Float[Tensor, "dial fact"],
        shape: list[float],
        state: Float[Tensor, "episode fact"] | None = None,
    ) -> "Dials":
        logs = table[:, : len(shape)] @ table.new_tensor(shape)[:, None]
        if state is not None:
            logs = logs + table[:, len(shape) :] @ state.T
        return cls(*logs.exp()[:, :, None, None])


def of_shape(has_base: bool, ways: int, supports: int, queries: int) -> list[float]:
    """Each is 0 at 5 ways, 1 shot and 15 queries a way, and stops where the fitted tasks do."""
    shots, crowd = min(supports / ways, 100), (1 + min(queries / ways, 120)) / 16
    return [1, has_base, math.log(shots), math.log(min(ways, 150) / 5), math.log(crowd)]


def of_state(
    step: int, memberships: Float[Tensor, "episode way query"], surplus: Tensor
) -> Float[Tensor, "episode fact"]:
    """`surplus` is the log of each class's examples, less the mean of those."""
    _, ways, queries = memberships.shape
    # One more query of even shares keeps a handful from looking lopsided.
    shares = (memberships.sum(2) + 1 / ways) / (queries + 1)
    divergence = (shares * (shares * ways).log()).sum(1)
    facts = [
        torch.full_like(divergence, step / (step + 3)),
        (divergence.clamp_min(0) / 0.1 + 0.05).log(),
        4 * (memberships.amax(1).mean(1) - 0.6),
        3 * (shares * surplus[:, :, 0]).sum(1).tanh(),
    ]
    return torch.stack(facts, 1)


TABLE = torch.zeros(len(Dials._fields), len(FACTS))
