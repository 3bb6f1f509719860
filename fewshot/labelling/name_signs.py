"""Signs of how far to believe the names, the labels and the pool. Each is of about size 1.

Counts are capped where the piles that the weights were fitted on end.
"""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import one_hot

from fewshot.labelling.naming import Margins, Names
from fewshot.labelling.spreading import concentration_of
from fewshot.labelling.verdicts import Verdict

Signs = dict[str, Tensor | float]
"""Each is of the whole pool, or has a value for each way."""
_MOST_WAYS, _MOST_MEMBERS, _MOST_LABELS, _MOST_SHOTS = 60, 150, 500, 40
_BEST_ITEMS = 3
# Labels follow good names' margins at about this slope, apart from a few slips.
_SLOPE, _SLIPS = 0.4, 0.05


def signs_of_names(names: Names) -> Signs:
    """How the names stand out in the pool, and how its clusters bear them out."""
    space, count = names.pool.space, len(names.vectors)
    anchors, margins, chances = space.anchors, names.margins(), names.chances()
    named = margins[:, names.is_named]
    centred, others = named - named.mean(1, keepdim=True), max(named.shape[1] - 1, 1)
    around = anchors.around(chances)
    best = min(_BEST_ITEMS, len(chances))
    presence = ((chances + around) / 2).topk(best, 0)[0].mean(0)
    shares, directions = chances.mean(0), names.directions(space)
    along = (anchors.plain @ directions.T).square().mean(0).sqrt() / space.spread
    overlap = (directions @ directions.T).fill_diagonal_(-1).amax(1)
    usual = float(named.amax(1).quantile(0.75))
    low, median = named.amax(1).quantile(torch.tensor([0.1, 0.5])).clamp_min(0) / names.usual_margin
    classmates = float(shares.square().sum()) * len(chances)
    return {
        "constant": 1.0,
        "ways": math.log(min(count, _MOST_WAYS)) - 2,
        "per_way": 3 / count - 0.5,
        "classmates": math.log(min(classmates, _MOST_MEMBERS)) / 1.5 - 2,
        "members": math.log(min(len(chances) / count, _MOST_MEMBERS) + 0.3) / 1.5 - 2,
        "closeness": 30 * (anchors.plain * anchors.smooth).sum(1).mean() - 28,
        "clustering": 10 * (anchors.plain * anchors.core).sum(1).mean() - 7.5,
        "margin": 2 * math.log(1 + min(max(usual, 0), 20)) - 4,
        "median_margin": 6 * median - 4,
        "low_margin": 6 * low - 2.5,
        "contrast": _log(centred.amax(1).quantile(0.75) * (others + 1) / others) - 1,
        "variation": _log((centred.var(0, correction=0).sum() / others).sqrt()),
        "sureness": 4 * chances.amax(1).mean() - 2.5,
        "neighbours_agree": 4 * _kappa(chances, around) - 1.5,
        "largest": 3 * shares.max() - 1,
        "concentration": 4 * concentration_of(shares * len(chances)) - 1,
        "presence": 3 * presence.mean() - 2,
        "alignment": 5 * along.mean() - 3.5,
        "overlap": 3 * overlap.mean() - 1,
        "is_nameless": ~names.is_named * 1.0,
        "own_presence": 3 * presence - 2,
        "own_share": (shares * count + 0.1).log(),
        "own_margin": (margins.topk(best, 0)[0].mean(0) / names.usual_margin).clamp(0, 2) * 2 - 2,
        "own_alignment": 4 * (along - along.mean()),
        "own_overlap": 3 * (overlap - overlap.mean()),
    }


def signs_of_labels(
    names: Names, chances: Margins, around: Margins, codes: Int[Tensor, " example"]
) -> Signs:
    """How the names foretell the examples, alone and through each one's neighbours."""
    count, examples = len(names.vectors), len(codes)
    members = one_hot(codes, count).float()
    sizes, named = members.sum(0), members * names.is_named
    is_bare, shares = sizes == 0, names.chances().mean(0)
    gentle = (_SLOPE * chances.clamp_min(1e-30).log()).softmax(1)
    evidence = (named * ((1 - _SLIPS) * count * gentle + _SLIPS).log()).sum(0)
    excess = (chances + around) / 2 - (1 + 1 / count) / 2
    # If only chosen classes are labelled, the others' names claim less of them than of the pool.
    claimed = (chances[:, is_bare].sum() + 1) / (examples * shares[is_bare].sum() + 1)
    taken = ((1 - members) * chances).sum(0)
    return {
        "has_labels": 1.0,
        "labels": math.log(min(examples, _MOST_LABELS)) / 1.5 - 2,
        "shots": math.log(min(examples / count, _MOST_SHOTS) + 0.2),
        "labelled": 3 * min(examples / len(names.pool.features), 1),
        "bare": 2 * is_bare.float().mean(),
        "commonest": 3 * sizes.max() / (examples + 2) - 1,
        "randomness": 2 * claimed.clamp_max(1.5).log(),
        "hits": 4 * (named * excess).sum() / (examples + 4),
        "evidence": evidence.sum().asinh() / 2,
        "beyond_shares": (evidence.sum() - _evidence_of_shares(sizes)).asinh() / 2,
        "has_examples": ~is_bare * 2.0 - 1,
        "own_examples": ((sizes + 1) / (sizes.mean() + 1)).log(),
        "own_evidence": evidence.asinh(),
        "own_hits": 3 * (named * excess).sum(0) / (sizes + 2),
        "own_mistakes": 3 * taken / (chances.sum(0) + 2),
    }


def signs_of_guesses(chances: Margins, alone: Verdict) -> Signs:
    """What the labels alone make of some unlabelled items, to which the names give `chances`."""
    guesses, count = alone.probabilities.float(), chances.shape[1]
    guesses = torch.nn.functional.pad(guesses, (0, count - guesses.shape[1]))
    shares, both = guesses.mean(0), (chances * guesses).sum(0)
    return {
        "labels_right": 4 * alone.chance.float().mean() - 2.5,
        "labels_novelty": 3 * alone.novelty.float().mean(),
        "labels_largest": 3 * shares.max() - 1,
        "labels_agree": 4 * _kappa(chances, guesses) - 1.5,
        "own_agreement": 6 * (both + 0.5) / (chances.sum(0) + guesses.sum(0) + 2) - 1.5,
        "own_guesses": ((shares * count + 0.2) / (chances.mean(0) * count + 0.2)).log(),
    }


def _log(size: Tensor) -> Tensor:
    return (size.clamp_max(15) + 0.3).log()


def _kappa(first: Margins, second: Margins) -> Tensor:
    """Cohen's: how much more two soft guesses agree than by chance."""
    by_chance = first.mean(0) @ second.mean(0)
    return ((first * second).sum(1).mean() - by_chance) / (1.05 - by_chance)


def _evidence_of_shares(sizes: Float[Tensor, " way"]) -> Tensor:
    """The log odds, against a blind guess, of one that knows how common each label has been."""
    ways, total = torch.tensor(float(len(sizes))), sizes.sum()
    return (sizes + 1).lgamma().sum() + ways.lgamma() - (total + ways).lgamma() + total * ways.log()
