"""One column of numbers: its moments in any unit, its ties, and what keeps it from normality."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FEWEST_JUDGED = 5
_FEW_DISTINCT = 10
_LARGE_ATOM = 0.2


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


def obstacle(ordered: Floats) -> str:
    """Why no increasing map can make this sorted column normal; empty if one might."""
    if not len(ordered):
        return "no values to fit"
    if ordered[0] == ordered[-1]:
        return "constant, so no transform can make it normal"
    if len(ordered) < FEWEST_JUDGED:
        return f"only {len(ordered)} values, too few to judge"
    distinct, counts = ties(ordered)
    faults = []
    if has_few_values(len(distinct), len(ordered)):
        faults.append(f"only {len(distinct)} distinct values")
    if counts.max() >= max(_LARGE_ATOM * len(ordered), FEWEST_JUDGED):
        percent, atom = 100 * counts.max() // len(ordered), distinct[counts.argmax()]
        faults.append(f"{percent}% of the values are tied at {atom:g}")
    return f"{' and '.join(faults)}, so no transform can make it normal" if faults else ""


def has_few_values(distinct: int, size: int) -> bool:
    return distinct <= max(min(_FEW_DISTINCT, size // 2), 1)


def tied_ends(ordered: Floats, fewest: int) -> tuple[float, float]:
    """Each end of a sorted sample at which `fewest` values are tied, or else infinity."""
    if len(ordered) <= fewest or ordered[0] == ordered[-1]:
        return -np.inf, np.inf
    low = float(ordered[0]) if ordered[fewest - 1] == ordered[0] else -np.inf
    high = float(ordered[-1]) if ordered[-fewest] == ordered[-1] else np.inf
    return low, high
