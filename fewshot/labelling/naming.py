"""What the classes' names say, as a prior for spreading. It weakens as labels belie it.

A name is a vector whose product with an item's direction is its *margin*: the log odds that the
name describes the item, rather than some unrelated words.
"""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from fewshot.data.features import Indices, Matrix
from fewshot.labelling.constants import NAMING, SPREADING
from fewshot.labelling.pool import MOST_ANCHORS, Pool
from fewshot.methods.solvers.geometry import unit

Margins = Float[Tensor, "item way"]
# How steeply the labels may follow the margins, how usual each slope is, and the trust it earns.
_SLOPES = torch.tensor([0, 0.1, 0.2, 0.4, 0.8])
_USUAL_SLOPES = torch.tensor([0.05, 0.1, 0.35, 0.5])
_EARNED = torch.tensor([0, 0.05, 0.5, 1, 1])
# Names like "type A" stand out by less than this, from one another or from unrelated words.
_LEAST_CONTRAST = 3.0
# And their margins vary from item to item by less than this, however many names there are.
_LEAST_VARIATION = 1.0
_SUREST = 0.95
ENOUGH_TRUST = 0.7
_SLIPS = 0.05
_ODDS_OF_FITTING = 20
# No name with less of a margin than this describes an item.
LEAST_KNOWN = 2.0
# Before any label, names are taken to err this often, with the weight of so many examples.
_USUAL_ERRORS, _USUAL_EXAMPLES = 0.3, 4
# The examples a class at which the names have lost half their say.
_FADING = 50
# The same for holding large classes back, and for the regression on the pool's own guesses.
_EVENING_FADING, _POOLED_FADING = 3, 12
# The same for the last word of broad names.
_BROAD_FADING = 4
# A wide name may be nearest to a large part of the pool, though hardly to the most.
MAJORITY = 0.5
# A class seems present if its name gives its few best items this chance.
_PRESENT, _BEST_ITEMS = 0.25, 3
# Where an item has so many classmates, the pool has half the say and the names the rest.
_FEW_CLASSMATES = 4
_FLOOR, _NAMELESS = 0.002, 0.1


@dataclass(frozen=True, eq=False)
class Names:
    vectors: Float[Tensor, "way dim"]
    """Zero for a way with no name, such as "none of these"."""
    trust: float = 1
    """From 0 to 1: how far the names are believed to tell the classes apart."""
    usual_margin: float = 2 * LEAST_KNOWN
    """What the best name reaches for a quarter of the pool."""
    closeness: float = 1
    """From 0 to 1: near 0 for broad names, whose classes are seldom tight clusters."""

    @classmethod
    def judged(cls, vectors: Matrix, pool: Pool, examples: Matrix, ways: Indices) -> "Names":
        """Trusted by how they stand out in the pool, and then by how they foretell the labels."""
        names = cls(torch.tensor(vectors))
        is_named = names.is_named
        margins = names.margins(pool.features[:MOST_ANCHORS])[:, is_named]
        best, centred = margins.amax(1), margins - margins.mean(1, keepdim=True)
        count = int(is_named.sum())
        lead = centred.amax(1) * count / (count - 1) if count > 1 else best
        contrast = best.minimum(lead).quantile(0.75)
        closeness = (2 * (contrast - _LEAST_CONTRAST)).sigmoid().clamp(0.02, _SUREST)
        # Every item is far from a broad name such as "sports", yet the items differ in how far.
        variation = (centred.var(0, correction=0).sum() / max(count - 1, 1)).sqrt()
        is_varied = (10 * (variation - _LEAST_VARIATION)).sigmoid()
        is_known = (4 * (best.quantile(0.75) - LEAST_KNOWN)).sigmoid()
        telling = closeness.maximum(_SUREST * is_varied * is_known)
        log_odds = torch.cat([1 - telling[None], telling * _USUAL_SLOPES]).log()
        # Names that barely differ are stretched, or no label could count against them.
        stretch = (2 / centred.square().mean().sqrt().clamp_min(1e-6)).clamp_min(1)
        codes = torch.tensor(ways)
        of_examples = stretch * names.margins(examples)[is_named[codes]][:, is_named]
        places = (is_named.cumsum(0) - 1)[codes[is_named[codes]]]
        chances = (_SLOPES[:, None, None] * of_examples).softmax(2)
        log_odds += _evidence(chances[:, torch.arange(len(places)), places], count).sum(1)
        sizes = places.bincount(minlength=count)
        if sizes.all():  # Else a class has only its name to be found by.
            log_odds[0] += _evidence_of_shares(sizes).clamp_min(0)
        trust, usual = float(log_odds.softmax(0) @ _EARNED), float(best.quantile(0.75))
        return cls(names.vectors, trust, max(usual, cls.usual_margin), float(closeness / _SUREST))

    @property
    def is_named(self) -> Bool[Tensor, " way"]:
        return self.vectors.any(1)

    def margins(self, items: Matrix) -> Margins:
        """Minus infinity for a way with no name."""
        margins = unit(torch.tensor(items)) @ self.vectors.T
        return margins.masked_fill(~self.is_named, -torch.inf)

    def chances(self, items: Matrix, slope: float = 1) -> Margins:
        logits = slope * (unit(torch.tensor(items)) @ self.vectors.T)
        return logits.masked_fill(~self.is_named, -torch.inf).softmax(1)


class NamePrior:
    """The names in a pool's space: a term of every logit, and a stand-in example for each."""

    def __init__(
        self, names: Names, pool: Pool, rows: Indices, codes: Int[Tensor, " example"]
    ) -> None:
        self.names, space, count = names, pool.space, len(names.vectors)
        members = one_hot(codes, count).float()
        self.has_examples = members.any(0)
        # With no example to give the items to, even poor names must take them.
        trust = max(names.trust, 1e-3) if len(codes) else 1.0
        shots, anchors = len(codes) / count, pool.features[space.rows]
        named = members * names.is_named
        misses = (named * (1 - _USUAL_ERRORS - names.chances(pool.features[rows]))).sum()
        self.errors = errors = float(misses / (named.sum() + _USUAL_EXAMPLES))
        """How much more often than usual the names miss the examples."""
        self._say = trust / (1 + shots / _FADING) * NAMING["own"] * NAMING["erring"] ** errors
        is_broad = (1 - names.closeness) * bool(len(codes))
        self._broadness = trust**3 * is_broad / (1 + shots / _BROAD_FADING)
        self.weights = SPREADING | NAMING | {"prior": 0}
        self.weights["regression"] = NAMING["regression"] * shots / (shots + 2)
        self.weights["pooled"] = NAMING["pooled"] / (1 + (shots / _POOLED_FADING) ** 2)
        chances = names.chances(pool.features[rows], NAMING["slope"])
        evidence = (members * _evidence(chances, count)).sum(0)
        self._fits = (evidence + math.log(_ODDS_OF_FITTING)).sigmoid() * names.is_named
        """The chance that each name describes its class, as "other" would not."""
        self._offsets = ~self.has_examples * (
            NAMING["distrust"] * math.log(min(trust / ENOUGH_TRUST, 1))
        )
        self._logs = self.log_chances(anchors)
        self.worth = NAMING["worth"] * (trust * self._fits).where(self.has_examples, 1)
        """How many examples each stand-in counts for."""
        shares = (NAMING["first"] * self._logs).softmax(1).clamp_min(1e-9).square()
        own = NAMING["own_direction"] * space.directions_of(_centred(names))
        self.plain = unit(own + shares.T @ space.anchors.plain)
        self.smooth = unit(own + shares.T @ space.anchors.smooth)
        self.of_anchors = chances = names.chances(anchors)
        best = (chances + space.anchors.around(chances)).topk(min(_BEST_ITEMS, len(anchors)), 0)[0]
        of_examples = names.chances(pool.features[rows])[:, ~self.has_examples].sum()
        expected = len(rows) * chances[:, ~self.has_examples].sum(1).mean()
        self.seems_random = min(1.4 * float((of_examples + 1) / (expected + 1)), 1) ** 4
        """From 0 to 1. If a user labels only chosen classes, the names of the other classes claim
        far less of the examples than of the pool, and the labels say nothing of their sizes."""
        is_present = (16 * (best.mean(0) / 2 - _PRESENT)).sigmoid().where(~self.has_examples, 1)
        nearest = names.margins(pool.features[:MOST_ANCHORS]).argmax(1)
        self.shares = nearest.bincount(minlength=count) / len(nearest)
        """Of the pool, by the nearest name."""
        classmates = float(self.shares.square().sum()) * len(nearest) - 1
        self._sparseness = trust * float((~self.has_examples).float().mean())
        self._sparseness /= 1 + (classmates / _FEW_CLASSMATES) ** 3
        is_shared = (16 * (MAJORITY - self.shares.max())).sigmoid()
        is_needed = trust * is_shared / (1 + (shots / _EVENING_FADING) ** 2)
        self._evening = is_needed * NAMING["evening"] * is_present.mean() ** NAMING["absence"]

    def joined(self, of_pool: Margins, items: Matrix | None) -> Margins:
        """The pool's logits with the names' say. `items` is None for the anchors.

        The pool draws an item that is alone in its class to any class with members, so in a pool
        of few items a class the names decide.
        """
        own = self._logs if items is None else self.log_chances(items)
        logits = torch.lerp(of_pool + self._say * own, own / NAMING["slope"], self._sparseness)
        return logits + self._offsets

    def of_broad_names(self, items: Matrix) -> Margins:
        """A last factor of the probabilities. A few examples of a broad class say less of it than
        its name does, and would otherwise outvote that."""
        return (self._broadness * self.log_chances(items) / NAMING["slope"]).double().softmax(1)

    def evening(self, counts: Margins, concentration: Tensor) -> Margins:
        """A wide name takes its neighbours' items, so a large class is held back.

        That would fill absent and rare classes, so it stops as names or counts suggest any.
        """
        weight = self._evening * (-NAMING["unevenness"] * concentration).exp()
        return -weight * (counts / counts.mean(1, keepdim=True).clamp_min(1e-3) + 0.4).log()

    def log_chances(self, items: Matrix) -> Margins:
        """No class is ruled out. One with no fitting name stands a little below the best."""
        chances = self.names.chances(items, NAMING["slope"])
        logs = (chances + _FLOOR / chances.shape[1]).log()
        neutral = (chances * logs).sum(1, keepdim=True) - _NAMELESS
        return torch.lerp(neutral, logs, self._fits)


def _evidence(chances: Tensor, ways: int) -> Tensor:
    """The log odds that a label follows these chances of it, against a blind guess."""
    return ((1 - _SLIPS) * ways * chances + _SLIPS).log()


def _evidence_of_shares(sizes: Int[Tensor, " way"]) -> Tensor:
    """The same log odds for a guess that knows only how common each label has been so far.

    Where most labels are of one class, that is the guess that names must beat.
    """
    ways, total = torch.tensor(float(len(sizes))), sizes.sum()
    return (sizes + 1).lgamma().sum() + ways.lgamma() - (total + ways).lgamma() + total * ways.log()


def _centred(names: Names) -> Float[Tensor, "way dim"]:
    """What the names share says nothing of any one class."""
    count = names.is_named.sum()
    return (names.vectors - names.vectors.sum(0) / (count + 1)) * names.is_named[:, None]
