"""A made-up table with what real ones have: rounding, counts, zeros, a total and text."""

import numpy as np
import pandas as pd


def rides(size, seed=0):
    random = np.random.default_rng(seed)
    distance = random.lognormal(0.7, 0.7, size).round(2)
    fare = ((3 + 2.5 * distance) * random.lognormal(0, 0.08, size) * 2).round() / 2
    by_card = random.random(size) < 0.7
    tip = (by_card * fare * random.uniform(0.1, 0.3, size)).round(2)
    return pd.DataFrame(
        {
            "passengers": random.choice([1, 2, 3, 5], size, p=[0.6, 0.2, 0.1, 0.1]),
            "distance": distance,
            "fare": fare,
            "tip": tip,
            "total": (fare + tip).round(2),
            "payment": np.where(by_card, "card", "cash"),
        }
    )
