"""TP-VAE: class centres tuned on the queries, under a prior on the classes' shares.

Yang, "Task-Prior Conditional Variational Auto-Encoder for Few-Shot Image Classification", 2022.

The paper comes with no code, and Equation 3 as printed drives every query into one class. This is
the reading that works. With logits s = -(temperature / 2) |z - centre|^2 and p their softmax, SGD
moves the centres to minimise the weighted sum of:

    ce = the mean cross-entropy of the support                                  (Equation 2)
    re = -the mean over queries of sum_k p_k s_k, with p held fixed             (Equation 3)
    tp = KL(the queries' mean p || prior)                                       (Equations 3, 10)

The decoder's term is absent: with the encoder frozen, its gradient never reaches the centres.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.base import Base, Method, SearchSpace
from fewshot.methods.options import Count, Positive, Weight
from fewshot.methods.simpleshot import SimpleShot
from fewshot.solvers.centres import Centres, FullCentres, centres_among, with_queries
from fewshot.solvers.cores import stop_if_abandoned
from fewshot.solvers.geometry import TINY
from gaussianize.plumbing.errors import InputError

# A class with no share at all would make the KL term infinite.
_LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class TPVAE(Method):
    paper = "Yang 2022"
    transductive = True
    grid: ClassVar[SearchSpace] = {"temperature": (25.0, 12.0, 40.0)}

    ce: Weight = 1.0
    re: Weight = 1.0
    tp: Weight = 1.0
    temperature: Positive = 25.0
    prior: Literal["predicted", "uniform", "oracle"] = "predicted"
    kl: Literal["task", "sample"] = "task"
    """`sample` holds each query to the prior, which section 3.2 argues against."""
    steps: Count = 200
    learning_rate: Positive = 0.1
    variance: Weight = 0.0
    """Of the latent draw about each unit-length feature, in every dimension."""

    @property
    def assumes_balance(self) -> bool:
        return self.prior == "uniform"

    @property
    def oracle(self) -> bool:
        return self.prior == "oracle"

    def for_lone_queries(self) -> Method:
        """Its starting point, since a lone query would drag every centre towards itself."""
        return SimpleShot("l2n")

    @property
    def fewest_queries(self) -> float:
        return 10 if self.assumes_balance else 4

    def prepare(self, base: Base | None) -> Classify:
        def classify(episodes: Episodes) -> Scores:
            return self.fit(episodes).nearness()[:, :, episodes.support.shape[1] :].mT

        return classify

    def fit(
        self, episodes: Episodes, hold: Callable[[Tensor, Tensor], Centres] = centres_among
    ) -> Centres:
        supports, queries = episodes.support.shape[1], episodes.query.shape[1]
        # Scaled so that the centres' nearness is the logit itself.
        scale = self.temperature**0.5
        points = episodes.unit_points(scale)
        start = with_queries(episodes.one_hot / episodes.shots, queries)
        # Latent draws leave the span of the episode.
        noisy = FullCentres(points, start) if self.variance else None
        centres: Centres = noisy or hold(points, start)
        generators = episodes.generators(points.device) if noisy else []
        noise = torch.empty_like(points[: len(generators)])

        on_query = points.new_full((supports + queries,), 1 / queries)
        on_query[:supports] = 0
        log_prior = self._log_prior(episodes, centres.nearness(), on_query)

        # The loss's gradient in the logits is p * (own + kl) - labels. It is wanted as the pull of
        # each point on each centre, so all three parts carry the step size and a minus sign.
        rate = self.learning_rate * self.temperature
        own = rate * self.re * on_query
        own[:supports] = -rate * self.ce / supports
        labels = with_queries(episodes.one_hot * (rate * self.ce / supports), queries)
        per_kl = rate * self.tp * on_query

        for _ in range(self.steps):
            if noisy:
                stop_if_abandoned()
                for own_noise, generator in zip(noise, generators, strict=True):
                    own_noise.normal_(generator=generator)
                noisy.points = points.add(noise, alpha=scale * self.variance**0.5)
            logits = centres.nearness()
            p = logits.softmax(1)
            ratio = (self._log_posterior(logits, p, on_query) - log_prior).expand_as(p)
            weighted = p * ratio
            per_point = torch.addcmul(own, weighted.sum(1, keepdim=True), per_kl)
            pull = torch.addcmul(labels, p, per_point).addcmul_(weighted, per_kl, value=-1)
            centres.move(1 - pull.sum(2, keepdim=True), pull)

        if noisy:
            noisy.points = points
        return centres

    def _log_posterior(self, logits: Tensor, p: Tensor, on_query: Tensor) -> Tensor:
        """The log of what the KL term holds to the prior: the task's shares, or each query's p."""
        if self.kl == "sample":
            return logits.log_softmax(1)
        return (p @ on_query).clamp_min_(TINY).log_()[..., None]

    def _log_prior(self, episodes: Episodes, logits: Tensor, on_query: Tensor) -> Tensor:
        """Up to a constant, which no gradient through a softmax can see."""
        if self.prior == "predicted":
            return self._log_posterior(logits, logits.softmax(1), on_query)
        if self.prior == "uniform":
            return logits.new_zeros(1)
        if episodes.shares is None:
            raise InputError("tp-vae's oracle prior needs Episodes that carry their true shares.")
        return episodes.shares.clamp_min(_LEAST_SHARE).log()[..., None]
