"""The Log-Tukey transform (Ganatra 2023, Equation 2)."""

from dataclasses import dataclass

import numpy as np

from gaussianize.errors import InputError
from gaussianize.samples import Floats
from gaussianize.transforms.curve import Curve, Domain
from gaussianize.transforms.fixed import FixedFormula
from gaussianize.transforms.policy import OutOfRange


@dataclass(frozen=True)
class LogTukeyCurve(Curve):
    epsilon: float = 1e-4

    def __post_init__(self) -> None:
        if not self.epsilon > -1:
            raise InputError(f"epsilon must be above -1, got {self.epsilon}.")

    @property
    def domain(self) -> Domain:
        return Domain.NON_NEGATIVE

    def forward(self, x: Floats) -> Floats:
        return np.log1p(np.sqrt(x) + self.epsilon)

    def backward(self, y: Floats) -> Floats:
        return (np.expm1(y) - self.epsilon) ** 2

    def formula(self, x: str) -> str:
        return f"log(sqrt({x}) + {1 + self.epsilon:.10g})"


class LogTukey(FixedFormula):
    """log(sqrt(x) + epsilon + 1), for x >= 0."""

    name = "log-tukey"
    curve_type = LogTukeyCurve
    depends_on_unit = True

    def __init__(
        self,
        epsilon: float = 1e-4,
        *,
        standardize: bool = False,
        out_of_range: OutOfRange = "raise",
    ) -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)
        self.epsilon = epsilon

    @property
    def curve(self) -> Curve:
        return LogTukeyCurve(self.epsilon)
