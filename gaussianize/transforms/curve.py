"""A strictly increasing map of one column, and that map as it was fitted to a column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gaussianize.stats.reference import Reference
from gaussianize.stats.samples import UNBOUNDED, Floats, Mask
from gaussianize.transforms.expressions import ATOM, Expression, Printer, call, evaluate, variable


class Domain(Enum):
    """The values that a curve takes: `ANY`, `NON_NEGATIVE` or `POSITIVE`.

    Examples
    --------
    >>> Domain.POSITIVE.excludes(np.array([0.0, 2.0])).tolist()
    [True, False]
    """

    ANY = "any x"
    NON_NEGATIVE = "x >= 0"
    POSITIVE = "x > 0"

    @property
    def floor(self) -> float:
        return -np.inf if self is Domain.ANY else 0.0

    def excludes(self, values: Floats) -> Mask:
        return values <= 0 if self is Domain.POSITIVE else values < self.floor


class Curve(ABC):
    """A strictly increasing formula, with its parameters set.

    A subclass writes `forward` and `inverse` for 1-D float arrays, and may set `domain`. Its
    attributes are what a saved fit holds, so they should be its constructor's arguments, and
    numbers. `Transform` has an example of the two together.

    Examples
    --------
    >>> class CubeRoot(Curve):
    ...     def forward(self, x):
    ...         return np.cbrt(x)
    ...
    ...     def inverse(self, y):
    ...         return y**3
    >>> np.exp(CubeRoot().log_slope(np.array([1.0]))).round(4).tolist()
    [0.3333]
    """

    @property
    def domain(self) -> Domain:
        return Domain.ANY

    @property
    def support(self) -> tuple[float, float]:
        """The ends of a bounded curve. A value past one is out of range."""
        return UNBOUNDED

    @abstractmethod
    def forward(self, x: Floats) -> Floats:
        """The curve at x. At the ends of the domain, infinity included, it gives the limits."""

    @abstractmethod
    def inverse(self, y: Floats) -> Floats:
        """Undoes `forward`, for values between its limits."""

    def log_slope(self, x: Floats) -> Floats:
        """The logarithm of the derivative; by central differences, unless a subclass knows it."""
        step = 1e-6 * np.where(x == 0, 1, np.abs(x))
        return np.log((self.forward(x + step) - self.forward(x - step)) / (2 * step))

    def expression(self, x: Expression) -> Expression | None:
        """`forward` as a formula, to print and to export. Only built-in curves have one."""
        return None

    def inverse_expression(self, y: Expression) -> Expression | None:
        return None

    def formula(self, x: str) -> str:
        """The map as text, with `x` for its argument."""
        expression = self.expression(variable(x))
        return Printer()(expression) if expression else f"{type(self).__name__}({x})"

    def remark(self, lowest: float, highest: float) -> str:
        """What the printed formula leaves out, for data of this range."""
        return ""

    def textbook(self) -> "Curve":
        """The same shape as its authors wrote it, where this curve is shifted and rescaled."""
        return self


@dataclass(frozen=True)
class IdentityCurve(Curve):
    def forward(self, x: Floats) -> Floats:
        return x

    def inverse(self, y: Floats) -> Floats:
        return y

    def log_slope(self, x: Floats) -> Floats:
        return 0 * x

    def expression(self, x: Expression) -> Expression:
        return x

    def inverse_expression(self, y: Expression) -> Expression:
        return y


@dataclass(frozen=True)
class ColumnFit:
    """One column's map, z = (curve(x / unit) - mean) / std. A fitted transform's `fits_` has them.

    Its methods take 1-D arrays, and give NaN where there is no answer. It is the transform that
    raises or clips there, as its `out_of_range` says.

    Attributes
    ----------
    transform : str
        The name of the curve's family.
    curve : Curve
    lowest, highest : float
        The range of the fitted values, rounded outward unless five rows share an end.
    mean, std, unit : float
        As in the formula.
    note : str
        What the user should know of this fit, such as that the column is constant.
    bounds : (float, float)
        What `inverse` never goes past, such as a zero at which the column piles up.
    support : (float, float)
        Bounds that were declared, or that the curve has. A value past them is out of range.
    best_formula : str
        Where `rank` was chosen, the transform that would have been without it, and its distance.

    Examples
    --------
    >>> from gaussianize import Inverse
    >>> (fit,) = Inverse().fit([[1], [2], [4]]).fits_
    >>> fit.formula(), fit.forward([2, -2]).tolist()
    ('-1 / x', [-0.5, nan])
    >>> bool(fit.reach[1] == 0), fit.inverse([-0.5, 0.5]).tolist()
    (True, [2.0, nan])
    """

    transform: str
    curve: Curve
    lowest: float
    highest: float
    mean: float = 0.0
    std: float = 1.0
    unit: float = 1.0
    note: str = ""
    bounds: tuple[float, float] = UNBOUNDED
    support: tuple[float, float] = UNBOUNDED
    best_formula: str = ""
    reference: Reference | None = field(default=None, compare=False, repr=False)

    def forward(self, x: ArrayLike) -> Floats:
        """z; NaN outside the curve's domain."""
        x = _column(x)
        return self._within_domain(x, self._unchecked(x))

    def inverse(self, z: ArrayLike) -> Floats:
        """x; NaN beyond `reach`."""
        z, (low, high) = _column(z), self._limits
        with np.errstate(all="ignore"):
            x = self.curve.inverse(z * self.std + self.mean) * self.unit
        x[z <= low], x[z >= high] = self.curve.domain.floor, np.inf
        x = x.clip(*self.bounds)
        unreached = (z < self.reach[0]) | (z >= self.reach[1])
        if self.bounds[0] == -np.inf and self.curve.domain is not Domain.NON_NEGATIVE:
            unreached |= x == self.curve.domain.floor
        x[unreached] = np.nan
        return x

    def log_slope(self, x: ArrayLike) -> Floats:
        """log dz/dx, which turns a density of z into one of x; NaN outside the domain."""
        x = _column(x)
        with np.errstate(all="ignore"):
            logs = self.curve.log_slope(x / self.unit) - np.log(self.unit) - np.log(self.std)
        return self._within_domain(x, logs)

    @property
    def reach(self) -> tuple[float, float]:
        """The values of z between which there is an inverse."""
        (low, high), (floor, ceiling) = self._limits, self.bounds
        return low if floor == -np.inf else -np.inf, high if ceiling == np.inf else np.inf

    def _limits_within_bounds(self) -> tuple[float, float]:
        """The values of z past which `inverse` gives a bound, or tends to an end of the domain."""
        ends = np.array([max(self.bounds[0], self.curve.domain.floor), self.bounds[1]])
        low, high = self._unchecked(ends)
        return float(low), float(high)

    def formula(self) -> str:
        """The map as text, with enough digits to give z back to about five places."""
        fit, digits = self._for_print()
        printer, x = Printer(digits), variable("x") / fit.unit
        whole = fit.curve.expression(x) or variable(fit.curve.formula(printer(x, ATOM)))
        inner, side = fit._case_in_use(whole)
        text = printer((inner - fit.mean) / fit.std)
        if inner.operation == "when" and (fit.mean, fit.std) != (0, 1):
            text = f"{printer((variable('y') - fit.mean) / fit.std)}, where y = {printer(inner)}"
        remarks = f"for {printer(side)}" if side else "", fit.curve.remark(fit.lowest, fit.highest)
        return ", ".join(filter(None, [text, *remarks]))

    def _case_in_use(self, expression: Expression) -> tuple[Expression, Expression | None]:
        """The branch of a two-sided formula that data of one sign uses, and its condition."""
        if expression.operation != "when" or not (self.lowest >= 0 or self.highest <= 0):
            return expression, None
        sign, case = (">=", 1) if self.lowest >= 0 else ("<=", 2)
        return expression.parts[case], call(sign, variable("x"), 0)

    def _for_print(self) -> tuple["ColumnFit", int]:
        """The same map in its plainest form, and how many digits its constants need."""
        x = np.linspace(self.lowest, self.highest, 5)
        inner = self.curve.expression(variable("x") / self.unit)
        if inner is None or not self.lowest < self.highest:
            return self, 10
        if inner.operation == "when":
            # Shifted and rescaled, each of its cases would be cluttered with constants.
            with np.errstate(all="ignore"):
                z, y = self.forward(x), self.curve.textbook().forward(x / self.unit)
                std = (y[-1] - y[0]) / (z[-1] - z[0])
                plain = replace(self, curve=self.curve.textbook(), mean=y[0] - std * z[0], std=std)
            if plain.curve != self.curve and (digits := plain._digits_for(x, z)) <= 8:
                return plain, digits
        exact = (evaluate(inner, x) - self.mean) / self.std
        plain = replace(self, mean=0.0) if abs(self.mean) < 1e-7 * self.std else self
        return plain, plain._digits_for(x, exact)

    def _digits_for(self, x: Floats, z: Floats) -> int:
        with np.errstate(all="ignore"):
            inner = self.curve.expression(variable("x") / self.unit)
            assert inner is not None
            whole = (inner - self.mean) / self.std
            errors = ((n, np.abs(evaluate(whole, x, n) - z).max()) for n in range(6, 17))
            return next((n for n, error in errors if error <= 1e-5 * (z[-1] - z[0])), 17)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        low, high = self._unchecked(np.array([self.curve.domain.floor, np.inf]))
        # A user's curve may not say what it tends to.
        return -np.inf if np.isnan(low) else float(low), np.inf if np.isnan(high) else float(high)

    @np.errstate(all="ignore")
    def _unchecked(self, x: Floats) -> Floats:
        return (self.curve.forward(x / self.unit) - self.mean) / self.std

    def _within_domain(self, x: Floats, results: Floats) -> Floats:
        if self.curve.domain is not Domain.ANY:
            results[self.curve.domain.excludes(x)] = np.nan
        if self.support != UNBOUNDED:
            results[(x < self.support[0]) | (x > self.support[1])] = np.nan
        return results


def _column(values: ArrayLike) -> Floats:
    return np.atleast_1d(np.asarray(values, dtype=np.float64))
