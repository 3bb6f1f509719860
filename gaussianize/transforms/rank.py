"""Normal scores of the ranks: always normal in sample, ties apart, but it has no formula."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gaussianize.errors import InputError
from gaussianize.obstacles import hopeless
from gaussianize.samples import Floats, in_order, ties
from gaussianize.transforms.base import Transform
from gaussianize.transforms.curve import ColumnFit, Curve
from gaussianize.transforms.policy import OutOfRange

_MOST_KNOTS = 10_000


@dataclass(frozen=True, eq=False)
class RankCurve(Curve):
    """Straight between the knots, and logarithmic beyond them."""

    values: Floats
    scores: Floats

    def __post_init__(self) -> None:
        knots = [np.asarray(self.values), np.asarray(self.scores)]
        paired = knots[0].ndim == 1 and knots[0].shape == knots[1].shape and len(knots[0]) > 1
        if not paired or any((each[1:] <= each[:-1]).any() for each in knots):
            raise InputError("values and scores must be increasing lists of one length")

    def __eq__(self, other: object) -> bool:
        return self is other

    def forward(self, x: Floats) -> Floats:
        low_width, high_width = self._tail_widths()
        below = np.log1p(np.maximum(self.values[0] - x, 0) / low_width)
        above = np.log1p(np.maximum(x - self.values[-1], 0) / high_width)
        return np.asarray(np.interp(x, self.values, self.scores) - below + above)

    def backward(self, y: Floats) -> Floats:
        low_width, high_width = self._tail_widths()
        below = low_width * np.expm1(np.maximum(self.scores[0] - y, 0))
        above = high_width * np.expm1(np.maximum(y - self.scores[-1], 0))
        return np.asarray(np.interp(y, self.scores, self.values) - below + above)

    def _tail_widths(self) -> tuple[float, float]:
        """How much x the outermost unit of score covers, at each end."""
        low = min(int(np.searchsorted(self.scores, self.scores[0] + 1)), len(self.scores) - 1)
        high = max(int(np.searchsorted(self.scores, self.scores[-1] - 1)) - 1, 0)
        return (
            (self.values[low] - self.values[0]) / (self.scores[low] - self.scores[0]),
            (self.values[-1] - self.values[high]) / (self.scores[-1] - self.scores[high]),
        )

    def formula(self, x: str) -> str:
        return f"normal_score(rank({x}))"


class Rank(Transform):
    """The normal quantile of (mid-rank - 0.5) / n, interpolated between the fitted values."""

    name = "rank"
    curve_type = RankCurve
    flexible = True

    def __init__(self, *, standardize: bool = False, out_of_range: OutOfRange = "raise") -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)

    def _fit_column(self, values: Floats) -> ColumnFit:
        ordered = in_order(values)
        return replace(super()._fit_column(ordered), note=hopeless(ordered))

    def _fit_curve(self, values: Floats) -> Curve:
        distinct, counts = ties(in_order(values))
        levels = (np.cumsum(counts) - counts / 2) / len(values)
        if len(distinct) > _MOST_KNOTS:
            # Evenly spaced in score, with the neighbour on each side, so tails and ties are kept.
            spaced = np.linspace(
                special.ndtri(levels[0]), special.ndtri(levels[-1]), _MOST_KNOTS // 2
            )
            after = np.searchsorted(levels, special.ndtr(spaced)).clip(1, len(levels) - 1)
            kept = np.union1d(after - 1, after)
            distinct, levels = distinct[kept], levels[kept]
        return RankCurve(distinct, special.ndtri(levels))
