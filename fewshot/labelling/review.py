"""How well the examples explain one another: accuracy, confusions and doubtful labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from fewshot.data.features import Indices
from fewshot.data.spellings import NO_CLASS
from fewshot.labelling.calibration import fitted_scale
from gaussianize.stats.samples import Floats

# People seldom slip, and a right label often looks odd, so the odds against one have to be long.
# They grow with the classes that a slip could have come from, up to a point.
_ODDS_A_CLASS, _MOST_ODDS = 6, 80


class Suspect(NamedTuple):
    row: int
    looks_like: Any
    probability: float


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each example's logits with its label hidden. The last column is "none of these"."""

    classes: NDArray[Any]
    rows: Indices
    columns: Indices
    """Those of the labels."""
    logits: Floats
    is_original: NDArray[np.bool_]
    """False for a near copy of another example. They are left out together, and count once."""
    is_judged: NDArray[np.bool_]
    folds: int | None
    """None where each example was left out by itself."""
    by_distance: bool
    """Whether the nearest mean took the place of spreading."""

    @property
    def is_right(self) -> NDArray[np.bool_]:
        return np.asarray(self.is_judged & (self.logits.argmax(1) == self.columns))

    def suspects(self) -> list[Suspect]:
        """Labels that look like another class, the most glaring first."""
        is_named = self.columns < len(self.classes)
        if not is_named.any():
            return []
        # Where many examples look odd, the scale falls, and it takes more to stand out.
        scale = fitted_scale(self.logits[self.is_judged], self.columns[self.is_judged], 1)
        rows, logits = self.rows[is_named], scale * self.logits[is_named, :-1]
        best, probabilities = logits.argmax(1), special.softmax(logits, 1).max(1)
        against = logits.max(1) - logits[np.arange(len(rows)), self.columns[is_named]]
        odds = min(_ODDS_A_CLASS * len(self.classes), _MOST_ODDS)
        return [
            Suspect(int(rows[at]), self.classes[best[at]], float(probabilities[at]))
            for at in np.argsort(-against, kind="stable")
            if against[at] > np.log(odds) and probabilities[at] > 0.5
        ]

    def by_class(self, names: Sequence[Any]) -> pd.DataFrame:
        """A row for each class. Shares are in per cent, and `accuracy` is the recall."""
        guesses, suspects, records = self.logits.argmax(1), self.suspects(), []
        classes = np.array([*self.classes.tolist(), NO_CLASS], object)
        for column in pd.unique(self.columns[np.argsort(self.rows)]):
            is_member = self.columns == column
            own, rows = guesses[self.is_judged & is_member], set(self.rows[is_member])
            right, guessed = (own == column).sum(), (guesses[self.is_judged] == column).sum()
            recall = _share("recall", right, len(own))
            records.append(
                {
                    "class": classes[column],
                    "examples": int(is_member.sum()),
                    "accuracy": recall["recall"],
                    **recall,
                    # A class's only example is never left out, so no guess of it could be right.
                    **_share("precision", right, guessed if len(own) else 0),
                    "confused_with": dict(Counter(classes[own[own != column]]).most_common()),
                    "suspects": [
                        {"item": names[row], "looks_like": looks_like, "probability": probability}
                        for row, looks_like, probability in suspects
                        if row in rows
                    ],
                }
            )
        return pd.DataFrame(records)


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval. SciPy's `binomtest` would search for each end."""
    low = special.betaincinv(count, total - count + 1, 0.025) if count else 0
    high = special.betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return float(low), float(high)


def _share(name: str, count: int, total: int) -> dict[str, float]:
    values = [count / total, *share_interval(count, total)] if total else [np.nan] * 3
    keys = name, f"{name}_low", f"{name}_high"
    return {key: 100 * float(value) for key, value in zip(keys, values, strict=True)}
