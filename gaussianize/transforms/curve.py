"""A strictly increasing map of one column, and that map as it was fitted to a column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from gaussianize.samples import Floats


class Domain(Enum):
    ANY = "any x"
    NON_NEGATIVE = "x >= 0"
    POSITIVE = "x > 0"

    @property
    def floor(self) -> float:
        return -np.inf if self is Domain.ANY else 0.0

    def excludes(self, values: Floats) -> NDArray[np.bool_]:
        return values <= 0 if self is Domain.POSITIVE else values < self.floor


@dataclass(frozen=True)
class Curve(ABC):
    """A formula with its parameters set. The fields are what a saved fit holds."""

    @property
    def domain(self) -> Domain:
        return Domain.ANY

    @abstractmethod
    def forward(self, x: Floats) -> Floats:
        """At the ends of the domain, infinity included, this gives the limits."""

    @abstractmethod
    def backward(self, y: Floats) -> Floats: ...

    @abstractmethod
    def formula(self, x: str) -> str:
        """The map as text, with `x` for its argument."""

    def textbook(self) -> "Curve":
        """The same shape as its authors wrote it, where this curve is shifted and rescaled."""
        return self


@dataclass(frozen=True)
class IdentityCurve(Curve):
    def forward(self, x: Floats) -> Floats:
        return x

    def backward(self, y: Floats) -> Floats:
        return y

    def formula(self, x: str) -> str:
        return x


@dataclass(frozen=True)
class ColumnFit:
    """z = (curve(x / unit) - mean) / std, fitted to values from `lowest` to `highest`."""

    transform: str
    curve: Curve
    lowest: float
    highest: float
    mean: float = 0.0
    std: float = 1.0
    unit: float = 1.0
    note: str = ""

    def forward(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return (self.curve.forward(x / self.unit) - self.mean) / self.std

    def backward(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.curve.backward(z * self.std + self.mean) * self.unit

    def shortest(self, x: Floats, z: Floats) -> Floats:
        """x with the fewest decimals that still maps to z: 41, rather than 40.99999999999999."""
        x, pending = x.copy(), np.flatnonzero(np.isfinite(x))
        for decimals in range(16):
            with np.errstate(all="ignore"):
                rounded = x[pending].round(decimals) + 0.0
            same = (self.forward(rounded) == z[pending]) & ~self.curve.domain.excludes(rounded)
            x[pending[same]] = rounded[same]
            pending = pending[~same]
        return x

    def reachable(self) -> tuple[float, float]:
        """The limits of z. Beyond them there is no inverse."""
        low, high = self.forward(np.array([self.curve.domain.floor, np.inf]))
        return float(low), float(high)

    def reversible(self) -> bool:
        """Whether floating point keeps enough of the fitted range to undo it."""
        ends = np.array([self.lowest, self.highest])
        error = np.abs(self.backward(self.forward(ends)) - ends).max()
        return bool(np.isnan(self.lowest) or error <= 1e-9 * np.abs(ends).max())

    def formula(self) -> str:
        text = self.curve.formula("x" if self.unit == 1 else f"(x / {self.unit:.6g})")
        if (self.mean, self.std) == (0, 1):
            return text
        return f"({minus(text, self.mean)}) / {self.std:.6g}"


def minus(text: str, amount: float) -> str:
    """`text - amount`, without a double sign."""
    return f"{text} {'+' if amount < 0 else '-'} {abs(amount):.10g}" if amount else text
