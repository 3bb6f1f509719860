"""Names on labelled sets as they stand, each with its own shares of the classes.

python -m benchmarks.names_table FEATURES [FEATURES ...] [--shots 1 4 16] [--draws 8]

FEATURES is from `fewshot extract`, of a table or a folder. The labels are drawn at random: so many
a class on average, and at most half the set.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.names_piles import fitted, load_named
from fewshot.labelling.pool import Pool


def outcome(data, pool, rows, vectors=()):
    """In per cent of the unlabelled items: right, and the mean probability."""
    found = fitted(pool, data.codes, rows, vectors).pool_predictions()
    return 100 * np.delete([found.labels == data.codes, found.probability], rows, 1).mean(1)


def measured(data, shots, draws):
    pool, count = Pool(data.features), len(data.codes)
    nearest = 100 * np.mean((data.features @ data.vectors.T).argmax(1) == data.codes)
    row = {"nearest name": f"{nearest:.1f}"}
    row["names alone"] = "{:.1f} ({:.0f})".format(*outcome(data, pool, [], data.vectors))
    orders = [np.random.default_rng(seed).permutation(count) for seed in range(draws)]
    for each in shots:
        drawn = [order[: min(each * len(data.vectors), count // 2)] for order in orders]
        (without, _), (ours, stated) = (
            np.mean([outcome(data, pool, rows, own) for rows in drawn], 0)
            for own in ((), data.vectors)
        )
        row[f"{each} a class"] = f"{without:.1f}, {ours:.1f} ({stated:.0f})"
    return row


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=load_named)
    parser.add_argument("--shots", type=int, nargs="*", default=[1, 4, 16])
    parser.add_argument("--draws", type=int, default=8)
    given = parser.parse_args(arguments)
    rows = {Path(own.name).stem: measured(own, given.shots, given.draws) for own in given.features}
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
