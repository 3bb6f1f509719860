"""A family of curves, and fitting one of them to a column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from gaussianize._user_io.errors import InputError, counted
from gaussianize.stats.disclosure import (
    FEWEST_SHARING,
    coarsened,
    dwarfing_rows,
    safe_quantile,
    with_stand_ins,
)
from gaussianize.stats.likelihood import NormalModel
from gaussianize.stats.samples import UNBOUNDED, Floats, Sample, in_order, mean_and_std, obstacle
from gaussianize.transforms.curve import ColumnFit, Curve, Domain, IdentityCurve
from gaussianize.transforms.estimator import ColumnWise, outcome, rounded_outward

NO_PARAMETERS = "has no parameters to fit to covariates, censored values or fractional weights"
NO_POWER = "is no power, so it does not compete for a series"
_MOST_EVALUATIONS, _MOST_FITS = 3000, 500
_thread_pools = cache(ThreadpoolController)


class NotApplicableError(InputError):
    """A transform cannot take this column. In a comparison it keeps its row, with the `reason`."""

    reason: str

    @classmethod
    def of(cls, transform: str, reason: str) -> Self:
        error = cls(f"{transform} {reason}.", "Choose another transform.")
        error.reason = reason
        return error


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


class Family(NamedTuple):
    """Curves by a vector of parameters, with where to start the search and each one's limits."""

    curve: Callable[[Floats], Curve]
    start: Sequence[float]
    limits: Sequence[tuple[float, float]]


def minimise(
    loss: Callable[[Floats], Any], start: Any, limits: Any, gradient: bool | str, **options: float
) -> tuple[Floats, float, bool]:
    """The parameters of least loss, that loss, and whether the search converged."""
    if not len(start):
        return np.empty(0), loss(np.empty(0)), True
    # SciPy's own pairing of a loss with its gradient takes half as long as one of our losses.
    both = lru_cache(1)(lambda parameters: loss(np.frombuffer(parameters)))
    value, jac = (lambda at: both(at.tobytes())[0]), (lambda at: both(at.tobytes())[1])
    # On matrices this small, BLAS's threads only wait for one another.
    with np.errstate(all="ignore"), _thread_pools().limit(limits=1, user_api="blas"):
        result = optimize.minimize(
            value if gradient is True else loss,
            start,
            jac=jac if gradient is True else gradient,
            method="L-BFGS-B",
            bounds=limits,
            options={"ftol": 1e-12, "gtol": 1e-7, **options},
        )
    # Status 2 is a line search that rounding has stalled, which happens at the optimum too.
    return result.x, result.fun, result.status != 1


def most_likely(families: Sequence[Family], sample: Sample) -> tuple[Curve, bool]:
    """The maximum-likelihood curve of all the families, and whether its search converged."""
    # Measured from the data's own spread, the loss is the same in any unit.
    offset = np.log(mean_and_std(sample.values)[1]) * sample.exact.mean()

    def search(family: Family) -> tuple[Curve, float, bool]:
        def loss(parameters: Floats) -> float:
            value = -log_likelihood(family.curve(parameters), sample) / len(sample.values) - offset
            return float(value) if np.isfinite(value) else 1e3

        def with_gradient(parameters: Floats) -> tuple[float, Floats]:
            value, gradient = _likelihood_and_gradient(family, parameters, sample)
            if not np.isfinite([value, *gradient]).all():
                return 1e3, np.zeros(len(parameters))
            return -value / len(sample.values) - offset, -gradient / len(sample.values)

        if sample.basis is None or not len(family.start):
            found = minimise(loss, family.start, family.limits, "3-point", maxfun=_MOST_EVALUATIONS)
        else:
            found = minimise(with_gradient, family.start, family.limits, True, maxfun=_MOST_FITS)
        best, least, converged = found
        return family.curve(best), least, converged

    curve, _, converged = min(map(search, families), key=lambda found: found[1])
    return curve, converged


def log_likelihood(curve: Curve | ColumnFit, sample: Sample) -> float:
    """The log-likelihood of the sample, if the curve makes its residuals normal."""
    with np.errstate(all="ignore"):
        model = NormalModel.of(curve.forward(sample.values), sample)
        return model.log_likelihood + _log_jacobian(curve, sample)


def _log_jacobian(curve: Curve | ColumnFit, sample: Sample) -> float:
    slopes = curve.log_slope(sample.values[sample.exact])
    if (upright := slopes == np.inf).any() and not upright.all():
        # As a root does at zero. Such a value stands for a little range, whose slope is finite.
        slopes[upright] = slopes[~upright].max() + np.log(2)
    return float(sample.weighting[sample.exact] @ slopes)


def _likelihood_and_gradient(family: Family, at: Floats, sample: Sample) -> tuple[float, Floats]:
    """The model's means are at their best, so the gradient needs no second fit of them."""
    curve = family.curve(at)
    model = NormalModel.of(curve.forward(sample.values), sample)
    jacobian, scores, gradient = _log_jacobian(curve, sample), model.scores(), np.zeros(len(at))
    for index, (_, highest) in enumerate(family.limits):
        step = 1e-7 * max(abs(at[index]), 1)
        step = step if at[index] + step <= highest else -step
        moved = family.curve(at + step * (np.arange(len(at)) == index))
        change = scores @ (moved.forward(sample.values) - model.y)
        gradient[index] = (change + _log_jacobian(moved, sample) - jacobian) / step
    return model.log_likelihood + jacobian, gradient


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
    _counts_rows: ClassVar[bool] = False
    """Whether its curve is placed by values that several rows share, whatever their weights."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "name") and not cls.__module__.startswith(f"{__package__}."):
            cls.name = cls.__name__

    @property
    def domain(self) -> Domain:
        declared = getattr(getattr(self, "curve_type", None), "domain", None)
        return declared if isinstance(declared, Domain) else Domain.ANY

    def fit_curve(self, values: Floats) -> Curve:
        """The curve for one column, given without its missing values and within the domain.

        Where the family learns, `values` holds at least two distinct numbers.
        """
        return self.curve_type()

    def _estimate(self, values: Floats) -> Estimate:
        """Families with a solver override this, to say whether it converged."""
        return Estimate.of(self.fit_curve(values), values)

    @property
    def _fits_at_once(self) -> bool:
        """Whether a fit is just a curve of `_curves`, standardised on all of its values."""
        return False

    def _curves(self, samples: Sequence[Floats]) -> Sequence[Curve | None]:
        """`fit_curve` of many sorted samples. None stands for one that needs more care."""
        return [self.fit_curve(values) for values in samples]

    def _curves_near(self, curve: Curve, folds: Sequence[Floats]) -> Sequence[Curve | None]:
        """`_curves` of one column's folds, given the curve of the whole column."""
        return self._curves(folds)

    def _families(self, values: Floats) -> list[Family]:
        """The families to search when a sample has weights, censoring or covariates."""
        if self.learns:
            raise NotApplicableError.of(self.name, NO_PARAMETERS)
        return [Family(lambda _: self.fit_curve(values), [], [])]

    def _estimate_by_likelihood(self, sample: Sample) -> Estimate:
        curve, converged = most_likely(self._families(sample.values), sample)
        with np.errstate(all="ignore"):
            model = NormalModel.of(curve.forward(sample.values), sample)
            mean, std = model.mean_and_std()
        if model.sigma < 1e-10 * std:
            raise InputError(
                "the covariates give it exactly, so it has no residuals.",
                "Leave out this column, or the covariate that it was worked out from.",
            )
        return Estimate(curve, mean, std, converged and model.converged)

    def _estimate_for_series(self, sample: Sample) -> Estimate:
        if self.learns:
            raise NotApplicableError.of(self.name, NO_POWER)
        return self._estimate(sample.values)

    def _fit_columns(self, samples: Iterator[Sample]) -> Iterator[ColumnFit | InputError]:
        return (outcome(self._fit_column, sample) for sample in samples)

    def _fit_column(self, sample: Sample) -> ColumnFit:
        fit = fit_to_keep(fit_column(self, sample), self, sample)
        if self.standardize:
            return fit
        # A fixed formula has nothing to learn, and so no complaint about the values.
        return textbook(fit if self.learns else replace(fit, note=sample.note))


def fit_column(
    transform: Transform, data: Sample | Floats, *, unit_free: bool = False
) -> ColumnFit:
    """The standardised fit to a column without missing values. Every fit is made here.

    If `unit_free`, and the unit would matter, x is first divided by about its median nonzero size.
    """
    sample = data if isinstance(data, Sample) else Sample(data)
    values = sample.values
    require_domain(transform.name, transform.domain, values)
    lowest, highest = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if lowest >= highest:
        return _within_support(_fit_without_spread(transform, values), sample)
    unit = 1.0
    if unit_free and transform.depends_on_unit:
        # A power acts only well above the unit, and a series needs it at its lowest level too.
        sizes = in_order(np.abs(sample.real[sample.real != 0]))
        unit = safe_quantile(sizes, 0.02 if sample.series else 0.5)
    if sample.unrepeated and transform._counts_rows and sample.is_plain:
        sample = sample.unrepeated
    scaled = sample if unit == 1 else replace(sample, values=values / unit)
    if sample.is_plain:
        estimate = transform._estimate(scaled.values)
    elif sample.series:
        estimate = transform._estimate_for_series(scaled)
    else:
        estimate = transform._estimate_by_likelihood(scaled)
    curve, mean, std, converged, bounds = estimate
    if curve.domain is not transform.domain:
        require_domain(transform.name, curve.domain, values)
    if not 0 < std < np.inf:
        raise NotApplicableError.of(transform.name, "overflows, or rounds all these values to one")
    note = "" if converged else f"the search for {transform.name}'s parameters did not converge"
    note = "; ".join(filter(None, [sample.note, note]))
    fit = ColumnFit(transform.name, curve, lowest, highest, mean, std, unit, note, bounds)
    fit = _within_support(fit, sample)
    first, last = fit._unchecked(np.array([lowest, highest]))
    if first > last:
        raise NotApplicableError.of(transform.name, "reverses the order of the values")
    return fit


def fit_to_keep(
    fit: ColumnFit, transform: Transform, sample: Sample, *, unit_free: bool = False
) -> ColumnFit:
    """The fit as it is applied and saved, with no rare value to be read or worked out from it.

    Under five rare rows could be worked out from its mean, as a column's only nonzero value can.
    So it is then fitted again, to stand-ins for them.
    """
    if len(sample.real) >= FEWEST_SHARING and (stood := with_stand_ins(sample)) is not sample:
        inside = replace(stood, values=stood.values.clip(*fit.support))
        again = fit_column(transform, inside, unit_free=unit_free)
        fit = replace(fit, curve=again.curve, mean=again.mean, std=again.std, unit=again.unit)
    else:
        fit = _without_dwarfing(fit, sample)
    return rounded_outward(fit, sample)


def _without_dwarfing(fit: ColumnFit, sample: Sample) -> ColumnFit:
    """The same curve, standardised as if any value that dwarfs the others had been rounded."""

    def curve(x: Floats) -> Floats:
        return fit.curve.forward(x / fit.unit)

    if not len(rows := dwarfing_rows(sample.real, curve)):
        return fit
    with np.errstate(all="ignore"):
        y = curve(sample.real)
    old, new = (np.array([y[rows], coarsened(y, rows)]) - fit.mean) / fit.std
    values = sample.real[rows]
    shares = (sample.values == values[:, None]) @ sample.weighting / len(sample.values)
    shares /= (values == values[:, None]).sum(1)
    shift = shares @ (new - old)
    variance = 1 + shares @ (new**2 - old**2) - shift**2
    if not 0 < variance < np.inf:
        return fit
    return replace(fit, mean=float(fit.mean + shift * fit.std), std=float(fit.std * variance**0.5))


def _within_support(fit: ColumnFit, sample: Sample) -> ColumnFit:
    (low, high), (own_low, own_high) = sample.bounds, fit.curve.support
    if fit.lowest < own_low or fit.highest > own_high:
        outside = int(np.count_nonzero((sample.values < own_low) | (sample.values > own_high)))
        reason = (
            f"needs {own_low:g} <= x <= {own_high:g}, which fails for {counted(outside, 'value')}"
        )
        raise NotApplicableError.of(fit.transform, reason)
    low, high = max(low, own_low), min(high, own_high)
    if (low, high) == UNBOUNDED:
        return fit
    return replace(
        fit, support=(low, high), bounds=(max(low, fit.bounds[0]), min(high, fit.bounds[1]))
    )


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
