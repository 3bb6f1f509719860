"""The constants of `auto`, as `python -m reports.fit_auto` finds them on validation classes."""

from typing import NamedTuple


class Constants(NamedTuple):
    centring: float
    """The share of the episode's mean that is subtracted, ..."""
    centring_points: float
    """... which is halved in an episode of this many points."""
    ridge: float
    smoothing: float
    smoothing_points: float
    sharpness: float
    temperature: float
    temperature_growth: float
    length_penalty: float
    linear: float
    """With few queries, the weight of a linear classifier, ..."""
    linear_ridge: float
    linear_relief: float
    """... and how far the centres give way to it."""
    rate: float
    pseudo_count: float
    prior_when_even: float
    """How hard the queries' shares push back towards balance when they look even, ..."""
    prior_when_skewed: float
    """... how far they are trusted when they look skewed, ..."""
    skew: float
    """... and the variance of the counts over their mean at which the two weigh alike."""
    confidence: float
    outside: float
    outside_slope: float


WITH_BASE = Constants(
    centring=0.45,
    centring_points=44.0,
    ridge=57.0,
    smoothing=1.9,
    smoothing_points=220.0,
    sharpness=2.0,
    temperature=2.4,
    temperature_growth=0.15,
    length_penalty=0.33,
    linear=6.8,
    linear_ridge=2.9,
    linear_relief=1.2,
    rate=0.11,
    pseudo_count=1.7,
    prior_when_even=2.9,
    prior_when_skewed=1.1,
    skew=0.21,
    confidence=1.0,
    outside=0.55,
    outside_slope=1.2,
)
WITHOUT_BASE = Constants(
    centring=0.83,
    centring_points=18.0,
    ridge=8.0,
    smoothing=2.1,
    smoothing_points=270.0,
    sharpness=2.2,
    temperature=2.2,
    temperature_growth=0.12,
    length_penalty=0.28,
    linear=5.9,
    linear_ridge=1.1,
    linear_relief=1.4,
    rate=0.12,
    pseudo_count=1.0,
    prior_when_even=1.8,
    prior_when_skewed=1.5,
    skew=0.18,
    confidence=1.1,
    outside=1.8,
    outside_slope=0.46,
)
