"""Fitting time beside scikit-learn's PowerTransformer, and how it grows with the rows.

python -m benchmarks.transforms [tall] [wide] [start] [--tall 200x640 12000x640] [--wide 200x200]

Without arguments it runs all three parts.
"""

import argparse
import tracemalloc
import warnings
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.preprocessing import PowerTransformer

from benchmarks.measuring import (
    DATA,
    command_code,
    cpu_seconds,
    header,
    in_own_process,
    race,
    row,
    shape,
)
from gaussianize import BoxCox, DataWarning, Gaussianizer, YeoJohnson

TALL = [(200, 640), (12_000, 640), (1_000_000, 10)]
WITH_PANDAS = """
import pandas as pd
from sklearn.preprocessing import PowerTransformer
model = PowerTransformer().set_output(transform="pandas")
model.fit_transform(pd.read_csv({source!r})).to_csv({target!r}, index=False)
"""


def skewed(rows, columns):
    """Gamma columns, from very skewed to nearly normal."""
    return np.random.default_rng(0).gamma(np.geomspace(0.7, 20, columns), size=(rows, columns))


def compare(label, model, method, data):
    (ours, theirs), fits = race(
        lambda: model.fit(data), lambda: PowerTransformer(method).fit(data), rounds=2
    )
    gap = (
        f"{abs(fits[0].lambdas_ - fits[1].lambdas_).max():.0e}"
        if hasattr(model, "lambdas_")
        else ""
    )
    row(
        label,
        "{:,} x {}".format(*data.shape),
        f"{ours:.2f}",
        f"{theirs:.1f}",
        f"{theirs / ours:.1f}",
        gap,
    )


def tall(shapes):
    header("Fit", "Data", "Ours, s", "scikit-learn, s", "Times faster", "Largest gap in lambda")
    for data in (skewed(*each) for each in shapes):
        compare("Box-Cox", BoxCox(), "box-cox", data)
        compare("Yeo-Johnson", YeoJohnson(), "yeo-johnson", data)
        compare("Yeo-Johnson, both signs", YeoJohnson(), "yeo-johnson", data - data.mean(0))
    compare("`Gaussianizer`, beside one Yeo-Johnson", Gaussianizer(), "yeo-johnson", data)

    most, columns = shapes[-1]
    header("Fit", f"Rows of {columns} columns", "Seconds", "Peak MB beyond the data")
    for model in (BoxCox(), Gaussianizer()):
        for rows in (most // 10, most):
            data = skewed(rows, columns)
            (seconds,), _ = race(lambda: model.fit(data), rounds=2)  # noqa: B023
            tracemalloc.start()
            model.fit(data)
            row(
                f"`{type(model).__name__}`",
                f"{rows:,}",
                f"{seconds:.2f}",
                f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}",
            )
            tracemalloc.stop()


def wide_tables(rows, columns):
    """From columns that the first formulas settle, to those on which every candidate is tried."""
    random, shape = np.random.default_rng(0), (rows, columns)
    kinds = {
        "Skewed": skewed(*shape),
        "Heavy tails": random.standard_t(3, shape),
        "Half zeros": random.normal(size=shape).clip(0),
        "Uniform": random.uniform(size=shape),
    }
    mixed = np.choose(np.arange(columns) % len(kinds), list(kinds.values()))
    return {
        "A quarter of each": mixed,
        **kinds,
        "Skewed to the left": 10 - kinds["Skewed"],
        "Far to the left": 100 - random.lognormal(size=shape),
        "Pareto": 1 + random.pareto(2, shape),
    }


def time_ratio(label, ours, theirs, rounds=1):
    seconds = np.min([[cpu_seconds(ours), cpu_seconds(theirs)] for _ in range(rounds)], axis=0)
    row(label, *(f"{each:.2f}" for each in seconds), f"{seconds[0] / seconds[1]:.2f}")


def wide(rows, columns):
    header(f"{rows} x {columns}", "`Gaussianizer`, s", "One Yeo-Johnson, s", "Ours over theirs")
    tables = wide_tables(rows, columns)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for label, data in tables.items():
            time_ratio(label, *(partial(m.fit, data) for m in (Gaussianizer(), PowerTransformer())))

    header("As a CSV", "`gaussianize apply`, s", "pandas and Yeo-Johnson, s", "Ours over theirs")
    with TemporaryDirectory() as folder:
        source, target = f"{folder}/wide.csv", f"{folder}/normal.csv"
        label, data = next(iter(tables.items()))
        pd.DataFrame(data).add_prefix("x").to_csv(source, index=False)
        ours = command_code("gaussianize", "apply", source, "-o", target)
        theirs = WITH_PANDAS.format(source=source, target=target)
        time_ratio(label, *(partial(in_own_process, code) for code in (ours, theirs)))


def start():
    rivers = DATA / "tables" / "rivers.csv"
    peer = "import pandas, sklearn.preprocessing"
    header("Command", "Ours, s", f"`{peer}`, s", "Ours over that")
    for label, more, status in [
        ("`compare` on 141 rows", [], 0),
        ("The same, with a misspelt transform", ["--transforms", "boxcox"], 2),
        ("The same, with a misspelt column", ["--columns", "lenght"], 2),
    ]:
        ours = command_code("gaussianize", "compare", rivers, *more, status=status)
        time_ratio(label, *(partial(in_own_process, code) for code in (ours, peer)), rounds=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tall", "wide", "start"])
    parser.add_argument("--tall", nargs="+", type=shape, default=TALL)
    parser.add_argument("--wide", type=shape, default=(200, 200))
    given = parser.parse_args()
    parts = {"tall": partial(tall, given.tall), "wide": partial(wide, *given.wide), "start": start}
    for name in given.parts:
        parts[name]()
