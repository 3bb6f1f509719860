"""Fits the WEIGHTS of unfamiliar.py, spreading.py and confidence.py in fewshot/labelling.

python -m benchmarks.labels_fit FEATURES [FEATURES ...] [--piles 30]

Give it validation classes only. The present weights choose the labels, so run it again after a
large change.
"""

import argparse
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from benchmarks.labels_piles import by_class, long_tailed, rounds
from fewshot import Features, load_features
from fewshot.labelling import confidence, spreading, unfamiliar
from fewshot.labelling.guide import Guide
from fewshot.labelling.model import Model
from fewshot.labelling.neighbourhood import Neighbourhood

WAYS = (5, 12, 20, 50, 3, 30, 5, 8, 2, 50, 12, 20, 5, 8, 30)
ITEMS_A_TASK = 100


class Task(NamedTuple):
    pile: Neighbourhood
    rows: np.ndarray
    codes: np.ndarray
    items: np.ndarray
    truth: np.ndarray
    """The items' codes, with -1 for a class that has no example."""
    of_auto: np.ndarray


def varied_pile(data, ways, random):
    """Some have tighter classes, as a better backbone gives. Some have classes of several kinds
    each, and some have bursts of near copies."""
    ratio = random.choice([1, 3] if ways <= 3 else [1, 3, 10, 30] if ways < 50 else [10, 10, 30])
    most = random.choice([20, 40, 100] if len(data.classes) < 50 else [15, 30, 30])
    features, truth = long_tailed(data, random, ways, ratio, most)
    if random.random() < 0.3:
        means = np.stack([data.features[data.codes == c].mean(0) for c in range(len(data.classes))])
        features = features + np.float32(random.uniform(0.2, 0.5)) * (means[truth] - features)
    if ways >= 12 and random.random() < 0.15:
        return features, random.permutation(len(data.classes))[truth] % (ways // 3)
    if random.random() < 0.15:
        rows = np.repeat(np.arange(len(truth)), random.choice([1, 1, 2, 4], len(truth)))[:900]
        rows = random.permutation(rows)
        within = features[truth == np.bincount(truth).argmax()].std(0)
        jitter = 0.3 * within * random.normal(size=features[rows].shape)
        return (features[rows] + jitter).astype(np.float32), truth[rows]
    return features, truth


def labellings(guide, truth, ways, random):
    """As the loop chooses, at random, class by class, and so with some classes forgotten."""
    batch, classes = max(3, ways // 2), random.permutation(np.unique(truth))
    loop = rounds(guide, truth, batch, min(8 * batch, len(truth) // 2))
    yield from (rows for number, (rows, _) in enumerate(loop, 1) if number in (1, 2, 3, 5, 8))
    yield random.permutation(len(truth) // 2)[: random.choice([2, 4]) * len(classes)]
    for shots in (1, random.choice([2, 3]), random.choice([5, 10])):
        yield by_class(truth, classes, shots, random)
    yield by_class(truth, classes[max(1, len(classes) // 10) :], random.choice([3, 5, 8]), random)


def tasks_of(data, count, random):
    for ways in islice(cycle(WAYS), count):
        ways = min(ways, len(data.classes))
        features, truth = varied_pile(data, ways, random)
        guide = Guide(features)
        for rows in labellings(guide, truth, ways, random):
            examples, rest = (
                Features(features[rows], truth[rows]),
                np.delete(np.arange(len(truth)), rows),
            )
            if len(examples.classes) < 2:
                continue
            model = Model(examples)
            scores = np.empty((len(rest), len(examples.classes)))
            for own, each in model.scorer(True).scores(features[rest], ""):
                scores[own] = each
            codes = pd.Index(map(int, examples.classes)).get_indexer(truth[rest])
            yield Task(
                guide.neighbourhood,
                rows,
                examples.codes,
                rest,
                codes,
                model.calibration(True).probabilities(scores),
            )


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


def regressed(samples):
    """From each task's signs, items and outcomes. Large piles count no more than small."""
    tables, outcomes = [], []
    for signs, items, own in samples:
        tables.append(pd.DataFrame(signs).iloc[items[:ITEMS_A_TASK]])
        outcomes.append(own[:ITEMS_A_TASK])
    regression = LogisticRegression(C=10, fit_intercept=False, solver="newton-cholesky")
    regression.fit(pd.concat(tables), np.concatenate(outcomes))
    return dict(
        zip(regression.feature_names_in_, regression.coef_[0].round(2).tolist(), strict=True)
    )


def evidence_of(task):
    """For a few items of known classes, each class's evidence less the true one's."""
    given, is_known = task[:3], np.flatnonzero(task.truth >= 0)[: ITEMS_A_TASK // 2]
    nearest = spreading.nearest_examples(*given, task.codes.max() + 1)
    evidence = spreading.evidence(
        *given, nearest, unfamiliar.unfamiliarity(*given), task.items[is_known]
    )
    pieces = np.stack([*evidence.values()], 2)
    return pieces - pieces[np.arange(len(is_known)), task.truth[is_known]][:, None]


def guessed(task, guesser):
    given, everything = task[:3], np.arange(len(task.pile.plain))
    unseen = unfamiliar.unfamiliarity(*given)
    own = spread = special.softmax(spreading.scores(*given, unseen), 1)
    if guesser == "auto":
        own = spread.copy()
        own[task.items] = task.of_auto
    best = own.argmax(1)
    signs = confidence.signs(
        *given, confidence.Guesses(best, own.max(1), spread[everything, best], unseen)
    )
    if guesser == "spreading":
        del signs["spread"], signs["usual_spread"]
    return signs, task.items, best[task.items] == task.truth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_features)
    parser.add_argument("--piles", type=int, default=30)
    given, random = parser.parse_args(), np.random.default_rng(0)
    tasks = [each for data in given.features for each in tasks_of(data, given.piles, random)]
    # Each fit uses those before it.
    unfamiliar.WEIGHTS = regressed((unfamiliar.signs(*t[:3]), t.items, t.truth < 0) for t in tasks)
    print("unfamiliar", unfamiliar.WEIGHTS, flush=True)
    weights = spreading_weights([*map(evidence_of, tasks)]).round(2).tolist()
    spreading.WEIGHTS = dict(zip(spreading.WEIGHTS, weights, strict=True))
    print("spreading", spreading.WEIGHTS, flush=True)
    print("confidence", {by: regressed(guessed(t, by) for t in tasks) for by in confidence.WEIGHTS})


if __name__ == "__main__":
    main()
