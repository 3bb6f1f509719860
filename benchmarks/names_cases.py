"""Piles, names and labels as users bring them, drawn at random from a set of named classes."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cosine

from benchmarks.labels_piles import by_class
from benchmarks.names_piles import fitted, pile, suggested
from fewshot.labelling.pool import Pool

SIZES = [40, 80, 150, 250, 400, 400, 600, 1400]
SHAPES = {"even": 0.3, "long tail": 0.17, "one large": 0.25, "few present": 0.15, "a rest": 0.08}
SHAPES["few listed"] = 0.05
NAMES = {"true": 0.64, "partly blank": 0.08, "weak": 0.05, "blank": 0.09, "shifted": 0.11}
NAMES["two swapped"] = 0.03


class Case(NamedTuple):
    features: np.ndarray
    truth: np.ndarray
    """A stranger's class is -1."""
    vectors: np.ndarray
    rows: np.ndarray
    """The labelled ones."""
    pooled: np.ndarray
    """The rows that the estimator is fitted on. If any others are left, they alone are judged."""
    kind: dict[str, str]


def _one_of(chances, random):
    return str(random.choice([*chances], p=[*chances.values()]))


def _pile(data, shape, random):
    count, size = len(data.vectors), random.choice(SIZES)
    ways = min(random.choice([2, 3, 4, 5, 8, 12, 12, 20, 30, 50, 80]), count)
    ways = min(ways, max(count // 2, 2)) if shape == "a rest" else ways
    if shape == "few listed":  # As on the page, while the classes are being added.
        ways = min(random.choice([1, 2, 3, 5], p=[0.8, 0.1, 0.05, 0.05]), count - 1)
        each = int(min(size / count * random.choice([1, 3]) + 4, np.bincount(data.codes).max()))
        return pile(data, [each] * ways, random, each * random.choice([1, 2, 5, 10]))
    shares = np.ones(ways)
    if shape == "long tail":
        shares = np.geomspace(1, 1 / random.choice([3, 10, 20]), ways)
    elif shape == "one large":
        shares[0] = random.choice([ways, 2 * ways, 20, 40])
    elif shape == "few present":
        shares[min(random.choice([1, 2, 3, 3, 5, 10]), max(ways // 2, 1)) :] = 0
    largest = min(size / shares.sum() * shares[0], np.quantile(np.bincount(data.codes), 0.9))
    counts = np.ceil(shares / shares[0] * largest).astype(int)
    if shape != "a rest":
        return pile(data, counts, random, random.choice([0, 0, 0, counts.sum() // 8]))
    # A class of many kinds. Its name describes two of them, or nothing, or it is "none of these".
    features, truth, vectors = pile(data, counts[:-1], random, int(size * random.uniform(0.2, 0.8)))
    nearest = (features[truth < 0][:2] @ data.vectors.T).argmax(1)
    name = [data.vectors[nearest].mean(0), data.blank[0], 0 * data.blank[0]][random.integers(3)]
    return features, np.where(truth < 0, ways - 1, truth), np.r_[vectors, [name]]


def _spoilt(vectors, blank, kind, random):
    ways, mean = len(vectors), vectors.mean(0)
    if kind == "partly blank":
        return np.where(random.random((ways, 1)) < 0.25, blank[:ways], vectors)
    if kind == "weak":  # Each leans towards some others, as the names of look-alike classes do.
        mixing = np.eye(ways) + 0.9 * random.normal(size=(ways, ways)) / np.sqrt(ways)
        return np.float32(mean + 0.8 * mixing @ (vectors - mean))
    if kind == "shifted":  # Each class gets a name like its own, which is the hardest to see.
        order = np.argsort(np.linalg.svd(vectors - mean, full_matrices=False)[0][:, 0])
        return vectors[np.roll(order, 1)[np.argsort(order)]]
    if kind == "two swapped":
        return np.r_[vectors[:2][::-1], vectors[2:]]
    return blank[:ways] if kind == "blank" else vectors


def _slipped(truth, rows, random):
    """Now and then, a tenth of the labels are those of other examples."""
    given, slips = truth.copy(), rows[random.random(len(rows)) < 0.1 * (random.random() < 0.15)]
    given[slips] = truth[random.choice(rows, len(slips))]
    return given


def _labellings(features, truth, vectors, random):
    """How the labels were chosen, and their rows."""
    ways, known, most = len(vectors), np.flatnonzero(truth >= 0), len(truth) // 2
    batch, present = min(max(ways // 2, 3), most // 4), np.unique(truth[known])
    guesses = fitted(Pool(features), truth, [], vectors).pool_predictions().labels
    missed = known[guesses[known] != truth[known]]
    if len(missed := missed[: min(random.choice([1, 3, 6, 12, 30]), len(missed) // 2)]):
        yield "corrections", np.union1d(missed, known[: len(missed) * random.choice([0, 0, 1])])
    batches = [batch, batch, 2 * batch, 4 * batch][: random.integers(1, 5)]
    *_, rows = suggested(Pool(features), truth, vectors, batches)
    yield "suggested", np.intersect1d(rows[:most], known)
    yield "random", known[: min(random.choice([1, 2, 2, 4, 8, 16, 32]) * batch, most)]
    if random.random() < 0.3:
        chosen = present[: random.choice([1, 1, 2])]
        yield "chosen", by_class(truth, chosen, random.choice([1, 5, 20]), random)
    if len(present) == ways:
        for shots in (random.choice([1, 1, 2]), random.choice([4, 4, 8, 16, 60])):
            yield f"{shots} a class", by_class(truth, present, shots, random)


def _are_apart(first, second):
    """Sets that were cut from one source, or two alike, have nearly the same mean."""
    return cosine(first.features.mean(0), second.features.mean(0)) > 0.25


def _with_foreigners(features, truth, other, random):
    """Strangers from another set, unlike those from classes that the list leaves out."""
    count = max(int(len(truth) * random.choice([0.02, 0.1, 0.25])), 1)
    foreign = other.features[random.permutation(len(other.features))[:count]]
    order = random.permutation(len(truth) + len(foreign))
    return np.r_[features, foreign][order], np.r_[truth, [-1] * len(foreign)][order]


def cases(data, sets, random):
    """Several that share one pile of `data`. Strangers may come from the other `sets`."""
    shape = _one_of(SHAPES, random)
    features, truth, vectors = _pile(data, shape, random)
    if len(truth) < 12:
        return
    others = [own for own in sets if own.backbone == data.backbone and _are_apart(own, data)]
    if others and shape != "a rest" and random.random() < 0.2:
        other = others[random.integers(len(others))]
        features, truth = _with_foreigners(features, truth, other, random)
    vectors = vectors * np.float32(np.exp(random.normal(0, 0.1)))
    everything = np.arange(len(truth))
    labellings = [("none", everything[:0]), *_labellings(features, truth, vectors, random)]
    for labels, rows in labellings:
        names = _one_of(NAMES, random)
        # Without labels nothing could show wrong names, and the corrections are of the true ones.
        if labels == "corrections" or (not len(rows) and names in ("shifted", "two swapped")):
            names = "true"
        pooled, later = everything, random.random()
        if later < 0.1:
            pooled = np.union1d(rows, everything[: len(truth) * 2 // 3])
        elif later < 0.2 and len(rows) > 1:
            pooled = np.sort(rows)
        if labels.endswith("a class") and 0.2 < later < 0.3:  # The pool lacks most classes.
            is_kept = (truth < max(len(vectors) // 4, 1)) | np.isin(everything, rows)
            own = features[is_kept], truth[is_kept], vectors, is_kept.cumsum()[rows] - 1
            kind = {"set": data.name, "pile": "few present", "labels": labels, "names": "true"}
            yield Case(*own, everything[: is_kept.sum()], kind)
        kind = {"set": data.name, "pile": shape, "labels": labels, "names": names}
        given, own = _slipped(truth, rows, random), _spoilt(vectors, data.blank, names, random)
        yield Case(features, given, own, rows, pooled, kind)
