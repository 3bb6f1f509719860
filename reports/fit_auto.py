"""Fit the constants of `auto` by gradient descent on episodes of validation classes.

python -m reports.fit_auto --features VAL BASE [--features VAL BASE ...]

It prints the two definitions in fewshot/methods/auto.py.
"""

import argparse

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fewshot import load_features
from fewshot.evaluation.accuracy import episodes_of
from fewshot.evaluation.protocols import Protocol, draw_tasks
from fewshot.evaluation.splits import Splits
from fewshot.methods.auto import WITH_BASE, WITHOUT_BASE, Auto, Constants, OpenSetAuto
from fewshot.solvers.whitening import Whitening, unit_coordinates

# Ways, shots, queries, how many of the classes have no support, and the weight in the loss.
SHAPES = [
    *[(5, shots, "dirichlet:2", 0, 4) for shots in (1, 5)],
    *[(5, shots, "15", 0, 1.5) for shots in (1, 5)],
    *[(5, shots, "1,0,0,0,0", 0, 1) for shots in (1, 5)],
    *[(2, shots, "dirichlet:2", 0, 1) for shots in (1, 5)],
    (5, 2, "15,15,0,0,0", 0, 0.5),
    (5, 15, "3", 0, 1),
    (12, 3, "8", 0, 0.5),
    (8, 3, "8", 3, 0.5),
    (5, 1, "40", 0, 0.5),
    *[(5, shots, "110,40,10,5,0", 0, 1) for shots in (1, 5)],
    (5, 2, "110,5,5,0,0", 0, 1),
    (5, 1, "2,1,1,1,0", 0, 0.7),
    (5, 2, "3,1,1,0,0", 0, 0.7),
    (5, 1, "20,0,0,0,0", 0, 0.5),
]
POOL = 400
POINTS_A_STEP = 600


def episode_pools(val, base, with_base):
    splits = Splits(val, base, None, torch.device("cpu"))
    data = splits.transformed(val, Auto.transform)
    whitening = Whitening.within(data.base.classes()) if with_base else None
    for ways, shots, queries, outliers, weight in SHAPES:
        protocol = Protocol.parse(ways, shots, queries)
        if shots + max(protocol.counts) > np.bincount(val.codes).max():
            continue
        tasks = draw_tasks(val, protocol, POOL, seed=0)
        episodes, known = episodes_of(tasks, slice(None), data.features), ways - outliers
        points = torch.cat([episodes.support[:, : known * shots], episodes.query], 1)
        one_hot = episodes.one_hot[:, :known, : known * shots]
        truth = torch.tensor(tasks.query_labels).clamp_max(known)
        yield unit_coordinates(points, whitening), one_hot, truth, outliers > 0, weight


def fitted(start, pools, steps):
    logs = torch.tensor(start).log().requires_grad_()
    optimiser = torch.optim.Adam([logs], betas=(0.8, 0.99))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.06 * min(1, 2 * (1 - step / steps))
        optimiser.zero_grad()
        for points, one_hot, truth, open_set, weight in pools:
            rows = torch.randint(POOL, (POINTS_A_STEP // points.shape[1],))
            constants, method = Constants(*logs.exp()), OpenSetAuto() if open_set else Auto()
            logits = method.logits(points[rows], one_hot[rows], constants)
            (weight * cross_entropy(logits, truth[rows])).backward()
        optimiser.step()
    return Constants(*(float(f"{value:.2g}") for value in logs.exp().tolist()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs=2, action="append", required=True)
    parser.add_argument("--steps", type=int, default=100)
    given = parser.parse_args()
    pairs = [[load_features(path) for path in pair] for pair in given.features]
    torch.manual_seed(0)
    for name, start in {"WITH_BASE": WITH_BASE, "WITHOUT_BASE": WITHOUT_BASE}.items():
        pools = [pool for pair in pairs for pool in episode_pools(*pair, name == "WITH_BASE")]
        print(name, "=", fitted(start, pools, given.steps), flush=True)


if __name__ == "__main__":
    main()
