"""auto: whiten, smooth, then refine the class centres and the class shares together.

This project's own method; docs/auto.md derives it. Query z scores class k by

    temperature * (z . m_k - length_penalty * |m_k|^2) + log prior_k,

where m_k is the mean of the class's support and of its share of the other queries. The scores and
those shares are iterated towards a fixed point. No work is done in place, so that the constants
can be fitted by their gradients.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.base import Base, Method
from fewshot.methods.options import Count
from fewshot.solvers.geometry import unit
from fewshot.solvers.sinkhorn import balancing_offsets
from fewshot.solvers.whitening import Whitening, unit_coordinates

Points = Float[Tensor, "episode point rank"]
Logits = Float[Tensor, "episode way query"]
# Larger episodes are treated as one of this size, about the largest that the constants have seen.
_MOST_FITTED = 200
_FEW_QUERIES = 30
_ROWS_AT_ONCE = 512


class Constants(NamedTuple):
    """`python -m reports.fit_auto` finds them, on validation classes."""

    centring: float
    """The share of the episode's mean that is subtracted, ..."""
    centring_points: float
    """... which is halved in an episode of this many points."""
    ridge: float
    smoothing: float
    smoothing_points: float
    sharpness: float
    temperature: float
    temperature_growth: float
    length_penalty: float
    linear: float
    """With few queries, the weight of a linear classifier, ..."""
    linear_ridge: float
    linear_relief: float
    """... and how far the centres give way to it."""
    rate: float
    pseudo_count: float
    prior_when_even: float
    """How hard the queries' shares push back towards balance when they look even, ..."""
    prior_when_skewed: float
    """... how far they are trusted when they look skewed, ..."""
    skew: float
    """... and the variance of the counts over their mean at which the two weigh alike."""
    confidence: float
    outside: float
    outside_slope: float


WITH_BASE = Constants(
    centring=0.45,
    centring_points=44.0,
    ridge=57.0,
    smoothing=1.9,
    smoothing_points=220.0,
    sharpness=2.0,
    temperature=2.4,
    temperature_growth=0.15,
    length_penalty=0.33,
    linear=6.8,
    linear_ridge=2.9,
    linear_relief=1.2,
    rate=0.11,
    pseudo_count=1.7,
    prior_when_even=2.9,
    prior_when_skewed=1.1,
    skew=0.21,
    confidence=1.0,
    outside=0.55,
    outside_slope=1.2,
)
WITHOUT_BASE = Constants(
    centring=0.83,
    centring_points=18.0,
    ridge=8.0,
    smoothing=2.1,
    smoothing_points=270.0,
    sharpness=2.2,
    temperature=2.2,
    temperature_growth=0.12,
    length_penalty=0.28,
    linear=5.9,
    linear_ridge=1.1,
    linear_relief=1.4,
    rate=0.12,
    pseudo_count=1.0,
    prior_when_even=1.8,
    prior_when_skewed=1.5,
    skew=0.18,
    confidence=1.1,
    outside=1.8,
    outside_slope=0.46,
)


@dataclass(frozen=True)
class Auto(Method):
    paper = "This project"
    transductive = True
    gives_logits = True
    open_set: ClassVar[bool] = False

    steps: Count = 8
    balanced: bool = False
    """Whether every class is known to have the same share of the queries."""
    together: bool = True
    """If not, only the support shapes the space, and no query affects another."""

    @property
    def assumes_balance(self) -> bool:
        return self.balanced

    @property
    def fewest_queries(self) -> float:
        return 1 if self.balanced else 0

    def for_lone_queries(self) -> Method:
        return replace(self, together=False)

    def _summary_of(self, base: Base) -> Whitening:
        """A model keeps this in the place of the base features."""
        return Whitening.within(base.classes())

    def prepare(self, base: Base | Whitening | None) -> Classify:
        whitening = self._summary_of(base) if isinstance(base, Base) else base
        constants = WITH_BASE if whitening else WITHOUT_BASE

        def classify(episodes: Episodes) -> Scores:
            points = unit_coordinates(episodes.points(), whitening)
            return self.logits(points, episodes.one_hot, constants).mT

        return lambda episodes: episodes.in_parts(classify)

    def logits(self, points: Points, one_hot: Tensor, constants: Constants) -> Logits:
        c, (_, ways, supports) = constants, one_hot.shape
        shaping = points.shape[1] if self.together else supports
        points = _smoothed(_whitened(points, shaping, c), shaping, c)
        shots = supports / ways
        temperature = c.temperature * shots**c.temperature_growth / _spread(points[:, :shaping])

        query, labelled = points[:, supports:], one_hot @ points[:, :supports]
        sizes, offsets = one_hot.sum(2, keepdim=True), torch.zeros_like(one_hot[:, :, :1])
        if self.open_set:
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
            if self.open_set:
                logits = torch.cat([logits, outside], 1)
            members = members + c.rate * (weight * logits.softmax(1)[:, :ways] - members)
        calibrated: Logits = logits * c.confidence
        return calibrated


@dataclass(frozen=True)
class OpenSetAuto(Auto):
    """With one more score, which comes last: that of belonging to none of the classes."""

    open_set = True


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
