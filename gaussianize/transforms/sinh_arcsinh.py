"""The sinh-arcsinh family (Jones and Pewsey 2009), which sets skew and tail weight apart."""

from dataclasses import dataclass

import numpy as np

from gaussianize.samples import Floats
from gaussianize.transforms.base import Transform
from gaussianize.transforms.curve import Curve, minus
from gaussianize.transforms.tail_fitting import TailCurve, fit_tails


@dataclass(frozen=True)
class SinhArcsinhCurve(TailCurve):
    tail: float
    skew: float

    def forward(self, x: Floats) -> Floats:
        return np.sinh(self.tail * np.arcsinh(self._to_u(x)) - self.skew)

    def backward(self, y: Floats) -> Floats:
        return self._from_u(np.sinh((np.arcsinh(y) + self.skew) / self.tail))

    def formula(self, x: str) -> str:
        return f"sinh({minus(f'{self.tail:.6g} * asinh({self._u_formula(x)})', self.skew)})"


class SinhArcsinh(Transform):
    """sinh(tail * asinh((x - centre) / scale) - skew), all by maximum likelihood."""

    name = "sinh-arcsinh"
    curve_type = SinhArcsinhCurve
    flexible = True

    def _fit_curve(self, values: Floats) -> Curve:
        bounds = [(np.log(1e-3), np.log(1e3)), (-20.0, 20.0)]
        centre, scale, log_tail, skew = fit_tails(_loss, values, [np.log(0.5), 0.0], bounds)
        return SinhArcsinhCurve(centre, scale, float(np.exp(log_tail)), skew)


def _loss(u: Floats, weights: Floats, shape: Floats) -> tuple[float, Floats, list[float]]:
    log_tail, skew = shape
    bent, stretch = np.exp(log_tail) * np.arcsinh(u), 1 + u**2
    # Far from any optimum the loss goes on as a line, so that a long step cannot overflow.
    inner = (bent - skew).clip(-5, 5)
    z, cosh = np.sinh(inner), np.cosh(inner)
    change = z * cosh - z / cosh
    each = 0.5 * z**2 + 0.5 * np.log(stretch / cosh**2) + change * (bent - skew - inner)
    pulls = change * np.exp(log_tail) / np.sqrt(stretch) + u / stretch
    gradient = [float(weights @ (change * bent) - 1), float(-weights @ change)]
    return float(weights @ each - log_tail), pulls, gradient
