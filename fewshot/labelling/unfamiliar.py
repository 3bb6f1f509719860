"""The chance that an item is of a kind with no example, and the groups that such items form.

It is a logistic regression on a few signs. Some are the item's own, and the others say how likely
the examples as a whole are to have missed a kind.
"""

import numpy as np
from scipy import sparse, special
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from fewshot.data.features import Indices, Matrix
from fewshot.labelling.neighbourhood import Neighbourhood, nearest_of, unit
from gaussianize.samples import Floats

# From `python -m benchmarks.labels_fit`, on validation classes.
WEIGHTS = {
    "constant": 0.89,
    "reach": -3.61,
    "relative_nearness": -2.15,
    "margin": -1.75,
    "centrality": -2.4,
    "usual_nearness": 1.73,
    "usual_runner_up": 7.12,
    "shots": 0.59,
    "ways": -0.9,
    "lone": -2.37,
    "lone_ways": -1.51,
    "chosen": -4.16,
    "lone_chosen": 26.93,
    "dense": 4.35,
}
# The signs stop where the fitted piles do.
_MOST_SHOTS, _MOST_WAYS = 8, 50
_IN_GROUP, _OF_GROUP = 0.15, 0.3
_GROUP_COSINE = 0.6
_SMALLEST_GROUP = 3
_MOST_GROUPED = 2000


def unfamiliarity(pile: Neighbourhood, rows: Indices, codes: Indices) -> Floats:
    """For every item, given that these rows are examples of these classes."""
    found = np.full(len(pile.plain), float(not len(rows)))
    if 0 < len(rows) < len(found):
        found = special.expit(sum(WEIGHTS[k] * v for k, v in signs(pile, rows, codes).items()))
        found[rows] = 0
    return found


def signs(pile: Neighbourhood, rows: Indices, codes: Indices) -> dict[str, Floats]:
    sizes, is_item = np.bincount(codes), np.ones(len(pile.plain), bool)
    is_item[rows] = False

    def around(values: Matrix) -> Matrix:
        return np.asarray(pile.walk @ (pile.walk @ values))

    cosines, cells = nearest_of(pile.smooth, pile.smooth[rows])
    cells[rows] = np.arange(len(rows))
    # Is the nearest example as near as the item's own neighbours are?
    nearness = around((cosines / pile.closeness.clip(0.05)).clip(-1, 1.5))
    to_centres = pile.smooth @ unit(_sums(pile.smooth[rows], codes)).T
    if len(sizes) == 1:
        to_centres = np.c_[to_centres, np.minimum(to_centres, 0)]
    runner_up, best = np.partition(to_centres, -2, 1)[:, -2:].T
    centrality = np.vecdot(pile.plain, pile.core)
    density_ranks = pile.closeness.argsort().argsort() / (len(is_item) - 1) - 0.5
    # Good and Turing's estimate of the unseen. It means little if each class was given an example
    # on purpose, and much if the examples were chosen from the pile.
    lone, chosen = (sizes == 1).sum() / len(rows), _how_typical(pile.smooth, rows, cells)
    ways = np.log(min(len(sizes), _MOST_WAYS))
    found = {
        "constant": 1,
        "reach": around(nearest_of(pile.core, pile.core[rows])[0]),
        "relative_nearness": nearness - np.median(nearness[is_item]),
        "margin": best - runner_up,
        "centrality": centrality - centrality.mean(),
        "usual_nearness": nearness[is_item].mean() - 0.7,
        "usual_runner_up": runner_up[is_item].mean(),
        "shots": np.log(min(sizes.mean(), _MOST_SHOTS)),
        "ways": ways,
        "lone": lone,
        "lone_ways": lone * ways,
        "chosen": chosen,
        "lone_chosen": lone * chosen,
        "dense": density_ranks[rows].sum() / (len(rows) + 3),
    }
    return {name: np.full(len(is_item), own, float) for name, own in found.items()}


def unfamiliar_groups(pile: Neighbourhood, chances: Floats) -> list[Indices]:
    """The weightiest group comes first, and in each, the most typical row."""
    rows = np.argsort(-chances, kind="stable")[:_MOST_GROUPED]
    rows = rows[chances[rows] > _IN_GROUP]
    if len(rows) < _SMALLEST_GROUP:
        return []
    distances = (1 - pile.core[rows] @ pile.core[rows].T).clip(0)
    tree = hierarchy.average(squareform(distances, checks=False))
    numbers = hierarchy.fcluster(tree, 1 - _GROUP_COSINE, "distance")
    groups = [
        own[np.argsort(-pile.plain[own] @ pile.plain[own].sum(0), kind="stable")]
        for own in (rows[numbers == number] for number in np.unique(numbers))
        if len(own) >= _SMALLEST_GROUP and chances[own].mean() > _OF_GROUP
    ]
    return sorted(groups, key=lambda own: -chances[own].sum())


def discounted(probabilities: Floats, chances: Floats) -> Floats:
    """Rows that still sum to 1, flattened until the best class has its chance of being right."""
    even, best = 1 / probabilities.shape[1], probabilities.max(1)
    share = (chances * best / (best - even).clip(1e-12)).clip(max=0.99)[:, None]
    return np.asarray((1 - share) * probabilities + share * even)


def _how_typical(points: Matrix, rows: Indices, cells: Indices) -> float:
    """Of the examples, each among the items nearest to it: 0.1 by chance, 0.4 for medoids."""
    fits, sizes = np.vecdot(points, _sums(points, cells)[cells]), np.bincount(cells)
    below = np.bincount(cells, fits < fits[rows][cells] * (1 - 1e-5))
    ranks = below[sizes > 2] / (sizes[sizes > 2] - 1) - 0.5
    return float(np.clip(ranks.sum() / (len(ranks) + 3), 0.15, 0.45))


def _sums(points: Matrix, codes: Indices) -> Matrix:
    members = sparse.csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))
    return np.asarray(members @ points)
