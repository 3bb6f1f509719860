"""The scikit-learn estimator that keeps a fit for each column."""

import math
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gaussianize._user_io.errors import InputError, Remedy, located, some_of, unknown_name, warn
from gaussianize._user_io.progress import track
from gaussianize.stats.disclosure import FEWEST_SHARING, safe_range, with_stand_ins
from gaussianize.stats.frames import (
    Bounds,
    Context,
    Model,
    as_pandas,
    is_frame,
    like,
    numbers_and_censoring,
    timeline_of,
)
from gaussianize.stats.reference import Reference
from gaussianize.stats.samples import UNBOUNDED, Floats, Sample, Signs, present
from gaussianize.transforms.curve import ColumnFit, Domain
from gaussianize.transforms.policy import OutOfRange, Policy

_ACCEPTED = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
FLATTENS = "flattens its most extreme values so far that they cannot be restored"
RESTORED_WITHIN = 1e-9
Step = Callable[[Policy, ColumnFit, Floats], Floats]


class ColumnWise(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Maps each column by its own increasing curve, in float64. NaN passes through."""

    name: ClassVar[str]
    bounds: Bounds = None

    def __init__(self, *, standardize: bool = True, out_of_range: OutOfRange = "raise") -> None:
        self.standardize = standardize
        self.out_of_range = out_of_range

    @property
    def domain(self) -> Domain:
        return Domain.ANY

    @abstractmethod
    def _fit_columns(self, samples: Iterator[Sample]) -> Iterator[ColumnFit | InputError]:
        """Fit samples within the domain. Errors are yielded in order, since it reads ahead."""

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: Any = None,
        *,
        given: Any = None,
        model: Model = None,
        time: Any = None,
    ) -> Self:
        """Fit each column of X by itself. `y` is ignored.

        Parameters
        ----------
        X : array or frame
            In a frame, text such as "<0.5" or ">200" is a censored measurement.
        sample_weight : array, optional
            Whole numbers count as repeats of their rows. Other weights count only relatively.
        given : frame, optional
            Covariates. The fit is then for normal residuals of even spread, not a normal column.
            Numeric columns enter linearly, and text and categorical ones are factors.
        model : str, optional
            A formula of the columns of `given`, such as "wool * tension". By default they add up.
        time : array or str, optional
            Each row's date or number, or the name of the index that holds them. The fit is then for
            a series of steady spread.
        """
        fits, read = [], self._read(X, reset=True)
        rows = row_labels(*read[:2])
        timeline = None if time is None else timeline_of(time, read[0], rows)
        context = Context.of(rows, sample_weight, given, self.bounds, model, timeline)
        for sample, policy, missing, fit in self._fitted(self._samples(*read, context)):
            if len(sample.real) < FEWEST_SHARING:  # It may have been fitted to stand-ins.
                fit = rounded_outward(fit, sample)
            if fit.note:
                is_guess = sample.series and not sample.series.is_named
                advice = Remedy("For a normal column instead, turn that off with {time} none.")
                warn(f"Column {policy.column!r}: {fit.note}.", advice if is_guess else "")
            fits.append(replace(fit, reference=Reference.of(sample, len(policy.rows), missing)))
        self.fits_, self._fitted_with = fits, (given, sample_weight, model, time)
        self.given_ = context.terms
        self._rows = len(rows) if context.weights is None else np.count_nonzero(context.weights)
        return self

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """Each column through its fit. A censored value gives the result of its limit."""
        check_is_fitted(self)
        X, array, _ = self._read(X, reset=False)
        return self._map(Policy.forward, X, array)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """The original values. A frame is matched by name, and comes back as the same kind."""
        return self._undone(X, lambda own, array: self._map(Policy.inverse, own, array))

    def inverse_mean(self, Z: ArrayLike, residuals: ArrayLike) -> Any:
        """The expected value in the original unit, where `inverse_transform` gives the median.

        Parameters
        ----------
        Z : array or frame
            A model's predictions, on the transformed scale.
        residuals : array or frame
            Its residuals on that scale, with a column for each fitted one and any number of rows.

        Examples
        --------
        >>> from gaussianize import Log
        >>> Log().fit([[1], [9]]).inverse_mean([[0]], np.log([[0.5], [2]])).round(2).tolist()
        [[1.25]]
        """

        def smeared(own: Any, array: NDArray[Any]) -> NDArray[Any]:
            errors = as_pandas(residuals)
            if is_frame(residuals) and hasattr(self, "feature_names_in_"):
                errors = errors[self._by_name(errors)]
            if errors.shape[1] != len(self.fits_):
                raise InputError(
                    f"Expected {len(self.fits_)} columns of residuals, got {errors.shape[1]}."
                )
            columns = iter(check_array(errors, **_ACCEPTED).T.astype(float))

            def step(policy: Policy, fit: ColumnFit, z: Floats) -> Floats:
                if not len(each := present(next(columns))):
                    raise InputError(f"Column {policy.column!r} has no residuals.")
                return policy.inverse_mean(fit, z, each)

            return self._map(step, own, array)

        return self._undone(Z, smeared)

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

    def _for_columns(self, fitted: Mapping[str, str]) -> Self:
        """A copy for other columns, from each one's name to that of the fit that it takes."""
        fits, model = dict(zip(self.feature_names_in_, self.fits_, strict=True)), copy(self)
        model.fits_, model._labels = [fits[name] for name in fitted.values()], list(fitted)
        model.feature_names_in_, model.n_features_in_ = np.array(list(fitted), object), len(fitted)
        return model

    def _read(self, X: Any, *, reset: bool) -> tuple[Any, NDArray[Any], dict[int, Signs]]:
        """X with any frame as pandas's, its numbers, and which of them are censored."""
        censoring: dict[int, Signs] = {}
        if is_frame(X):
            X, censoring = numbers_and_censoring(as_pandas(X))
        labels = list(X.columns) if is_frame(X) else []
        if reset:
            self._labels = labels
        # scikit-learn checks the order of names only if they are text.
        own = labels if hasattr(self, "feature_names_in_") else getattr(self, "_labels", [])
        if labels != own and set(labels) == set(own):
            raise InputError(f"The columns must be in their fitted order: {some_of(own)}.")
        return X, np.asarray(validate_data(self, X, reset=reset, **_ACCEPTED)), censoring

    def _samples(
        self, X: Any, array: NDArray[Any], censoring: dict[int, Signs], context: Context
    ) -> Iterator[tuple[Sample, Policy, int]]:
        """From the result of `_read`: each column's sample, policy and missing count."""
        for index, (values, policy) in enumerate(self._columns(X, array)):
            missing = int(np.isnan(values).sum())
            if context.weights is not None:
                values = np.where(context.weights > 0, values, np.nan)
            outside = policy.check_domain(values, self.name, self.domain)
            if context.bounds != UNBOUNDED:
                outside |= policy.check_support(values, context.bounds)
            with located(f"Column {policy.column!r}"):
                usable = np.where(outside, np.nan, values) if outside.any() else values
                sample = context.sample(usable, censoring.get(index))
            yield sample, policy, missing

    def _fitted(
        self, columns: Iterator[tuple[Sample, Policy, int]]
    ) -> Iterator[tuple[Sample, Policy, int, ColumnFit]]:
        """What `_samples` gives, and each one's fit."""
        waiting: deque[tuple[Sample, Policy, int]] = deque()

        def samples() -> Iterator[Sample]:
            for column in columns:
                waiting.append(column)
                sample, policy, _ = column
                # A table this short cannot be saved, but a sparse column of a longer one can.
                is_sparse = len(sample.real) < FEWEST_SHARING <= len(policy.rows)
                yield with_stand_ins(sample) if is_sparse else sample

        for fit in track(self._fit_columns(samples()), "Fitting columns", self.n_features_in_):
            sample, policy, missing = waiting.popleft()
            if isinstance(fit, InputError):
                with located(f"Column {policy.column!r}"):
                    raise fit
            yield sample, policy, missing, fit

    def _by_name(self, frame: pd.DataFrame) -> list[Any]:
        """The frame's columns in their fitted order; as they are, if there were no names."""
        names = list(getattr(self, "feature_names_in_", getattr(self, "_labels", [])))
        if len(names) == frame.shape[1] and set(names) == set(frame.columns):
            return names
        if hasattr(self, "feature_names_in_") and any(isinstance(name, str) for name in frame):
            raise InputError(
                f"The columns are {some_of(frame)}, but the fitted ones are {some_of(names)}.",
                "Give just those, under their names.",
            )
        return list(frame.columns)

    def _undone(self, Z: Any, undo: Callable[..., NDArray[Any]]) -> Any:
        """Apply `undo` to a frame matched by name, or to a bare array matched by position."""
        check_is_fitted(self)
        own = Z
        if is_frame(Z):
            frame = numbers_and_censoring(as_pandas(Z))[0]
            own = frame if list(frame.columns) == (order := self._by_name(frame)) else frame[order]
        array = check_array(own, **_ACCEPTED)
        if array.shape[1] != len(self.fits_):
            raise InputError(f"Expected {len(self.fits_)} columns, got {array.shape[1]}.")
        result = undo(own, array)
        if not is_frame(Z):
            return result
        restored = pd.DataFrame(result, index=own.index, columns=own.columns)
        return like(Z, restored if own is frame else restored[frame.columns])

    def _map(self, step: Step, X: ArrayLike, array: NDArray[Any]) -> NDArray[Any]:
        result = np.empty(array.shape, array.dtype, order="F")
        for index, (values, policy) in enumerate(self._columns(X, array)):
            result[:, index] = step(policy, self.fits_[index], values)
        return result

    def _columns(self, X: ArrayLike, array: NDArray[Any]) -> Iterator[tuple[Floats, Policy]]:
        if self.out_of_range not in get_args(OutOfRange):
            raise unknown_name("out_of_range", self.out_of_range, get_args(OutOfRange))
        rows = row_labels(X, array)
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


def rounded_outward(fit: ColumnFit, sample: Sample) -> ColumnFit:
    """The fit with its range rounded outward, and with it any bound at an end of the data."""
    if not len(real := sample.real):
        return fit
    zero: Literal["avoid", "stop"] = "avoid" if fit.curve.domain is Domain.POSITIVE else "stop"
    floor, ceiling = map(float, fit.support)
    lowest, highest = (min(max(end, floor), ceiling) for end in safe_range(real, zero=zero))
    low, high = fit.bounds
    note = fit.note or ("" if is_reversible(fit) else f"{fit.transform} {FLATTENS}")
    bounds = (
        lowest if low >= min(fit.lowest, lowest) else low,
        highest if high <= max(fit.highest, highest) else high,
    )
    if sample.weights is not None or sample.unrepeated:  # Its tie may be one heavy row.
        note = re.sub(r"(?<= are tied) at [^,]+", "", note)
    return replace(fit, lowest=lowest, highest=highest, bounds=bounds, note=note)


def outcome(fit: Callable[..., ColumnFit], *arguments: Any) -> ColumnFit | InputError:
    try:
        return fit(*arguments)
    except InputError as error:
        return error


def row_labels(X: Any, array: NDArray[Any]) -> Any:
    return X.index if isinstance(X, pd.DataFrame) else range(len(array))


def is_reversible(fit: ColumnFit) -> bool:
    """Whether floating point keeps enough of the fitted range to undo it."""
    ends = np.array([fit.lowest, fit.highest])
    with np.errstate(all="ignore"):
        restored = fit.curve.inverse(fit.forward(ends) * fit.std + fit.mean) * fit.unit
    (low, high), allowed = restored.tolist(), RESTORED_WITHIN * max(-fit.lowest, fit.highest)
    is_restored = abs(low - fit.lowest) <= allowed and abs(high - fit.highest) <= allowed
    return bool(is_restored or math.isnan(fit.lowest))
