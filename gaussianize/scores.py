"""How far a sample is from normal. Lower is more normal; missing values are left out."""

import warnings
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from gaussianize.errors import InputError
from gaussianize.samples import Floats, in_order, mean_and_std, present

Score = Callable[[Floats], float]


def wasserstein_to_normal(sample: ArrayLike, *, scaled: bool = False) -> float:
    """The exact 1-Wasserstein distance to the normal with the sample's mean and deviation.

    The raw distance shrinks with the spread. `scaled` divides it by the standard deviation, so
    that it measures shape alone; a constant sample has no shape, and gives NaN.
    """
    values = np.asarray(sample, dtype=np.float64)
    if sum(length > 1 for length in values.shape) > 1:
        raise InputError(f"Expected one column of numbers, got an array of shape {values.shape}.")
    values = present(values.ravel())
    if not len(values) or np.isinf(values).any():
        raise InputError("The sample is empty or holds infinity. Give it finite numbers.")
    mean, std = mean_and_std(values)
    if std == 0:
        return np.nan if scaled else 0.0
    # Sorted value i stands for the quantiles from i/n to (i+1)/n. Over that piece, the integral
    # of |z - normal quantile| is known on each side of the point where the two cross.
    z = (in_order(values) - mean) / std
    levels, quantiles, densities = _normal_pieces(len(z))
    crossing = np.clip(z, quantiles[:-1], quantiles[1:])
    pieces = z * (2 * special.ndtr(crossing) - levels[:-1] - levels[1:])
    pieces += 2 * normal_density(crossing) - densities[:-1] - densities[1:]
    return float(pieces.sum()) * (1.0 if scaled else std)


def normal_density(z: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi))


@lru_cache(maxsize=2)
def _normal_pieces(size: int) -> tuple[Floats, Floats, Floats]:
    levels = np.linspace(0, 1, size + 1)
    quantiles = special.ndtri(levels)
    return levels, quantiles, normal_density(quantiles)


def normal_noise(size: int) -> float:
    """The scaled distance that 19 in 20 truly normal samples of this size stay under.

    The constants are fitted to simulations, which the tests repeat.
    """
    return float(1.19 / np.sqrt(size + 2))


def _shapiro(z: Floats) -> float:
    with warnings.catch_warnings():
        # SciPy doubts its p-value on long samples; the statistic is sound.
        warnings.filterwarnings("ignore", message=".*p-value may not be accurate")
        return 1 - float(stats.shapiro(z).statistic)


def _anderson(z: Floats) -> float:
    ordered = np.sort(stats.zscore(z, ddof=1))
    tails = special.log_ndtr(ordered) + special.log_ndtr(-ordered[::-1])
    return float(-len(z) - np.mean((2 * np.arange(len(z)) + 1) * tails))


def _lilliefors(z: Floats) -> float:
    return float(stats.kstest(stats.zscore(z, ddof=1), "norm", method="asymp").statistic)


SCORES: dict[str, Score] = {
    "shapiro-wilk": _shapiro,
    "anderson-darling": _anderson,
    "lilliefors": _lilliefors,
    "skewness": lambda z: abs(float(stats.skew(z))),
    "kurtosis": lambda z: abs(float(stats.kurtosis(z))),
}
