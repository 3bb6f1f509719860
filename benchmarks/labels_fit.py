"""Fits the labelling engine's constants, and writes them to fewshot/labelling/constants.json.

python -m benchmarks.labels_fit FEATURES [FEATURES ...] [--piles 24] [--steps 2000]

Give it validation classes only. The present constants choose the labels and start the descent, so
run it again after a large change.
"""

import argparse
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from benchmarks.labels_piles import by_class, long_tailed, rounds
from fewshot import load_features
from fewshot.labelling import constants
from fewshot.labelling.guesses import Examples
from fewshot.labelling.pool import Pool
from fewshot.labelling.pool_engine import FEWEST_TOGETHER, PoolEngine
from fewshot.labelling.spreading import Options

ITEMS_A_TASK = 60
# The loop's piles differ most from one another, so they need the widest margin.
LOOP = {"is_chosen": True, "overconfidence_cost": 25}


class Task(NamedTuple):
    features: np.ndarray
    truth: np.ndarray
    rows: np.ndarray
    """The labelled ones."""
    weight: float = 1
    is_chosen: bool = False
    """Whether the labels were suggested."""
    overconfidence_cost: float = 1
    """Of its square, beside the log loss. Underconfidence costs nothing extra."""


def pile_tasks(data, number, random):
    """A pile, labelled as the loop chooses, at random, and class by class with some forgotten."""
    ways = min([50, 20, 12, 20, 5, 8][number % 6], len(data.classes))
    most = random.choice([30, 30, 100])
    features, truth = long_tailed(data, random, ways, random.choice([1, 3, 10, 10]), most)
    if ways >= 12 and random.random() < 0.2:
        truth = random.permutation(len(data.classes))[truth] % (ways // 4)
    batch = random.choice([max(ways // 2, 4), 12])
    loop = rounds(Pool(features), truth, batch, min(8 * batch, len(truth) // 2))
    for count, (rows, _) in enumerate(loop, 1):
        if count in (1, 2, 4, 8):
            yield Task(features, truth, rows, 3, **LOOP)
    classes = random.permutation(np.unique(truth))
    yield Task(features, truth, by_class(truth, classes, random.choice([1, 2, 5, 10]), random))
    remembered = classes[max(1, len(classes) // 8) :]
    yield Task(features, truth, by_class(truth, remembered, random.choice([2, 3, 5, 8]), random))
    yield Task(features, truth, np.arange(min(ways * random.choice([1, 2, 4]), len(truth) // 2)))


def batch_task(data, shots, counts, random, kinds=1, strangers=0):
    """So many items of each class. A class may be of several kinds, and strangers of none."""
    codes = random.permutation(len(data.classes))
    groups = [
        *np.split(codes[: len(counts) * kinds], len(counts)),
        codes[len(counts) * kinds :][:3],
    ]
    members = [random.permutation(np.flatnonzero(np.isin(data.codes, own))) for own in groups]
    parts = [own[:shots] for own in members[:-1]]
    parts += [own[shots:][:n] for own, n in zip(members, [*counts, strangers], strict=True)]
    truth = np.repeat([*range(len(counts)), *range(len(groups))], [*map(len, parts)])
    return Task(data.features[np.concatenate(parts)], truth, np.arange(shots * len(counts)))


def batch_tasks(data, random):
    """The batches that a model meets: uneven, of one class or a few, tiny, or with strangers."""

    def task(shots, counts, **settings):
        return batch_task(data, random.choice(shots), counts, random, **settings)

    def uneven(total, ways):
        return random.multinomial(total, random.dirichlet([2] * ways))

    def only(present, ways):
        return [random.choice([5, 20, 100])] * present + [0] * (ways - present)

    yield task([1], uneven(75, 5))
    yield task([5], uneven(75, 5), strangers=random.choice([0, 20]))
    yield task([1, 1, 2, 5], uneven(100, random.choice([2, 3])), strangers=random.choice([0, 0, 9]))
    yield task([1, 3, 5, 5], only(1, random.choice([2, 3, 5, 12])))
    few = task([1, 1, 3, 5], only(random.choice([2, 3]), random.choice([5, 8, 12])))
    yield few._replace(weight=2)
    yield task([1, 3, 5], uneven(random.choice([2, 5, 10]), random.choice([3, 5, 10])))
    yield task([3, 5], [random.choice([1, 2, 4])] * random.choice([5, 10]))
    yield task([5, 10], random.choice([only(1, 3), uneven(150, 3)]), kinds=random.choice([2, 4]))
    overlapping = task([3, 5, 8], random.choice([only(1, 2), uneven(100, 2)]))
    yield blurred(overlapping._replace(weight=2, overconfidence_cost=3), data, random)


def rare_class_tasks(data, random):
    """The loop on overlapping classes, of which one is far commoner than the others."""
    counts = [100, *random.integers(4, 10, random.choice([1, 1, 2]))]
    features, truth, *_ = blurred(batch_task(data, 1, counts, random, kinds=2), data, random)
    for count, (rows, _) in enumerate(rounds(Pool(features), truth, 10, 30), 1):
        if count != 2:
            yield Task(features, truth, rows, **LOOP)


def blurred(task, data, random):
    """The classes overlap, since the clusters come from something with no bearing on the label."""
    nuisance = np.flatnonzero(np.isin(data.codes, random.choice(data.codes, 5)))
    added = data.features[random.choice(nuisance, len(task.truth))]
    return task._replace(features=np.float32(random.uniform(0.3, 0.8)) * task.features + added)


def judged(task, has_pool):
    """The engine, and the unlabelled items' points, logits and true ways."""
    rest = np.delete(np.arange(len(task.truth)), task.rows)
    ways, classes = pd.factorize(task.truth[task.rows])
    pool = Pool(task.features if has_pool else task.features[task.rows])
    places = pool.rows[task.rows] if has_pool else pool.rows
    engine = PoolEngine(pool, places, Examples(task.features[task.rows], ways), Options())
    points = (
        pool.points.take(pool.rows[rest]) if has_pool else pool.space.locate(task.features[rest])
    )
    logits = engine.spreading.logits(points)
    return engine, points, logits, torch.tensor(pd.Index(classes).get_indexer(task.truth[rest]))


def forms(task):
    """Whether the pool may take part. Suggested labels come with theirs; a few items make none."""
    if task.is_chosen:
        return [True]
    return [True, False] if len(task.truth) - len(task.rows) >= FEWEST_TOGETHER else [False]


def fit_spreading(tasks, steps, random):
    """By Adam, on the constants' logarithms."""
    tables = constants.SPACE, constants.SPREADING
    logs = [torch.tensor([*table.values()]).log().requires_grad_() for table in tables]
    optimiser, weights = torch.optim.Adam(logs), np.array([task.weight for task in tasks])
    for step, number in enumerate(random.choice(len(tasks), steps, p=weights / weights.sum())):
        for table, own in zip(tables, logs, strict=True):
            # The space is for whole piles, so only the loop's tasks move it.
            is_held = table is constants.SPACE and not tasks[number].is_chosen
            table.update(zip(table, (own.detach() if is_held else own).exp(), strict=True))
        has_pool = forms(tasks[number])[0] if random.random() < 0.7 else forms(tasks[number])[-1]
        *_, logits, truth = judged(tasks[number], has_pool)
        if (is_known := truth >= 0).any():
            logits, truth = logits[is_known], truth[is_known]
            smooth_accuracy = (3 * logits).softmax(1).gather(1, truth[:, None]).mean()
            # A little log loss as well keeps the logits' scale that of probabilities.
            (cross_entropy(logits, truth) / 10 - smooth_accuracy).backward()
        if step % 4 == 3:
            torch.nn.utils.clip_grad_norm_(logs, 1)
            optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
    for table, own in zip(tables, logs, strict=True):
        table.update(zip(table, rounded(own.exp()), strict=True))


def outcomes(tasks):
    """A row for each of a few items of each task, with its features and what became of it."""
    tables = []
    for task, has_pool in [(each, form) for each in tasks for form in forms(each)]:
        engine, points, logits, truth = judged(task, has_pool)
        columns = engine.confidence.features(points, logits)
        columns |= {"is_novel": truth < 0, "is_right": logits.argmax(1) == truth}
        table = pd.DataFrame({name: own.double().numpy() for name, own in columns.items()})
        table = table.sample(min(len(table), ITEMS_A_TASK), random_state=0)
        weight = task.weight * np.sqrt(ITEMS_A_TASK / len(table))
        cost = task.overconfidence_cost
        tables.append(table.assign(task=len(tables), weight=weight, cost=cost))
    return pd.concat(tables)


def fit_chances(table):
    """The two logistic regressions at once, since their product is the stated probability."""
    fitted = constants.NOVELTY, constants.CONFIDENCE
    designs = [torch.tensor(table[[*own]].to_numpy()) for own in fitted]
    weights = [torch.zeros(len(own), dtype=float, requires_grad=True) for own in fitted]
    columns = table[["is_novel", "is_right", "weight", "cost"]].to_numpy()
    is_novel, is_right, weight, cost = torch.tensor(columns).T
    task = torch.tensor(pd.factorize(table["task"])[0])
    optimiser = torch.optim.LBFGS(weights, max_iter=500, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        novel, right = (design @ own for design, own in zip(designs, weights, strict=True))
        log_loss = binary_cross_entropy_with_logits(novel, is_novel, weight)
        log_loss += binary_cross_entropy_with_logits(right, is_right, weight * (1 - is_novel))
        excess = (-novel).sigmoid() * right.sigmoid() - is_right
        by_task = (
            torch.zeros(task.max() + 1, dtype=float).index_add(0, task, excess) / task.bincount()
        )
        total = log_loss + (cost * weight * by_task[task].relu() ** 2).mean()
        total.backward()
        return total

    optimiser.step(loss)
    for own, values in zip(fitted, weights, strict=True):
        own.update(zip(own, rounded(values), strict=True))


def rounded(values):
    return [float(f"{value:.3g}") for value in values.tolist()]


def drawn_tasks(sets, piles, random):
    tasks = [
        task
        for data in sets
        for number in range(piles)
        for task in (
            *pile_tasks(data, number, random),
            *batch_tasks(data, random),
            *rare_class_tasks(data, random),
        )
    ]
    return [task for task in tasks if len(set(task.truth[task.rows])) > 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_features)
    parser.add_argument("--piles", type=int, default=24)
    parser.add_argument("--steps", type=int, default=2000)
    given, random = parser.parse_args(), np.random.default_rng(0)
    tasks = drawn_tasks(given.features, given.piles, random)
    fit_spreading(tasks, given.steps, random)
    fit_chances(outcomes(tasks))
    constants.FILE.write_text(text := json.dumps(constants.FITTED, indent=2) + "\n")
    print(text)


if __name__ == "__main__":
    main()
