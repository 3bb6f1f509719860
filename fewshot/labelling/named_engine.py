"""The engine with class names: spreading with the names as a prior, blended with a plainer guess.

That spreading suits piles whose classes are tight clusters of like size. Elsewhere it can fall far
behind the labels alone, or with no labels behind the nearest name, so those take over.
"""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float
from scipy import special
from torch import Tensor

from fewshot.data.features import Indices, Matrix
from fewshot.labelling.confidence import NamedConfidence
from fewshot.labelling.constants import BLENDING
from fewshot.labelling.guesses import Examples
from fewshot.labelling.naming import MAJORITY, NamePrior, Names
from fewshot.labelling.novelty import NameRejector
from fewshot.labelling.pool import Points, Pool
from fewshot.labelling.pool_engine import PoolEngine
from fewshot.labelling.spreading import Options
from fewshot.labelling.verdicts import Verdict
from gaussianize.stats.samples import Floats

Probabilities = Float[Tensor, "item way"]
# A name that leads a dominant way's by this margin keeps its item.
_CLEAR_LEAD = 3.0
_TINY = 1e-12


class Parts(NamedTuple):
    spread: Probabilities
    """From spreading with the names."""
    guarded: Probabilities
    """The same, after a dominant way has been given back its items."""
    plain: Verdict
    """From the labels alone, for the ways that have examples. With none, from the names alone."""
    broad: Probabilities
    """The last word of broad names. It is even for other names."""


class NamedEngine(PoolEngine):
    """Ways after those of the `examples` have only their names."""

    def __init__(
        self, pool: Pool, rows: Indices, examples: Examples, options: Options, names: Names
    ) -> None:
        self.names = names
        super().__init__(pool, rows, examples, options)
        self._of_labels = PoolEngine(pool, rows, examples, options) if len(rows) else None
        assert self.spreading.prior
        self.prior = self.spreading.prior

    @cached_property
    def rejector(self) -> NameRejector:
        return NameRejector(self.names, self.spreading, self._pool)

    @cached_property
    def named_confidence(self) -> NamedConfidence:
        return NamedConfidence(self.spreading, self.prior)

    @cached_property
    def held_out(self) -> Floats:
        named = self._held_out()
        if not (labels := self._of_labels):
            return named
        with_names, alone = (
            torch.tensor(special.softmax(own, 1)) for own in (named, labels.held_out)
        )
        novelty = torch.tensor(labels.of_pool.novelty).mean().expand(len(named))
        plain = Verdict(alone, alone.amax(1), novelty)
        broad = self.prior.of_broad_names(self._examples.features)
        return self.blended(Parts(with_names, with_names, plain, broad)).log().numpy()

    def parts(self, points: Points, items: Matrix) -> Parts:
        spread = self.spreading.logits(points, items).double().softmax(1)
        if self._of_labels:
            plain = self._of_labels._verdict(points, items)
        else:
            nearest = self.names.margins(items).double().softmax(1)
            plain = Verdict(nearest, nearest.amax(1), torch.ones_like(nearest[:, 0]))
        return Parts(spread, self._guarded(spread, items), plain, self.prior.of_broad_names(items))

    @property
    def plain_share(self) -> Tensor:
        """The plainer guess's part of the blend."""
        if not self._of_labels:
            return torch.tensor(1 - self.names.trust * self.names.closeness)
        odds = sum(BLENDING[name] * sign for name, sign in self.signs.items())
        return torch.as_tensor(odds).sigmoid()

    @cached_property
    def signs(self) -> dict[str, float]:
        """That the labels alone will do: many of them, a class that fills the pool, poor names."""
        assert self._of_labels
        alone = self._of_labels.spreading
        counts = alone.memberships.sum(0) + alone.sizes
        return {
            "constant": 1.0,
            "shots": math.log(alone.sizes.mean()),
            "largest": float(counts.max() / counts.sum()),
            "distrust": 1 - self.names.trust,
            "errors": self.prior.errors,
        }

    def blended(self, parts: Parts) -> Probabilities:
        named, plain = parts.guarded + _TINY, parts.plain
        count, share = plain.probabilities.shape[1], self.plain_share
        seen, unseen = named[:, :count], named[:, count:]
        seen = (1 - share) * seen + share * seen.sum(1, keepdim=True) * plain.probabilities
        # Where random labels are mostly of one class, a mere name takes only what is unlike them.
        sizes = self.spreading.sizes
        power = BLENDING["unseen"] * float(sizes.max() / (sizes.sum() + 2))
        power = power * self.prior.seems_random
        unseen = unseen * (plain.novelty[:, None] + _TINY) ** power
        blend = torch.cat([seen, unseen], 1) * parts.broad
        return blend / blend.sum(1, keepdim=True)

    def _verdict(self, points: Points, features: Matrix) -> Verdict:
        parts = self.parts(points, features)
        probabilities = self.blended(parts)
        novelty, chance = self.named_confidence(points, features, probabilities, parts.spread)
        return Verdict(probabilities, chance.double(), novelty.double())

    def _guarded(self, spread: Probabilities, items: Matrix) -> Probabilities:
        """Until every way has an example, the names are what judges an item without the pool."""
        if not len(self._dominant):
            return spread
        has_examples = self.prior.has_examples
        if has_examples.all():
            is_kept, alone, _ = self._given_back(spread, items)
            return alone.where(is_kept[:, None], spread)
        margins, best = self.names.margins(items).double(), spread.argmax(1)
        nearest, is_dominant = margins.argmax(1), self._is_dominant
        is_kept = is_dominant[nearest] & (nearest != best) & ~has_examples[best]
        # A rare class has too few items to vouch for one another, so its name must.
        lead = margins.amax(1) - margins.gather(1, best[:, None])[:, 0]
        is_clear = self.names.trust * lead > _CLEAR_LEAD
        is_kept = is_kept | (is_clear & is_dominant[best] & ~has_examples[nearest])
        return margins.softmax(1).where(is_kept[:, None], spread)

    def _dominant_ways(self) -> Indices:
        if self.prior.has_examples.all():
            return super()._dominant_ways()
        # Spreading may even out a wide name's items, but not heap them under another name.
        counts, least = self.spreading.memberships.sum(0), self._dominant_share
        is_heaped = counts.max() > least * counts.sum()
        return np.flatnonzero(self.prior.shares > (least if is_heaped else MAJORITY))

    def _prior(self, pool: Pool, rows: Indices, codes: Tensor) -> NamePrior:
        return NamePrior(self.names, pool, rows, codes)

    def _on(self, pool: Pool, rows: Indices) -> Self:
        return type(self)(pool, rows, self._examples, self._options, self.names)
