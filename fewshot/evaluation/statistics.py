"""Intervals over episodes, and paired comparisons between methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from gaussianize.samples import Floats

_LEVEL = 0.05


def half_interval(values: Floats) -> float:
    """Half the width of Student's 95% interval for the mean."""
    if len(values) < 2:
        return np.nan
    return float(stats.t.ppf(1 - _LEVEL / 2, len(values) - 1) * stats.sem(values))


def paired_comparisons(differences: Sequence[Floats]) -> list[dict[str, Any]]:
    """Paired t-tests, with Holm's correction over all of them."""
    records = []
    for values, p_value in zip(differences, holm([_p_value(d) for d in differences]), strict=True):
        verdict = (
            "no clear difference"
            if p_value >= _LEVEL
            else "better"
            if values.mean() > 0
            else "worse"
        )
        records.append(
            {
                "difference": values.mean(),
                "difference_ci95": half_interval(values),
                "p_holm": p_value,
                "verdict": verdict,
            }
        )
    return records


def holm(p_values: Sequence[float]) -> Floats:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(
        np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    )
    return adjusted.clip(max=1)


def _p_value(differences: Floats) -> float:
    if len(differences) < 2 or not differences.any():
        return 1.0
    error = stats.sem(differences)
    return (
        float(2 * stats.t.sf(abs(differences.mean()) / error, len(differences) - 1))
        if error
        else 0.0
    )
