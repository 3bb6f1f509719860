"""The scikit-learn side of every transform: validation, and the loop over columns."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gaussianize.errors import DataWarning, InputError, unknown_name
from gaussianize.progress import track
from gaussianize.samples import Floats, mean_and_std, present
from gaussianize.transforms.curve import ColumnFit, Curve, Domain, IdentityCurve
from gaussianize.transforms.policy import OutOfRange, Policy

_ACCEPTED = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
FLATTENS = "flattens its most extreme values so far that they cannot be restored"


class ColumnWise(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Maps each column by its own increasing curve, in float64. NaN passes through.

    Parameters
    ----------
    standardize
        Give the fitted data mean 0 and standard deviation 1.
    out_of_range
        What to do with a value outside the domain, or an inverse beyond `reachable_`: "raise",
        "clip" or "nan". The last two warn with a count.
    """

    name: ClassVar[str]

    def __init__(self, *, standardize: bool = True, out_of_range: OutOfRange = "raise") -> None:
        self.standardize = standardize
        self.out_of_range = out_of_range

    @property
    def domain(self) -> Domain:
        return Domain.ANY

    @abstractmethod
    def _fit_column(self, values: Floats) -> ColumnFit:
        """Fit to values that are all present and within the domain."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        fits = []
        columns = self._columns(X, validate_data(self, X, **_ACCEPTED))
        for values, policy in track(columns, "Fitting columns", self.n_features_in_):
            outside = policy.check_domain(values, self.name, self.domain)
            try:
                fit = self._fit_column(present(values[~outside] if outside.any() else values))
            except InputError as error:
                raise InputError(f"Column {policy.column!r}: {error}.") from None
            if not fit.note and not fit.reversible():
                fit = replace(fit, note=f"{fit.transform} {FLATTENS}")
            if fit.note:
                warnings.warn(f"Column {policy.column!r}: {fit.note}.", DataWarning, stacklevel=2)
            fits.append(fit)
        self._fits = fits
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        return self._map(Policy.forward, X, self._validated(X))

    def inverse_transform(self, X: ArrayLike) -> Any:
        """The original values. A DataFrame comes back as a DataFrame."""
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame):
            restored = self._map(Policy.backward, X, self._validated(X))
            return pd.DataFrame(restored, index=X.index, columns=X.columns)
        # A bare array is what `transform` returns by default, so it need not carry the names.
        array = check_array(X, **_ACCEPTED)
        if array.shape[1] != len(self._fits):
            raise InputError(f"Expected {len(self._fits)} columns, got {array.shape[1]}.")
        return self._map(Policy.backward, X, array)

    @property
    def formulas_(self) -> list[str]:
        """Each column's map, as text."""
        return [fit.formula() for fit in self._fits]

    @property
    def reachable_(self) -> Floats:
        """[column, 2]: the limits of the output, beyond which there is no inverse."""
        return np.array([fit.reachable() for fit in self._fits])

    @property
    def notes_(self) -> list[str]:
        """Each column's warning, such as that it is constant; empty where there is none."""
        return [fit.note for fit in self._fits]

    def _validated(self, X: ArrayLike) -> NDArray[Any]:
        return np.asarray(validate_data(self, X, reset=False, **_ACCEPTED))

    def _map(
        self, step: Callable[[Policy, ColumnFit, Floats], Floats], X: ArrayLike, array: NDArray[Any]
    ) -> NDArray[Any]:
        result = np.empty(array.shape, array.dtype, order="F")
        for index, (values, policy) in enumerate(self._columns(X, array)):
            result[:, index] = step(policy, self._fits[index], values)
        return result

    def _columns(self, X: ArrayLike, array: NDArray[Any]) -> Iterator[tuple[Floats, Policy]]:
        if self.out_of_range not in get_args(OutOfRange):
            raise unknown_name("out_of_range", self.out_of_range, get_args(OutOfRange))
        rows = X.index if isinstance(X, pd.DataFrame) else range(len(array))
        names = getattr(self, "feature_names_in_", range(array.shape[1]))
        for index, name in enumerate(names):
            values = np.ascontiguousarray(array[:, index], dtype=np.float64)
            yield values, Policy(self.out_of_range, name, rows, array.dtype)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fits")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = self.domain != Domain.ANY and self.out_of_range == "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Transform(ColumnWise):
    """One family of curves. A subclass names its curve, and says how to fit it."""

    curve_type: ClassVar[type[Curve]]
    learns: ClassVar[bool] = True
    """Whether the curve depends on the data. Otherwise the transform is a fixed formula."""
    depends_on_unit: ClassVar[bool] = False
    flexible: ClassVar[bool] = False
    """Whether it can bend to mere noise, and so is a last resort for the chooser."""

    @abstractmethod
    def _fit_curve(self, values: Floats) -> Curve:
        """Where the family learns, `values` holds at least two distinct numbers."""

    def _fit_with_moments(self, values: Floats) -> tuple[Curve, float, float]:
        """The curve, with the mean and standard deviation of its output."""
        curve = self._fit_curve(values)
        with np.errstate(all="ignore"):
            return curve, *mean_and_std(curve.forward(values))

    def _fit_column(self, values: Floats) -> ColumnFit:
        fit = self._fit_standardized(values)
        return fit if self.standardize else unstandardized(fit)

    def _fit_standardized(self, values: Floats) -> ColumnFit:
        lowest, highest = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        if lowest >= highest:
            return self._fit_without_spread(values)
        curve, mean, std = self._fit_with_moments(values)
        if not 0 < std < np.inf:
            raise InputError(f"{self.name} overflows, or rounds all these values to one")
        return ColumnFit(self.name, curve, lowest, highest, mean, std)

    def _fit_without_spread(self, values: Floats) -> ColumnFit:
        note = "constant, so no transform can make it normal" if len(values) else "no values to fit"
        value = float(values[0]) if len(values) else np.nan
        if self.learns:
            fit = ColumnFit("none", IdentityCurve(), value, value, note=note)
        else:
            fit = ColumnFit(self.name, self._fit_curve(values), value, value)
            fit = replace(fit, note=note if self.standardize else "")
        return replace(fit, mean=float(fit.forward(values[:1]).sum()))


def unstandardized(fit: ColumnFit) -> ColumnFit:
    """The textbook formula of a fit, refused where floating point cannot carry it."""
    plain = replace(fit, curve=fit.curve.textbook(), mean=0.0, std=1.0)
    if plain.curve != fit.curve:
        ends = np.array([fit.lowest, fit.highest])
        with np.errstate(all="ignore"):
            low, high = plain.forward(ends)
            resolved = high - low > 1e-8 * max(abs(low), abs(high))
        if not resolved:
            fault = "loses its digits" if np.isfinite([low, high]).all() else "overflows"
            raise InputError(f"the raw {fit.transform} formula {fault} unless standardized")
    return plain
