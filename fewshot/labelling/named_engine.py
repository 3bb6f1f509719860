"""The engine with class names: spreading with the names as a prior, blended with plainer guesses.

That spreading suits piles whose classes are tight clusters of like size. Elsewhere it can fall far
behind the labels alone or the nearest name. The pile's signs decide the weight of each.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.data.features import Indices, Matrix
from fewshot.labelling.confidence import named_novelty
from fewshot.labelling.guesses import Examples
from fewshot.labelling.name_signs import signs_of_guesses, signs_of_labels, signs_of_names
from fewshot.labelling.name_weights import sign_table, weights_for
from fewshot.labelling.naming import NamePrior, Names
from fewshot.labelling.novelty import Rejector, novelty_bar
from fewshot.labelling.pool import Points, Pool
from fewshot.labelling.pool_engine import FEWEST_TOGETHER, PoolEngine
from fewshot.labelling.spreading import Logits, Options, Spreading
from fewshot.labelling.verdicts import Verdict, restated

Probabilities = Float[Tensor, "item way"]
_SAMPLE = 1000
_TINY = 1e-12


class NamedEngine(PoolEngine):
    """Ways after those of the `examples` have only their names."""

    def __init__(self, names: Names, rows: Indices, examples: Examples, options: Options) -> None:
        super().__init__(names.pool, rows, examples, options)
        self.names = names
        self.of_labels = PoolEngine(names.pool, rows, examples, options) if len(rows) else None

    @cached_property
    def signs(self) -> Float[Tensor, "way sign"]:
        names, pool, signs = self.names, self._pool, signs_of_names(self.names)
        if self.of_labels:
            is_original = self._examples.is_original
            rows, codes = self._rows[is_original], torch.tensor(self._examples.ways[is_original])
            around = pool.points.take(rows).around(names.chances())
            signs |= signs_of_labels(names, names.chances(pool.features[rows]), around, codes)
            if len(others := self._unlabelled[:_SAMPLE]):
                items = pool.features[others]
                alone = self.of_labels._verdict(pool.points.take(others), items)
                signs |= signs_of_guesses(names.chances(items), alone)
        return sign_table(signs, len(names.vectors))

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        return weights_for(self.signs)

    @cached_property
    def prior(self) -> NamePrior:
        return NamePrior(self.names, self.weights)

    @cached_property
    def spreading(self) -> Spreading:
        return self._spreading(self.prior)

    def rejects(self, items: Matrix, of_examples: Callable[[], Rejector]) -> Tensor:
        """The names speak for the classes until each has examples enough to do so."""
        sizes = self._examples.sizes(len(self.names.vectors))
        if len(sizes) > 1 and sizes.min() > 1:
            return of_examples().rejects(items)
        is_odd = self.verdict(items).novelty > self._bar
        can_judge = np.count_nonzero(sizes) > 1 and sizes.max() > 1
        return is_odd & of_examples().rejects(items) if can_judge else is_odd

    @cached_property
    def _bar(self) -> float:
        return novelty_bar(self.of_pool.novelty[self._unlabelled])

    @cached_property
    def _unlabelled(self) -> Indices:
        """The rows of the anchors that are no examples."""
        return np.setdiff1d(self._pool.space.rows, self._rows)

    def blended(self, points: Points, items: Matrix, alone: Verdict | None) -> Probabilities:
        """`alone` is what the labels alone say of the items."""
        weights = self.weights
        logits = weights["of_spreading"] * self.spreading.logits(points, items)
        logits = logits + weights["of_names"] * self.prior.log_chances(items)
        logits = logits + weights["final_offset"]
        nearest = self.names.chances(items, weights["nearest_slope"]).double()
        nearest_share = weights["nearest_share"].double()
        if alone is None:
            if len(self._pool.features) < FEWEST_TOGETHER:
                return nearest
            return torch.lerp(logits.double().softmax(1), nearest, nearest_share)
        seen = alone.probabilities.shape[1]
        guess = restated(alone.probabilities, alone.chance / (1 - alone.novelty + _TINY))
        logs = (guess + _TINY).log()
        # A class with no example takes more of the items that are unlike the examples.
        of_labels = [
            weights["of_labels"] * (logs - logs.amax(1, keepdim=True)).clamp_min(-6),
            weights["unseen"][seen:] * (alone.novelty[:, None] + 1e-3).log(),
        ]
        blend = torch.lerp((logits + torch.cat(of_labels, 1)).softmax(1), nearest, nearest_share)
        # The labels alone can share out only what goes to the classes that they know.
        shared = torch.cat([blend[:, :seen].sum(1, keepdim=True) * guess, blend[:, seen:]], 1)
        return torch.lerp(blend, shared, weights["labels_share"].double())

    def _verdict(self, points: Points, features: Matrix) -> Verdict:
        alone = self.of_labels._verdict(points, features) if self.of_labels else None
        probabilities = self.blended(points, features, alone)
        novelty = named_novelty(self.spreading, points, features, probabilities).double()
        return Verdict(probabilities, (1 - novelty) * probabilities.amax(1), novelty)

    def _logits(self, points: Points, features: Matrix) -> Logits:
        return (self._verdict(points, features).probabilities + _TINY).log()

    def _with(self, pool: Pool, rows: Indices, examples: Examples) -> Self:
        names = self.names if pool is self._pool else Names(self.names.vectors, pool)
        return type(self)(names, rows, examples, self._options)
