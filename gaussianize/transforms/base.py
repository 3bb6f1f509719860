"""Fitting a family of curves to a column, and the scikit-learn estimator that does so for many."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gaussianize.plumbing.errors import DataWarning, InputError, counted, located, unknown_name
from gaussianize.plumbing.progress import track
from gaussianize.samples import Floats, mean_and_std, obstacle, present
from gaussianize.transforms.curve import UNBOUNDED, ColumnFit, Curve, Domain, IdentityCurve
from gaussianize.transforms.policy import OutOfRange, Policy

_ACCEPTED = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
FLATTENS = "flattens its most extreme values so far that they cannot be restored"


class NotApplicableError(InputError):
    """A transform cannot take this column. In a comparison it keeps its row, with the `reason`."""

    reason: str

    @classmethod
    def of(cls, transform: str, reason: str) -> Self:
        error = cls(f"{transform} {reason}.", "Choose another transform.")
        error.reason = reason
        return error


class ColumnWise(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Maps each column by its own increasing curve, in float64. NaN passes through."""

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
        """Fit each column of X by itself. `y` is ignored."""
        fits = []
        columns = self._columns(X, validate_data(self, X, **_ACCEPTED))
        for values, policy in track(columns, "Fitting columns", self.n_features_in_):
            outside = policy.check_domain(values, self.name, self.domain)
            with located(f"Column {policy.column!r}"):
                fit = self._fit_column(present(values[~outside] if outside.any() else values))
            if not fit.note and not is_reversible(fit):
                fit = replace(fit, note=f"{fit.transform} {FLATTENS}")
            if fit.note:
                warnings.warn(f"Column {policy.column!r}: {fit.note}.", DataWarning, stacklevel=2)
            fits.append(fit)
        self.fits_ = fits
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """Each column through its fit."""
        check_is_fitted(self)
        return self._map(Policy.forward, X, self._validated(X))

    def inverse_transform(self, X: ArrayLike) -> Any:
        """The original values. A DataFrame comes back as a DataFrame."""
        check_is_fitted(self)
        if isinstance(X, pd.DataFrame):
            restored = self._map(Policy.inverse, X, self._validated(X))
            return pd.DataFrame(restored, index=X.index, columns=X.columns)
        # A bare array is what `transform` returns by default, so it need not carry the names.
        array = check_array(X, **_ACCEPTED)
        if array.shape[1] != len(self.fits_):
            raise InputError(f"Expected {len(self.fits_)} columns, got {array.shape[1]}.")
        return self._map(Policy.inverse, X, array)

    @property
    def formulas_(self) -> list[str]:
        """Each column's map, as text."""
        return [fit.formula() for fit in self.fits_]

    @property
    def reachable_(self) -> Floats:
        """[column, 2]: the values of the output between which there is an inverse."""
        return np.array([fit.reach for fit in self.fits_])

    @property
    def notes_(self) -> list[str]:
        """Each column's warning, such as that it is constant; empty where there is none."""
        return [fit.note for fit in self.fits_]

    def _validated(self, X: ArrayLike) -> NDArray[Any]:
        return np.asarray(validate_data(self, X, reset=False, **_ACCEPTED))

    def _map(
        self, step: Callable[[Policy, ColumnFit, Floats], Floats], X: ArrayLike, array: NDArray[Any]
    ) -> NDArray[Any]:
        result = np.empty(array.shape, array.dtype, order="F")
        for index, (values, policy) in enumerate(self._columns(X, array)):
            result[:, index] = step(policy, self.fits_[index], values)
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
        return hasattr(self, "fits_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = self.domain != Domain.ANY and self.out_of_range == "raise"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Estimate(NamedTuple):
    """A curve, with the mean and the standard deviation of its output."""

    curve: Curve
    mean: float
    std: float
    converged: bool = True
    bounds: tuple[float, float] = UNBOUNDED

    @classmethod
    def of(cls, curve: Curve, values: Floats, converged: bool = True) -> "Estimate":
        with np.errstate(all="ignore"):
            return cls(curve, *mean_and_std(curve.forward(values)), converged)


class Transform(ColumnWise):
    """One family of curves, as a scikit-learn transformer. Subclass it for a family of your own.

    A subclass sets `name` and `curve_type`. If its curve has parameters, it writes `fit_curve`.

    Parameters
    ----------
    standardize : bool, default=True
        Give the fitted data mean 0 and standard deviation 1.
    out_of_range : {"raise", "clip", "nan"}, default="raise"
        What to do with a value outside the domain, or an inverse beyond `reachable_`. The last two
        warn with a count.

    Attributes
    ----------
    fits_ : list of ColumnFit
        One for each column. `formulas_`, `reachable_` and `notes_` list their parts.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class CubeRootCurve(Curve):
    ...     centre: float
    ...
    ...     def forward(self, x):
    ...         return np.cbrt(x - self.centre)
    ...
    ...     def inverse(self, y):
    ...         return y**3 + self.centre
    >>> class CubeRoot(Transform):
    ...     name = "cube-root"
    ...     curve_type = CubeRootCurve
    ...
    ...     def fit_curve(self, values):
    ...         return CubeRootCurve(float(np.median(values)))
    >>> CubeRoot(standardize=False).fit_transform([[2], [10], [37]]).ravel().round(6).tolist()
    [-2.0, 0.0, 3.0]
    """

    curve_type: ClassVar[type[Curve]]
    learns: ClassVar[bool] = True
    """Whether the curve depends on the data. Otherwise the transform is a fixed formula."""
    depends_on_unit: ClassVar[bool] = False
    """Whether the shape of the output changes with the data's unit."""
    flexible: ClassVar[bool] = False
    """Whether it can bend to mere noise, and so is a last resort for `Gaussianizer`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "name") and not cls.__module__.startswith(f"{__package__}."):
            cls.name = cls.__name__

    @property
    def domain(self) -> Domain:
        declared = getattr(getattr(self, "curve_type", None), "domain", None)
        return declared if isinstance(declared, Domain) else Domain.ANY

    def fit_curve(self, values: Floats) -> Curve:
        """The curve for one column, given without its gaps and within the domain.

        Where the family learns, `values` holds at least two distinct numbers.
        """
        return self.curve_type()

    def _estimate(self, values: Floats) -> Estimate:
        """Families with a solver override this, to say whether it converged."""
        return Estimate.of(self.fit_curve(values), values)

    def _fit_column(self, values: Floats) -> ColumnFit:
        fit = fit_column(self, values)
        if self.standardize:
            return fit
        # A fixed formula has nothing to learn, and so no complaint about the values.
        return textbook(fit if self.learns else replace(fit, note=""))


def fit_column(transform: Transform, values: Floats, *, unit_free: bool = False) -> ColumnFit:
    """The standardised fit to a column without gaps. Every fit is made here.

    If `unit_free`, and the unit would matter, x is first divided by its median nonzero size.
    """
    require_domain(transform.name, transform.domain, values)
    lowest, highest = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if lowest >= highest:
        return _fit_without_spread(transform, values)
    unit = 1.0
    if unit_free and transform.depends_on_unit:
        unit = float(np.median(np.abs(values[values != 0])))
    curve, mean, std, converged, bounds = transform._estimate(
        values if unit == 1 else values / unit
    )
    if curve.domain is not transform.domain:
        require_domain(transform.name, curve.domain, values)
    if not 0 < std < np.inf:
        raise NotApplicableError.of(transform.name, "overflows, or rounds all these values to one")
    note = "" if converged else f"the search for {transform.name}'s parameters did not converge"
    fit = ColumnFit(transform.name, curve, lowest, highest, mean, std, unit, note, bounds)
    first, last = fit.forward([lowest, highest])
    if first > last:
        raise NotApplicableError.of(transform.name, "reverses the order of the values")
    return fit


def _fit_without_spread(transform: Transform, values: Floats) -> ColumnFit:
    value = float(values[0]) if len(values) else np.nan
    name, curve = (
        ("none", IdentityCurve())
        if transform.learns
        else (transform.name, transform.fit_curve(values))
    )
    fit = ColumnFit(name, curve, value, value, note=obstacle(values))
    return replace(fit, mean=float(fit.forward(values[:1]).sum()))


def require_domain(transform: str, domain: Domain, values: Floats) -> None:
    if domain is not Domain.ANY and (outside := int(domain.excludes(values).sum())):
        reason = f"needs {domain.value}, which fails for {counted(outside, 'value')}"
        raise NotApplicableError.of(transform, reason)


def textbook(fit: ColumnFit) -> ColumnFit:
    """The unstandardised formula of a fit, refused where floating point cannot carry it."""
    plain = replace(fit, curve=fit.curve.textbook(), mean=0.0, std=1.0)
    if plain.curve is not fit.curve:
        low, high = plain.forward([fit.lowest, fit.highest])
        with np.errstate(all="ignore"):
            resolved = high - low > 1e-8 * max(abs(low), abs(high))
        if not resolved:
            fault = "loses its digits" if np.isfinite([low, high]).all() else "overflows"
            raise NotApplicableError.of(fit.transform, f"{fault} unless standardized")
    return plain


def is_reversible(fit: ColumnFit) -> bool:
    """Whether floating point keeps enough of the fitted range to undo it."""
    ends = np.array([fit.lowest, fit.highest]) / fit.unit
    with np.errstate(all="ignore"):
        error = np.abs(fit.curve.inverse(fit.forward(ends * fit.unit) * fit.std + fit.mean) - ends)
    return bool(np.isnan(fit.lowest) or error.max() <= 1e-9 * np.abs(ends).max())
