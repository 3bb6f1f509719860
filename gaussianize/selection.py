"""Choosing a transform for each column, by how normal it makes values that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from gaussianize.plumbing.errors import InputError, Remedy
from gaussianize.samples import FEWEST_JUDGED, Floats, obstacle, thinned, tied_ends
from gaussianize.scores import normal_noise, wasserstein_to_normal
from gaussianize.transforms import Candidates, candidates_of, complexity
from gaussianize.transforms.base import (
    FLATTENS,
    ColumnWise,
    NotApplicableError,
    Transform,
    fit_column,
    is_reversible,
    require_domain,
)
from gaussianize.transforms.curve import ColumnFit
from gaussianize.transforms.fixed import Identity
from gaussianize.transforms.policy import OutOfRange

_FOLDS = 5
# Longer columns are judged on this many evenly spaced quantiles. Finer differences cannot be seen.
_MOST_JUDGED = 10_000
# One normal sample in a thousand is this many times the 95th percentile from normal.
_CLEARLY_NOT_NORMAL = 1.45
_NEAR_BEST = 1.1
# Fewer values than this can be tied at an end of a smooth column by rounding alone.
_PILE_UP = 5
# How many times as far from the median as the data a fit may put a tail.
_OVERSHOOT = 2.6


@dataclass(frozen=True)
class Choice:
    """`fit` is what gets applied. It is None where no candidate applies."""

    winner: str | None
    fit: ColumnFit | None
    held_out: dict[str, float]
    reasons: dict[str, str]
    """Why a candidate could not apply, or was passed over."""


def choose(ordered: Floats, candidates: Mapping[str, Transform], seed: int) -> Choice:
    """The simplest candidate within noise of the best, for a sorted column without gaps.

    One that cannot give the column's tails back is passed over, unless none can.
    """
    if len(ordered) < FEWEST_JUDGED or ordered[0] == ordered[-1]:
        fit = replace(fit_column(Identity(), ordered), note=obstacle(ordered))
        return Choice(Identity.name if len(ordered) else None, fit, {}, {})

    sample = thinned(ordered, _MOST_JUDGED)
    folds = np.random.default_rng(seed).permutation(len(sample)) % _FOLDS
    held_out, reasons = {}, {}
    for name, candidate in candidates.items():
        try:
            require_domain(candidate.name, candidate.domain, ordered)
            held_out[name] = _held_out_distance(candidate, sample, folds)
        except NotApplicableError as error:
            reasons[name] = error.reason

    remaining, last_resort = dict(held_out), None
    while remaining:
        name = _simplest_good(remaining, candidates, normal_noise(len(sample)))
        del remaining[name]
        try:
            fit = _bounded(fit_column(candidates[name], ordered, unit_free=True), ordered)
        except NotApplicableError as error:
            reasons[name] = error.reason
            continue
        fault = _tail_fault(fit, ordered)
        notes = [obstacle(ordered), fit.note, fault and f"{name} {fault}"]
        fit = replace(fit, note="; ".join(filter(None, notes)))
        choice = Choice(name, fit, held_out, reasons)
        if not fault:
            return choice
        reasons[name], last_resort = fault, last_resort or choice
    return last_resort or Choice(None, None, held_out, reasons)


def _held_out_distance(transform: Transform, sample: Floats, folds: NDArray[np.int64]) -> float:
    predicted = np.empty_like(sample)
    for fold in range(_FOLDS):
        unseen = folds == fold
        fit = fit_column(transform, sample[~unseen], unit_free=True)
        if not is_reversible(fit):
            raise NotApplicableError.of(transform.name, FLATTENS)
        predicted[unseen] = fit.forward(sample[unseen])
    if not np.isfinite(predicted).all():
        raise NotApplicableError.of(transform.name, "overflows on held-out values")
    return wasserstein_to_normal(predicted, scaled=True)


def _simplest_good(
    distances: Mapping[str, float], candidates: Mapping[str, Transform], noise: float
) -> str:
    plain = [name for name in distances if not candidates[name].flexible]
    enough = any(distances[name] <= _CLEARLY_NOT_NORMAL * noise for name in plain)
    pool = plain if enough else list(distances)
    threshold = max(noise, _NEAR_BEST * min(distances[name] for name in pool))
    good = [name for name in pool if distances[name] <= threshold]
    return min(good, key=lambda name: (complexity(candidates[name]), distances[name]))


def _bounded(fit: ColumnFit, ordered: Floats) -> ColumnFit:
    """An end at which values pile up is a bound. So is a zero that only the fit's tail passes."""
    low, high = tied_ends(ordered, _PILE_UP)
    low, high = max(low, fit.bounds[0]), min(high, fit.bounds[1])
    outermost = -special.ndtri(0.5 / len(ordered))
    at_zero = fit.reach[0] if fit.curve.domain.floor == 0 else fit.forward([0.0]).item()
    if ordered[0] >= 0 and at_zero >= -outermost:
        low = max(low, 0.0)
    if ordered[-1] <= 0 and at_zero <= outermost:
        high = min(high, 0.0)
    return replace(fit, bounds=(low, high))


def _tail_fault(fit: ColumnFit, ordered: Floats) -> str:
    """How the inverse fails the tails that a sample of this size has; empty if it does not.

    It is checked at the 1st, 2nd, 4th, 8th ... value from each end. Extremes of a heavy tail vary
    by large factors, so the further out they lie, the more the fit may differ from them.
    """
    size, median = len(ordered), ordered[len(ordered) // 2]
    for side, inwards in ((1, ordered[::-1]), (-1, ordered)):
        beyond = int(np.count_nonzero(side * inwards > side * median))
        depths = 2 ** np.arange(max(beyond // 2, 1).bit_length())
        shares = (depths - 0.5) / size
        z = -side * special.ndtri(shares)
        # A fit that stays inside the next value out only bridges a gap in the data.
        fitted, seen = fit.inverse(z), inwards[np.maximum(depths - 2, 0)]
        if not np.isfinite(fitted).all():
            limit = fit.reach[side > 0]
            return f"cannot reach past z = {limit:.3g}, and {size:,} values go to {z[0]:.3g}"
        if not beyond:
            continue
        with np.errstate(over="ignore"):
            distances, typical = np.abs(seen - median), abs(inwards[beyond // 2] - median)
            allowed = np.maximum(_OVERSHOOT, np.sqrt(distances / typical))
            excess = side * (fitted - median) / distances / allowed
        if excess[worst := excess.argmax()] > 1:
            return (
                f"overshoots the tail: it gives {fitted[worst]:.4g} at z = {z[worst]:.3g}, where "
                f"the data has {inwards[depths[worst] - 1]:.4g}"
            )
    return ""


class Gaussianizer(ColumnWise):
    """Picks a transform for each column, and applies it.

    Candidates are scored by the scaled Wasserstein distance of held-out folds. The simplest one
    within noise of the best is taken, provided that its inverse gives the column's tails back. The
    choice depends on neither the unit nor the row order.

    Parameters
    ----------
    transforms : list of str or Transform, optional
        The candidates, such as `["log", Tukey(0.25)]`; all the built-in ones by default. An
        object's own `standardize` and `out_of_range` are not used.
    robust : bool, default=False
        Fit Box-Cox and Yeo-Johnson to the bulk of the column.
    standardize : bool, default=True
        Give the fitted data mean 0 and standard deviation 1. Without it, Box-Cox is of x over its
        geometric mean, and Yeo-Johnson and Log-Tukey are of x over its median size. So the values
        are in another unit than those of `BoxCox(standardize=False)`; `formulas_` shows which.
    out_of_range : {"raise", "clip", "nan"}, default="raise"
        What to do with a value outside the domain, or an inverse beyond `reachable_`.
    seed : int, default=0
        Decides the folds.

    Attributes
    ----------
    fits_ : list of ColumnFit
        One for each column. `formulas_`, `reachable_` and `notes_` list their parts.
    chosen_ : list of str
        The name of each column's transform.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=(300, 1))
    >>> model = Gaussianizer().fit(np.hstack([z, np.exp(z)]))
    >>> model.chosen_
    ['none', 'log']
    >>> model.fits_[1].inverse([-1.96, 1.96]).round(1).tolist()
    [0.1, 7.1]
    """

    name = "gaussianizer"

    def __init__(
        self,
        transforms: Candidates | None = None,
        *,
        robust: bool = False,
        standardize: bool = True,
        out_of_range: OutOfRange = "raise",
        seed: int = 0,
    ) -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)
        self.transforms = transforms
        self.robust = robust
        self.seed = seed

    @property
    def chosen_(self) -> list[str]:
        """The name of each column's transform."""
        return [fit.transform for fit in self.fits_]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Choose and fit a transform for each column of X. `y` is ignored."""
        self._candidates = candidates_of(self.transforms, robust=self.robust)
        return super().fit(X, y)

    def _fit_column(self, values: Floats) -> ColumnFit:
        choice = choose(np.sort(values), self._candidates, self.seed)
        if choice.fit is None:
            reasons = "; ".join(f"{name} {reason}" for name, reason in choice.reasons.items())
            raise InputError(
                f"no candidate applies ({reasons}).", Remedy("Give more {transforms}.")
            )
        return choice.fit if self.standardize else replace(choice.fit, mean=0.0, std=1.0)
