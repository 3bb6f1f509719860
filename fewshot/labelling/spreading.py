"""Spreading a few labels over a pool, quickly enough to do after every answer.

An item's logit for a class adds up four pieces of evidence: its fit to the class's prototype, a
ridge regression on the examples, its neighbours' votes, and the class prior. A few rounds of EM let
the unlabelled anchors into the prototypes, votes and priors. The same formula then judges any item.

Names, if there are any, add their own say and a stand-in example of each class. They also hold the
classes in place, so that the pool can safely teach more: by a regression on its own memberships,
and by evening out the classes where all seem present.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from fewshot.data.features import Matrix
from fewshot.labelling.constants import SPREADING
from fewshot.labelling.naming import NamePrior
from fewshot.labelling.pool import Backlinks, Points, Space
from fewshot.labelling.ridge import PoolRidge, Ridge
from fewshot.methods.options import Count, Shares, check_options
from fewshot.methods.solvers.sinkhorn import balancing_offsets

Logits = Float[Tensor, "item way"]


@dataclass(frozen=True)
class Options:
    steps: Count = 3
    """Rounds of EM. With none, the pool only shapes the space. Names double them."""
    shares: Shares = "unknown"
    """What is known of the class priors among the items."""

    def __post_init__(self) -> None:
        check_options(self)


class Spreading:
    """What some examples and the anchors of their space say. Every way has an example or a name."""

    def __init__(
        self,
        space: Space,
        examples: Points,
        codes: Int[Tensor, " example"],
        options: Options,
        prior: NamePrior | None = None,
    ) -> None:
        self.space, self.examples, self.codes, self._options = space, examples, codes, options
        self.prior = prior
        self._fitted: Mapping[str, float | Tensor] = SPREADING
        if prior:
            self._fitted = {**SPREADING, "prior": 0, **prior.weights}
        self._one_hot = one_hot(codes, len(prior.worth) if prior else -1).float()
        self.sizes = self._one_hot.sum(0)
        self._sums, self._weights = self._one_hot.T @ examples.smooth, self.sizes
        inputs, targets = examples.plain, self._one_hot
        if prior:
            self._sums = self._sums + prior.worth[:, None] * prior.smooth
            self._weights, roots = self.sizes + prior.worth, (prior.worth + 1e-9).sqrt().diag()
            inputs, targets = torch.cat([inputs, roots @ prior.plain]), torch.cat([targets, roots])
        self.regression = Ridge(inputs, targets, self._fitted["penalty"])
        self._scored: tuple[Points, Logits] | None = None
        anchors, is_anchor = space.anchors, examples.anchor >= 0
        self._given = torch.zeros(len(anchors.plain), len(self.sizes))
        self._given[examples.anchor[is_anchor], codes[is_anchor]] = 1
        self.is_unlabelled = self._given.sum(1) == 0
        """For each anchor."""
        self._offsets = torch.zeros_like(self.sizes)
        self.memberships = torch.zeros_like(self._given)
        self._parts, self._counts = self._given, torch.zeros_like(self.sizes)
        self._incoming = Backlinks(examples, len(anchors.plain))(self._one_hot)
        self._of_examples = self._sums, self._weights, self._incoming
        self._pooled: PoolRidge | None = None
        for _ in range(options.steps * (2 if prior else 1) if self.is_unlabelled.any() else 0):
            logits = self.logits(anchors)
            if options.shares == "even":
                change = _balancing(logits[self.is_unlabelled])
                self._offsets, logits = self._offsets + change, logits + change
            # The floor keeps the memberships clear of denormal numbers, which are slow.
            floored = (logits - logits.amax(1, keepdim=True)).clamp_min(-30)
            self._update(floored.softmax(1) * self.is_unlabelled[:, None])

    def logits(self, points: Points, items: Matrix | None = None) -> Logits:
        """An anchor is left out of the prototypes that judge it, or it would vouch for itself.

        Names need the points' features, as `items`, unless the points are the space's anchors.
        """
        scores = self.scores(points)
        logits = points.by_blocks(lambda block, rows: self._without_own(block, scores[rows]))
        if self._pooled:
            logits = logits + self._fitted["pooled"] * self._pooled(points) / self.space.spread
        return logits + self.prior.say(items) if self.prior else logits

    def scores(self, points: Points) -> Logits:
        """The regression's. Those of the anchors and of the pool are each asked for in a run."""
        if (scored := self._scored) and scored[0] is points:
            return scored[1]
        scores = points.by_blocks(lambda block, _: self.regression(block.plain))
        if self.space.owns(points):
            self._scored = points, scores
        return scores

    def held_out(self) -> Logits:
        """Each example's logits with its own label hidden. Use it with no steps, which leak it."""
        scores = self.regression.held_out()
        return self._logits(self.examples, scores, torch.zeros_like(scores), self._one_hot)

    def votes(self, points: Points) -> Logits:
        """From the item's neighbours, and from the anchors and examples whose neighbour it is."""
        return points.by_blocks(
            lambda block, _: block.around(self._parts) + block.own(self._incoming)
        )

    def likeness(self, points: Points) -> Logits:
        """The cosine with each class's other members, as a share of what is usual."""
        return self._cosines(points) / self._usual_cosine

    @cached_property
    def _usual_cosine(self) -> float:
        return max(float(self._cosines(self.space.anchors).amax(1).quantile(0.75)), 0.2)

    @cached_property
    def _members(self) -> tuple[Tensor, Tensor]:
        """Each anchor's part in each class, and the sum of each class's members."""
        parts = self._parts
        sums = parts.T @ self.space.anchors.plain
        return parts, sums + self.prior.worth[:, None] * self.prior.plain if self.prior else sums

    def _cosines(self, points: Points) -> Logits:
        parts, sums = self._members
        own = points.own(parts)
        along = points.plain @ sums.T - own
        return along / (sums.square().sum(1) - own * (2 * along + own)).clamp_min(1e-3).sqrt()

    def _without_own(self, points: Points, scores: Logits) -> Logits:
        own = points.own(self.memberships)
        return self._logits(points, scores, own, self._fitted["unlabelled"] * own)

    def _logits(self, points: Points, scores: Logits, own: Logits, own_weight: Logits) -> Logits:
        weight = (self._weights - own_weight).clamp_min(1e-3)
        along = points.smooth @ self._sums.T - own_weight
        squares = self._sums.square().sum(1) - own_weight * (2 * along + own_weight)
        # Minus half the squared distance to the prototype, up to a constant.
        fit = (along - squares / weight / 2) / weight
        return (
            (self._fitted["prototype"] * fit + self._fitted["regression"] * scores)
            / self.space.spread
            # The mean of a few points is noisy, which makes it seem farther than it is.
            + self._fitted["uncertainty"] / weight
            + self._fitted["votes"] * (self.votes(points) + self._fitted["vote_floor"]).log()
            + self._log_priors(own, points.anchor >= 0)
        )

    def _log_priors(self, own: Logits, is_anchor: Tensor) -> Tensor:
        if self._options.shares == "like-examples":
            return self._of_examples[1].log()
        if self._options.shares == "even":
            return self._offsets
        counts = self._counts
        # The fewer classes a pool seems to hold, the more its counts are believed.
        concentration = concentration_of(counts)
        weight = self._fitted["prior"] + self._fitted["concentration"] * concentration
        # A later item may be of a class that the pool lacks, so its priors are half way to even.
        of_later = self._fitted["prior"] * (counts + counts.mean()).log1p()
        others = (counts - own).clamp_min(0)
        priors = of_later.where(~is_anchor[:, None], weight * others.log1p())
        if self.prior and self._pooled:
            return priors + self.prior.evening(others + self.sizes, concentration)
        return priors

    def _update(self, memberships: Float[Tensor, "anchor way"]) -> None:
        anchors, weights = self.space.anchors, self._fitted["unlabelled"] * memberships
        sums, sizes, incoming = self._of_examples
        self.memberships, self._counts = memberships, memberships.sum(0)
        self._parts = self._given + memberships
        self._sums = sums + weights.T @ anchors.smooth
        self._weights = sizes + weights.sum(0)
        self._incoming = incoming + self.space.towards(memberships)
        if self.prior:
            self._pooled = PoolRidge(self.space, self._parts)


def concentration_of(counts: Float[Tensor, " way"]) -> Tensor:
    """From 0 for even classes to 1 for a single one."""
    shares = (counts + 0.1) / (counts + 0.1).sum()
    return 1 + shares.xlogy(shares).sum() / math.log(max(len(counts), 2))


def _balancing(logits: Logits) -> Float[Tensor, " way"]:
    start = logits.new_zeros(1, logits.shape[1], 1)
    return balancing_offsets(logits.T[None], start)[0, :, 0]
