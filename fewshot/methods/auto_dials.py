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
    (_, ways, queries), surplus = memberships.shape, surplus[:, :, 0]
    # One more query of even shares keeps a handful from looking lopsided.
    shares = (memberships.sum(2) + 1 / ways) / (queries + 1)
    divergence = (shares * (shares * ways).log()).sum(1)
    facts = [
        torch.full_like(divergence, step / (step + 3)),
        (divergence.clamp_min(0) / 0.1 + 0.05).log(),
        4 * (memberships.amax(1).mean(1) - 0.6),
        3 * ((shares * surplus).sum(1) / ((surplus.softmax(1) * surplus).sum(1) + 0.05)).tanh(),
    ]
    return torch.stack(facts, 1)


# From `python -m reports.fit_auto`, on validation classes. The columns are the FACTS.
# fmt: off
TABLE = torch.tensor([
    [ 0.11, -0.45,  0.51,  0.37,  0.11,  0.00,  0.00,  0.00,  0.00],  # centring
    [-1.74,  0.64, -0.63, -0.63, -0.42,  0.00,  0.00,  0.00,  0.00],  # ridge
    [-1.19, -0.16, -0.27, -0.39,  0.52,  0.00,  0.00,  0.00,  0.00],  # smoothing
    [ 1.16, -0.11,  0.07,  0.24,  0.10,  0.00,  0.00,  0.00,  0.00],  # sharpness
    [ 1.00,  0.06,  0.12,  0.09,  0.03, -0.06, -0.06,  0.09,  0.01],  # temperature
    [-1.52, -0.18,  0.09,  0.18,  0.06,  0.06, -0.18, -0.23, -0.11],  # length_penalty
    [-1.66,  0.19, -0.03,  0.17, -0.09, -0.32, -0.61,  0.26, -0.06],  # doubt
    [-0.46,  0.27, -0.05,  0.05, -0.05,  0.21, -0.19,  0.16,  0.15],  # weight
    [-1.88, -0.07, -0.02,  0.04,  0.18, -0.13,  0.00, -0.14, -0.36],  # rate
    [-0.04, -0.08, -0.20, -0.36,  0.08, -0.37, -0.56,  0.15,  0.08],  # pseudo_count
    [-0.03, -0.11,  0.05, -0.08,  0.07,  0.20,  0.32, -0.30, -0.21],  # trust
    [-1.36, -0.07, -0.20,  0.49, -0.28, -0.30, -0.95,  0.74,  0.05],  # evening
    [-1.86, -0.31, -0.03, -0.03,  0.11, -0.04, -0.39, -0.09,  0.38],  # like_examples
    [-0.27,  0.00,  0.05,  0.02,  0.02,  0.02, -0.05,  0.11,  0.06],  # confidence
    [ 0.13, -0.01,  0.05,  0.10,  0.00,  0.21,  0.01,  0.03,  0.04],  # outside
    [ 0.66, -0.30, -0.05, -0.21, -0.07,  0.08, -0.06,  0.08, -0.08],  # outside_slope
])
# fmt: on
