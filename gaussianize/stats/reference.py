"""A sketch of the data that a fit was made on, for telling later whether new data has drifted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gaussianize.stats.disclosure import FEWEST_SHARING, Lattice, safe_knots, safe_range
from gaussianize.stats.samples import Floats, Sample, thinned

_KNOTS = 101


@dataclass(frozen=True, eq=False)
class Reference:
    knots: Floats
    """Increasing. Each is a value that several rows share, or else no value of the data."""
    counts: NDArray[np.int64]
    """How many values lay below the first knot, at it, between it and the next, and so on."""
    rows: int
    missing: int

    @classmethod
    def of(cls, sample: Sample, rows: int, missing: int) -> "Reference | None":
        if not len(real := sample.real):
            return None
        # Weights decide which levels are wanted, but only real rows can hide one another.
        wanted, lattice = real.searchsorted(thinned(sample.ordered, _KNOTS)), Lattice.of(real)
        ends = safe_range(real, zero="pass", lattice=lattice)
        knots = safe_knots(real, wanted, lattice=lattice).between(*ends, len(real)).values
        knots = knots[_apart(knots, real)]
        return cls(knots, cell_counts(knots, sample.ordered), rows, missing)

    def matched(self, values: Floats) -> Floats:
        """The values, with any that differs from a knot only by float32's rounding put on it."""
        held = self.knots[self.counts[1::2] > 0]
        with np.errstate(over="ignore"):
            knots, singles = held.astype(np.float32), values.astype(np.float32)
        # On a large offset, doubles that round alike may well differ.
        is_single = (knots == held).all() or np.array_equal(singles, values, True)
        is_apart = (np.diff(self.knots) > 1e-6 * np.abs(self.knots[1:])).all()
        if not (len(held) and (is_single or is_apart) and np.isfinite(knots).all()):
            return values
        at = np.searchsorted(knots, singles).clip(max=len(knots) - 1)
        is_same = (knots[at] == singles) & ~np.isin(values, held)
        return np.where(is_same, held[at], values)

    def quantiles(self, levels: Floats, like: Floats | None = None) -> Floats:
        """Between two knots, values lie as the sorted ones of `like` do there, or else evenly."""
        edges = self.counts.cumsum() / self.counts.sum()
        # At a step between two values, this gives their mean.
        near = np.add.outer([-1e-9, 1e-9], levels)
        # The nudge only picks the side of a step, and must not show in the value.
        above = np.searchsorted(edges[:-1], near)
        ends = np.array([above - 1, above]).clip(0, len(edges) - 2)
        (start, stop), (low, high) = edges[ends], self.knots[ends // 2]
        shares = ((levels - start) / np.where(start < stop, stop - start, 1)).clip(0, 1)
        found = np.where(low < high, low * (1 - shares) + high * shares, low)
        if like is not None:
            cells, counts = np.searchsorted(edges, near), cell_counts(self.knots, like)
            rows = np.interp(near, np.append(0, edges), np.append(0, counts.cumsum())).astype(int)
            found = np.where(counts[cells] > 0, like[rows.clip(max=len(like) - 1)], found)
        return np.asarray(found.mean(0))


def cell_counts(knots: Floats, ordered: Floats) -> NDArray[np.int64]:
    edges = np.empty(2 * len(knots) + 2, np.int64)
    edges[0], edges[-1] = 0, len(ordered)
    edges[1:-1:2], edges[2:-1:2] = ordered.searchsorted(knots), ordered.searchsorted(knots, "right")
    return edges[1:] - edges[:-1]


def _apart(knots: Floats, ordered: Floats) -> NDArray[np.bool_]:
    """Which knots to keep, so that no mean cuts off a few rows whose values a count would tell."""
    below, through = ordered.searchsorted(knots), ordered.searchsorted(knots, "right")
    kept = through > below
    kept[0] = kept[-1] = True
    ahead = np.minimum.accumulate(np.where(kept, below, through[-1])[::-1])[::-1]
    has_room = (through <= ahead - FEWEST_SHARING).tolist()
    passed, found = 0, kept.tolist()
    for at, own in enumerate(through.tolist()):
        if found[at] or (own - passed >= FEWEST_SHARING and has_room[at]):
            found[at], passed = True, own
    return np.array(found, bool)
