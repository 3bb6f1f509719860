"""Which values a robust power transform should follow (Raymaekers and Rousseeuw 2021).

A first lambda makes the centre of the data normal, under a curve whose tail is straightened so
that it cannot pull outliers in. Maximum likelihood is then run twice on the values that the
current lambda leaves within the central 99% of a normal.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from gaussianize.samples import Floats, in_order, thinned
from gaussianize.transforms.power_curves import PowerCurve
from gaussianize.transforms.power_likelihood import Likelihood

CUTOFF = float(special.ndtri(0.995))
_BISQUARE = 0.5
_HUBER = 1.5
# The variance of a standard normal that is clipped at _HUBER.
_HUBER_VARIANCE = 0.7785


def bulk_of(family: type[PowerCurve], values: Floats) -> Floats:
    """The values that the second, final maximum-likelihood step is run on."""
    ordered = thinned(in_order(values), 5_000)
    quartiles = np.quantile(ordered, [0.25, 0.5, 0.75])
    if quartiles[1] in quartiles[::2]:
        return values  # A quarter or more is one value, so there is no central shape to follow.
    with np.errstate(all="ignore"):
        first = _first_curve(family(0.0, float(quartiles[1])), ordered, quartiles)
        bulk = values[_inliers(_rectified(first, values, quartiles))]
        second, _, _ = Likelihood(family, bulk).best()
        return values[_inliers(second.forward(values))]


def _first_curve(curve: PowerCurve, ordered: Floats, quartiles: Floats) -> PowerCurve:
    size = len(ordered)
    expected = special.ndtri((np.arange(1, size + 1) - 1 / 3) / (size + 1 / 3))

    def misfit(lmbda: float) -> float:
        z = _huber_scores(_rectified(replace(curve, lmbda=lmbda), ordered, quartiles))
        closeness = np.nan_to_num(1 - ((z - expected) / _BISQUARE) ** 2).clip(0)
        return -float((closeness**3).sum())

    # The grid follows the spread of the logarithms, so that it puts no cap on lambda.
    reach = 4 / float(np.ptp(curve.forward(quartiles)))
    grid = 1 + np.linspace(-1, 1, 41) * (reach + 2)
    best = int(np.argmin([misfit(lmbda) for lmbda in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return replace(curve, lmbda=float(optimize.minimize_scalar(misfit, bounds=bounds).x))


def _rectified(curve: PowerCurve, x: Floats, quartiles: Floats) -> Floats:
    """The curve, continued along its tangent beyond the quartile on the side that it compresses."""
    lower, middle, upper = quartiles
    joint, beyond = (upper, x > upper) if curve.lmbda < 1 else (lower, x < lower)
    nearby = joint + 1e-4 * (middle - joint)
    at_joint, at_nearby = curve.forward(np.array([joint, nearby]))
    tangent = at_joint + (x - joint) * (at_joint - at_nearby) / (joint - nearby)
    return np.where(beyond, tangent, curve.forward(x))


def _inliers(y: Floats) -> NDArray[np.bool_]:
    return np.abs(_huber_scores(y)) <= CUTOFF


def _huber_scores(y: Floats) -> Floats:
    """Standardised by one step of Huber's estimators from the median and its absolute deviation."""
    z = y - np.median(y)
    z /= np.median(np.abs(z)) / special.ndtri(0.75)
    clipped = z.clip(-_HUBER, _HUBER)
    location = clipped.sum() / np.count_nonzero(np.abs(z) < _HUBER)
    return np.asarray((z - location) / np.sqrt(np.mean(clipped**2) / _HUBER_VARIANCE))
