"""Fits the WEIGHTS of fewshot/labelling/spreading.py and unfamiliar.py, and prints them.

python -m benchmarks.labels_fit FEATURES [FEATURES ...] [--piles 60]

Give it validation classes only. The present weights choose the labels, so run it again after a
large change.
"""

import argparse
from itertools import cycle, islice

import numpy as np
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from benchmarks.labels_piles import by_class, long_tailed, rounds
from fewshot import load_features
from fewshot.labelling import spreading, unfamiliar
from fewshot.labelling.guide import Guide

WAYS = (5, 12, 20, 50, 3, 30, 5, 8, 2, 50)
ITEMS_A_TASK = 40


def varied_pile(data, ways, random):
    """Some have classes of several kinds each, and some have bursts of near copies."""
    ratio = random.choice([1, 3] if ways <= 3 else [1, 3, 10, 30] if ways < 50 else [10, 10, 30])
    most = random.choice([20, 40, 100] if len(data.classes) < 50 else [15, 30, 30])
    features, truth = long_tailed(data, random, ways, ratio, most)
    if ways >= 12 and random.random() < 0.15:
        return features, random.permutation(len(data.classes))[truth] % (ways // 3)
    if random.random() < 0.15:
        rows = np.repeat(np.arange(len(truth)), random.choice([1, 1, 2, 4], len(truth)))[:900]
        within = features[truth == np.bincount(truth).argmax()].std(0)
        jitter = 0.3 * within * random.normal(size=features[rows].shape)
        return (features[rows] + jitter).astype(np.float32), truth[rows]
    return features, truth


def labellings(guide, truth, ways, random):
    """As the loop chooses, at random, class by class, and so with some classes forgotten."""
    batch, classes = max(3, 2 * ways // 5), random.permutation(np.unique(truth))
    loop = rounds(guide, truth, batch, min(7 * batch, len(truth) // 2))
    yield from (rows for number, (rows, _) in enumerate(loop, 1) if number not in (4, 6))
    yield random.permutation(len(truth) // 2)[: random.choice([2, 4]) * len(classes)]
    for shots in (1, 2, 5):
        yield by_class(truth, classes, shots, random)
    if random.random() < 0.5:
        yield by_class(truth, classes[max(1, len(classes) // 10) :], random.choice([3, 8]), random)


def samples(data, count, random):
    """For a few items of each task: signs, whether unseen, and evidence less the true class's."""
    for ways in islice(cycle(WAYS), count):
        ways = min(ways, len(data.classes))
        features, truth = varied_pile(data, ways, random)
        pile = (guide := Guide(features)).neighbourhood
        for rows in labellings(guide, truth, ways, random):
            classes, codes = np.unique(truth[rows], return_inverse=True)
            items = random.permutation(np.delete(np.arange(len(truth)), rows))[:ITEMS_A_TASK]
            signs, is_known = unfamiliar.signs(pile, rows, codes), np.isin(truth[items], classes)
            nearest = spreading.nearest_examples(pile, rows, codes, len(classes))
            chances, known = unfamiliar.unfamiliarity(pile, rows, codes), items[is_known]
            evidence = spreading.evidence(pile, rows, codes, nearest, chances, known)
            pieces = np.stack([*evidence.values()], 2)
            own = pieces[np.arange(len(known)), np.searchsorted(classes, truth[known])]
            yield np.stack([*signs.values()], 1)[items], ~is_known, pieces - own[:, None]


def spreading_weights(tasks):
    def loss(weights):
        value, slope = 0, 0
        for pieces in tasks:
            logits = pieces @ weights
            shares = special.softmax(logits, 1)
            value += np.log(np.exp(logits).sum(1)).sum()
            slope += np.einsum("nk,nkp->p", shares, pieces)
        return value / len(tasks), slope / len(tasks)

    return optimize.minimize(loss, [*spreading.WEIGHTS.values()], jac=True, tol=1e-2).x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_features)
    parser.add_argument("--piles", type=int, default=60)
    given, random = parser.parse_args(), np.random.default_rng(0)
    tasks = [each for data in given.features for each in samples(data, given.piles, random)]
    signs, is_unseen, pieces = zip(*tasks, strict=True)
    regression = LogisticRegression(C=100, fit_intercept=False, solver="newton-cholesky")
    regression.fit(np.concatenate(signs), np.concatenate(is_unseen))
    fitted = {unfamiliar: regression.coef_[0], spreading: spreading_weights(pieces)}
    for module, weights in fitted.items():
        print(module.__name__, dict(zip(module.WEIGHTS, weights.round(2).tolist(), strict=True)))


if __name__ == "__main__":
    main()
