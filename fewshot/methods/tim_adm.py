"""Transductive Information Maximisation, by the alternating direction method."""

from dataclasses import dataclass

import torch

from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.base import Base, Count, Method, Positive, Weight
from fewshot.solvers.centres import centres_among, with_queries
from fewshot.solvers.geometry import TINY


@dataclass(frozen=True)
class TimADM(Method):
    paper = "Boudiaf et al. 2020"
    transductive = True

    ce: Positive = 0.1
    conditional: Weight = 0.1
    temperature: Positive = 15.0
    steps: Count = 150

    @property
    def assumes_balance(self) -> bool:
        return True

    def prepare(self, base: Base | None) -> Classify:
        return self._classify

    def _classify(self, episodes: Episodes) -> Scores:
        supports, queries = episodes.support.shape[1], episodes.query.shape[1]
        # Scaled so that the centres' nearness is the logit itself.
        points = episodes.unit_points(self.temperature**0.5)
        centres = centres_among(points, with_queries(episodes.one_hot / episodes.shots, queries))
        weights = points.new_full((supports + queries,), supports / queries)
        weights[:supports] = self.ce / (1 + self.conditional)

        for _ in range(self.steps):
            logits = centres.nearness()
            p = logits.softmax(1)
            sharpened = p[:, :, supports:].clamp_min(TINY).log_().mul_(1 + self.conditional).exp_()
            q = sharpened.mul_(sharpened.sum(2, keepdim=True).clamp_min_(TINY).rsqrt_())
            targets = torch.cat([episodes.one_hot, q.div_(q.sum(1, keepdim=True))], 2)
            total = (targets @ weights)[..., None]
            pull = targets.sub_(p).mul_(weights).div_(total)
            centres.move(1 - pull.sum(2, keepdim=True), pull)
        return centres.nearness()[:, :, supports:].mT
