"""PT-MAP: centres re-estimated from an optimal transport of the queries onto equal classes.

Its power transform is the row's transform, `tukey` by default.
"""

from dataclasses import dataclass

import torch

from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.base import Base, Count, Method, Positive
from fewshot.solvers.centres import centres_among, move_to_means, with_queries
from fewshot.solvers.geometry import lengths
from fewshot.solvers.sinkhorn import balancing_offsets


@dataclass(frozen=True)
class PTMap(Method):
    paper = "Hu, Gripon and Pateux 2021"
    transform = "tukey"
    transductive = True

    temperature: Positive = 10.0
    steps: Count = 20
    learning_rate: Positive = 0.2

    @property
    def assumes_balance(self) -> bool:
        return True

    def prepare(self, base: Base | None) -> Classify:
        return self._classify

    def _classify(self, episodes: Episodes) -> Scores:
        supports, queries = episodes.support.shape[1], episodes.query.shape[1]
        start = with_queries(episodes.one_hot / episodes.shots, queries)
        points = episodes.unit_points()
        for part in (points[:, :supports], points[:, supports:]):
            part -= part.mean(1, keepdim=True)
        centres = centres_among(points.div_(lengths(points)), start)
        offsets = torch.zeros_like(episodes.shots)
        for step in range(self.steps + 1):
            logits = 2 * self.temperature * centres.nearness()[:, :, supports:]
            offsets = balancing_offsets(logits, offsets)
            if step < self.steps:
                memberships = torch.cat([episodes.one_hot, (logits + offsets).softmax(1)], 2)
                move_to_means(centres, memberships, self.learning_rate)
        return (logits + offsets).mT
