"""Fits the network that weighs names, and writes it to fewshot/labelling/name_weights.json.

python -m benchmarks.names_fit FEATURES [FEATURES ...] [--piles 60] [--steps 4000]

Give it validation classes only, from backbones that read their names. The present weights start
the descent.
"""

import argparse
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import cohen_kappa_score
from torch.nn.functional import binary_cross_entropy

from benchmarks.labels_fit import rounded
from benchmarks.names_cases import cases
from benchmarks.names_piles import load_named
from fewshot.labelling import name_weights
from fewshot.labelling.confidence import named_novelty
from fewshot.labelling.guesses import Examples
from fewshot.labelling.named_engine import NamedEngine
from fewshot.labelling.naming import Names
from fewshot.labelling.pool import Points, Pool
from fewshot.labelling.spreading import Options
from fewshot.labelling.verdicts import Verdict

MOST_JUDGED, TASKS_A_STEP = 150, 6
RATE, DECAY = 0.006, 0.05
BEHIND = {"labels": 4, "nearest": 2.5}
"""How many times a task counts while it trails the labels alone or the nearest name."""


class Task(NamedTuple):
    engine: NamedEngine
    items: np.ndarray
    points: Points
    truth: torch.Tensor
    """Each item's way, or -1."""
    alone: Verdict | None
    plain: dict[str, float]
    """The accuracy of the labels alone and of the nearest name, and its mean recall and kappa."""
    kind: dict[str, str]


def task_of(case, pool):
    """None if there is too little to judge."""
    features, truth, vectors, rows, pooled, kind = case
    seen = pd.unique(truth[rows])
    order = np.r_[seen, np.setdiff1d(np.flatnonzero(vectors.any(1)), seen)]
    ways, everything = pd.Index(order).get_indexer(truth), np.arange(len(truth))
    judged = np.setdiff1d(everything, pooled if len(pooled) < len(truth) else rows)[:MOST_JUDGED]
    if (ways[judged] >= 0).sum() < 5:
        return None
    names, examples = (
        Names(torch.tensor(vectors[order]), pool),
        Examples(features[rows], ways[rows]),
    )
    engine = NamedEngine(names, pool.rows[np.searchsorted(pooled, rows)], examples, Options())
    items, right = features[judged], ways[judged]
    points, is_known = pool.space.locate(items), right >= 0
    alone = engine.of_labels._verdict(points, items) if engine.of_labels else None
    nearest = names.margins(items).argmax(1).numpy()
    plain = {"nearest": (nearest == right)[is_known].mean()}
    plain["recall"] = pd.Series(nearest == right)[is_known].groupby(right[is_known]).mean().mean()
    plain["labels"] = (alone[0].argmax(1).numpy() == right)[is_known].mean() if alone else 0
    # One class has no kappa of its own, so there it is against a blind guess.
    plain["kappa"] = (plain["nearest"] * len(order) - 1) / max(len(order) - 1, 1)
    if kind["pile"] != "few present" and len(np.unique(right[is_known])) > 1:
        plain["kappa"] = cohen_kappa_score(nearest[is_known], right[is_known])
    return Task(engine, items, points, torch.tensor(right), alone, plain, kind)


def tasks_of(drawn):
    """Of the cases of one pile."""
    whole = None
    for case in drawn:
        if len(case.pooled) < len(case.truth) or (whole and len(whole.rows) != len(case.truth)):
            pool = Pool(case.features[case.pooled])
        else:
            pool = whole = whole or Pool(case.features)
        if task := task_of(case, pool):
            yield task


def blend_of(task):
    """With the present weights. The engine keeps its signs, and nothing that depends on them."""
    for stale in ("weights", "prior", "spreading"):
        vars(task.engine).pop(stale, None)
    return task.engine.blended(task.points, task.items, task.alone)


def loss_of(task):
    is_known = task.truth >= 0
    blend = blend_of(task)
    logs, truth = (blend[is_known] + 1e-4).log(), task.truth[is_known, None]
    novelty = named_novelty(task.engine.spreading, task.points, task.items, blend.detach())
    of_novelty = binary_cross_entropy(novelty, (~is_known).float())
    if blend.shape[1] == 1:
        return of_novelty
    own = logs.gather(1, truth)[:, 0]
    lead = own - logs.scatter(1, truth, -torch.inf).amax(1)
    # The lead is measured against its usual size, or mere sureness would pass for accuracy.
    errors = (-6 * lead / (lead.abs().mean() + 0.05)).sigmoid()
    # Every class counts alike, or the fit would give up the small ones.
    rarity = 1 / truth[:, 0].bincount()[truth[:, 0]]
    errors, recall = ((rarity * own).sum() / rarity.sum() for own in (errors, lead > 0))
    right = (lead > 0).double().mean()
    times = max([1, *(times for name, times in BEHIND.items() if right < task.plain[name])])
    times = max(times, BEHIND["nearest"]) if recall < task.plain["recall"] - 0.02 else times
    of_trust = (task.engine.weights["trust"] - max(task.plain["kappa"], 0)).square()
    return times * errors - own.mean() / 2 + of_trust + of_novelty


def fit_weights(tasks, steps, random):
    layers = [layer.requires_grad_() for layer in name_weights.LAYERS]
    optimiser = torch.optim.Adam(layers)
    for step in range(steps):
        for number in random.choice(len(tasks), TASKS_A_STEP):
            loss_of(tasks[number]).backward()
            vars(tasks[number].engine).pop("spreading")  # Its graph is large.
        torch.nn.utils.clip_grad_norm_(layers, 5)
        rate = optimiser.param_groups[0]["lr"] = RATE * min(1 - step / steps, (step + 1) / 30)
        optimiser.step()
        optimiser.zero_grad()
        with torch.no_grad():
            for slopes in (layers[0], layers[1][:, 1:]):
                slopes *= 1 - rate * DECAY
    for layer in layers:
        layer.requires_grad_(False).round_(decimals=3)


def write_weights():
    """A row of each layer on a line."""
    rows = zip((name_weights.SIGNS, name_weights.WEIGHTS), name_weights.LAYERS, strict=True)
    signs, weights = (
        ",\n".join(f'    "{name}": {rounded(row)}' for name, row in zip(*own, strict=True))
        for own in rows
    )
    text = f'{{\n  "signs": {{\n{signs}\n  }},\n  "weights": {{\n{weights}\n  }}\n}}\n'
    name_weights.FILE.write_text(text)


def fit(sets, piles, steps):
    random = np.random.default_rng(0)
    drawn = (cases(data, sets, random) for data in sets for _ in range(piles))
    tasks = [task for own in drawn for task in tasks_of(own)]
    fit_weights(tasks, steps, random)
    write_weights()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_named)
    parser.add_argument("--piles", type=int, default=60)
    parser.add_argument("--steps", type=int, default=4000)
    given = parser.parse_args()
    fit(given.features, given.piles, given.steps)
