"""The most likely lambda of Box-Cox or Yeo-Johnson, for a whole column or for its bulk.

Let y = expm1(lambda u) / lambda be normal, where u is a logarithm of x. With the normal's mean and
variance at their best, minus the log-likelihood of a value is, up to a constant,

    loss(lambda) = log var(y) / 2 - lambda mean(u)

since dy/dx is exp(lambda u) times a factor free of lambda. With y' for dy/dlambda, its gradient is

    cov(y, y') / var(y) - mean(u)

The loss is convex, so the estimate is the one root of that gradient. It takes only the sums of y,
y^2, y' and y y'.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from gaussianize.stats.likelihood import likelihood_ratio_cutoff
from gaussianize.stats.samples import Floats, Mask, in_order, padded, thinned
from gaussianize.transforms.base import Estimate
from gaussianize.transforms.power_curves import PowerCurve

CUTOFF = float(special.ndtri(0.995))
_BISQUARE = 0.5
_HUBER = 1.5
# The variance of a standard normal that is clipped at _HUBER.
_HUBER_VARIANCE = 0.7785
# Sums run over blocks that stay in the processor's cache.
_BLOCK = 10_000
# On a short column, a product with these is quicker than `sum`.
_ONES = np.ones(_BLOCK)
# Where power * u is of this size or more, exp less 1 does as well as expm1, in a third of the time.
_SLIGHT = 0.03
_MOST_SECANTS = 30
# A step this short leaves an error of about its square.
_LAST_STEP, _MOST_GUESSES = 1e-6, 8

_Sums = tuple[float, float, float, float]


class _Profile(NamedTuple):
    gradient: float
    mean: float
    variance: float
    mean_gradient: float
    variance_gradient: float


class _Logs:
    """Logarithms u, and the sums over y = expm1(power * u) / power that the likelihood needs."""

    def __init__(self, values: Floats) -> None:
        self.size = len(values)
        self._blocks = [values[start : start + _BLOCK] for start in range(0, self.size, _BLOCK)]
        self.total = sum(u.dot(_ONES[: len(u)]) for u in self._blocks)
        self.squares = sum(u.dot(u) for u in self._blocks)

    def sums(self, power: float) -> _Sums:
        """The sums of y, y^2, y' and y y', where y' is the derivative in the power."""
        if not power:
            cubes = sum(u.dot(u * u) for u in self._blocks)
            return self.total, self.squares, self.squares / 2, cubes / 2
        if abs(power) < 1e-4:
            # The closed form below cancels here, and the series is exact.
            sums = np.zeros(4)
            for u in self._blocks:
                t = power * u
                y, dy = u * (1 + t * (1 / 2 + t / 6)), u * u * (1 / 2 + t * (1 / 3 + t / 8))
                sums += y.sum(), y @ y, dy.sum(), y @ dy
            return sums[0], sums[1], sums[2], sums[3]
        is_slight = power * power * self.squares < _SLIGHT**2 * self.size
        total = square = cross = weighted = 0.0
        for u in self._blocks:
            t = power * u
            if is_slight:
                np.expm1(t, t)
            else:
                np.exp(t, t)
                t -= 1.0
            total, square = total + t.dot(_ONES[: len(t)]), square + t.dot(t)
            cross, weighted = cross + t.dot(u), weighted + t.dot(t * u)
        total, square = total / power, square / power / power
        product = ((cross + weighted) / power - square) / power
        return total, square, (self.total + cross - total) / power, product


class Likelihood:
    """The loss for one column. Inside, `power` is lambda in units of the logarithms' extent."""

    def __init__(self, family: type[PowerCurve], values: Floats) -> None:
        self._curve = family.centred_on(values)
        self._size = len(values)
        self._mirrored = self._curve.anchor < 0
        anchor = abs(self._curve.anchor)
        oriented = -values if self._mirrored else values
        # Logarithms run from the anchor on its own side of zero, and from zero on the other side.
        far, zero, extent = oriented[:0], 0.0, 0.0
        if family.shift and (across := oriented < 0).any():
            far, zero, oriented = -np.log1p(-oriented[across]), -np.log1p(anchor), oriented[~across]
            extent = -far.min() - zero
        near, near_extent = _logs_and_extent(family(1.0, anchor), oriented)

        # In units of the extent, no sum overflows or underflows, whatever the data's own unit.
        self._extent = float(max(near_extent, extent))
        near *= 1 / self._extent
        self._near, self._far = _Logs(near), _Logs(far / self._extent)
        self._offset = offset = zero / self._extent
        self._mean_log = (self._near.total + self._far.total + len(far) * offset) / self._size
        squares = self._near.squares + self._far.squares + len(far) * offset**2
        self._spread = math.sqrt(squares / self._size)
        self._profiles: dict[float, _Profile] = {}

    @np.errstate(all="ignore")
    def best(self) -> Estimate:
        power, step, converged = self._best_power()
        at = self._at(power)
        mean = float(at.mean + step * at.mean_gradient) * (-1 if self._mirrored else 1)
        std = float(np.sqrt(at.variance + step * at.variance_gradient))
        curve = type(self._curve)(self._to_lambda(power + step), self._curve.anchor)
        return Estimate(curve, mean * self._extent, std * self._extent, converged)

    @np.errstate(all="ignore")
    def interval(self, level: float) -> tuple[float, float]:
        """The values of lambda that a likelihood-ratio test at this level would not reject.

        An end that could not be found is NaN.
        """
        best = sum(self._best_power()[:2])
        ceiling = self._loss(best) + float(likelihood_ratio_cutoff(level)) / self._size
        step = 2 / (self._spread * np.sqrt(self._size))
        ends = [
            root(lambda power: self._loss(power) - ceiling, best, side * step, 1e-9 * step)
            for side in (-1, 1)
        ]
        low, high = (self._to_lambda(end) if found else np.nan for end, found in ends)
        return (high, low) if self._mirrored else (low, high)

    def _best_power(self) -> tuple[float, float, bool]:
        """A power that has been tried, the slight step from it to the best, and if that was found.

        Each guess puts a polynomial through all the earlier ones (Neville's scheme, inverted). That
        takes few passes over the column. If it does not close in, a bracket is sought.
        """
        gradients = [self._at(0.0).gradient]
        # For normal logarithms, the loss has a curvature of 1.5 times their variance.
        power = first = float(-gradients[0] / (1.5 * self._spread**2))
        guesses, allowed = [0.0], np.inf
        for _ in range(_MOST_GUESSES):
            gradient, earlier, guesses = self._at(power).gradient, guesses, [power]
            for guess, other in zip(earlier, reversed(gradients), strict=True):
                guesses.append(guesses[-1] + (guesses[-1] - guess) * gradient / (other - gradient))
            step = float(guesses[-1] - power)
            if not (abs(step) < allowed and abs(gradient) < abs(gradients[-1])):
                break
            if max(abs(step), abs(gradient) / self._spread) < _LAST_STEP:
                return power, step, True
            gradients.append(gradient)
            power, allowed = power + step, abs(step)
        power, found = root(lambda at: self._at(at).gradient, 0.0, first, 1e-10 / self._spread)
        return power, 0.0, found

    def _to_lambda(self, power: float) -> float:
        return float(2 - power / self._extent if self._mirrored else power / self._extent)

    def _loss(self, power: float) -> float:
        return float(0.5 * np.log(self._at(power).variance) - power * self._mean_log)

    def _at(self, power: float) -> _Profile:
        if power not in self._profiles:
            y, square, dy, product = self._near.sums(power)
            if self._far.size:
                y, square, dy, product = np.add(self._far_sums(power), (y, square, dy, product))
            mean, dy = y / self._size, dy / self._size
            variance = square / self._size - mean * mean
            covariance = product / self._size - mean * dy
            gradient = covariance / variance - self._mean_log
            self._profiles[power] = _Profile(gradient, mean, variance, dy, 2 * covariance)
        return self._profiles[power]

    def _far_sums(self, power: float) -> Floats:
        """Across zero the output is start + gain * y, where y has the power of the other side."""
        count, offset = self._far.size, self._offset
        start, _, start_dy, _ = _Logs(np.array([offset])).sums(power)
        gain = np.exp(power * offset)
        gains = np.array([gain, gain**2, gain, gain**2])
        y, square, dy, product = gains * self._far.sums(power - 2 * self._extent)
        dy, product = dy + offset * y, product + offset * square
        return np.array(
            [
                count * start + y,
                count * start**2 + 2 * start * y + square,
                count * start_dy + dy,
                count * start * start_dy + start * dy + start_dy * y + product,
            ]
        )


def _logs_and_extent(curve: PowerCurve, x: Floats) -> tuple[Floats, float]:
    """`curve.logs`, and the greatest of their sizes."""
    origin = curve.anchor + curve.shift
    low, high = ((float(end) + curve.shift) / origin for end in (x.min(), x.max()))
    # Over a wide range, a plain logarithm loses no digit that counts, and takes half the time.
    if 1e-300 < low < high / 2 < 1e300:
        ratios = (x + curve.shift if curve.shift else x) / origin
        return np.log(ratios, ratios), max(math.log(high), -math.log(low))
    logs = curve.logs(x)
    return logs, max(logs.max(), -logs.min())


def most_likely_curves(
    family: type[PowerCurve], samples: Sequence[Floats]
) -> list[PowerCurve | None]:
    """`Likelihood.best` for many short, sorted samples at once, by the secant method.

    It has no guards against overflow, and gives None where it does not converge.
    """
    curves = [family.centred_on(values) for values in samples]
    # Logarithms run from the anchor, or from zero if the values lie on both sides of it.
    origins = [
        family(1.0, 0.0 if values[0] < 0 <= values[-1] else abs(curve.anchor))
        for curve, values in zip(curves, samples, strict=True)
    ]
    logs, is_real = padded([o.logs(np.abs(v)) for o, v in zip(origins, samples, strict=True)])
    signs, weights = np.where(padded(samples)[0] < 0, -1.0, 1.0), is_real / is_real.sum(1)[:, None]
    mean_log, unit = np.vecdot(weights, signs * logs), np.vecdot(weights, logs**2) ** -0.5

    def gradients(lambdas: Floats, rows: NDArray[np.intp]) -> Floats:
        u, sign, weight = logs[rows], signs[rows], weights[rows]
        power = 1 + sign * (lambdas[:, None] - 1)
        grown = np.expm1(power * u)
        y = grown / power
        dy = (u * (1 + grown) - y) / power
        y *= sign
        y -= np.vecdot(weight, y)[:, None]
        weight *= y
        return np.asarray(np.vecdot(weight, dy) / np.vecdot(weight, y) - mean_log[rows])

    found, rows = np.full(len(samples), np.nan), np.arange(len(samples))
    lambdas = 1 + np.vecdot(weights, signs) * (0.1 * np.minimum(unit, 1) - 1)
    gradient = gradients(lambdas, rows)
    step = -gradient * unit**2 / 1.5
    for _ in range(_MOST_SECANTS):
        step = step.clip(-unit[rows], unit[rows])
        lambdas, earlier = lambdas + step, gradient
        settled = np.abs(step) < 1e-9 * unit[rows]
        found[rows[settled]] = lambdas[settled]
        going = ~settled & np.isfinite(step)
        rows, lambdas, step, earlier = rows[going], lambdas[going], step[going], earlier[going]
        if not len(rows):
            break
        gradient = gradients(lambdas, rows)
        step *= gradient / (earlier - gradient)
    return [
        family(lmbda, curve.anchor) if np.isfinite(lmbda) else None
        for curve, lmbda in zip(curves, found.tolist(), strict=True)
    ]


def root(
    function: Callable[[float], float], start: float, step: float, tolerance: float
) -> tuple[float, bool]:
    """Where `function` changes sign, by ever longer steps from `start`, and whether it was found.

    There is no cap, so the search fails only where the function overflows first.
    """
    sign, overflowed = np.sign(function(start)), False
    while abs(step) > tolerance and start + step != start:
        value = function(start + step)
        if not np.isfinite(value):
            step, overflowed = step / 4, True
        elif np.sign(value) == sign:
            start, step = start + step, 2 * step
        else:
            return float(optimize.brentq(function, start, start + step, xtol=tolerance)), True
    return start, not overflowed


def bulk_of(family: type[PowerCurve], values: Floats) -> Floats:
    """The values that a robust fit should follow (Raymaekers and Rousseeuw 2021).

    A first lambda makes the centre of the data normal, under a curve whose tail is straightened so
    that it cannot pull outliers in. Maximum likelihood is then run twice on the values that the
    current lambda leaves within the central 99% of a normal. These are the values for the second.
    """
    ordered = thinned(in_order(values), 5_000)
    quartiles = np.quantile(ordered, [0.25, 0.5, 0.75])
    if quartiles[1] in quartiles[::2]:
        return values  # A quarter or more is one value, so there is no central shape to follow.
    with np.errstate(all="ignore"):
        first = _first_curve(family(0.0, float(quartiles[1])), ordered, quartiles)
        bulk = values[_inliers(_rectified(first, values, quartiles))]
        second = Likelihood(family, bulk).best().curve
        return values[_inliers(second.forward(values))]


def _first_curve(curve: PowerCurve, ordered: Floats, quartiles: Floats) -> PowerCurve:
    size = len(ordered)
    expected = special.ndtri((np.arange(1, size + 1) - 1 / 3) / (size + 1 / 3))

    def misfit(lmbda: float) -> float:
        z = _huber_scores(_rectified(replace(curve, lmbda=lmbda), ordered, quartiles))
        closeness = np.nan_to_num(1 - ((z - expected) / _BISQUARE) ** 2).clip(0)
        return -float((closeness**3).sum())

    # The scan follows the spread of the logarithms, so that it puts no cap on lambda.
    span = 4 / float(np.ptp(curve.forward(quartiles)))
    lambdas = 1 + np.linspace(-1, 1, 41) * (span + 2)
    best = int(np.argmin([misfit(lmbda) for lmbda in lambdas]))
    bounds = lambdas[max(best - 1, 0)], lambdas[min(best + 1, len(lambdas) - 1)]
    return replace(curve, lmbda=float(optimize.minimize_scalar(misfit, bounds=bounds).x))


def _rectified(curve: PowerCurve, x: Floats, quartiles: Floats) -> Floats:
    """The curve, continued along its tangent beyond the quartile on the side that it compresses."""
    lower, middle, upper = quartiles
    joint, beyond = (upper, x > upper) if curve.lmbda < 1 else (lower, x < lower)
    nearby = joint + 1e-4 * (middle - joint)
    at_joint, at_nearby = curve.forward(np.array([joint, nearby]))
    tangent = at_joint + (x - joint) * (at_joint - at_nearby) / (joint - nearby)
    return np.where(beyond, tangent, curve.forward(x))


def _inliers(y: Floats) -> Mask:
    return np.abs(_huber_scores(y)) <= CUTOFF


def _huber_scores(y: Floats) -> Floats:
    """Standardised by one step of Huber's estimators from the median and its absolute deviation."""
    z = y - np.median(y)
    z /= np.median(np.abs(z)) / special.ndtri(0.75)
    clipped = z.clip(-_HUBER, _HUBER)
    location = clipped.sum() / np.count_nonzero(np.abs(z) < _HUBER)
    return np.asarray((z - location) / np.sqrt(np.mean(clipped**2) / _HUBER_VARIANCE))
