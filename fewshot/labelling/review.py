"""How well the examples explain one another: accuracy, confusions and doubtful labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from fewshot.labelling.model import Model
from fewshot.labelling.short_vectors import NEAREST_MEAN

# A label looks wrong if another class is this many times as probable.
_SUSPECT_ODDS = 5.0


@dataclass(frozen=True, eq=False)
class Review:
    classes: pd.DataFrame
    """A row for each class: examples, accuracy, confused_with and suspects."""
    right: int
    judged: int
    folds: int | None
    """None where each example was left out by itself."""
    by_distance: bool
    """Whether the nearest mean took the place of `auto`."""


def review(model: Model) -> Review:
    examples, sizes = model.examples, np.bincount(model.examples.codes)
    classes, names = examples.classes, examples.item_names or range(len(examples.features))
    (scores, folds), is_judged = model.left_out, sizes[examples.codes] > 1
    guesses, best = np.where(is_judged, scores.argmax(1), -1), special.softmax(scores, 1).max(1)
    odds = scores.max(1) - scores[np.arange(len(names)), examples.codes]

    records = []
    for code, name in enumerate(classes):
        own = np.flatnonzero(examples.codes == code)
        wrong = [row for row in own[np.argsort(-odds[own])] if guesses[row] not in (code, -1)]
        records.append(
            {
                "class": name,
                "examples": len(own),
                "accuracy": 100 * (1 - len(wrong) / len(own)) if len(own) > 1 else np.nan,
                "confused_with": dict(Counter(classes[guesses[r]] for r in wrong).most_common()),
                "suspects": [
                    {"item": names[r], "looks_like": classes[guesses[r]], "probability": best[r]}
                    for r in wrong
                    if odds[r] > np.log(_SUSPECT_ODDS) and best[r] > 0.5
                ],
            }
        )
    right, by_distance = int((guesses == examples.codes).sum()), model.contender == NEAREST_MEAN
    return Review(pd.DataFrame(records), right, int(is_judged.sum()), folds, by_distance)
