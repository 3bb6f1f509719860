"""Fits the constants of names as a prior, and writes them to fewshot/labelling/constants.json.

python -m benchmarks.names_fit FEATURES [FEATURES ...] [--piles 80] [--steps 2000]

Give it validation classes only, from backbones that read their names. The present constants start
the descent.
"""

import argparse
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from benchmarks.labels_fit import ITEMS_A_TASK, fit_chances, rounded
from benchmarks.labels_piles import by_class
from benchmarks.names_piles import fitted, load_named, long_tail, pile, suggested
from fewshot.labelling import constants
from fewshot.labelling.named_engine import NamedEngine
from fewshot.labelling.pool import Points, Pool


class Task(NamedTuple):
    engine: NamedEngine
    items: np.ndarray
    points: Points
    truth: torch.Tensor
    """Each item's way, or -1."""
    names: str = ""
    """The set, and what was done to its names."""


def task_of(pool, features, truth, rows, vectors, kind=""):
    """A `pool` of None is that of the examples alone. Names that play no part give no task."""
    if pool is None:
        classifier = fitted(Pool(features[rows]), truth[rows], range(len(rows)), vectors)
    else:
        classifier = fitted(pool, truth, rows, vectors)
    if not classifier.uses_names or len(rows) == len(truth):
        return None
    items, codes = np.delete(features, rows, 0), np.delete(truth, rows)
    columns = np.where(codes < 0, len(vectors), codes)
    ways = pd.Index(classifier._column_of_way).get_indexer(columns)
    return Task(
        classifier._engine, items, classifier.pool_.space.locate(items), torch.tensor(ways), kind
    )


def weakened(vectors, random):
    """Each name leans towards some of the others, as those of look-alike classes do."""
    ways, mean = len(vectors), vectors.mean(0)
    mixing = np.eye(ways) + 0.9 * random.normal(size=(ways, ways)) / np.sqrt(ways)
    return np.float32(mean + 0.8 * mixing @ (vectors - mean))


def pile_tasks(data, random):
    """Even piles, lopsided ones and ones that lack most classes; with good and poor names."""
    ways = min(random.choice([2, 2, 3, 4, 5, 8, 12, 12, 20, 30]), len(data.vectors))
    counts = long_tail(ways, random.choice([1, 1, 1, 3, 10]))
    is_whole = random.random() < 0.7
    if not is_whole:
        present = random.choice([1, 2, 3, 5, 10])
        counts = [random.choice([15, 30]) * (at < min(present, ways // 2)) for at in range(ways)]
    elif ways <= 5 and random.random() < 0.4:
        counts = [30] + [4] * (ways - 1)
    # Few classes come in larger piles, where the set allows.
    counts = [
        count * max(1, min(np.bincount(data.codes).min() // 30, 16 // ways)) for count in counts
    ]
    strangers = random.choice([0, 0, 0, sum(counts) // 8])
    has_rest = is_whole and ways < 6 and random.random() < 0.25
    features, truth, vectors = pile(data, counts, random, 200 if has_rest else strangers)
    if has_rest:  # A class for all else, whose name says nothing.
        truth[truth < 0], vectors, ways = ways, np.r_[vectors, data.blank[[ways]]], ways + 1
    blank, pool, known = data.blank[:ways], Pool(features), np.flatnonzero(truth >= 0)
    partly = np.where(random.random((ways, 1)) < 0.2, blank, vectors)
    yield task_of(pool, features, truth, [], vectors)
    if random.random() < 0.25:
        others = [weakened(vectors, random), partly, blank][random.choice(3, p=[0.3, 0.45, 0.25])]
        yield task_of(pool, features, truth, [], others)
    kinds = {"true": vectors, "partly": partly, "blank": blank, "wrong": np.roll(vectors, 1, 0)}
    kind = random.choice([*kinds], p=[0.6, 0.2, 0.1, 0.1])
    names, kind = kinds[kind], f"{data.name}, {kind}"
    batch = min(max(ways // 2, 4), len(truth) // 6)
    *_, rows = suggested(pool, truth, names, [batch, 2 * batch, 4 * batch][: random.integers(1, 4)])
    if len(rows) <= len(truth) // 2:
        yield task_of(pool, features, truth, rows, names, kind)
    rows = known[: min(batch * random.choice([1, 2, 4, 8, 16]), len(known) // 2)]
    yield task_of(pool, features, truth, rows, names, kind)
    if ways > 2 and random.random() < 0.3:
        yield task_of(pool, features, truth, by_class(truth, [0], 8, random), vectors)
    if not is_whole:
        yield absent_task(data, counts, random)
    else:
        for shots in (random.choice([1, 1, 2]), random.choice([4, 8, 16])):
            rows = by_class(truth, range(ways), shots, random)
            own = pool if random.random() < 0.8 else None
            yield task_of(own, features, truth, rows, names, kind)


def absent_task(data, counts, random):
    """Every class has examples, though the pool lacks most."""
    shots = random.choice([1, 2, 4])
    features, truth, vectors = pile(data, [count + shots for count in counts], random)
    rows = np.concatenate([np.flatnonzero(truth == way)[:shots] for way in range(len(counts))])
    return task_of(Pool(features), features, truth, rows, vectors)


def fit_prior(tasks, steps, random):
    """By Adam, on the constants' logarithms."""
    table = constants.NAMING
    logs = torch.tensor([*table.values()]).log().requires_grad_()
    optimiser = torch.optim.Adam([logs])
    for step, number in enumerate(random.choice(len(tasks), steps)):
        table.update(zip(table, logs.exp(), strict=True))
        is_known = tasks[number].truth >= 0
        task, old = tasks[number], tasks[number].engine
        spreading = old._spreading(old._pool, old._rows, old._examples.ways)
        logits, truth = spreading.logits(task.points, task.items)[is_known], task.truth[is_known]
        smooth_accuracy = (3 * logits).softmax(1).gather(1, truth[:, None]).mean()
        (cross_entropy(logits, truth) / 20 - smooth_accuracy).backward()
        if step % 4 == 3:
            torch.nn.utils.clip_grad_norm_([logs], 1)
            optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
    table.update(zip(table, rounded(logs.exp()), strict=True))


def kind_of(task):
    """Its names, its number of classes, its shots, and whether one class has most of the pile."""
    engine, sizes = task.engine, (task.truth + 1).bincount()
    shots = round(engine.signs["shots"])
    return task.names, len(engine.names.vectors) > 5, shots, bool(2 * sizes.max() > sizes.sum())


def fit_blending(tasks):
    """For accuracy. A kind of task that falls behind the labels alone counts six times."""
    table = constants.BLENDING
    weights = torch.tensor([*table.values()], requires_grad=True)
    cases = [
        (own, own.engine.parts(own.points, own.items)) for own in tasks if len(own.engine._rows)
    ]
    kinds = torch.tensor(pd.factorize(pd.Series([kind_of(task) for task, _ in cases]))[0])
    optimiser = torch.optim.LBFGS([weights], max_iter=20, line_search_fn="strong_wolfe")

    def smooth_accuracy(probabilities, truth):
        shares = probabilities**4 / (probabilities**4).sum(1, keepdim=True)
        return (shares * (truth[:, None] == torch.arange(shares.shape[1]))).sum(1).mean()

    def loss():
        optimiser.zero_grad()
        table.update(zip(table, weights, strict=True))
        gains = 100 * torch.stack(
            [
                smooth_accuracy(task.engine.blended(parts), task.truth)
                - smooth_accuracy(parts.plain.probabilities, task.truth)
                for task, parts in cases
            ]
        )
        gains = (
            torch.zeros(kinds.max() + 1).double().index_add(0, kinds, gains) / kinds.bincount()
        )[kinds]
        total = (5 * (-gains).relu() - gains).mean() + weights.square().sum() / 1000
        total.backward()
        return total

    optimiser.step(loss)
    table.update(zip(table, rounded(weights), strict=True))


def outcomes(tasks):
    tables = []
    for number, (engine, items, points, truth, _) in enumerate(tasks):
        parts = engine.parts(points, items)
        blend = engine.blended(parts)
        columns = engine.named_confidence.features(points, items, blend, parts.spread)
        columns |= {"is_novel": truth < 0, "is_right": blend.argmax(1) == truth}
        table = pd.DataFrame({name: own.double().numpy() for name, own in columns.items()})
        table = table.sample(min(len(table), ITEMS_A_TASK), random_state=0)
        tables.append(table.assign(task=number, weight=1.0 if len(engine._rows) else 2.0, cost=1.0))
    return pd.concat(tables)


def fit(sets, piles, steps):
    random = np.random.default_rng(0)
    tasks = [
        task for data in sets for _ in range(piles) for task in pile_tasks(data, random) if task
    ]
    fit_prior(tasks, steps, random)
    tasks = [
        task._replace(engine=task.engine._on(task.engine._pool, task.engine._rows))
        for task in tasks
    ]
    fit_blending(tasks)
    fit_chances(outcomes(tasks), (constants.NAMED_NOVELTY, constants.NAMED_CONFIDENCE))
    constants.FILE.write_text(text := json.dumps(constants.FITTED, indent=2) + "\n")
    print(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_named)
    parser.add_argument("--piles", type=int, default=80)
    parser.add_argument("--steps", type=int, default=2000)
    given = parser.parse_args()
    fit(given.features, given.piles, given.steps)
