"""A sample drawn against the normal of the same mean and standard deviation."""

import textwrap
from collections.abc import Sequence

import numpy as np
import seaborn as sns
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy import special, stats

from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.figures import COLOURS
from gaussianize.samples import Floats, mean_and_std, present, thinned
from gaussianize.scores import normal_density, wasserstein_to_normal

_DATA, _NORMAL = COLOURS[:2]


def plot_kde(sample: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw the sample's kernel density estimate over the density of its matched normal.

    It draws on `ax`, or else on the current axes, and returns them.

    Examples
    --------
    >>> plot_kde([1, 2, 2, 3, 7], Figure().subplots()).get_ylabel()
    'density'
    """
    ordered, mean, std = _drawable(sample)
    ax = ax or pyplot.gca()
    # Scott's bandwidth for the whole sample, though a long one is drawn from its quantiles.
    points, bandwidth = thinned(ordered, 10_000), len(ordered) ** -0.2
    sns.kdeplot(
        x=points, bw_method=bandwidth, gridsize=400, fill=True, color=_DATA, label="data", ax=ax
    )
    z = np.linspace(-4, 4, 200)
    ax.plot(mean + std * z, normal_density(z) / std, "--", color=_NORMAL, label="matched normal")
    ax.set(xlabel="value", ylabel="density")
    ax.legend(frameon=False, fontsize="small")
    return ax


def plot_qq(sample: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw the sample's quantiles against its matched normal's, with a pointwise 95% band.

    It draws on `ax`, or else on the current axes, and returns them.

    Examples
    --------
    >>> plot_qq([1, 2, 2, 3, 7], Figure().subplots()).get_ylabel()
    'data quantile'
    """
    ordered, mean, std = _drawable(sample)
    ax = ax or pyplot.gca()
    size = len(ordered)
    ranks = np.arange(size)
    if size > 400:
        # Evenly spaced along the axis, which keeps every point of the tails.
        spaced = special.ndtr(np.linspace(-1, 1, 400) * special.ndtri(0.5 / size))
        ranks = np.unique((spaced * size).astype(np.intp))
    expected = mean + std * special.ndtri((ranks + 0.5) / size)
    low, high = mean + std * special.ndtri(
        stats.beta.ppf([[0.025], [0.975]], ranks + 1, size - ranks)
    )
    ax.fill_between(expected, low, high, color=_NORMAL, alpha=0.15, lw=0, label="95% band")
    ax.plot(expected, expected, "--", color=_NORMAL, label="matched normal")
    ax.plot(expected, ordered[ranks], ".", color=_DATA, markersize=4, label="data")
    ax.set(xlabel="normal quantile", ylabel="data quantile")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def _drawable(sample: ArrayLike) -> tuple[Floats, float, float]:
    if np.isnan(wasserstein_to_normal(sample, scaled=True)):
        raise InputError("The sample is constant, so it has no shape to draw.")
    ordered = np.sort(present(np.asarray(sample, dtype=np.float64).ravel()))
    mean, std = mean_and_std(ordered)
    if not 1e-100 < std < 1e100:
        # A density estimate squares its data.
        return (ordered - mean) / std, 0.0, 1.0
    return ordered, mean, std


def panels(samples: Sequence[tuple[str, Floats]]) -> Figure:
    """A row for each titled sample: its KDE, and its Q-Q plot beside it."""
    figure = Figure(figsize=(9, 3 * len(samples)), layout="constrained")
    rows = figure.subfigures(len(samples), squeeze=False).ravel()
    for row, (title, sample) in zip(rows, samples, strict=True):
        density, quantiles = row.subplots(1, 2)
        plot_kde(sample, density)
        plot_qq(sample, quantiles)
        distance = wasserstein_to_normal(sample, scaled=True)
        # Matplotlib's own wrapping would read dollar signs as maths.
        lines = textwrap.fill(f"{title} (scaled distance {distance:.3f})", 90, max_lines=3)
        row.suptitle(lines, parse_math=False)
    sns.despine(figure)
    return figure
