"""The chance that an item is of a class with no example, and that its guess is right if not.

Held-out examples alone cannot say while they are few, and often chosen for being typical or
doubtful. So each chance is a logistic regression on features of the item and of the whole pool.
Those know only the piles that they were fitted on, and give way as the examples become many.
"""

from collections.abc import Mapping

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.data.features import Matrix
from fewshot.labelling.calibration import fitted_scale
from fewshot.labelling.constants import CONFIDENCE, NOVELTY
from fewshot.labelling.pool import ROWS_AT_ONCE, Points
from fewshot.labelling.spreading import Logits, Spreading

Chances = Float[Tensor, " item"]
_SUREST = 1e-4
# The piles that the weights were fitted on have no more.
_MOST_WAYS, _MOST_SHOTS = 50, 8
# Beyond so many examples a class, held-out ones begin to set the chance that a guess is right.
_FEW_SHOTS, _MOST_HELD_OUT = 5, 1000


class Confidence:
    """`held_out` is the same examples' spreading without near copies, and with no steps."""

    def __init__(self, spreading: Spreading, held_out: Spreading) -> None:
        self._spreading, sizes = spreading, held_out.sizes
        self._ways, examples = len(sizes), int(sizes.sum())
        self._shots = np.log(min(examples / self._ways, _MOST_SHOTS))
        self._chosen = _typicality(spreading)
        # Good and Turing's estimate of the unseen classes' share. It means little if each class
        # was given an example on purpose, and much if the examples were chosen from the pool.
        self._unseen = float((sizes == 1).sum()) / examples * self._chosen
        self._uneven = float(sizes.min() < sizes.max())
        unlabelled = int(spreading.is_unlabelled.sum())
        self._labelled = min(examples / (examples + unlabelled), 0.5) * _shrinkage(unlabelled, 20)
        self._disagreement = _disagreement(spreading)
        is_judged = sizes[held_out.codes] > 1
        self._errors, self._separation, self._say = 0.0, 0.0, 0.0
        if self._ways > 1 and (count := int(is_judged.sum())):
            logits, truth = held_out.held_out()[is_judged], held_out.codes[is_judged]
            errors = float((logits.argmax(1) != truth).float().mean()) / (1 - 1 / self._ways)
            self._errors = errors * _shrinkage(count, 10)
            self._separation = _separation(held_out, is_judged) * _shrinkage(count, 5)
            self._say = _shrinkage(max(count - _FEW_SHOTS * self._ways, 0), _FEW_SHOTS)
        if self._say:
            sample = slice(None, None, 1 + count // _MOST_HELD_OUT)
            self._scale = fitted_scale(logits[sample].numpy(), truth[sample].numpy(), 1.0)
            self._first_round = held_out

    def __call__(self, points: Points, logits: Logits) -> tuple[Chances, Chances]:
        """Each item's chance of being novel, and of being guessed right."""
        features = self.features(points, logits)
        novelty = _logistic(features, NOVELTY)
        chance = (1 - novelty) * (_logistic(features, CONFIDENCE) if self._ways > 1 else 1)
        if not self._say:
            return novelty, chance
        # The scale is that of the first round, which is right less often than the last.
        best, rounds = logits.argmax(1, keepdim=True), (self._first_round.logits(points), logits)
        first, last = ((self._scale * own).softmax(1).gather(1, best)[:, 0] for own in rounds)
        right = ((first + last) / 2).clamp_max(1 - _SUREST)
        return novelty, torch.lerp(chance, (1 - novelty) * right, self._say)

    def features(self, points: Points, logits: Logits) -> dict[str, Chances]:
        ones, ways = torch.ones(len(logits)), max(self._ways, 2)
        log_odds = logits.softmax(1).amax(1).logit(_SUREST) if self._ways > 1 else 0 * ones
        remoteness = 1 - self._spreading.space.closeness(points, self._spreading.examples.core)
        best, scores = logits.argmax(1, keepdim=True), self._spreading.scores(points)
        score, rivalry = scores.gather(1, best)[:, 0], 1 - 2 / ways
        lead = score - scores.scatter(1, best, -1).amax(1)
        return {
            "constant": ones,
            # How sure the guess is, and what makes that count for less: neighbours whose guesses
            # differ, few rivals, chosen examples, and errors among examples that were not chosen.
            "log_odds": log_odds,
            "log_odds_disagreement": log_odds * self._disagreement,
            "log_odds_per_class": log_odds / ways,
            "log_odds_chosen": log_odds * self._chosen,
            "log_odds_errors": log_odds * self._errors * (1 - self._chosen),
            # Whether the regression and the neighbours each back it, which is easy with two ways.
            "regression": rivalry * score,
            "regression_lead_shots": rivalry * lead * self._shots,
            "agreement": rivalry * _agreement(self._spreading.votes(points), best),
            # How far the item's cluster is from every example, and what makes that count for more.
            "remoteness_classes": remoteness * np.log(1 + min(ways, _MOST_WAYS)),
            "remoteness_separation": remoteness * self._separation,
            "remoteness_unseen": remoteness * self._unseen,
            # Whether the examples as a whole are likely to have missed a class.
            "unseen_per_class": self._unseen / ways * ones,
            "uneven": self._uneven * ones,
            "labelled": self._labelled * ones,
        }


def named_novelty(spreading: Spreading, points: Points, items: Matrix, blend: Tensor) -> Chances:
    """With names there may be no example, so this looks at how well an item suits its guess."""
    assert spreading.prior
    names, best = spreading.prior.names, blend.argmax(1, keepdim=True)
    own, of_anchors = (
        (names.margins(each) / names.usual_margin).clamp(0, 1.2) for each in (items, None)
    )
    features = {
        "novel": torch.ones(len(blend)),
        "novel_log_odds": blend.amax(1).logit(_SUREST).float() / 4,
        "novel_margin": 4 * own.amax(1) - 3,
        "novel_neighbours": 4 * points.around(of_anchors).gather(1, best)[:, 0] - 3,
        "novel_likeness": 4 * spreading.likeness(points).gather(1, best)[:, 0].clamp(0, 1) - 3,
    }
    return _logistic(features, {name: spreading.prior.weights[name] for name in features})


def _logistic(features: dict[str, Chances], weights: Mapping[str, float | Tensor]) -> Chances:
    terms = (weight * features[name] for name, weight in weights.items())
    return sum(terms, torch.zeros(())).sigmoid()


def _shrinkage(count: int, prior: int) -> float:
    """Evidence from a few items counts for little."""
    return count / (count + prior)


def _separation(held_out: Spreading, is_judged: Tensor) -> float:
    """How much nearer an example is to its class than to the next."""
    nearest = _nearest_others(held_out.examples.plain, held_out.codes)
    to_others = nearest.scatter(1, held_out.codes[:, None], -1).amax(1).mean()
    return float(nearest.amax(1)[is_judged].mean() - to_others)


def _nearest_others(examples: Tensor, codes: Tensor) -> Float[Tensor, "example way"]:
    """The cosine with each class's nearest example, other than the example itself."""
    found = []
    for number, block in enumerate(examples.split(ROWS_AT_ONCE)):
        cosines = block @ examples.T
        cosines.diagonal(number * ROWS_AT_ONCE).fill_(-1)
        lowest = cosines.new_full((len(block), int(codes.max()) + 1), -1)
        found.append(lowest.scatter_reduce(1, codes.expand_as(cosines), cosines, "amax"))
    return torch.cat(found)


def _typicality(spreading: Spreading) -> float:
    """Of the examples, each among the anchors nearest to it: 0 by chance, and 1 for medoids."""
    anchors, examples = spreading.space.anchors.smooth, spreading.examples.smooth
    _, cells = spreading.space.cells(examples)
    sums = torch.zeros_like(examples).index_add_(0, cells, anchors)
    fits, of_examples = (anchors * sums[cells]).sum(1), (examples * sums).sum(1)
    sizes = cells.bincount(minlength=len(examples))
    below = cells.bincount((fits < of_examples[cells] * (1 - 1e-5)).float(), len(examples))
    ranks = (below / (sizes - 1) - 0.5)[sizes > 2]
    return float((ranks.sum() / (len(ranks) + 3) - 0.15).clamp(0, 0.3)) / 0.3


def _disagreement(spreading: Spreading) -> float:
    """The share of the unlabelled anchors' votes that go against their own guesses."""
    votes = spreading.votes(spreading.space.anchors)[spreading.is_unlabelled]
    best = spreading.memberships[spreading.is_unlabelled].argmax(1, keepdim=True)
    return float((1 - _agreement(votes, best)).sum()) / (len(votes) + 20)


def _agreement(votes: Logits, best: Tensor) -> Chances:
    return votes.gather(1, best)[:, 0] / (votes.sum(1) + 1e-3)
