"""Items of no known class: which to reject, and the groups that they form."""

import numpy as np
import torch
from scipy import special, stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn.functional import one_hot

from fewshot.data.features import Indices, Matrix
from fewshot.labelling.calibration import conformal_floor, fewest_held_out
from fewshot.labelling.guesses import Examples
from fewshot.labelling.pool import ROWS_AT_ONCE, Points, directions
from fewshot.methods.solvers.geometry import unit
from fewshot.methods.solvers.whitening import Whitening
from gaussianize.stats.samples import Floats

_KEPT_OF_KNOWN = 0.95
# The novelty that an item needs to join a group, and that a group needs on average.
_IN_GROUP, _OF_GROUP = 0.1, 0.15
# The number of novel items that a group must be expected to hold.
_LEAST_WEIGHT = 2
_GROUP_COSINE = 0.6
_MOST_GROUPED = 2000
_USUAL_NOVELTY, _MOST_RAISED = 0.03, 1.0


class Rejector:
    """Only the examples have a part in it, so an item is rejected alone as in any batch.

    An item's familiarity is its likeness to the nearest example, plus that to the nearest
    prototype, less its mean likeness to the other prototypes. The last term allows for items that
    are a little like everything. With `by_distance`, it is minus the distance to the nearest mean.
    """

    def __init__(self, examples: Examples, whitening: Whitening | None, by_distance: bool) -> None:
        self._whitening, self._by_distance = whitening, by_distance
        kept = examples.is_original
        self._points = self._placed(examples.features[kept])
        self._members = one_hot(torch.tensor(examples.ways[kept])).double()
        self._sums, self._sizes = self._members.T @ self._points, self._members.sum(0)
        rows = torch.arange(len(self._points))
        known = self._of_examples(
            rows[torch.tensor(examples.can_be_judged[kept])], whole_class=False
        )
        strange = self._of_examples(rows, whole_class=True)
        self._floor = _floor(known, strange)

    def rejects(self, items: Matrix) -> Tensor:
        return self.familiarity(items) < self._floor

    def familiarity(self, items: Matrix) -> Tensor:
        return torch.cat([*map(self._familiarity, self._placed(items).split(ROWS_AT_ONCE))])

    def _of_examples(self, rows: Tensor, *, whole_class: bool) -> Floats:
        """With each one hidden, it stands for a known item; with its class hidden, a stranger."""
        blocks = rows.split(ROWS_AT_ONCE)
        return torch.cat(
            [self._familiarity(self._points[b], b, whole_class) for b in blocks]
        ).numpy()

    def _familiarity(
        self, points: Tensor, own_rows: Tensor | None = None, whole_class: bool = False
    ) -> Tensor:
        to_examples = points @ self._points.T
        if self._by_distance:
            to_prototypes = -torch.cdist(points, self._sums / self._sizes[:, None])
        else:
            to_prototypes = points @ unit(self._sums).T
        if own_rows is not None:
            each, ways = torch.arange(len(points)), self._members.argmax(1)
            own, rest = ways[own_rows], self._sums[ways[own_rows]] - points
            to_examples[each, own_rows] = -torch.inf
            if whole_class:
                to_examples[own[:, None] == ways] = to_prototypes[each, own] = -torch.inf
            elif self._by_distance:
                to_prototypes[each, own] = -(points - rest / (self._sizes[own, None] - 1)).norm(
                    dim=1
                )
            else:
                to_prototypes[each, own] = (points * unit(rest)).sum(1)
        best = to_prototypes.amax(1)
        if self._by_distance:
            return best
        is_seen = to_prototypes.isfinite()
        others = (to_prototypes.where(is_seen, 0).sum(1) - best) / (is_seen.sum(1) - 1).clamp_min(1)
        if whole_class and len(self._sizes) == 2:
            others = best  # None is left, and a stranger is about as like one class as another.
        return to_examples.amax(1) + best - others

    def _placed(self, items: Matrix) -> Tensor:
        points = torch.tensor(items) if self._by_distance else directions(items, self._whitening)
        return points.double()


def novelty_bar(novelty: Floats) -> float:
    """What 95% of a pool's known items stay under, given each item's chance of being novel."""
    if len(novelty) < fewest_held_out(_KEPT_OF_KNOWN):
        return 0.5  # Too few to count on, so an item must be more likely novel than not.
    log_odds = special.logit(novelty := -np.sort(-novelty))
    # Most of the pool is taken to belong, so the chances are shifted to suit its middle item.
    shift = min(special.logit(_USUAL_NOVELTY) - np.median(log_odds), _MOST_RAISED)
    known = special.expit(-log_odds - shift).cumsum()
    refused = max(int((known <= (1 - _KEPT_OF_KNOWN) * (known[-1] + 1)).sum()), 1)
    # Between two items, so that rounding decides nothing.
    return float(novelty[refused - 1 : refused + 1].mean())


def _floor(known: Floats, strange: Floats) -> float:
    """What 95% of known items reach, or the middle of the gap if strangers are far below that."""
    if not len(known):
        # All that is known of an item that belongs is that it is no stranger than a stranger.
        return float(np.quantile(strange, 1 - _KEPT_OF_KNOWN, method="lower"))
    usual, high = np.quantile(strange, [0.5, _KEPT_OF_KNOWN])
    if (floor := conformal_floor(known, _KEPT_OF_KNOWN)) is None:
        # Too few to count on. A usual stranger's familiarity bounds a normal prediction interval.
        floor = min([usual, *known])
        if len(known) > 1:
            margin = stats.t.ppf(_KEPT_OF_KNOWN, len(known) - 1) * np.sqrt(1 + 1 / len(known))
            floor = max(floor, known.mean() - margin * known.std(ddof=1))
    return float(min(floor, (floor + high) / 2))


def novel_groups(points: Points, novelty: Floats) -> tuple[Indices, Floats]:
    """Each item's group, or 0, and how typical of it the item is. The weightiest group is 1."""
    group, typicality = np.zeros(len(novelty), np.int64), np.zeros(len(novelty))
    rows = np.argsort(-novelty, kind="stable")[:_MOST_GROUPED]
    rows = rows[novelty[rows] > _IN_GROUP]
    if novelty[rows].sum() <= _LEAST_WEIGHT:
        return group, typicality
    core, plain = points.core.numpy()[rows], points.plain.numpy()
    tree = hierarchy.average(squareform((1 - core @ core.T).clip(0), checks=False))
    clusters = hierarchy.fcluster(tree, 1 - _GROUP_COSINE, "distance")
    members = [rows[clusters == cluster] for cluster in np.unique(clusters)]
    members = [m for m in members if novelty[m].sum() > max(_LEAST_WEIGHT, _OF_GROUP * len(m))]
    for number, own in enumerate(sorted(members, key=lambda own: -novelty[own].sum()), 1):
        group[own], typicality[own] = number, plain[own] @ plain[own].mean(0)
    return group, typicality
