"""Normal scores of the ranks: always normal in sample, ties apart, but it has no formula."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gaussianize.plumbing.errors import InputError
from gaussianize.samples import Floats, in_order, obstacle, tied_ends, ties
from gaussianize.transforms.base import Estimate, Transform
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
            raise InputError("values and scores must be increasing lists of one length.")

    def __eq__(self, other: object) -> bool:
        return self is other

    def forward(self, x: Floats) -> Floats:
        low_width, high_width = self._tail_widths()
        below = np.log1p(np.maximum(self.values[0] - x, 0) / low_width)
        above = np.log1p(np.maximum(x - self.values[-1], 0) / high_width)
        return np.asarray(np.interp(x, self.values, self.scores) - below + above)

    def inverse(self, y: Floats) -> Floats:
        low_width, high_width = self._tail_widths()
        below = low_width * np.expm1(np.maximum(self.scores[0] - y, 0))
        above = high_width * np.expm1(np.maximum(y - self.scores[-1], 0))
        return np.asarray(np.interp(y, self.scores, self.values) - below + above)

    def log_slope(self, x: Floats) -> Floats:
        low_width, high_width = self._tail_widths()
        piece = np.searchsorted(self.values, x, side="right").clip(1, len(self.values) - 1) - 1
        runs = (np.diff(self.values) / np.diff(self.scores))[piece] + 0 * x
        runs = np.where(x < self.values[0], low_width + self.values[0] - x, runs)
        runs = np.where(x > self.values[-1], high_width + x - self.values[-1], runs)
        return np.asarray(-np.log(runs))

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
    """The normal quantile of (mid-rank - 0.5) / n, interpolated between the fitted values.

    Beyond them it goes on as a logarithm. A tie at an end of the data is a bound, which the inverse
    does not pass.

    Parameters
    ----------
    standardize : bool, default=False
        Give the fitted data mean 0 and standard deviation 1.
    out_of_range : {"raise", "clip", "nan"}, default="raise"
        What to do with a value outside the domain, or an inverse beyond `reachable_`.

    Attributes
    ----------
    fits_ : list of ColumnFit
        One for each column.

    Examples
    --------
    >>> tips = Rank().fit([[0], [0], [1], [2], [3], [4], [5], [9]])
    >>> tips.inverse_transform([[-1.96], [0]]).ravel().round(2).tolist()
    [0.0, 2.5]
    """

    name = "rank"
    curve_type = RankCurve
    flexible = True

    def __init__(self, *, standardize: bool = False, out_of_range: OutOfRange = "raise") -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)

    def _fit_column(self, values: Floats) -> ColumnFit:
        ordered = in_order(values)
        return replace(super()._fit_column(ordered), note=obstacle(ordered))

    def _estimate(self, values: Floats) -> Estimate:
        ordered = in_order(values)
        return super()._estimate(ordered)._replace(bounds=tied_ends(ordered, 2))

    def fit_curve(self, values: Floats) -> Curve:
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
