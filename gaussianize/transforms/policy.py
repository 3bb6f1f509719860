"""What becomes of a value that a transform cannot take, or that its inverse cannot reach."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gaussianize.errors import InputError, OutOfRangeWarning, counted
from gaussianize.samples import Floats
from gaussianize.transforms.curve import ColumnFit, Domain

OutOfRange = Literal["raise", "clip", "nan"]


@dataclass(frozen=True)
class Policy:
    """The user's choice, applied to one column. `rows` are the labels that messages give."""

    action: OutOfRange
    column: Hashable
    rows: Sequence[Hashable]
    dtype: np.dtype[Any]

    def check_domain(self, x: Floats, transform: str, domain: Domain) -> NDArray[np.bool_]:
        outside = domain.excludes(x)
        if outside.any():
            # scikit-learn's checks expect these very words.
            lead = "Negative values in data. " if (x < 0).any() else ""
            self._report(x, outside, f"outside the domain of {transform} ({domain.value})", lead)
        return outside

    def forward(self, fit: ColumnFit, x: Floats) -> Floats:
        outside = self.check_domain(x, fit.transform, fit.curve.domain)
        z = fit.forward(x)
        overflowed = self._unrepresentable(x, z) & ~outside
        if overflowed.any():
            self._report(x, overflowed, f"too extreme for {fit.transform} in {self.dtype}")
        failed = outside | overflowed
        if failed.any():
            z[failed] = fit.forward(self._stand_ins(fit, x[failed] > fit.highest))
        return z

    def backward(self, fit: ColumnFit, z: Floats) -> Floats:
        low, high = fit.reachable()
        x = fit.backward(z)
        if fit.curve.domain is Domain.NON_NEGATIVE:
            # Zero is reached, and its image may have been rounded on the way here.
            rounding = 4 * np.finfo(self.dtype).eps * (abs(low) + abs(fit.mean / fit.std))
            x[z <= low] = 0
            failed = z < low - rounding
        else:
            failed = (z <= low) | fit.curve.domain.excludes(x)
        failed |= (z >= high) | self._unrepresentable(z, x)
        if failed.any():
            reach = f"from {low:.6g} to {high:.6g}, short of overflow"
            self._report(z, failed, f"beyond the reach of {fit.transform} ({reach})")
            x[failed] = self._stand_ins(fit, z[failed] > fit.forward(np.array([fit.highest])))
        return x

    def _unrepresentable(self, given: Floats, result: Floats) -> NDArray[np.bool_]:
        return np.asarray(~(np.abs(result) <= np.finfo(self.dtype).max) & ~np.isnan(given))

    def _stand_ins(self, fit: ColumnFit, too_high: NDArray[np.bool_]) -> Floats:
        if self.action == "nan":
            return np.full(too_high.shape, np.nan)
        lowest = 0.0 if fit.curve.domain is Domain.NON_NEGATIVE else fit.lowest
        return np.where(too_high, fit.highest, lowest)

    def _report(
        self, values: Floats, failed: NDArray[np.bool_], problem: str, lead: str = ""
    ) -> None:
        count, first = int(failed.sum()), int(failed.argmax())
        message = (
            f"Column {self.column!r} has {counted(count, 'value')} {problem}, "
            f"such as {values[first]:g} in row {self.rows[first]}"
        )
        if self.action == "raise":
            raise InputError(
                f"{lead}{message}. Choose another transform, or set out_of_range "
                "(--out-of-range) to clip or nan."
            )
        outcome = "clipped" if self.action == "clip" else "made missing"
        warnings.warn(OutOfRangeWarning(f"{message}: {outcome}.", count), stacklevel=2)
