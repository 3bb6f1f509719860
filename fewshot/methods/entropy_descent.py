"""What TIM-GD, alpha-TIM and entropy minimisation share: Adam on the class centres.

Adam scales each coordinate apart, so these run in the full space, a cacheful of episodes at a time.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.base import Base, Method
from fewshot.methods.options import Count, Positive, Weight
from fewshot.methods.simpleshot import SimpleShot
from fewshot.solvers.centres import with_queries
from fewshot.solvers.geometry import TINY, nearness, unit

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
_ADAM |= {"amsgrad": False, "maximize": False}


@dataclass(frozen=True)
class EntropyDescent(Method):
    """Minimises ce * the support's cross-entropy + conditional * the queries' mean entropy
    - marginal * the entropy of their mean, with logits -(temperature / 2) |z - centre|^2.
    """

    transductive = True

    ce: Weight = 1.0
    conditional: Weight = 1.0
    temperature: Positive = 15.0
    steps: Count = 1000
    learning_rate: Positive = 1e-4

    def _marginal_weight(self) -> float:
        return 0.0

    def _entropy_order(self, episodes: Episodes) -> float:
        """1 for Shannon's entropy; otherwise the alpha of (1 - sum p^alpha) / (alpha - 1)."""
        return 1.0

    def for_lone_queries(self) -> Method:
        """Its starting point, since one query says nothing of how the queries cluster."""
        return SimpleShot("l2n")

    def prepare(self, base: Base | None) -> Classify:
        return lambda episodes: episodes.in_parts(self._classify)

    def _classify(self, episodes: Episodes) -> Scores:
        order, marginal = self._entropy_order(episodes), self._marginal_weight()
        episodes = episodes.map(unit)
        supports, queries = episodes.support.shape[1], episodes.query.shape[1]
        points, centres = episodes.points(), episodes.class_means()

        # Each point's weight in the loss, times the temperature that its logit's slope brings.
        on_query = points.new_full((supports + queries,), self.temperature / queries)
        on_query[:supports] = 0
        on_support = (on_query == 0) * (self.temperature * self.ce / supports)
        labels = with_queries(episodes.one_hot, queries) * on_support

        mean, square = torch.zeros_like(centres), torch.zeros_like(centres)
        for step in torch.arange(1.0, self.steps + 1, dtype=torch.float32, device=points.device):
            p = nearness(centres, points).mul_(self.temperature).softmax(1)
            slopes = _negentropy_slope(p, order).mul_(-self.conditional)
            if marginal:
                shares = (p @ on_query).div_(self.temperature)[..., None]
                slopes.add_(_negentropy_slope(shares, order), alpha=marginal)
            slopes.mul_(p).mul_(on_query)
            errors = slopes.addcmul_(p, on_support - slopes.sum(1, keepdim=True)).sub_(labels)
            gradient = (errors @ points).addcmul_(errors.sum(2, keepdim=True), centres, value=-1)
            # The kernel of Adam(fused=True), whose class would cost more than the step.
            torch._fused_adam_(
                [centres], [gradient], [mean], [square], [], [step], lr=self.learning_rate, **_ADAM
            )
        return self.temperature * nearness(centres, episodes.query).mT


def _negentropy_slope(p: Tensor, order: float) -> Tensor:
    """The derivative of minus the entropy in each probability, up to a constant."""
    logs = p.clamp_min(TINY).log_()
    if order == 1:
        return logs
    # The floor keeps the power clear of denormal numbers, which are many times slower.
    return logs.mul_(order - 1).clamp_min_(-40).exp_().mul_(order / (order - 1))
