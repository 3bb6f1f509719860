"""The constants of `auto`, each a log-linear function of a few facts about the task."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

FACTS = ("1", "base", "shots", "ways", "crowd", "progress", "strain", "sure", "agree")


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
    even: Tensor
    like_examples: Tensor
    """These two are the odds of such shares, against those that the queries show."""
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
    step: int, logits: Float[Tensor, "episode way query"], offsets: Tensor, surplus: Tensor
) -> Float[Tensor, "episode fact"]:
    """The `offsets` would balance the classes. `surplus` is the log of each one's examples.

    Both have a mean of zero.
    """
    memberships, surplus = logits.softmax(1), surplus[:, :, 0]
    # The log-likelihood that a query loses, on average, if the classes have to be even.
    strain = (logits.logsumexp(1) - (logits + offsets).logsumexp(1)).mean(1)
    agreement = (memberships.mean(2) * surplus).sum(1) / (
        (surplus.softmax(1) * surplus).sum(1) + 0.05
    )
    facts = [
        torch.full_like(strain, step / (step + 3)),
        (strain.clamp_min(0) / 0.2 + 0.05).log(),
        4 * (memberships.amax(1).mean(1) - 0.6),
        3 * agreement.tanh(),
    ]
    return torch.stack(facts, 1)


# From `python -m reports.fit_auto`, on validation classes. The columns are the FACTS.
# fmt: off
TABLE = torch.tensor([
    [ 0.90, -1.32,  0.42,  0.48,  0.17,  0.00,  0.00,  0.00,  0.00],  # centring
    [-1.62,  0.39, -0.62, -0.62, -0.45,  0.00,  0.00,  0.00,  0.00],  # ridge
    [-1.22, -0.17,  0.11, -0.03,  0.83,  0.00,  0.00,  0.00,  0.00],  # smoothing
    [ 1.37, -0.20, -0.28,  0.17, -0.47,  0.00,  0.00,  0.00,  0.00],  # sharpness
    [ 1.01,  0.00,  0.06,  0.06,  0.05, -0.02, -0.11,  0.13,  0.02],  # temperature
    [-1.94, -0.17,  0.13,  0.15,  0.09,  0.57, -0.20, -0.17, -0.07],  # length_penalty
    [-1.72,  1.03,  0.63,  0.37,  0.72, -0.37,  0.29,  0.05,  0.07],  # doubt
    [-0.77,  0.25, -0.08,  0.02, -0.40,  0.65,  0.01,  0.01,  0.32],  # weight
    [-2.13,  0.00,  0.07, -0.13,  0.29, -0.80, -0.19,  0.02, -0.45],  # rate
    [-0.45, -0.08,  0.00, -1.28, -0.20, -0.02, -0.54,  0.90,  0.47],  # pseudo_count
    [ 0.32,  0.00,  0.00,  0.00, -0.04,  0.01,  0.01, -0.04,  0.25],  # trust
    [-2.37,  0.27, -0.10,  0.99, -0.73, -0.27, -1.60,  1.59,  0.36],  # even
    [-2.90, -0.14, -0.15, -0.06,  0.04,  0.77, -1.13,  0.36,  2.90],  # like_examples
    [-0.56,  0.07,  0.11,  0.00, -0.10,  0.07,  0.02,  0.26,  0.01],  # confidence
    [ 0.65,  0.05, -0.10, -0.05, -0.16,  0.31,  0.18, -0.05, -0.17],  # outside
    [ 0.87, -1.51, -0.45,  0.00,  0.06, -0.11,  0.07, -0.24, -0.62],  # outside_slope
])
# fmt: on
