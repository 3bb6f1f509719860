"""Box-Cox (1964) and Yeo-Johnson (2000), with lambda by maximum likelihood."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from gaussianize.errors import InputError
from gaussianize.samples import Floats, present
from gaussianize.transforms.base import Transform
from gaussianize.transforms.curve import Curve, Domain
from gaussianize.transforms.policy import OutOfRange
from gaussianize.transforms.power_curves import BoxCoxCurve, PowerCurve, YeoJohnsonCurve
from gaussianize.transforms.power_likelihood import Likelihood
from gaussianize.transforms.power_robust import CUTOFF, bulk_of


class PowerTransform(Transform):
    """A family with one parameter, lambda.

    Parameters
    ----------
    lmbda
        Use this lambda for every column, instead of fitting it.
    robust
        Fit and standardise the bulk of each column, so that outliers stay outlying.
    """

    curve_type: ClassVar[type[PowerCurve]]

    def __init__(
        self,
        lmbda: float | None = None,
        *,
        robust: bool = False,
        standardize: bool = True,
        out_of_range: OutOfRange = "raise",
    ) -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)
        self.lmbda = lmbda
        self.robust = robust

    @property
    def lambdas_(self) -> Floats:
        """Each column's lambda; NaN for one that is constant or empty."""
        return np.array([getattr(fit.curve, "lmbda", np.nan) for fit in self._fits])

    def lambda_intervals(self, X: ArrayLike, level: float = 0.95) -> Floats:
        """[column, 2]: the profile-likelihood interval for lambda that the data X supports."""
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, got {level}.")
        return np.array([self._interval(present(values), level) for values in self._usable(X)])

    def outliers(self, X: ArrayLike) -> NDArray[np.bool_]:
        """[row, column]: whether a value falls outside the central 99% of the fitted normal."""
        if not self.standardize:
            raise InputError("Outliers are judged on the standardised scale. Set standardize=True.")
        return np.asarray(np.abs(self.transform(X)) > CUTOFF)

    def _usable(self, X: ArrayLike) -> list[Floats]:
        check_is_fitted(self)
        columns = self._columns(X, self._validated(X))
        return [x[~policy.check_domain(x, self.name, self.domain)] for x, policy in columns]

    def _interval(self, values: Floats, level: float = 0.95) -> tuple[float, float]:
        if not len(values) or values.min() == values.max():
            return np.nan, np.nan
        return Likelihood(self.curve_type, self._bulk(values)).interval(level)

    def _bulk(self, values: Floats) -> Floats:
        return bulk_of(self.curve_type, values) if self.robust else values

    def _fit_curve(self, values: Floats) -> Curve:
        """The curve at the given lambda. The likelihood finds its own, with the moments."""
        return self.curve_type.centred_on(values, float(self.lmbda or 0))

    def _fit_with_moments(self, values: Floats) -> tuple[Curve, float, float]:
        if self.lmbda is not None:
            return super()._fit_with_moments(self._bulk(values))
        return Likelihood(self.curve_type, self._bulk(values)).best()


class BoxCox(PowerTransform):
    """(x^lambda - 1) / lambda, for x > 0."""

    name = "box-cox"
    curve_type = BoxCoxCurve

    @property
    def domain(self) -> Domain:
        return Domain.POSITIVE


class YeoJohnson(PowerTransform):
    """Box-Cox of 1 + x for x >= 0, and minus Box-Cox of 1 - x at 2 - lambda for x < 0."""

    name = "yeo-johnson"
    curve_type = YeoJohnsonCurve
    depends_on_unit = True
