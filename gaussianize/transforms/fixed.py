"""What the fixed formulas share, and the simplest of them."""

from gaussianize.samples import Floats
from gaussianize.transforms.base import Transform
from gaussianize.transforms.curve import Curve, Domain, IdentityCurve
from gaussianize.transforms.policy import OutOfRange


class FixedFormula(Transform):
    """A transform whose curve owes nothing to the data."""

    learns = False

    def __init__(self, *, standardize: bool = False, out_of_range: OutOfRange = "raise") -> None:
        super().__init__(standardize=standardize, out_of_range=out_of_range)

    @property
    def curve(self) -> Curve:
        return self.curve_type()

    @property
    def domain(self) -> Domain:
        return self.curve.domain

    def _fit_curve(self, values: Floats) -> Curve:
        return self.curve


class Identity(FixedFormula):
    """x itself."""

    name = "none"
    curve_type = IdentityCurve
