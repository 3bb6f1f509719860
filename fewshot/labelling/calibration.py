"""From scores to probabilities and candidate sets, by examples whose labels were hidden."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from fewshot.evaluation.protocols import Indices
from gaussianize.samples import Floats


def fewest_held_out(coverage: float) -> int:
    """With fewer held-out examples than this, a conformal set would have to hold every class."""
    return math.ceil(round(coverage / (1 - coverage), 9))


def conformal_floor(values: Floats, coverage: float) -> float | None:
    """What a new value reaches with probability `coverage`; None if there are too few to say."""
    rank = math.floor(round((len(values) + 1) * (1 - coverage), 9))
    return float(np.sort(values)[rank - 1]) if rank else None


@dataclass(frozen=True, eq=False)
class Calibration:
    scale: float
    """Multiplies the scores."""
    of_truth: Floats
    """The probability that each held-out example gave to its own class."""

    @classmethod
    def fit(cls, scores: Floats, truth: Indices, doubt: float) -> "Calibration":
        """The most probable scale, where its logarithm is normal about 0 with deviation `doubt`."""

        def log_truth(shift: float) -> Floats:
            logs: Floats = special.log_softmax(np.exp(shift) * scores, 1)
            return logs[np.arange(len(truth)), truth]

        def loss(shift: float) -> float:
            # The floor allows for a wrong label, which would otherwise flatten everything.
            return float(
                (shift / doubt) ** 2 / 2 - np.logaddexp(log_truth(shift), np.log(1e-3)).sum()
            )

        shift = optimize.minimize_scalar(loss, bounds=(-4 * doubt - 1, 4 * doubt + 1)).x
        return cls(float(np.exp(shift)), np.exp(log_truth(shift)))

    def probabilities(self, scores: Floats) -> Floats:
        return np.asarray(special.softmax(self.scale * scores, 1))

    def candidates(self, probabilities: Floats, coverage: float) -> NDArray[np.bool_]:
        """The classes above one threshold (Sadinle, Lei and Wasserman 2019), and always the best.

        With too few held-out examples, it is the best classes whose probabilities reach `coverage`.
        """
        floor: Floats | float | None = conformal_floor(self.of_truth, coverage)
        if floor is None:
            descending = -np.sort(-probabilities, 1)
            last = (descending.cumsum(1)[:, :-1] < coverage).sum(1, keepdims=True)
            floor = np.take_along_axis(descending, last, 1)
        return np.asarray(probabilities >= np.minimum(floor, probabilities.max(1, keepdims=True)))
