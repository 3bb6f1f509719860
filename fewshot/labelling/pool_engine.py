"""The classifier's own engine: spreading over a pool, with its confidence and a guard from harm."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewshot.data.features import Indices, Matrix
from fewshot.labelling.confidence import Confidence
from fewshot.labelling.guesses import Examples, Guesses
from fewshot.labelling.naming import NamePrior
from fewshot.labelling.novelty import novel_groups
from fewshot.labelling.pool import ROWS_AT_ONCE, Points, Pool
from fewshot.labelling.repeats import folds_of
from fewshot.labelling.spreading import Logits, Options, Spreading
from fewshot.labelling.verdicts import Verdict
from gaussianize._user_io.progress import track
from gaussianize.stats.samples import Floats

# Fewer items than this teach less than they mislead.
FEWEST_TOGETHER = 10
# A dominant way has twice an even share of the pool, within these bounds.
_DOMINANT = 0.22, 0.5
# A way with less probability than this is not given an item back.
_RULED_OUT = 0.005
_VOTERS = 500
_MOST_UNSEEN = 0.05
_MOST_SINGLY, _FOLDS = 100, 10


class PoolEngine:
    """The `examples` are the pool's features at `rows`."""

    def __init__(self, pool: Pool, rows: Indices, examples: Examples, options: Options) -> None:
        self._pool, self._rows, self._examples, self._options = pool, rows, examples, options

    @cached_property
    def spreading(self) -> Spreading:
        return self._spreading(None)

    def _spreading(self, prior: NamePrior | None) -> Spreading:
        """An example that is given twice counts once."""
        rows, ways = np.unique([self._rows, self._examples.ways], axis=1)
        points = self._pool.points.take(rows)
        return Spreading(self._pool.space, points, torch.tensor(ways), self._options, prior)

    def _with(self, pool: Pool, rows: Indices, examples: Examples) -> Self:
        """An engine like this one, for examples at these rows of a pool."""
        return type(self)(pool, rows, examples, self._options)

    def _logits(self, points: Points, features: Matrix) -> Logits:
        return self.spreading.logits(points, features)

    def _first_round(self, kept: NDArray[np.bool_]) -> Spreading:
        no_steps = replace(self._options, steps=0)
        points, ways = self._pool.points.take(self._rows[kept]), self._examples.ways[kept]
        return Spreading(self._pool.space, points, torch.tensor(ways), no_steps)

    @cached_property
    def confidence(self) -> Confidence:
        return Confidence(self.spreading, self._first_round(self._examples.is_distinct))

    @property
    def _has_no_pool(self) -> bool:
        return len(np.unique(self._rows)) == len(self._pool.features)

    @cached_property
    def _inductive(self) -> Self:
        """The engine of the examples alone."""
        if self._has_no_pool:
            return self
        pool = Pool(self._examples.features, self._pool.whitening)
        return self._with(pool, pool.rows, self._examples)

    @property
    def fold_count(self) -> int | None:
        """None where the examples are few enough to leave out one at a time, and have no pool."""
        is_small = self._examples.can_be_judged.sum() <= _MOST_SINGLY
        return None if is_small and self._has_no_pool else _FOLDS

    @cached_property
    def held_out(self) -> Floats:
        """Hidden examples rejoin the pool as unlabelled items, or come later if there is none."""
        features, ways = self._examples.features, self._examples.ways
        logits = np.full((len(ways), len(self.spreading.sizes)), np.nan)
        count, random = self.fold_count or len(ways), np.random.default_rng(0)
        folds = folds_of(ways, self._examples.originals, count, random)
        for hidden in track(folds, "Leaving examples out", len(folds)):
            if self._has_no_pool:
                pool = Pool(np.delete(features, hidden, 0), self._pool.whitening)
                rows, points = pool.rows, pool.space.locate(features[hidden])
            else:
                pool, rows = self._pool, np.delete(self._rows, hidden)
                points = pool.points.take(self._rows[hidden])
            others = self._with(pool, rows, self._examples.without(hidden))
            logits[hidden] = others._logits(points, features[hidden]).numpy()
        return logits

    def roughly_held_out(self) -> Floats:
        """In one pass, among the examples alone. Each still shapes the space, which costs some."""
        examples = self._examples
        first_round = self._inductive._first_round(examples.is_original)
        logits = np.full((len(examples.ways), len(self.spreading.sizes)), np.nan)
        logits[examples.is_original] = first_round.held_out().numpy()
        logits[~examples.can_be_judged] = np.nan
        return logits[examples.originals]

    def _of_truth(self) -> Floats:
        """Examples cannot speak for a pool of which much goes to classes that have none."""
        shares = self.spreading.memberships.sum(0)
        if shares[self.spreading.sizes == 0].sum() > _MOST_UNSEEN * shares.sum():
            return np.empty(0)
        return self._examples.probabilities_of_truth(self.held_out)

    def alone(self, items: Matrix) -> Guesses:
        return self._guesses(self._pool.space.locate(items), items)

    def verdict(self, items: Matrix) -> Verdict:
        return self._verdict(self._pool.space.locate(items), items)

    def together(self, items: Matrix) -> Guesses:
        """The items that are new join the pool, for this call only."""
        pool, anchors = self._pool, self._pool.space.locate(items).anchor.numpy()
        places = np.where(anchors < 0, -1, pool.space.rows[anchors])
        if not (is_new := places < 0).any():
            return self.of_pool.take(places)
        if len(items) < FEWEST_TOGETHER:
            return self.alone(items)
        larger = Pool(np.concatenate([pool.features, items[is_new]]), pool.whitening)
        places[is_new] = len(pool.features) + np.arange(is_new.sum())
        engine = self._with(larger, larger.rows[self._rows], self._examples)
        return engine.of_pool.take(larger.rows[places])

    @cached_property
    def of_pool(self) -> Guesses:
        guesses = self._guesses(self._pool.points, self._pool.features)
        guesses.novelty[self._rows] = 0
        group, typicality = novel_groups(self._pool.points, guesses.novelty)
        return replace(guesses, group=group, typicality=typicality)

    def _guesses(self, points: Points, features: Matrix) -> Guesses:
        probabilities, chance, novelty = (own.numpy() for own in self._verdict(points, features))
        return replace(Guesses.plain(probabilities, self._of_truth), chance=chance, novelty=novelty)

    def _verdict(self, points: Points, features: Matrix) -> Verdict:
        logits = self.spreading.logits(points, features)
        novelty, chance = (own.double() for own in self.confidence(points, logits))
        probabilities = logits.double().softmax(1)
        if not len(self._dominant):
            return Verdict(probabilities, chance, novelty)
        is_kept, alone, chance_alone = self._given_back(probabilities, features)
        # The pool disputes these, so they are no better than even.
        chance = chance_alone.clamp_max(0.5).where(is_kept, chance)
        return Verdict(alone.where(is_kept[:, None], probabilities), chance, novelty)

    def _given_back(self, probabilities: Tensor, items: Matrix) -> tuple[Tensor, Tensor, Tensor]:
        """Which items go back to a dominant way, and what the examples alone say of them."""
        is_disputed = self._is_disputed(probabilities)
        alone, chance = self._without_pool(items, is_disputed)
        return is_disputed & self._is_dominant[alone.argmax(1)], alone, chance

    def _is_disputed(self, probabilities: Tensor) -> Tensor:
        is_possible = (probabilities * self._is_dominant).sum(1) > _RULED_OUT
        return is_possible & ~self._is_dominant[probabilities.argmax(1)]

    def _without_pool(self, items: Matrix, is_needed: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities, and the chance that the best is right. Rows not needed may be 0."""
        if len(items) <= ROWS_AT_ONCE:
            return self._inductive.verdict(items)[:2]
        probabilities = torch.zeros(len(items), len(self.spreading.sizes), dtype=torch.float64)
        chance, needed = probabilities.new_zeros(len(items)), np.flatnonzero(is_needed.numpy())
        for start in range(0, len(needed), ROWS_AT_ONCE):
            rows = needed[start : start + ROWS_AT_ONCE]
            probabilities[rows], chance[rows], _ = self._inductive.verdict(items[rows])
        return probabilities, chance

    @property
    def _is_dominant(self) -> Tensor:
        return torch.tensor(np.isin(np.arange(len(self.spreading.sizes)), self._dominant))

    @cached_property
    def _dominant(self) -> Indices:
        """The ways to which the examples alone give a large part of the pool.

        Such a pool may hold no other class, and spreading would hand its clusters to absent ones.
        So no item is taken from a dominant way, except by another.
        """
        is_unlabelled = self.spreading.is_unlabelled
        counts = self.spreading.memberships[is_unlabelled].argmax(1).bincount(minlength=1)
        least = float(np.clip(2 / len(self.spreading.sizes), *_DOMINANT))
        # The first test spares a varied pool the work.
        if self._options.shares != "unknown" or 1.5 * counts.max() <= least * counts.sum():
            return np.empty(0, np.int64)
        items = self._pool.features[self._pool.space.rows[is_unlabelled.numpy()][:_VOTERS]]
        alone = self._inductive.spreading
        votes = alone.logits(alone.space.locate(items), items).argmax(1).bincount().numpy()
        return np.flatnonzero(votes > least * len(items))
