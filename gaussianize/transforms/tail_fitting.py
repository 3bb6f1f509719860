"""Maximum likelihood for the families that act on u = (x - centre) / scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from gaussianize.errors import InputError
from gaussianize.samples import Floats, in_order
from gaussianize.transforms.curve import Curve, minus

# (u, weights, shape parameters) -> the loss, its gradient in each u over that u's weight, and its
# gradient in the shape parameters. The Jacobian of u itself is added here.
Loss = Callable[[Floats, Floats, Floats], tuple[float, Floats, list[float]]]

# The likelihood is unbounded as the scale shrinks onto tied values, and flat as it grows.
_LOG_SCALES = (np.log(1e-2), np.log(1e3))
_GROUPS = 256


@dataclass(frozen=True)
class TailCurve(Curve):
    centre: float
    scale: float

    def __post_init__(self) -> None:
        if not self.scale > 0:
            raise InputError(f"scale must be above 0, got {self.scale}")

    def _to_u(self, x: Floats) -> Floats:
        return (x - self.centre) / self.scale

    def _from_u(self, u: Floats) -> Floats:
        return self.centre + self.scale * u

    def _u_formula(self, x: str) -> str:
        return f"({minus(x, self.centre)}) / {self.scale:.6g}"


def fit_tails(
    loss: Loss, values: Floats, shape: Sequence[float], bounds: Sequence[tuple[float, float]]
) -> list[float]:
    """The centre, the scale and the shape parameters of least loss, starting from `shape`."""
    ordered = in_order(values)
    lower, middle, upper = ordered[[len(ordered) // 4, len(ordered) // 2, -1 - len(ordered) // 4]]
    spread = upper - lower or np.abs(ordered - middle).mean()
    with np.errstate(over="ignore"):
        points, weights = _summary(((ordered - middle) / spread).clip(-1e100, 1e100))

    def objective(parameters: Floats) -> tuple[float, Floats]:
        centre, log_scale = parameters[:2]
        u = (points - centre) * np.exp(-log_scale)
        value, pulls, shape_gradient = loss(u, weights, parameters[2:])
        pulls = pulls * weights
        gradient = [-pulls.sum() * np.exp(-log_scale), 1 - pulls @ u, *shape_gradient]
        return value + log_scale, np.array(gradient)

    with np.errstate(all="ignore"):
        centre, log_scale, *best = optimize.minimize(
            objective,
            [0.0, 0.0, *shape],
            jac=True,
            method="L-BFGS-B",
            bounds=[(-1e3, 1e3), _LOG_SCALES, *bounds],
            options={"ftol": 1e-12, "gtol": 1e-7, "maxfun": 300},
        ).x
    return [float(middle + spread * centre), float(spread * np.exp(log_scale)), *map(float, best)]


def _summary(ordered: Floats) -> tuple[Floats, Floats]:
    """Weighted points with nearly the sample's likelihood, however long the sample is.

    Each run of neighbours becomes two points with its mean and variance. The runs shrink to single
    values towards both ends, where the shape parameters are decided.
    """
    size = len(ordered)
    if size <= 2 * _GROUPS:
        return ordered, np.full(size, 1 / size)
    shares = 1 / (1 + np.exp(-np.linspace(-1, 1, _GROUPS) * np.log(size)))
    starts = np.unique(np.append(0, (shares * size).astype(np.intp)))
    counts = np.diff(starts, append=size)
    means = np.add.reduceat(ordered, starts) / counts
    stds = np.sqrt(np.add.reduceat((ordered - np.repeat(means, counts)) ** 2, starts) / counts)
    return np.append(means - stds, means + stds), np.tile(counts / (2 * size), 2)
