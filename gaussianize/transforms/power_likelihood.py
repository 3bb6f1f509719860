"""The profile likelihood of lambda, for Box-Cox and Yeo-Johnson alike."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from gaussianize.samples import Floats
from gaussianize.transforms.power_curves import PowerCurve, YeoJohnsonCurve, log_ratio

# Sums run over blocks that stay in the processor's cache.
_BLOCK = 10_000


class _Profile(NamedTuple):
    loss: float
    slope: float
    mean: float
    std: float


class _Logs:
    """Logarithms u, and the sums over y = expm1(power * u) / power that the likelihood needs."""

    def __init__(self, values: Floats) -> None:
        self.size = len(values)
        self.total = float(values.sum())
        self._blocks = [values[start : start + _BLOCK] for start in range(0, self.size, _BLOCK)]
        self.squares = sum(float(u @ u) for u in self._blocks)

    def sums(self, power: float) -> Floats:
        """The sums of y, y^2, y' and y y', where y' is the derivative in the power."""
        sums = np.zeros(4)
        if abs(power) < 1e-4:
            # The closed form below cancels here, and the series is exact.
            for u in self._blocks:
                t = power * u
                y = u * (1 + t * (1 / 2 + t / 6)) if power else u
                change = u * u * (1 / 2 + t * (1 / 3 + t / 8) if power else 1 / 2)
                sums += y.sum(), y @ y, change.sum(), y @ change
            return sums
        for u in self._blocks:
            t = power * u
            np.expm1(t, out=t)
            sums += t.sum(), t @ t, t @ u, t @ (t * u)
        y, square, cross, weighted = sums / (power, power**2, 1, 1)
        change = (self.total + cross - y) / power
        return np.array([y, square, change, (cross + weighted) / power**2 - square / power])


class Likelihood:
    """The loss per value, log(std of the output) - mean log slope, which is convex in lambda."""

    def __init__(self, family: type[PowerCurve], values: Floats) -> None:
        self._curve = family.centred_on(values)
        self._size = len(values)
        self._mirrored = self._curve.anchor < 0
        anchor = abs(self._curve.anchor)
        oriented = -values if self._mirrored else values
        across = oriented < 0
        # Logarithms run from the anchor on its own side of zero, and from zero on the other side.
        far = -np.log1p(-oriented[across])
        shift = 1.0 if family is YeoJohnsonCurve else 0.0
        near = log_ratio(oriented[~across] if len(far) else oriented, anchor, shift)
        zero = -np.log1p(anchor) if len(far) else 0.0

        # In units of the extent, no sum overflows or underflows, whatever the data's own unit.
        self._extent = float(max(near.max(), -near.min(), -far.min(initial=0) - zero))
        near *= 1 / self._extent
        self._near, self._far = _Logs(near), _Logs(far / self._extent)
        self._zero = _Logs(np.array([zero / self._extent]))
        offset, across_count = self._zero.total, self._far.size
        self._drift = (self._near.total + self._far.total + across_count * offset) / self._size
        squares = self._near.squares + self._far.squares + across_count * offset**2
        self._spread = float(np.sqrt(squares / self._size))
        self._profiles: dict[float, _Profile] = {}

    def best(self) -> tuple[PowerCurve, float, float]:
        """The most likely curve, with the mean and standard deviation of its output."""
        power = self._best_power()
        _, _, mean, std = self._at(power)
        curve = replace(self._curve, lmbda=self._to_lambda(power))
        return curve, (-mean if self._mirrored else mean) * self._extent, std * self._extent

    def interval(self, level: float) -> tuple[float, float]:
        """The values of lambda that a likelihood-ratio test at this level would not reject."""
        best = self._best_power()
        ceiling = self._at(best).loss + stats.chi2.ppf(level, 1) / (2 * self._size)
        step = 2 / (self._spread * np.sqrt(self._size))
        ends = [
            _root(lambda power: self._at(power).loss - ceiling, best, side * step, 1e-9 * step)
            for side in (-1, 1)
        ]
        low, high = sorted(self._to_lambda(end) for end in ends)
        return low, high

    def _best_power(self) -> float:
        # For normal logarithms, the loss has a curvature of 1.5 times their variance.
        newton_step = -self._at(0.0).slope / (1.5 * self._spread**2)
        return _root(lambda power: self._at(power).slope, 0.0, newton_step, 1e-10 / self._spread)

    def _to_lambda(self, power: float) -> float:
        return float(2 - power / self._extent if self._mirrored else power / self._extent)

    def _at(self, power: float) -> _Profile:
        if power not in self._profiles:
            with np.errstate(all="ignore"):
                sums = self._near.sums(power) + (self._far_sums(power) if self._far.size else 0)
                mean, square, change, product = sums / self._size
                variance = square - mean**2
                self._profiles[power] = _Profile(
                    loss=float(0.5 * np.log(variance) - power * self._drift),
                    slope=float((product - mean * change) / variance - self._drift),
                    mean=float(mean),
                    std=float(np.sqrt(variance)),
                )
        return self._profiles[power]

    def _far_sums(self, power: float) -> Floats:
        """Across zero the output is start + gain * y, where y has the power of the other side."""
        count, offset = self._far.size, self._zero.total
        start, _, start_change, _ = self._zero.sums(power)
        gain = np.exp(power * offset)
        y, square, change, product = self._far.sums(power - 2 * self._extent) * (
            [gain, gain**2, gain, gain**2]
        )
        change, product = change + offset * y, product + offset * square
        return np.array(
            [
                count * start + y,
                count * start**2 + 2 * start * y + square,
                count * start_change + change,
                count * start * start_change + start * change + start_change * y + product,
            ]
        )


def _root(function: Callable[[float], float], start: float, step: float, tolerance: float) -> float:
    """Where `function` changes sign, going from `start` by ever longer steps. There is no cap."""
    sign = np.sign(function(start))
    while abs(step) > tolerance and start + step != start:
        value = function(start + step)
        if not np.isfinite(value):
            step /= 4
        elif np.sign(value) == sign:
            start, step = start + step, 2 * step
        else:
            return float(optimize.brentq(function, start, start + step, xtol=tolerance))
    return start
