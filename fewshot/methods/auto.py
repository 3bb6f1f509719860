"""Whiten, smooth, then refine the class centres and the class shares together.

docs/auto.md has the maths. It avoids work in place, so that the constants can be fitted by
their gradients.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.auto_constants import WITH_BASE, WITHOUT_BASE, Constants
from fewshot.methods.base import Base, Count, Method
from fewshot.solvers.geometry import unit
from fewshot.solvers.sinkhorn import balancing_offsets
from fewshot.solvers.whitening import Whitening, unit_coordinates

Points = Float[Tensor, "episode point rank"]
Logits = Float[Tensor, "episode way query"]
# Larger episodes are treated as one of this size, about the largest that the constants have seen.
_MOST_FITTED = 200
_FEW_QUERIES = 30
_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Auto(Method):
    paper = "This project"
    transductive = True

    steps: Count = 8
    balanced: bool = False
    """Whether every class is known to have the same share of the queries."""
    together: bool = True
    """If not, only the support shapes the space, and no query affects another."""

    @property
    def assumes_balance(self) -> bool:
        return self.balanced

    def prepare(self, base: Base | None) -> Classify:
        return self.with_whitening(Whitening.within(base.classes()) if base else None)

    def with_whitening(self, whitening: Whitening | None, *, open_set: bool = False) -> Classify:
        """In an `open_set`, one more score comes last: that of belonging to none of the classes."""
        constants = WITH_BASE if whitening else WITHOUT_BASE

        def classify(episodes: Episodes) -> Scores:
            points = unit_coordinates(episodes.points(), whitening)
            return self.logits(points, episodes.one_hot, constants, open_set=open_set).mT

        return lambda episodes: episodes.in_parts(classify)

    def logits(
        self, points: Points, one_hot: Tensor, constants: Constants, *, open_set: bool = False
    ) -> Logits:
        c, (_, ways, supports) = constants, one_hot.shape
        shaping = points.shape[1] if self.together else supports
        points = _smoothed(_whitened(points, shaping, c), shaping, c)
        shots = supports / ways
        temperature = c.temperature * shots**c.temperature_growth / _spread(points[:, :shaping])

        query, labelled = points[:, supports:], one_hot @ points[:, :supports]
        sizes, offsets = one_hot.sum(2, keepdim=True), torch.zeros_like(one_hot[:, :, :1])
        if open_set:
            typical = points[:, :shaping].mean(1, keepdim=True) @ query.mT
            outside = c.outside + c.outside_slope * temperature * typical
        linear: Tensor | float = 0.0
        if (few := 1 - (shaping - supports) / _FEW_QUERIES) > 0:
            linear = few * c.linear * _ridge_scores(points, one_hot, c.linear_ridge)
            temperature = temperature / (1 + few * c.linear_relief)
        # Thousands of queries at full weight would drown the support, and the centres would drift.
        weight = min(_MOST_FITTED / query.shape[1], 1)
        members = query.new_zeros(len(query), ways, query.shape[1])
        for step in range(1 + self.steps * self.together):
            counts = members.sum(2, keepdim=True)
            sums = labelled + members @ query
            # Each query is left out of the centres that judge it, or it would vouch for itself.
            products = sums @ query.mT - members
            squares = sums.square().sum(2, keepdim=True) - members * (2 * products + members)
            weights = sizes + counts - members
            logits = temperature * (products - c.length_penalty * squares / weights) / weights
            logits = logits + linear
            if self.balanced and self.together:
                offsets = balancing_offsets(logits, offsets)
                logits = logits + offsets
            elif step:
                logits = logits + _log_prior(counts, members, c)
            if open_set:
                logits = torch.cat([logits, outside], 1)
            members = members + c.rate * (weight * logits.softmax(1)[:, :ways] - members)
        calibrated: Logits = logits * c.confidence
        return calibrated


def _grown(points: int, halfway: float) -> float:
    return min(points, _MOST_FITTED) / (min(points, _MOST_FITTED) + halfway)


def _whitened(points: Points, shaping: int, c: Constants) -> Points:
    """Partly centred, then whitened by the moments of the first `shaping` points, with a ridge."""
    share = c.centring * _grown(shaping, c.centring_points)
    points = unit(points - share * points[:, :shaping].mean(1, keepdim=True))
    ridge = c.ridge * max(shaping / _MOST_FITTED, 1)
    identity = torch.eye(points.shape[2], dtype=points.dtype, device=points.device)
    moments = points[:, :shaping].mT @ points[:, :shaping] + ridge * identity
    factor = torch.linalg.cholesky_ex(moments).L
    return unit(torch.linalg.solve_triangular(factor.mT, points, upper=True, left=False))


def _smoothed(points: Points, shaping: int, c: Constants) -> Points:
    """Each point moves a little towards its nearest others among the first `shaping`."""
    others = points[:, :shaping]
    keys = others.mT * (c.sharpness / _spread(others))
    pulls = []
    for number, rows in enumerate(points.split(_ROWS_AT_ONCE, 1)):
        likeness = rows @ keys
        likeness.diagonal(number * _ROWS_AT_ONCE, 1, 2).fill_(-torch.inf)
        # The floor keeps the weights clear of denormal numbers, which are many times slower.
        weights = (likeness - likeness.amax(2, keepdim=True)).clamp_min(-30).softmax(2)
        pulls.append(weights @ others)
    share = c.smoothing * _grown(shaping, c.smoothing_points)
    return unit(points + share * torch.cat(pulls, 1))


def _ridge_scores(points: Points, one_hot: Tensor, ridge: float) -> Logits:
    """Least squares from the support to its labels, with every class weighing the same."""
    _, ways, supports = one_hot.shape
    shares = one_hot / one_hot.sum(2, keepdim=True) / ways
    weights = shares.sum(1, keepdim=True)
    support, query = (points - weights @ points[:, :supports]).tensor_split([supports], 1)
    identity = torch.eye(points.shape[2], dtype=points.dtype, device=points.device)
    moments = support.mT * weights @ support + ridge / supports * identity
    slopes: Tensor = torch.linalg.solve_ex(moments, (shares @ support).mT).result
    return slopes.mT @ query.mT


def _spread(points: Points) -> Float[Tensor, "episode 1 1"]:
    """The standard deviation of the cosine between two of the points, which sets every scale."""
    count = points.shape[1]
    pairs = count * (count - 1)
    mean = (points.sum(1).square().sum(1) - count) / pairs
    square = ((points.mT @ points).square().sum((1, 2)) - count) / pairs
    # A handful of points says little, so the estimate starts from a usual value.
    return ((square - mean**2).clamp_min(0) + 0.1 / (pairs + 10) + 1e-5).sqrt()[:, None, None]


def _log_prior(counts: Tensor, members: Logits, c: Constants) -> Logits:
    """Shares are trusted as far as they are more uneven than chance, and evened out otherwise."""
    mean = counts.mean(1, keepdim=True)
    skew = (counts - mean).square().mean(1, keepdim=True) / mean.clamp_min(1e-6)
    strength = (c.prior_when_skewed * skew - c.prior_when_even * c.skew) / (skew + c.skew)
    return strength * ((c.pseudo_count + counts - members) / (c.pseudo_count + mean)).log()
