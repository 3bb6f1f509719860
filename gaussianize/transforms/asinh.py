"""The inverse hyperbolic sine: linear about a centre, and logarithmic in both tails."""

import numpy as np

from gaussianize.samples import Floats
from gaussianize.transforms.base import Transform
from gaussianize.transforms.curve import Curve
from gaussianize.transforms.tail_fitting import TailCurve, fit_tails


class AsinhCurve(TailCurve):
    def forward(self, x: Floats) -> Floats:
        return np.arcsinh(self._to_u(x))

    def backward(self, y: Floats) -> Floats:
        return self._from_u(np.sinh(y))

    def formula(self, x: str) -> str:
        return f"asinh({self._u_formula(x)})"


class Asinh(Transform):
    """asinh((x - centre) / scale), both by maximum likelihood."""

    name = "asinh"
    curve_type = AsinhCurve
    flexible = True

    def _fit_curve(self, values: Floats) -> Curve:
        return AsinhCurve(*fit_tails(_loss, values, shape=[], bounds=[]))


def _loss(u: Floats, weights: Floats, shape: Floats) -> tuple[float, Floats, list[float]]:
    y = np.arcsinh(u)
    y -= weights @ y
    variance, stretch = weights @ y**2, 1 + u**2
    value = 0.5 * (np.log(variance) + weights @ np.log(stretch))
    return float(value), y / (variance * np.sqrt(stretch)) + u / stretch, []
