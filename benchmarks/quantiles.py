"""`quantiles` by simulation, beside order statistics and plain Box-Cox.

python -m benchmarks.quantiles [--samples 300] [--sizes 40,150,1000] [--seed 1] [--each]

The 2.5th and 97.5th percentiles are estimated. An error is measured in the true law's z, so that
laws and tails can be pooled. Box-Cox's interval is a percentile bootstrap that refits lambda.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

from benchmarks.measuring import header, row
from gaussianize import quantiles

LAWS = {
    "lognormal": stats.lognorm(0.8),
    "gamma": stats.gamma(2),
    "exponential": stats.expon(),
    "Weibull": stats.weibull_min(1.5),
    "log-logistic": stats.fisk(4),
    "inverse gamma": stats.invgamma(4),
    "Lomax": stats.lomax(3),
    "Student's t": stats.t(4, loc=100, scale=3),
    "Gumbel": stats.gumbel_r(10, 2),
    "normal": stats.norm(50, 5),
}
LEVELS = np.array([0.025, 0.975])
RESAMPLES = 200


def ours(x):
    return quantiles({"x": x})[["value", "low", "high"]].to_numpy()


def order_statistics(x):
    """Where there are too few values for an end of the interval, the extreme stands in."""
    ranks = stats.binom.ppf([0.025, 0.975], len(x), LEVELS[:, None]).astype(int) - np.array([1, 0])
    return np.column_stack([np.quantile(x, LEVELS), np.sort(x)[ranks.clip(0, len(x) - 1)]])


def box_cox(x):
    logs = np.log(x) - np.log(x).mean()
    powers = (np.linspace(-3, 3, 120) / logs.std())[:, None]
    y = np.expm1(powers * logs) / powers
    counts = np.random.default_rng(0).multinomial(len(x), np.full(len(x), 1 / len(x)), RESAMPLES)
    shares = np.vstack([np.ones(len(x)), counts]).T / len(x)
    mean, variance = y @ shares, y**2 @ shares - (y @ shares) ** 2
    best = (powers * (logs @ shares) - np.log(variance) / 2).argmax(0), np.arange(RESAMPLES + 1)
    points = mean[best] + np.sqrt(variance[best]) * special.ndtri(LEVELS)[:, None]
    power = powers[best[0], 0]
    with np.errstate(divide="ignore", over="ignore"):
        found = np.maximum(1 + power * points, 0) ** (1 / power) * stats.gmean(x)
    ends = np.quantile(found[:, 1:], [0.025, 0.975], axis=1, method="inverted_cdf")
    return np.column_stack([found[:, 0], ends.T])


METHODS = {"`quantiles`": ours, "Order statistics": order_statistics, "Box-Cox": box_cox}


def trials(name, size, samples, seed):
    law, records = LAWS[name], []
    truth = law.ppf(LEVELS)
    for x in law.rvs((samples, size), np.random.default_rng([seed, size])):
        for method, estimate in METHODS.items():
            value, low, high = estimate(x).T
            errors = special.ndtri(law.cdf(value).clip(1e-5, 1 - 1e-5)) - special.ndtri(LEVELS)
            # An end that is not given leaves the interval open on that side.
            covered = ~(low > truth) & ~(high < truth)
            is_open = ~np.isfinite(high - low)
            records += [
                (size, name, level, method, *each)
                for level, *each in zip(LEVELS, errors**2, covered, is_open, strict=True)
            ]
    return records


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--sizes", default="40,150,1000")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", action="store_true", help="a row for each law and percentile")
    given = parser.parse_args()
    jobs = [
        delayed(trials)(name, int(size), given.samples, given.seed)
        for size in given.sizes.split(",")
        for name in LAWS
    ]
    fields = ["n", "law", "level", "method", "square", "covered", "open"]
    table = pd.DataFrame([r for part in Parallel(-1)(jobs) for r in part], columns=fields)
    cases = table.groupby(fields[:4], sort=False).mean()
    header(
        "n",
        "Method",
        "Error in z",
        "Coverage",
        "Lowest coverage",
        "Open intervals",
        "Cases below the empirical error",
    )
    for (size, method), own in cases.groupby(["n", "method"], sort=False):
        empirical = cases.xs((size, "Order statistics"), level=("n", "method"))["square"]
        row(
            size,
            method,
            f"{own['square'].mean() ** 0.5:.3f}",
            *(
                f"{100 * v:.1f}"
                for v in (own["covered"].mean(), own["covered"].min(), own["open"].mean())
            ),
            f"{(own['square'].to_numpy() < empirical.to_numpy()).sum()} of {len(own)}",
        )
    if given.each:
        wide = cases.assign(error=cases["square"] ** 0.5)[["error", "covered"]].unstack("method")
        print(wide.round(3).to_string())


if __name__ == "__main__":
    main()
