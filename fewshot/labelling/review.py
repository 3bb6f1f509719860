"""How well the examples explain one another: accuracy, confusions and doubtful labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from fewshot.labelling.model import Model
from gaussianize.plumbing.progress import track

# Past this many examples, they are left out a twentieth at a time.
_MOST_SINGLY = 300
_FOLDS = 20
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


def review(model: Model) -> Review:
    examples, sizes = model.examples, np.bincount(model.examples.codes)
    classes, names = examples.classes, examples.item_names or range(len(examples.features))
    judged = int(sizes[sizes > 1].sum())
    folds = _FOLDS if judged > _MOST_SINGLY else None
    guesses, odds, best = np.full(len(names), -1), np.zeros(len(names)), np.zeros(len(names))
    hidden = model.scorer(together=False).folds(folds or judged)
    for rows, scores in track(hidden, "Leaving examples out", folds or judged):
        guesses[rows], best[rows] = scores.argmax(1), special.softmax(scores, 1).max(1)
        odds[rows] = scores.max(1) - scores[np.arange(len(rows)), examples.codes[rows]]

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
    return Review(pd.DataFrame(records), int((guesses == examples.codes).sum()), judged, folds)
