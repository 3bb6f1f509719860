"""Numbers that describe a column and give away none of its rare values.

People share fits. A value is *shared* if five rows or more have it, and may be kept as it is. Any
other is *rare*, and is only ever kept as a mean of five neighbours or an end of a range. Both are
rounded to a step about as wide as those neighbours lie apart, so that differences between them
cannot be solved for a row.

The steps are not decimal. They follow the column's own unit and origin, so a fit is the same in
any unit, and they fall between the values that people write.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gaussianize.stats.samples import Floats, Mask, Sample, mean_and_std, present, ties

FEWEST_SHARING = 5
_REACH = FEWEST_SHARING - 1
_AROUND = np.arange(FEWEST_SHARING)[:, None] - _REACH // 2
# Irrational, so that no data lies on the lattice or halfway between two of its points.
_GOLDEN, _STRETCH = (5**0.5 - 1) / 2, np.pi / 4
# With fewer, the two outer quarters could be worked out from the inner half and the whole.
_FEWEST_TRIMMED = 12
# A value of more rows matters too much to a curve to be left out of its knots.
_MOST_HIDDEN = 25
# A value so many times as far out as the next could be had from the variance, to a few per cent.
_DWARFS, _STEPS_TO_DWARFING = 3, 8
_LARGEST = float(np.finfo(float).max)

Rows = NDArray[np.intp]


class Knots(NamedTuple):
    """Increasing values, each of which stands for the sorted rows from `starts` up to `stops`."""

    values: Floats
    starts: Rows
    stops: Rows

    @property
    def is_shared(self) -> Mask:
        return self.stops - self.starts >= FEWEST_SHARING

    def at(self, which: Rows | Mask) -> "Knots":
        return Knots(self.values[which], self.starts[which], self.stops[which])

    def between(self, low: float, high: float, size: int) -> "Knots":
        """With the ends of a range too. One that is no shared value stands for no row."""
        values = np.concatenate([self.values, [low, high]])
        starts, stops = (np.concatenate([rows, [0, size]]) for rows in (self.starts, self.stops))
        return Knots(values, starts, stops).at(_distinct(values))


def safe_knots(
    ordered: Floats,
    rows: Rows | None = None,
    *,
    beside_mean: bool = True,
    lattice: "Lattice | None" = None,
) -> Knots:
    """At these rows of a sorted column, the value if it is shared, or else a mean of five rows.

    By default there is a knot for every shared value, and for every fifth row between them.
    If they are kept `beside_mean` and counts, those must not give away what they leave out.
    """
    size = len(ordered)
    if size < FEWEST_SHARING:
        return Knots(np.empty(0), np.empty(0, np.intp), np.empty(0, np.intp))
    half = _REACH // 2
    if rows is None:
        rows = np.linspace(half, size - 1 - half, size // FEWEST_SHARING).round().astype(np.intp)
        begins = np.append(True, ordered[1:] != ordered[:-1])[:-_REACH]
        rows = np.union1d(rows, half + np.flatnonzero(begins & _starts_a_tie(ordered)))
    rows = np.minimum(np.maximum(rows, half), size - 1 - half)
    lattice, values = lattice or Lattice.of(ordered), ordered[rows]
    starts, stops, rare = rows, rows + 1, np.ones(len(rows), bool)
    if lattice.has_shared:
        tie_starts, tie_stops = _tie_of(ordered, values)
        rare = tie_stops - tie_starts < FEWEST_SHARING
        if beside_mean and len(hidden := _beside_lone_steps(ordered)):
            rare |= hidden.take(hidden.searchsorted(values), mode="clip") == values
        if beside_mean and len(few := _few_rare_rows(ordered)):
            rare |= values == _companion(ordered, few)
        starts, stops = np.where(rare, starts, tie_starts), np.where(rare, stops, tie_stops)
    runs = ordered[rows[rare] + _AROUND]
    with np.errstate(all="ignore"):
        means = (runs / FEWEST_SHARING).sum(0)
        steps = lattice.steps(np.minimum(means - runs[0], runs[-1] - means))
        means = lattice.below(means + steps / 2, steps)
    # On a large offset, floating point may have no number between two neighbours.
    is_new = (runs[0] < means) & (means < runs[-1]) & (runs != means).all(0)
    values[rare] = np.where(is_new, means, np.nan)
    return Knots(values, starts, stops).at(_distinct(values))


def safe_quantile(ordered: Floats, level: float) -> float:
    """A number near this quantile of a sorted column, and within its range."""
    row = round(level * (len(ordered) - 1))
    knots = safe_knots(ordered, np.array([row]), beside_mean=False)
    return float(knots.values[0] if len(knots.values) else blurred(ordered)[row])


def safe_range(
    ordered: Floats,
    *,
    zero: Literal["stop", "pass", "avoid"] = "stop",
    lattice: "Lattice | None" = None,
) -> tuple[float, float]:
    """The ends of a sorted column, each rounded outward unless it is shared.

    An end that would cross `zero` is to "stop" there, to "pass" it, or to "avoid" it.
    """
    bottom, top = ordered[:FEWEST_SHARING].tolist(), ordered[::-1][:FEWEST_SHARING].tolist()
    first, last = bottom[0], top[0]
    keeps_first, keeps_last = (run.count(run[0]) == FEWEST_SHARING for run in (bottom, top))
    if keeps_first and keeps_last:
        return first, last
    gap = min(_gap_at_end(bottom), first / 2) if zero == "avoid" else _gap_at_end(bottom)
    with np.errstate(all="ignore"):
        lattice = lattice or Lattice.of(ordered)
        steps = lattice.steps(np.array([gap, _gap_at_end(top)]))
        low, high = lattice.below(np.array([first, last]), steps).tolist()
        high += float(steps[1])
    low = max(low if low < first else math.nextafter(first, -math.inf), -_LARGEST)
    high = min(high if high > last else math.nextafter(last, math.inf), _LARGEST)
    if zero != "pass":
        low, high = max(low, 0.0) if first >= 0 else low, min(high, 0.0) if last <= 0 else high
    return first if keeps_first else low, last if keeps_last else high


def _gap_at_end(run: list[float]) -> float:
    """How far to round the first of these, which are the outermost values of a column."""
    spaces = [abs(b - a) for a, b in pairwise(run) if a != b]
    # Among counts, a narrower step would hold one whole number only.
    return max(sum(spaces), _REACH * min(spaces)) if spaces else abs(run[0]) / 2 + (run[0] == 0)


def blurred(column: Floats, least_gap: float = 0.0) -> Floats:
    """The column with each rare value moved among its neighbours. A column of one sign keeps it.

    The result tells only which step of the lattice a value lay in, so whatever is fitted to it
    can tell no more.
    """
    ordered = np.sort(present(column))
    starts, stops = _tie_of(ordered, column)
    rare = (stops - starts < FEWEST_SHARING) & ~np.isnan(column) & (column != 0)
    if not rare.any():
        return column
    x, starts, stops = column[rare], starts[rare], stops[rare]
    padded = np.pad(ordered, _REACH, constant_values=(-np.inf, np.inf))
    with np.errstate(all="ignore"):
        gaps = np.minimum(x - padded[stops - 1], padded[starts + 2 * _REACH] - x)
        gaps = np.where(np.isfinite(gaps), gaps, ordered[-1] - ordered[0] or np.abs(x))
        gaps = np.maximum(gaps, least_gap)
        if ordered[0] >= 0 or ordered[-1] <= 0:
            gaps = np.minimum(gaps, np.abs(x))
        lattice = Lattice.of(ordered)
        steps = lattice.steps(gaps / 2)
        # Its place within the step comes from its rank, so that no ties are made.
        moved = lattice.below(x, steps) + steps * ((starts + 1) * _GOLDEN % 1)
    result = column.copy()
    result[rare] = np.where(np.isfinite(moved), moved, x)
    return result


def stand_ins(column: Floats, ordered: Floats) -> Floats:
    """The column itself, or blurred if so few rows are rare that its mean would give them away.

    `ordered` holds the column's value in each real row, sorted and without NaN.
    """
    few = _few_rare_rows(ordered)
    if not len(few) or not np.isnan(_companion(ordered, few)):
        return column
    shared = np.unique(np.delete(ordered, few))
    # Among counts, a narrower step would hold one whole number only.
    moved = blurred(ordered, _REACH * np.diff(shared).min() if len(shared) > 1 else 0.0)
    rows = np.searchsorted(ordered, column).clip(max=len(ordered) - 1)
    return np.where(np.isnan(column), np.nan, moved[rows])


def dwarfing_rows(ordered: Floats, curve: Callable[[Floats], Floats] = np.asarray) -> Rows:
    """The few rare rows of a sorted column that lie far beyond all others, after the curve."""
    if (size := len(ordered)) < FEWEST_SHARING:
        return np.empty(0, np.intp)
    rows = _ends_and_middle(size)
    with np.errstate(all="ignore"):
        y = curve(ordered[rows])
        distances = np.abs(y[:-1] - y[-1])
    order = (-distances).argsort()[: 1 + min(_REACH, size // FEWEST_SHARING)]
    pairs = enumerate(pairwise(distances[order].tolist()), 1)
    if not (count := max((n for n, (far, near) in pairs if far / _DWARFS > near), default=0)):
        return rows[:0]
    rows = rows[order[:count]]
    return np.asarray(rows[~is_shared(ordered, ordered[rows])])


@lru_cache(maxsize=16)
def _ends_and_middle(size: int) -> Rows:
    ends = {*range(FEWEST_SHARING), *range(size - FEWEST_SHARING, size)}
    return np.array([*sorted(ends), size // 2])


def coarsened(ordered: Floats, rows: Rows) -> Floats:
    """These values of a sorted column, rounded to about a tenth of their way from its middle."""
    x = ordered[rows]
    with np.errstate(all="ignore"):
        lattice = Lattice.of(ordered)
        steps = lattice.steps(np.abs(x - ordered[len(ordered) // 2]) / _STEPS_TO_DWARFING)
        moved = lattice.below(x, steps) + steps / 2
    return np.where(np.isfinite(moved), moved, x)


def with_dwarfing_coarsened(column: Floats) -> Floats:
    ordered, result = np.sort(present(column)), column.copy()
    if len(rows := dwarfing_rows(ordered)):
        for real, moved in zip(ordered[rows], coarsened(ordered, rows), strict=True):
            result[column == real] = moved
    return result


def with_stand_ins(sample: Sample) -> Sample:
    """The very same sample, unless it needs `stand_ins`."""
    if (values := stand_ins(sample.values, sample.real)) is sample.values:
        return sample
    unrepeated = sample.unrepeated and with_stand_ins(sample.unrepeated)
    return replace(sample, values=values.clip(*sample.bounds), unrepeated=unrepeated)


def is_shared(ordered: Floats, values: ArrayLike) -> Mask:
    starts, stops = _tie_of(ordered, values)
    return stops - starts >= FEWEST_SHARING


class Lattice(NamedTuple):
    """Points a step apart from about `origin`, where a step is `size` times a power of two.

    Both can be read from the points, so they come from shared values or from five rows or more.
    """

    origin: float
    size: float
    has_shared: bool
    """Whether any value of the column is shared."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, ordered: Floats) -> "Lattice":
        shared = ordered[:-_REACH][_starts_a_tie(ordered)]
        has_shared = len(shared) > 0
        if has_shared and shared[0] < shared[-1]:
            return cls(shared[0], (shared[-1] / 2 - shared[0] / 2) * _STRETCH, has_shared)
        rare = ordered[ordered != shared[0]] if has_shared else ordered
        if len(rare) < FEWEST_SHARING:
            origin = shared[0] if has_shared else 0.0
            return cls(origin, (abs(origin) or 1) * _STRETCH, has_shared)
        outer = len(rare) // 4 if len(rare) >= _FEWEST_TRIMMED else 0
        mean, std = mean_and_std(rare[outer : len(rare) - outer], is_sorted=True)
        return cls(mean, std * _STRETCH, has_shared)

    def steps(self, gaps: Floats) -> Floats:
        """The widest step that fits in each gap."""
        powers = np.floor(np.log2(np.minimum(gaps, _LARGEST)) - np.log2(self.size))
        powers = np.minimum(np.maximum(powers, -3000.0), 3000.0)
        return np.asarray(np.ldexp(self.size, powers.astype(int)))

    def below(self, x: Floats, steps: Floats) -> Floats:
        phases = np.fmod(self.origin, steps) / steps + _GOLDEN
        return np.asarray((np.floor(x / steps - phases) + phases) * steps)


def _distinct(values: Floats) -> Rows:
    """The first place of each value but NaN, in the order of the values."""
    order = values.argsort(kind="stable")
    ordered = values[order]
    is_first = ~np.isnan(ordered)
    is_first[1:] &= ordered[1:] != ordered[:-1]
    return order[is_first]


def _few_rare_rows(ordered: Floats) -> Rows:
    """The rows with rare values if they are under five in all, and otherwise none."""
    if not 0 < len(ordered) <= FEWEST_SHARING * np.count_nonzero(_starts_a_tie(ordered)) + _REACH:
        return np.empty(0, np.intp)
    counts = ties(ordered)[1]
    rows = (counts < FEWEST_SHARING).repeat(counts).nonzero()[0]
    return rows if len(rows) < FEWEST_SHARING else rows[:0]


def _companion(ordered: Floats, few: Rows) -> float:
    """An uncommon shared value beside a few rare ones, to be hidden with them; NaN if none is.

    This is complementary suppression: the column's sum less its known values then leaves more
    than five rows.
    """
    values = ordered[np.r_[few - 1, few + 1].clip(0, len(ordered) - 1)]
    starts, stops = _tie_of(ordered, values)
    fits = (starts > 0) & (stops < len(ordered)) & (stops - starts >= FEWEST_SHARING)
    counts = np.where(fits, stops - starts, np.inf)
    return float(values[counts.argmin()]) if counts.min() <= _MOST_HIDDEN else np.nan


def _beside_lone_steps(ordered: Floats) -> Floats:
    """Shared values to hide: with both 41 and 43 known, a count between them gives a rare 42."""
    if np.count_nonzero(_starts_a_tie(ordered)) < 2:
        return np.empty(0)
    distinct, counts = ties(ordered)
    is_common = counts >= FEWEST_SHARING
    before = (is_common[:-2] & ~is_common[1:-1] & is_common[2:]).nonzero()[0]
    if not len(before):
        return np.empty(0)
    with np.errstate(over="ignore"):
        step = (distinct[1:] - distinct[:-1]).min()
        before = before[distinct[before + 2] - distinct[before] < 2.5 * step]
    sizes = counts.astype(float)
    sizes[0] = sizes[-1] = np.inf  # An end may be a bound.
    lighter = before + 2 * (sizes[before + 2] < sizes[before])
    return np.asarray(distinct[lighter[sizes[lighter] <= _MOST_HIDDEN]])


def _starts_a_tie(ordered: Floats) -> Mask:
    """For all rows but the last four, whether the next four have the same value."""
    return np.asarray(ordered[_REACH:] == ordered[:-_REACH])


def _tie_of(ordered: Floats, values: ArrayLike) -> tuple[Rows, Rows]:
    values = np.asarray(values)
    return ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
