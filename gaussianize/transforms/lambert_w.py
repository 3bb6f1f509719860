"""The Lambert W transform for heavy tails (Goerg 2015)."""

from dataclasses import dataclass

import numpy as np

from gaussianize.samples import Floats
from gaussianize.transforms.base import Transform
from gaussianize.transforms.curve import Curve
from gaussianize.transforms.tail_fitting import TailCurve, fit_tails


@dataclass(frozen=True)
class LambertWCurve(TailCurve):
    tail: float

    def forward(self, x: Floats) -> Floats:
        u = self._to_u(x)
        return np.where(np.isinf(u), u, u * np.exp(-0.5 * _lambert(self.tail, u)))

    def backward(self, y: Floats) -> Floats:
        return self._from_u(y * np.exp(0.5 * self.tail * y**2))

    def formula(self, x: str) -> str:
        u = self._u_formula(x)
        return f"{u} * exp(-W({self.tail:.6g} * ({u})^2) / 2)"


class LambertW(Transform):
    """sign(u) sqrt(W(tail u^2) / tail) with u = (x - centre) / scale, by maximum likelihood."""

    name = "lambert-w"
    curve_type = LambertWCurve
    flexible = True

    def _fit_curve(self, values: Floats) -> Curve:
        return LambertWCurve(*fit_tails(_loss, values, shape=[0.2], bounds=[(0.0, np.inf)]))


def _lambert(tail: float, u: Floats) -> Floats:
    """W(tail * u^2), without forming the square. Several times faster than SciPy's."""
    with np.errstate(divide="ignore"):
        log_x = np.maximum(np.log(tail) + 2 * np.log(np.abs(u)), -100)
    # Winitzki's approximation is within 2%, and each Newton step on w + log w doubles the digits.
    rough = np.maximum(log_x, 0) + np.log1p(np.exp(-np.abs(log_x)))
    w: Floats = rough * (1 - np.log1p(rough) / (2 + rough))
    for _ in range(3):
        w *= (1 + log_x - np.log(w)) / (1 + w)
    return w


def _loss(u: Floats, weights: Floats, shape: Floats) -> tuple[float, Floats, list[float]]:
    (tail,) = shape
    w = _lambert(tail, u)
    shrink = np.exp(-w)
    z_squared = u**2 * shrink
    value = weights @ (0.5 * (z_squared + w) + np.log1p(w))
    per_w = 0.5 + 1 / (1 + w)
    pulls = u * shrink / (1 + w) * (1 + 2 * tail * per_w)
    return float(value), pulls, [float(weights @ (z_squared / (1 + w) * (per_w - z_squared / 2)))]
