"""gaussianize's transforms, made safe for features: zeros, constant dimensions and signs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fewshot.data.features import Features
from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.progress import track
from gaussianize.samples import Floats, thinned
from gaussianize.scores import wasserstein_to_normal
from gaussianize.transforms import TABLE_1_TRANSFORMS, TRANSFORMS
from gaussianize.transforms.curve import Domain
from gaussianize.transforms.fixed import FixedFormula

Matrix = NDArray[np.float32]
_SHIFT_SHARE = 0.01
_FLOATS_AT_ONCE = 2**21
# A dimension that barely varies on the base can put a novel value any distance away.
_FARTHEST_Z = 1e4


class DoesNotApplyError(Exception):
    """The row stays in the table, with this reason and no accuracy."""


@dataclass(frozen=True)
class FeatureTransform:
    name: str
    function: Callable[[Floats], Floats] | None
    note: str = ""

    def __call__(self, features: Matrix) -> Matrix:
        if self.function is None:
            return features
        result = np.empty_like(features)
        rows = max(_FLOATS_AT_ONCE // features.shape[1], 1)
        for start in range(0, len(features), rows):
            result[start : start + rows] = self.function(
                features[start : start + rows].astype(float)
            )
        return result


def fit_feature_transform(name: str, base: Features | None, lowest: float) -> FeatureTransform:
    """Only `base` is fitted to. `lowest`, over all the splits, just decides what can apply."""
    if name == "none":
        return FeatureTransform(name, None)
    transform = TRANSFORMS[name](out_of_range="clip")
    shift = 0.0
    if transform.domain is Domain.POSITIVE:
        if lowest < 0:
            raise DoesNotApplyError(f"{name} needs x > 0, and these features have negative values.")
        shift = _SHIFT_SHARE * float(base.features.mean(dtype=float)) if base else 0.0
        if lowest + shift <= 0:
            raise DoesNotApplyError(
                f"{name} needs x > 0, and these features have zeros. --base would give a shift."
            )

    if isinstance(transform, FixedFormula):
        forward = transform.curve.forward
        if lowest >= 0:
            return FeatureTransform(name, lambda x: forward(x + shift))
        note = f"These features have negative values, so {name} acts as sign(x) f(|x|)."
        return FeatureTransform(name, lambda x: np.sign(x) * forward(np.abs(x)), note)

    if base is None:
        raise DoesNotApplyError(f"{name} is fitted on base features, and there are none.")
    transform.standardize = True
    fits = []
    for column in track(base.features.T, f"Fitting {name}", base.features.shape[1]):
        values = column.astype(float) + shift
        fits.append(transform._fit_column(values) if np.ptp(values) else None)

    def standardised(x: Floats) -> Floats:
        z = np.zeros(x.shape[::-1])
        for dimension, fit in enumerate(fits):
            if fit:
                z[dimension] = fit.forward(x[:, dimension] + shift)
        return z.T.clip(-_FARTHEST_Z, _FARTHEST_Z)

    return FeatureTransform(name, standardised)


def most_normal(base: Features, fitted: Callable[[str], FeatureTransform]) -> tuple[str, float]:
    """Of Table 1's five, the lowest scaled distance on the base, over the dimensions that vary."""
    # Every transform keeps order, so the dimensions are sorted once, and long ones thinned.
    sorted_columns = (np.sort(column).astype(float) for column in base.features.T)
    ordered = np.stack([thinned(each, 10_000) for each in sorted_columns], 1).astype(np.float32)
    varying = ordered[0] < ordered[-1]
    if not varying.any():
        raise InputError(
            f"Every dimension of {base.name} is constant.", "Extract the features again."
        )
    distances = {}
    for name in TABLE_1_TRANSFORMS:
        try:
            columns = fitted(name)(ordered).T[varying]
        except DoesNotApplyError:
            continue
        distances[name] = _mean_distance(columns)
    winner = min(distances, key=distances.__getitem__)
    return winner, distances[winner]


def normality(features: Matrix, codes: NDArray[np.int64]) -> tuple[float, float]:
    """The mean scaled distance of the dimensions: as they are, and standardised in each class."""
    classes = pd.DataFrame(features, dtype=float).groupby(codes)
    spread = classes.transform("std")
    within = (features - classes.transform("mean")) / spread.where(spread > 0)
    return _mean_distance(features.T), _mean_distance(within.to_numpy().T)


def _mean_distance(columns: NDArray[Any]) -> float:
    """Over those that vary."""
    filled = columns[~np.isnan(columns).all(1)]
    return float(pd.Series([wasserstein_to_normal(z, scaled=True) for z in filled]).mean())
