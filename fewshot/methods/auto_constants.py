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


WITH_BASE = Constants(.2, 15, 18, .2, .14, 4, 1.9, .12, .42, .3, 2, .9, .9, .4, 1.2, .1, 2, 1)
WITHOUT_BASE = Constants(.6, 1.5, 3, .2, .5, 2.2, 2, .1, .35, .27, 2.2, .9, 1., .4, 1.3, .1, 2, 1)
