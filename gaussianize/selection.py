"""Choosing a transform for each column, by how normal it makes values that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gaussianize.errors import InputError, counted
from gaussianize.obstacles import FEWEST_JUDGED, hopeless
from gaussianize.samples import Floats, thinned
from gaussianize.scores import normal_noise, wasserstein_to_normal
from gaussianize.transforms import TRANSFORMS, named_transforms
from gaussianize.transforms.base import FLATTENS, ColumnWise, Transform
from gaussianize.transforms.curve import ColumnFit
from gaussianize.transforms.fixed import Identity
from gaussianize.transforms.policy import OutOfRange

_FOLDS = 5
# Longer columns are judged on this many evenly spaced quantiles. Finer differences cannot be seen.
_MOST_JUDGED = 10_000
# One normal sample in a thousand is this many times the 95th percentile from normal.
_BEYOND_DOUBT = 1.45
_NEAR_BEST = 1.1


@dataclass(frozen=True)
class Choice:
    """`transform` is None where no candidate applies; `reasons` says why each one did not."""

    transform: Transform | None
    held_out: dict[str, float]
    reasons: dict[str, str]
    caution: str


def choose(ordered: Floats, candidates: Sequence[Transform], seed: int) -> Choice:
    """The simplest candidate within noise of the best, for a sorted column without gaps."""
    caution = hopeless(ordered)
    if len(ordered) < FEWEST_JUDGED or ordered[0] == ordered[-1]:
        return Choice(Identity(standardize=True), {}, {}, caution)

    sample = thinned(ordered, _MOST_JUDGED)
    folds = np.random.default_rng(seed).permutation(len(sample)) % _FOLDS
    held_out, reasons = {}, {}
    for candidate in candidates:
        try:
            require_domain(candidate, ordered)
            held_out[candidate.name] = _held_out_distance(candidate, sample, folds)
        except InputError as error:
            reasons[candidate.name] = str(error)

    noise = normal_noise(len(sample))
    pool = [each for each in candidates if each.name in held_out]
    plain = [each for each in pool if not each.flexible]
    if any(held_out[each.name] <= _BEYOND_DOUBT * noise for each in plain):
        pool = plain
    best = min((held_out[each.name] for each in pool), default=np.nan)
    good = [each for each in pool if held_out[each.name] <= max(noise, _NEAR_BEST * best)]
    simplest = min(good, key=lambda each: list(TRANSFORMS).index(each.name), default=None)
    return Choice(simplest, held_out, reasons, caution)


def require_domain(transform: Transform, ordered: Floats) -> None:
    if outside := int(transform.domain.excludes(ordered).sum()):
        raise InputError(
            f"needs {transform.domain.value}, which fails for {counted(outside, 'value')}"
        )


def fit_in_own_unit(transform: Transform, values: Floats) -> ColumnFit:
    """A fit that is the same in any unit: where that matters, x is first divided by a scale."""
    if not transform.depends_on_unit or not values.any():
        return transform._fit_standardized(values)
    unit = float(np.median(np.abs(values[values != 0])))
    fit = transform._fit_standardized(values / unit)
    return replace(fit, unit=unit, lowest=float(values.min()), highest=float(values.max()))


def _held_out_distance(transform: Transform, sample: Floats, folds: NDArray[np.int64]) -> float:
    predicted = np.empty_like(sample)
    for fold in range(_FOLDS):
        unseen = folds == fold
        fit = fit_in_own_unit(transform, sample[~unseen])
        if not fit.reversible():
            raise InputError(FLATTENS)
        predicted[unseen] = fit.forward(sample[unseen])
    if not np.isfinite(predicted).all():
        raise InputError("overflows on held-out values")
    return wasserstein_to_normal(predicted, scaled=True)


class Gaussianizer(ColumnWise):
    """Picks a transform for each column, and applies it.

    Candidates are scored by the scaled Wasserstein distance of held-out folds, and the simplest
    one within noise of the best is taken. The choice depends on neither the unit nor the row order.

    Parameters
    ----------
    transforms
        Names of the candidates; all by default.
    robust
        Fit Box-Cox and Yeo-Johnson to the bulk of the column.
    standardize, out_of_range
        As for every transform.
    seed
        Decides the folds.
    """

    name = "gaussianizer"

    def __init__(
        self,
        transforms: Sequence[str] | None = None,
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
        return [fit.transform for fit in self._fits]

    def _fit_column(self, values: Floats) -> ColumnFit:
        ordered = np.sort(values)
        choice = choose(ordered, named_transforms(self.transforms, robust=self.robust), self.seed)
        if choice.transform is None:
            reasons = "; ".join(f"{name} {reason}" for name, reason in choice.reasons.items())
            raise InputError(f"no candidate applies ({reasons})")
        fit = replace(fit_in_own_unit(choice.transform, ordered), note=choice.caution)
        return fit if self.standardize else replace(fit, mean=0.0, std=1.0)
