"""Which items to label next: those that stand for the most doubt that no label covers yet.

This is greedy facility location, with each item weighted by its doubt, much as in Uncertainty
Herding (Bae, Oliveira and Sutherland 2025). With no labels it finds medoids.
"""

from collections.abc import Collection, Hashable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from fewshot.data.features import Features, Indices, Matrix
from fewshot.labelling.classifier import FewShotClassifier
from fewshot.labelling.finding.overlooked import overlooked
from fewshot.labelling.finding.recall import Recall
from fewshot.labelling.finding.search import Search, sought_class
from fewshot.labelling.pool import Pool, greatest_cosines
from fewshot.labelling.predictions import Predictions
from gaussianize._user_io.errors import InputError, require_whole
from gaussianize.stats.samples import Floats

# Even an item that seems certain counts for this much, since the model may be wrong.
_LEAST_WEIGHT = 0.1
# At most so much of a batch goes to items that may be of a rare class.
_RARE_SHARE = 0.75
_SAMPLE = 2000
_AT_ONCE = 500
_DOUBTFUL_BELOW = 0.9
_NOVEL_ABOVE = 0.3


class Suggestion(NamedTuple):
    row: int
    guess: Any
    probability: float
    reason: str


def suggest(
    features: ArrayLike | Features,
    labelled: Mapping[int, Hashable],
    count: int,
    *,
    find: Hashable = None,
    seed: int = 0,
) -> list[int]:
    """The rows that are most worth labelling next, the best first.

    With no labels they are a varied, typical set. Later they are the doubtful rows, those that
    look like no known class, and those that may be of a rare one.

    Parameters
    ----------
    features : array of shape [item, dim], or Features
        The whole pile, labelled rows included. Rows are compared by direction.
    labelled : mapping
        From a row's number to its label. It may be empty. None stands for "none of these".
    count : int
        How many rows to give. There are fewer if fewer are left.
    find : label, optional
        Go after this class: its likeliest rows, and random checks once only long shots are left.
        One row must have this label. `estimate_recall` says when to stop.
    seed : int, default=0
        Decides the sample that stands for a pile of over 2,000 rows.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> labelled = {}
    >>> for _ in range(3):
    ...     labelled |= {row: y[row] for row in suggest(X, labelled, 10)}
    >>> len(labelled), len(set(labelled.values()))
    (30, 10)
    """
    require_whole("count", count, 0)
    require_whole("seed", seed, 0)
    if find is not None:
        return [*_search(features, labelled, find).next_rows(count)]
    pool = _pool(features, labelled)
    # Numbers stand for the labels, which may be of types that cannot be sorted.
    codes, _ = pd.factorize(np.fromiter(map(_plain, labelled.values()), object, len(labelled)))
    answers = {row: None if code < 0 else code for row, code in zip(labelled, codes, strict=True)}
    predictions = FewShotClassifier().fit_pool(pool, answers).pool_predictions()
    return next_rows(pool, predictions, count, seed=seed)


def estimate_recall(
    features: ArrayLike | Features, labelled: Mapping[int, Hashable], find: Hashable
) -> Recall:
    """What share of a class the labels so far have found, with a 90% interval.

    The result has `found`, `estimate`, `low` and `high`. `low` rests on the random checks that
    `suggest(..., find=find)` makes, and is near 0 before them. `low_if_alike` takes it that the
    rest of the class looks like what was found.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> labelled = {0: 0}
    >>> for _ in range(10):
    ...     labelled |= {row: y[row] for row in suggest(X, labelled, 40, find=0)}
    >>> recall = estimate_recall(X, labelled, find=0)
    >>> recall.found, recall.low > 0.8
    (178, True)
    """
    return _search(features, labelled, find).recall


def _search(
    features: ArrayLike | Features, labelled: Mapping[int, Hashable], find: Hashable
) -> Search:
    pool = _pool(features, labelled)
    labels = {row: None if pd.isna(own) is True else _plain(own) for row, own in labelled.items()}
    return Search(pool, labels, sought_class(_plain(find), labels.values()))


def _pool(features: ArrayLike | Features, labelled: Mapping[int, Hashable]) -> Pool:
    if not hasattr(labelled, "items"):
        raise InputError("labelled must map rows to their labels.", "Pass {} if there are none.")
    pool = Pool((features if isinstance(features, Features) else Features(features)).features)
    for row in labelled:
        if not (isinstance(row, Integral) and 0 <= int(row) < len(pool.rows)):
            raise InputError(
                f"There is a label for row {row!r}, but the rows are numbered from 0 to "
                f"{len(pool.rows) - 1:,}.",
                "Give the features of the whole pile, labelled rows included.",
            )
    return pool


def _plain(label: Any) -> Any:
    """Tensors are hashed by identity, so each would be a class of its own."""
    return label.item() if getattr(label, "ndim", None) == 0 else label


def next_rows(
    pool: Pool,
    predictions: Predictions,
    count: int,
    skipped: Collection[int] = (),
    pending: Collection[int] = (),
    seed: int = 0,
) -> list[int]:
    """The `pending` rows are about to be answered, so they cover their like as labels do."""
    rare = overlooked(pool, predictions, round(_RARE_SHARE * count), [*skipped, *pending])
    return _after(rare, pool, predictions, count, skipped, pending, seed)


def next_suggestions(
    pool: Pool, predictions: Predictions, count: int, seed: int
) -> list[Suggestion]:
    """`next_rows`, each with its guess and why it was chosen."""
    rare, guesses = overlooked(pool, predictions, count, ()), predictions.labels
    rows = _after(rare[: round(_RARE_SHARE * count)], pool, predictions, count, (), (), seed)
    reasons = {row: _reason(predictions, row) for row in rows} | dict.fromkeys(rare, "may be rare")
    return [Suggestion(r, guesses[r], predictions.probability[r], reasons[r]) for r in rows]


def next_in_search(search: Search, sought: Any, count: int) -> list[Suggestion]:
    return [
        Suggestion(row, sought, search.chances[row], "random check" if is_check else "likeliest")
        for row, is_check in search.next_rows(count).items()
    ]


def _after(
    rare: list[int],
    pool: Pool,
    predictions: Predictions,
    count: int,
    skipped: Collection[int],
    pending: Collection[int],
    seed: int,
) -> list[int]:
    """The `rare` rows, and then others up to the count."""
    pending, count = [*pending, *rare], count - len(rare)
    settled = np.union1d(np.flatnonzero(predictions.is_given), np.array(pending, np.int64))
    is_open = np.isin(np.arange(len(pool.rows)), [*settled, *skipped], invert=True)
    rows = np.flatnonzero(is_open)
    places, first = np.unique(pool.rows[rows], return_index=True)
    doubt, row_at = np.zeros(len(pool.features)), np.zeros(len(pool.features), np.int64)
    doubt[places], row_at[places] = 1 - predictions.guesses.chance[rows[first]], rows[first]
    chosen = choose(pool.centred, doubt, np.unique(pool.rows[settled]), places, count, seed)
    # Identical items teach nothing more, so they come last.
    copies = np.delete(rows, first)[: count - len(chosen)].tolist()
    return [*rare, *row_at[chosen].tolist(), *copies]


def _reason(predictions: Predictions, row: int) -> str:
    if not len(predictions.classes) or predictions.probability[row] >= _DOUBTFUL_BELOW:
        return "typical"
    return "unfamiliar" if predictions.guesses.novelty[row] > _NOVEL_ABOVE else "doubtful"


def choose(
    points: Matrix, doubt: Floats, settled: Indices, left: Indices, count: int, seed: int
) -> list[int]:
    """Some of the rows that are `left`, the best first. Points have length 1."""
    luck = 1 - np.random.default_rng(seed).random(len(points))
    chosen: list[int] = []
    while len(chosen) < min(count, len(left)):
        taken, rows = np.array([*settled, *chosen], np.int64), np.setdiff1d(left, chosen)
        covered = np.zeros(len(rows), np.float32)
        if len(taken):
            cosines, _ = greatest_cosines(torch.as_tensor(points), torch.as_tensor(points[taken]))
            covered = _likeness(cosines.numpy()[rows])
        weights = _LEAST_WEIGHT + doubt[rows]
        if len(rows) > _SAMPLE:
            # Priority sampling: what has most to gain is kept, and stands for what is not.
            stakes = (weights * (1 - covered)).clip(1e-9)
            order = np.argsort(-stakes / luck[rows])
            kept, bar = order[:_SAMPLE], (stakes / luck[rows])[order[_SAMPLE]]
            weights = (weights * np.maximum(bar / stakes, 1))[kept]
            rows, covered = rows[kept], covered[kept]
        wanted = min(count - len(chosen), _AT_ONCE, len(rows))
        chosen += rows[_greedy(points[rows], weights.astype(np.float32), covered, wanted)].tolist()
    return chosen


def _greedy(points: Matrix, weights: Matrix, covered: Matrix, count: int) -> list[int]:
    likeness = _likeness(points @ points.T)
    gains = (weights @ (likeness - covered[:, None]).clip(0)).astype(float)
    chosen = []
    for _ in range(count):
        chosen.append(best := int(gains.argmax()))
        # Only the items that this one covers better change what the others would gain.
        moved = np.flatnonzero(likeness[best] > covered)
        before, after = covered[moved, None], likeness[best, moved, None]
        gains -= weights[moved] @ (likeness[moved].clip(before, after) - before)
        gains[best], covered = -np.inf, np.maximum(covered, likeness[best])
    return chosen


def _likeness(cosines: Matrix) -> Matrix:
    positive = cosines.clip(0)
    return np.asarray(positive * np.sqrt(positive))
