"""How normal each tool makes values that it was not fitted to, on every numeric column of CSVs.

python -m benchmarks.normality [FOLDER]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler

from benchmarks.measuring import DATA, header, row
from gaussianize import Gaussianizer, wasserstein_to_normal

TOOLS = {
    "Untransformed": StandardScaler,
    "`PowerTransformer`": PowerTransformer,
    "`QuantileTransformer`": lambda: QuantileTransformer(
        output_distribution="normal", random_state=0
    ),
    "`Gaussianizer`": lambda: Gaussianizer(out_of_range="clip"),
}


def held_out_distance(tool, values):
    """Each fold is transformed by a fit to the others, choosing included, and all are pooled."""
    z = np.empty_like(values)
    for seen, unseen in KFold(5, shuffle=True, random_state=0).split(values):
        z[unseen] = tool().fit(values[seen]).transform(values[unseen])
    return wasserstein_to_normal(z, scaled=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DATA / "tables")
    warnings.simplefilter("ignore")
    header("Table", "Columns", *TOOLS)
    everything = []
    for path in sorted(parser.parse_args().folder.glob("*.csv")):
        columns = [
            column.dropna().to_numpy(float)[:, None]
            for _, column in pd.read_csv(path).select_dtypes("number").items()
        ]
        distances = [[held_out_distance(tool, x) for tool in TOOLS.values()] for x in columns]
        everything += distances
        row(path.stem, len(columns), *(f"{mean:.3f}" for mean in np.mean(distances, 0)))
    row("All", len(everything), *(f"{mean:.3f}" for mean in np.mean(everything, 0)))


if __name__ == "__main__":
    main()
