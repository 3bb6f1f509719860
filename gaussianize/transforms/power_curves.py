"""The curves of Box-Cox and Yeo-Johnson, measured from an anchor among the data.

Both are expm1(lambda * u) / lambda of a logarithm u. Taking u relative to a value in the middle of
the data only shifts and rescales the output, and keeps it exact where x^lambda would overflow or
vanish beside the subtracted 1.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gaussianize.stats.samples import Floats
from gaussianize.transforms.curve import Curve, Domain
from gaussianize.transforms.expressions import Expression, call, not_negative, shown_as, when

# Below this, a power less 1 would lose its digits, and two terms of its series lose none.
_NEARLY_LOG = 1e-6


@dataclass(frozen=True)
class PowerCurve(Curve):
    lmbda: float
    anchor: float
    shift: ClassVar[float]
    """What is added to |x| before its logarithm is taken."""

    @classmethod
    @abstractmethod
    def centred_on(cls, values: Floats, lmbda: float = 1.0) -> Self:
        """The curve anchored where the logarithms of `values` average zero."""

    @np.errstate(over="ignore", divide="ignore")
    def logs(self, x: Floats) -> Floats:
        """log((x + shift) / (anchor + shift)), exact both near the anchor and far from it."""
        logs = x - self.anchor
        logs /= self.anchor + self.shift
        np.log1p(logs, logs)
        if len(far := (abs(logs) > 4.0).nonzero()[0]):
            logs[far] = np.log(x[far] + self.shift) - np.log(self.anchor + self.shift)
        return logs

    def _from_logs(self, logs: Floats) -> Floats:
        origin = self.anchor + self.shift
        near = self.anchor + origin * np.expm1(logs)
        return np.where(np.abs(logs) < 1, near, np.exp(logs + np.log(origin)) - self.shift)


class BoxCoxCurve(PowerCurve):
    shift = 0.0

    @classmethod
    def centred_on(cls, values: Floats, lmbda: float = 1.0) -> Self:
        anchor = np.exp(np.log(values).sum() / len(values))
        return cls(lmbda, float(min(max(anchor, values.min()), values.max())))

    @property
    def domain(self) -> Domain:
        return Domain.POSITIVE

    def forward(self, x: Floats) -> Floats:
        return _powered(self.lmbda, self.logs(x))

    def inverse(self, y: Floats) -> Floats:
        return self._from_logs(_unpowered(self.lmbda, y))

    def log_slope(self, x: Floats) -> Floats:
        return self.lmbda * self.logs(x) - np.log(x)

    def textbook(self) -> Curve:
        return replace(self, anchor=1.0)

    def expression(self, x: Expression) -> Expression:
        return _power_expression(x / self.anchor, self.lmbda)

    def inverse_expression(self, y: Expression) -> Expression:
        return self.anchor * _root_expression(y, self.lmbda)


class YeoJohnsonCurve(PowerCurve):
    shift = 1.0

    @classmethod
    def centred_on(cls, values: Floats, lmbda: float = 1.0) -> Self:
        lowest = values.min()
        logs = np.log1p(values) if lowest >= 0 else np.copysign(np.log1p(np.abs(values)), values)
        middle = logs.mean()
        anchor = np.copysign(np.expm1(abs(middle)), middle)
        return cls(lmbda, float(np.clip(anchor, lowest, values.max())))

    def mirrored(self) -> "YeoJohnsonCurve":
        """The curve f for which f(x) = -self(-x). It brings a negative anchor above zero."""
        return YeoJohnsonCurve(2 - self.lmbda, -self.anchor)

    def forward(self, x: Floats) -> Floats:
        if self.anchor < 0:
            return -self.mirrored().forward(-x)
        y = _powered(self.lmbda, self.logs(np.maximum(x, 0)))
        negative = np.flatnonzero(x < 0)
        if len(negative):
            y[negative] += self._slope_at_zero() * _powered(self.lmbda - 2, -np.log1p(-x[negative]))
        return y

    def inverse(self, y: Floats) -> Floats:
        if self.anchor < 0:
            return -self.mirrored().inverse(-y)
        past_zero = y - self.forward(np.zeros(1))
        positive = self._from_logs(_unpowered(self.lmbda, y))
        negative = -np.expm1(-_unpowered(self.lmbda - 2, past_zero / self._slope_at_zero()))
        return np.where(past_zero == 0, 0.0, np.where(past_zero < 0, negative, positive))

    def log_slope(self, x: Floats) -> Floats:
        if self.anchor < 0:
            return self.mirrored().log_slope(-x)
        above, below = np.maximum(x, 0), np.maximum(-x, 0)
        return self.lmbda * self.logs(above) - np.log1p(above) + (1 - self.lmbda) * np.log1p(below)

    def _slope_at_zero(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(-self.lmbda * np.log1p(self.anchor)))

    def textbook(self) -> Curve:
        return replace(self, anchor=0.0)

    def expression(self, x: Expression) -> Expression:
        if self.anchor < 0:
            below, above = self.mirrored()._cases(-x)
            return when(not_negative(x), -above, -below)
        return when(not_negative(x), *self._cases(x))

    def _cases(self, x: Expression) -> tuple[Expression, Expression]:
        near = _power_expression((1 + x) / (1 + self.anchor), self.lmbda)
        far = self._slope_at_zero() * _power_expression(1 - x, 2 - self.lmbda)
        return near, self._at_zero() - far

    def _at_zero(self) -> float:
        with np.errstate(all="ignore"):
            return float(self.forward(np.zeros(1))[0]) + 0.0

    def inverse_expression(self, y: Expression) -> Expression:
        at_zero = self._at_zero()
        if self.anchor < 0:
            _, below, above = self.mirrored().inverse_expression(-y).parts
            return when(call(">=", y, at_zero), -above, -below)
        near = (1 + self.anchor) * _root_expression(y, self.lmbda) - 1
        far = 1 - _root_expression((at_zero - y) / self._slope_at_zero(), 2 - self.lmbda)
        return when(call(">=", y, at_zero), near, far)


def _powered(power: float, logs: Floats) -> Floats:
    """expm1(power * logs) / power, and its limit at power 0."""
    if abs(power) < 1e-100:
        return logs.copy()
    result = power * logs
    np.expm1(result, out=result)
    result /= power
    return result


def _unpowered(power: float, y: Floats) -> Floats:
    return y if abs(power) < 1e-100 else np.log1p(power * y) / power


def _power_expression(base: Expression, power: float) -> Expression:
    if abs(power) > _NEARLY_LOG:
        return (base**power - 1) / power if power > 0 else (1 - base**power) / -power
    log = call("log", base)
    return shown_as(log, log + power / 2 * log**2) if power else log


def _root_expression(y: Expression, power: float) -> Expression:
    if abs(power) > _NEARLY_LOG:
        return (1 + power * y if power > 0 else 1 - -power * y) ** (1 / power)
    exp = call("exp", y)
    return shown_as(exp, call("exp", y - power / 2 * y**2)) if power else exp
