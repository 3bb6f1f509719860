"""What `auto` is measured against besides the built-in methods: a simpler design, and its parts."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch.nn.functional import normalize

from fewshot import Method
from fewshot.methods.auto import Auto


@dataclass(frozen=True)
class WhitenedEM(Method):
    """Whitening by the base classes, then variational EM with a Dirichlet prior on the shares."""

    transductive = True
    needs_base = True

    def prepare(self, base):
        mean = base.features.mean(0)
        within = torch.cat([members - members.mean(0) for members in base.classes()])
        values, axes = torch.linalg.eigh((within.T @ within).double())
        whitening = (axes * (values + 3 * values.mean()).rsqrt()).float()

        def classify(episodes):
            episodes = episodes.map(lambda points: normalize((points - mean) @ whitening, dim=2))
            labelled, query = episodes.one_hot @ episodes.support, episodes.query
            logits = 15 * normalize(labelled, dim=2) @ query.mT
            for _ in range(15):
                members = logits.softmax(1)
                centres = normalize(labelled + members @ query, dim=2)
                logits = 15 * centres @ query.mT + (2 + members.sum(2, keepdim=True)).digamma() / 2
            return logits.mT

        return classify


_SWITCHED_OFF = {
    "episode whitening": {"ridge": 1e6},
    "smoothing": {"smoothing": 0.0},
    "share prior": {"prior_when_even": 0.0, "prior_when_skewed": 0.0},
}


def _hardened(values):
    return values * values.abs() ** (1 / 3)


@dataclass(frozen=True)
class Ablated(Auto):
    """One part is switched off, and the other constants are not refitted."""

    without: Literal["softening", "episode whitening", "smoothing", "share prior"] = "smoothing"

    def prepare(self, base):
        if self.without != "softening":
            return super().prepare(base)
        classify = super().prepare(replace(base, features=_hardened(base.features)))
        return lambda episodes: classify(episodes.map(_hardened))

    def logits(self, points, one_hot, constants):
        changed = constants._replace(**_SWITCHED_OFF.get(self.without, {}))
        return super().logits(points, one_hot, changed)


@dataclass(frozen=True)
class Baseless(Auto):
    def prepare(self, base):
        return super().prepare(None)
