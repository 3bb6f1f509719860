"""Fitting time beside scikit-learn's PowerTransformer, and how it grows with the rows.

python -m benchmarks.transforms
"""

import tracemalloc

import numpy as np
from sklearn.preprocessing import PowerTransformer

from benchmarks.measuring import header, race, row
from gaussianize import BoxCox, Gaussianizer, YeoJohnson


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


def main():
    header("Fit", "Data", "Ours, s", "scikit-learn, s", "Times faster", "Largest gap in lambda")
    for data in (skewed(12_000, 640), skewed(1_000_000, 10)):
        compare("Box-Cox", BoxCox(), "box-cox", data)
        compare("Yeo-Johnson", YeoJohnson(), "yeo-johnson", data)
        compare("Yeo-Johnson, both signs", YeoJohnson(), "yeo-johnson", data - data.mean(0))
    compare("`Gaussianizer`, beside one Yeo-Johnson", Gaussianizer(), "yeo-johnson", data)

    header("Fit", "Rows of 10 columns", "Seconds", "Peak MB beyond the data")
    for model in (BoxCox(), Gaussianizer()):
        for rows in (100_000, 1_000_000):
            data = skewed(rows, 10)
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


if __name__ == "__main__":
    main()
