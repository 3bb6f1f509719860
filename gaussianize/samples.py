"""Arithmetic on one column of numbers that stays finite whatever its unit."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def mean_and_std(values: Floats) -> tuple[float, float]:
    """With ddof 0, for values whose squares may overflow or underflow."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return low, 0.0
    # A power of two divides without rounding.
    scale = float(np.ldexp(1.0, np.frexp(max(-low, high))[1] - 1))
    scaled = values / scale
    mean = float(scaled.mean())
    scaled -= mean
    return mean * scale, float(np.sqrt(scaled @ scaled / len(values))) * scale


def in_order(values: Floats) -> Floats:
    """Sorted. Increasing maps keep a column sorted, so checking first often saves the sort."""
    return values if (values[1:] >= values[:-1]).all() else np.sort(values)


def ties(ordered: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The distinct values of a sorted sample, and how often each occurs."""
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts], np.diff(starts, append=len(ordered))


def thinned(ordered: Floats, most: int) -> Floats:
    """At most `most` evenly spaced values of a sorted sample, both extremes among them."""
    if len(ordered) <= most:
        return ordered
    return ordered[np.linspace(0, len(ordered) - 1, most).round().astype(np.intp)]


def present(values: Floats) -> Floats:
    """The values that are not missing."""
    missing = np.isnan(values)
    return values[~missing] if missing.any() else values
