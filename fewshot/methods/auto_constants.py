"""The constants of `auto`, as `python -m reports.fit_auto` finds them on validation classes."""

from typing import NamedTuple


class Constants(NamedTuple):
    centring: float
    """The share of the episode's mean that is subtracted, ..."""
    centring_points: float
    """... which is halved in an episode of this many points."""
    ridge: float
    ridge_growth: float
    smoothing: float
    smoothing_points: float
    sharpness: float
    temperature: float
    temperature_growth: float
    length_penalty: float
    rate: float
    pseudo_count: float
    prior_when_even: float
    """How hard the queries' shares push back towards balance when they look even, ..."""
    prior_when_skewed: float
    """... how far they are trusted when they look skewed, ..."""
    skew: float
    """... and the variance of the counts over their mean at which the two weigh alike."""
    confidence: float
    confidence_growth: float
    outside: float
    outside_slope: float


WITH_BASE = Constants(
    0.2, 15, 18, 0.2, 0.2, 30, 4, 1.9, 0.12, 0.42, 0.3, 2, 0.9, 0.9, 0.4, 1.2, 0.1, 2, 1
)
WITHOUT_BASE = Constants(
    0.6, 1.5, 3, 0.2, 0.6, 20, 2.2, 2, 0.1, 0.35, 0.27, 2.2, 0.9, 1.0, 0.4, 1.3, 0.1, 2, 1
)
