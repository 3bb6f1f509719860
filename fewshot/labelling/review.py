"""How well the examples explain one another: accuracy, confusions and doubtful labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fewshot.labelling.model import Model
from fewshot.labelling.short_vectors import NEAREST_MEAN
from fewshot.labelling.suspects import find_suspects


@dataclass(frozen=True, eq=False)
class Review:
    classes: pd.DataFrame
    """A row for each class: examples, accuracy, confused_with and suspects."""
    right: int
    judged: int
    copies: int
    """Near copies of another example. They are left out with it, and count once."""
    folds: int | None
    """None where each example was left out by itself."""
    by_distance: bool
    """Whether the nearest mean took the place of `auto`."""


def review(model: Model) -> Review:
    examples, (scores, folds) = model.examples, model.left_out
    classes, names = examples.classes, examples.item_names or range(len(examples.features))
    is_judged = model.is_original & ~np.isnan(scores[:, 0])
    guesses, suspects = scores.argmax(1), find_suspects(scores, examples.codes, classes)

    records = []
    for code, name in enumerate(classes):
        own = guesses[is_judged & (examples.codes == code)]
        confused = Counter(classes[guess] for guess in own[own != code])
        records.append(
            {
                "class": name,
                "examples": int((examples.codes == code).sum()),
                "accuracy": 100 * (own == code).mean() if len(own) else np.nan,
                "confused_with": dict(confused.most_common()),
                "suspects": [
                    {"item": names[row], "looks_like": looks_like, "probability": probability}
                    for row, looks_like, probability in suspects
                    if examples.codes[row] == code
                ],
            }
        )
    return Review(
        pd.DataFrame(records),
        right=int((is_judged & (guesses == examples.codes)).sum()),
        judged=int(is_judged.sum()),
        copies=int((~model.is_original).sum()),
        folds=folds,
        by_distance=model.contender == NEAREST_MEAN,
    )
