"""Statistics of one column: moments, ties, and the reasons it cannot be made normal."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gaussianize._user_io.errors import positional

if TYPE_CHECKING:
    from gaussianize.stats.design import ModelBasis
    from gaussianize.stats.series import Series

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Signs = NDArray[np.int8]
Item = TypeVar("Item")

UNBOUNDED = (-np.inf, np.inf)
NO_TRANSFORM_CAN = "no transform can make it normal"
FEWEST_JUDGED = 5
_FEW_DISTINCT = 10
_LARGE_ATOM = 0.2
_GROUPS = 256
# Past this length, a column's arithmetic outweighs the overhead of taking it alone.
_LONGEST_SHORT = 2_000
# A basis of this many effects is quicker as a plain matrix.
_MOST_WRITTEN_OUT = 20
_FIRST_BLOCK_COLUMNS, _BLOCK_COLUMNS, _BLOCK_VALUES = 50, 250, 100_000


def mean_and_std(values: Floats, *, is_sorted: bool = False) -> tuple[float, float]:
    """The mean and standard deviation (ddof 0), safe where squares overflow or underflow."""
    low, high = (values[0], values[-1]) if is_sorted else (values.min(), values.max())
    if low == high:
        return float(low), 0.0
    # A power of two divides without rounding.
    scale = math.ldexp(1.0, math.frexp(max(-low, high))[1] - 1)
    scaled = values / scale
    mean = float(scaled.sum()) / len(values)
    scaled -= mean
    return mean * scale, math.sqrt(scaled @ scaled / len(values)) * scale


def in_order(values: Floats) -> Floats:
    """The sorted values. Increasing maps keep a column sorted, so a check often saves the sort."""
    return values if (values[1:] >= values[:-1]).all() else np.sort(values)


def ties(ordered: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The distinct values of a sorted sample, and how often each occurs."""
    is_edge = np.empty(len(ordered) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    is_edge[1:-1] = ordered[1:] != ordered[:-1]
    edges = is_edge.nonzero()[0]
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def thinned(ordered: Floats, most: int) -> Floats:
    """At most `most` evenly spaced values of a sorted sample, both extremes among them."""
    if len(ordered) <= most:
        return ordered
    return ordered[_evenly_spaced(len(ordered), most)]


@lru_cache(maxsize=16)
def _evenly_spaced(size: int, count: int) -> NDArray[np.intp]:
    return np.linspace(0, size - 1, count).round().astype(np.intp)


def summary(ordered: Floats) -> tuple[Floats, Floats]:
    """Weighted points that stand for a sorted sample in any smooth sum, however long it is.

    Each run of neighbours becomes two points with its mean and variance. The runs shrink to single
    values towards both ends, where tails are decided.
    """
    size = len(ordered)
    if size <= 2 * _GROUPS:
        return ordered, np.full(size, 1 / size)
    starts, counts = _runs(size)
    means = np.add.reduceat(ordered, starts) / counts
    stds = np.sqrt(np.add.reduceat((ordered - np.repeat(means, counts)) ** 2, starts) / counts)
    return np.append(means - stds, means + stds), np.tile(counts / (2 * size), 2)


@lru_cache(maxsize=16)
def _runs(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    shares = 1 / (1 + np.exp(-np.linspace(-1, 1, _GROUPS) * np.log(size)))
    starts = np.unique(np.append(0, (shares * size).astype(np.intp)))
    return starts, np.diff(starts, append=size)


def padded(rows: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], Mask]:
    """The rows as a matrix, each padded with its last value, and a mask of the real entries."""
    lengths = np.array([len(row) for row in rows])[:, None]
    places, joined = np.arange(lengths.max()), np.concatenate(rows)
    if lengths.min() < len(places):
        joined = joined[lengths.cumsum(0) - lengths + np.minimum(places, lengths - 1)]
    return joined.reshape(len(rows), -1), places < lengths


def present(values: Floats) -> Floats:
    """The values that are not missing."""
    missing = np.isnan(values)
    return values[~missing] if missing.any() else values


def obstacle(ordered: Floats) -> str:
    """Why no increasing map can make this sorted column normal; empty if one might."""
    if not len(ordered):
        return "no values to fit"
    if ordered[0] == ordered[-1]:
        return f"constant, so {NO_TRANSFORM_CAN}"
    if len(ordered) < FEWEST_JUDGED:
        return f"only {len(ordered)} values, too few to judge"
    distinct, counts = ties(ordered)
    faults = []
    if has_few_values(len(distinct), len(ordered)):
        faults.append(f"only {len(distinct)} distinct values")
    if counts.max() >= max(_LARGE_ATOM * len(ordered), FEWEST_JUDGED):
        percent, atom = 100 * counts.max() // len(ordered), distinct[counts.argmax()]
        faults.append(f"{percent}% of the values are tied at {positional(atom, 6)}")
    return f"{' and '.join(faults)}, so {NO_TRANSFORM_CAN}" if faults else ""


def has_few_values(distinct: int, size: int) -> bool:
    return distinct <= max(min(_FEW_DISTINCT, size // 2), 1)


def tied_ends(ordered: Floats, fewest: int) -> tuple[float, float]:
    """Each end of a sorted sample at which `fewest` values are tied, or else infinity."""
    if len(ordered) <= fewest or ordered[0] == ordered[-1]:
        return -np.inf, np.inf
    low = float(ordered[0]) if ordered[fewest - 1] == ordered[0] else -np.inf
    high = float(ordered[-1]) if ordered[-fewest] == ordered[-1] else np.inf
    return low, high


@dataclass(frozen=True, eq=False)
class Sample:
    """A column's non-missing values, and what else is known of each of its rows."""

    values: Floats
    weights: Floats | None = None
    """Above zero, and with a mean of 1."""
    censoring: Signs | None = None
    """-1 where the true value lies below the one given, 1 where above, and otherwise 0."""
    basis: "ModelBasis | None" = None
    """It spans the means of a linear model, and has these weights."""
    bounds: tuple[float, float] = UNBOUNDED
    series: "Series | None" = None
    """With it, the aim is a steady spread over time, and not a normal shape."""
    unrepeated: "Sample | None" = None
    """The rows themselves, if whole weights have repeated a rare value until it looks shared."""

    @property
    def is_plain(self) -> bool:
        return self.weights is None and self.series is None and not self.needs_likelihood

    @property
    def needs_likelihood(self) -> bool:
        """Whether it has censoring or covariates, and so must be judged by likelihood."""
        return self.censoring is not None or self.basis is not None

    @property
    def is_short(self) -> bool:
        """Whether scoring it in a batch with other columns saves time."""
        return len(self.values) <= _LONGEST_SHORT and not (self.needs_likelihood or self.series)

    @cached_property
    def weighting(self) -> Floats:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @cached_property
    def exact(self) -> Mask:
        return np.ones(len(self.values), bool) if self.censoring is None else self.censoring == 0

    @cached_property
    def weighted_basis(self) -> Any:
        """The basis, orthonormal under the weights. Without a model it is the intercept alone."""
        if self.basis is None:
            return np.full((len(self.values), 1), len(self.values) ** -0.5)
        return self.basis.matrix if self.basis.rank <= _MOST_WRITTEN_OUT else self.basis

    @cached_property
    def ordered(self) -> Floats:
        return self.unweighted(self.values)

    @cached_property
    def real(self) -> Floats:
        """The sorted values, one for each real row whatever its weight."""
        if self.unrepeated:
            return self.unrepeated.real
        return self.ordered if self.weights is None else np.sort(self.values)

    def unweighted(self, values: Floats) -> Floats:
        """Sort per-row values. With weights, give as many quantiles as the effective size."""
        if self.weights is None:
            return in_order(present(values))
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        weights = self.weights[order]
        size = round(weights.sum() ** 2 / (weights @ weights))
        levels = (np.arange(size) + 0.5) / size * weights.sum()
        return np.asarray(values[order][np.searchsorted(weights.cumsum(), levels)])

    @property
    def note(self) -> str:
        if self.censoring is None:
            return ""
        count = np.count_nonzero(self.censoring)
        return f"{count:,} of {len(self.values):,} values are censored, and fitted by likelihood"


def in_blocks(items: Iterable[Item], sample_of: Callable[[Item], Sample]) -> Iterator[list[Item]]:
    """Group columns into blocks that fit in memory. The first is short, for a quick timing."""
    block, largest, most = [], 0, _FIRST_BLOCK_COLUMNS
    for item in items:
        block.append(item)
        sample = sample_of(item)
        largest = max(largest, len(sample.values) if sample.basis is None else sample.basis.entries)
        if len(block) == most or largest * len(block) >= _BLOCK_VALUES:
            yield block
            block, largest, most = [], 0, _BLOCK_COLUMNS
    if block:
        yield block
