"""Examples whose lengths matter, such as a few measurements of each item.

`auto` compares directions. That suits a backbone's features, but a handful of numbers has few
directions, and a class in the middle of the others has none of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats

from fewshot.contenders import Contender
from fewshot.data.features import Features
from fewshot.episodes import Classify, Episodes, Scores
from fewshot.methods.base import Base, Method

Hits = NDArray[np.bool_]
_SHORT = 16
_SIGNIFICANCE = 0.001
_INSIDE = 0.99


@dataclass(frozen=True)
class NearestMean(Method):
    """Each class is a round normal of one shared variance, so the scores are logits."""

    gives_logits = True

    open_set: bool = False
    """Whether a last score stands for belonging to no class."""

    def prepare(self, base: Base | None) -> Classify:
        return self._classify

    def _classify(self, episodes: Episodes) -> Scores:
        support, one_hot = episodes.support.double(), episodes.one_hot.double()
        (_, count, dim), ways = support.shape, episodes.ways
        means = one_hot @ support / one_hot.sum(2, keepdim=True)
        within = (support - one_hot.mT @ means).square().sum((1, 2)) / dim
        # With one example a class nothing varies, so the estimate starts from the overall spread.
        variance = (within + support.var(1).mean(1) / 2) / (count - ways + 1)
        squares = torch.cdist(episodes.query.double(), means).square()
        logits = -squares / variance.clamp_min(1e-60)[:, None, None] / 2
        if self.open_set:
            outside = torch.full_like(logits[:, :, :1], -stats.chi2.ppf(_INSIDE, dim) / 2)
            logits = torch.cat([logits, outside], 2)
        return logits


NEAREST_MEAN = Contender("nearest-mean", NearestMean())


def nearest_mean_hits(examples: Features) -> Hits:
    """Whether each example, left out by itself, is nearest to the mean of its own class."""
    values, codes = examples.features.astype(float), examples.codes
    values -= values.mean(0)
    sizes, rows = np.bincount(codes), np.arange(len(codes))
    means = np.stack([values[codes == code].mean(0) for code in range(len(sizes))])
    squares = (values**2).sum(1)[:, None] - 2 * values @ means.T + (means**2).sum(1)
    # Without an example, its class's mean is n / (n - 1) times as far from it.
    squares[rows, codes] *= (sizes / np.maximum(sizes - 1, 1))[codes] ** 2
    return np.asarray((squares.argmin(1) == codes) & (sizes[codes] > 1))


def lengths_matter(examples: Features, of_auto: Callable[[], Hits]) -> bool:
    """On short vectors `auto` has to do better on held-out examples; on others, not far worse."""
    of_means, is_short = nearest_mean_hits(examples), examples.features.shape[1] <= _SHORT
    if not (is_short or of_means.sum() >= -np.log2(_SIGNIFICANCE)):
        return False
    hits = of_auto()
    wins, losses = int((of_means & ~hits).sum()), int((hits & ~of_means).sum())
    if is_short:
        return wins >= losses
    return bool(stats.binom.sf(wins - 1, wins + losses, 0.5) < _SIGNIFICANCE)
