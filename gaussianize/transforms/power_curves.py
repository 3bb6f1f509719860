"""The Box-Cox and Yeo-Johnson curves, measured from an anchor among the data.

Both are expm1(lambda * u) / lambda of a logarithm u. Taking u relative to a value in the middle of
the data only shifts and rescales the output, and keeps it exact where x^lambda would overflow or
vanish beside the subtracted 1.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gaussianize.samples import Floats
from gaussianize.transforms.curve import Curve, Domain


@dataclass(frozen=True)
class PowerCurve(Curve):
    lmbda: float
    anchor: float

    @classmethod
    @abstractmethod
    def centred_on(cls, values: Floats, lmbda: float = 1.0) -> Self:
        """The curve anchored where the logarithms of `values` average zero."""


class BoxCoxCurve(PowerCurve):
    @classmethod
    def centred_on(cls, values: Floats, lmbda: float = 1.0) -> Self:
        return cls(lmbda, float(np.clip(np.exp(np.log(values).mean()), values.min(), values.max())))

    @property
    def domain(self) -> Domain:
        return Domain.POSITIVE

    def forward(self, x: Floats) -> Floats:
        return _powered(self.lmbda, log_ratio(x, self.anchor, 0))

    def backward(self, y: Floats) -> Floats:
        return _from_log_ratio(_unpowered(self.lmbda, y), self.anchor, 0)

    def textbook(self) -> Curve:
        return replace(self, anchor=1.0)

    def formula(self, x: str) -> str:
        return _power_formula(x if self.anchor == 1 else f"({x} / {self.anchor:.10g})", self.lmbda)


class YeoJohnsonCurve(PowerCurve):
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
        y = _powered(self.lmbda, log_ratio(np.maximum(x, 0), self.anchor, 1))
        negative = np.flatnonzero(x < 0)
        if len(negative):
            y[negative] += self._slope_at_zero() * _powered(self.lmbda - 2, -np.log1p(-x[negative]))
        return y

    def backward(self, y: Floats) -> Floats:
        if self.anchor < 0:
            return -self.mirrored().backward(-y)
        past_zero = y - self.forward(np.zeros(1))
        positive = _from_log_ratio(_unpowered(self.lmbda, y), self.anchor, 1)
        negative = -np.expm1(-_unpowered(self.lmbda - 2, past_zero / self._slope_at_zero()))
        return np.where(past_zero == 0, 0.0, np.where(past_zero < 0, negative, positive))

    def _slope_at_zero(self) -> float:
        return float(np.exp(-self.lmbda * np.log1p(self.anchor)))

    def textbook(self) -> Curve:
        return replace(self, anchor=0.0)

    def formula(self, x: str) -> str:
        if self.anchor == 0:
            return f"yeo_johnson({x}, {self.lmbda:.6g})"
        side = self.lmbda if self.anchor > 0 else 2 - self.lmbda
        gap = " - ".join(self.textbook().formula(at) for at in (x, f"{self.anchor:.10g}"))
        return f"({gap}) / {1 + abs(self.anchor):.10g}^{side:.6g}"


def log_ratio(x: Floats, anchor: float, shift: float) -> Floats:
    """log((x + shift) / (anchor + shift)), exact for x both near the anchor and far from it."""
    with np.errstate(over="ignore", divide="ignore"):
        logs = x - anchor
        logs /= anchor + shift
        np.log1p(logs, out=logs)
        far = np.flatnonzero((logs < -4) | (logs > 4))
        logs[far] = np.log(x[far] + shift) - np.log(anchor + shift)
    return logs


def _from_log_ratio(logs: Floats, anchor: float, shift: float) -> Floats:
    near = anchor + (anchor + shift) * np.expm1(logs)
    return np.where(np.abs(logs) < 1, near, np.exp(logs + np.log(anchor + shift)) - shift)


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


def _power_formula(base: str, power: float) -> str:
    return f"log({base})" if power == 0 else f"({base}^{power:.6g} - 1) / {power:.6g}"
