"""Tukey's ladder of powers, with its rungs `log` and `inverse`."""

from dataclasses import dataclass

import numpy as np

from gaussianize.samples import Floats
from gaussianize.transforms.curve import Curve, Domain
from gaussianize.transforms.fixed import FixedFormula
from gaussianize.transforms.policy import OutOfRange


@dataclass(frozen=True)
class TukeyCurve(Curve):
    power: float = 0.5

    @property
    def domain(self) -> Domain:
        return Domain.NON_NEGATIVE if self.power > 0 else Domain.POSITIVE

    def forward(self, x: Floats) -> Floats:
        if self.power == 0:
            return np.log(x)
        return x**self.power if self.power > 0 else -(x**self.power)

    def backward(self, y: Floats) -> Floats:
        return np.exp(y) if self.power == 0 else np.abs(y) ** (1 / self.power)

    def formula(self, x: str) -> str:
        named = {0: f"log({x})", 0.5: f"sqrt({x})", -1: f"-1 / {x}"}
        return named.get(self.power, f"{'-' * (self.power < 0)}{x}^{self.power:g}")


class Tukey(FixedFormula):
    """x^power; log x at power 0; -x^power below 0, so that order is kept."""

    name = "tukey"
    curve_type = TukeyCurve

    def __init__(
        self, power: float = 0.5, *, standardize: bool = False, out_of_range: OutOfRange = "raise"
    ) -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)
        self.power = power

    @property
    def curve(self) -> Curve:
        return TukeyCurve(self.power)


class Log(FixedFormula):
    """log x, for x > 0."""

    name = "log"
    curve_type = TukeyCurve

    @property
    def curve(self) -> Curve:
        return TukeyCurve(0)


class Inverse(FixedFormula):
    """-1 / x, for x > 0. The minus keeps the order."""

    name = "inverse"
    curve_type = TukeyCurve

    @property
    def curve(self) -> Curve:
        return TukeyCurve(-1)
