"""What names are worth in piles of every shape: alone, beside labels, and when they mislead.

python -m benchmarks.names FEATURES [FEATURES ...] [--piles 40] [--loops 4]

The tables of random piles are means over all the sets. Suggested labels are shown for each set.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.names_cases import cases
from benchmarks.names_piles import fitted, load_named, long_tail, pile, suggested
from fewshot.labelling.pool import Pool

WAYS, BATCHES = 20, [5, 5, 10, 20, 40]


def outcome(case):
    """In per cent. Accuracy is among the items that belong to a class."""
    features, truth, vectors, rows, pooled, kind = case
    judged = np.setdiff1d(range(len(truth)), pooled if len(pooled) < len(truth) else rows)
    pool, places = Pool(features[pooled]), np.searchsorted(pooled, rows)
    items, is_known = features[judged], truth[judged] >= 0
    ours = fitted(pool, truth[pooled], places, vectors).set_params(together=False)
    if ours.way_count < 2 or not is_known.any():
        return None
    table = ours.label(items)
    is_right, is_refused = table["label"].to_numpy() == truth[judged], ours.rejects(items).numpy()
    row = {"nearest name": ((items @ vectors.T).argmax(1) == truth[judged])[is_known].mean()}
    row["labels alone"] = np.nan
    if len(rows):
        alone = fitted(pool, truth[pooled], places).set_params(together=False).predict(items)
        row["labels alone"] = (alone == truth[judged])[is_known].mean()
    row["ours"] = is_right[is_known].mean()
    row["gain"] = row["ours"] - row["labels alone" if len(rows) else "nearest name"]
    row["too sure by"] = table["probability"].mean() - is_right.mean()
    row["off by"] = abs(row["too sure by"])
    row["known refused"] = is_refused[is_known].mean()
    row["strangers refused"] = np.nan if is_known.all() else is_refused[~is_known].mean()
    return kind | {name: 100 * value for name, value in row.items()}


def report_piles(sets, piles):
    random = np.random.default_rng(1)  # The fit draws with 0.
    drawn = (case for data in sets for _ in range(piles) for case in cases(data, sets, random))
    table = pd.DataFrame(filter(None, map(outcome, drawn)))
    table["labels"] = table["labels"].replace(r"^([468]|16|60) a", "4 or more a", regex=True)
    table["labels"] = table["labels"].replace(r"^[12] a", "1 or 2 a", regex=True)
    is_true, has_labels = table["names"] == "true", table["labels"] != "none"
    for rows, by in (
        (is_true & ~has_labels, "pile"),
        (is_true & has_labels, "labels"),
        (has_labels, "names"),
    ):
        groups = table[rows].groupby(by)
        means = groups.mean(numeric_only=True).assign(error=groups["gain"].sem())
        print(means.round(1).assign(cases=groups.size()).to_string(na_rep=""))


def accuracy(pool, truth, rows, vectors=()):
    labels = fitted(pool, truth, rows, vectors).pool_predictions().labels
    return 100 * np.delete(labels == truth, rows).mean()


def with_suggestions(data, loops):
    """Every column of a row has the same labels, except the last."""
    ways = min(WAYS, len(data.vectors))
    for seed in range(loops):
        features, truth, vectors = pile(data, long_tail(ways, 3), np.random.default_rng(seed))
        pool = Pool(features)
        names = {"no names": (), "blank": data.blank[:ways], "swapped": np.roll(vectors, 1, 0)}
        names["names"] = vectors
        yield {"labels": 0, "names": accuracy(pool, truth, [], vectors)}
        both = (suggested(pool, truth, own, BATCHES) for own in ((), vectors))
        for rows, chosen in zip(*both, strict=True):
            found = {name: accuracy(pool, truth, rows, own) for name, own in names.items()}
            found["suggested with names"] = accuracy(pool, truth, chosen, vectors)
            yield {"labels": len(rows)} | found


def report_suggestions(sets, loops):
    for data in sets if loops else []:
        table = pd.DataFrame(with_suggestions(data, loops)).groupby("labels").mean()
        print(data.name, table.round(1).to_string(na_rep=""), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_named)
    parser.add_argument("--piles", type=int, default=40)
    parser.add_argument("--loops", type=int, default=4)
    given = parser.parse_args()
    if given.piles:
        report_piles(given.features, given.piles)
    report_suggestions(given.features, given.loops)
