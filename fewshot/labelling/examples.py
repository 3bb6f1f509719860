"""Labelled examples, and the scores that a method gives to items in their light."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from fewshot.episodes import Classify, Episodes
from fewshot.evaluation.feature_transforms import Matrix
from fewshot.evaluation.protocols import Indices
from gaussianize.plumbing.errors import InputError, counted
from gaussianize.samples import Floats

MOST_EXAMPLES = 20_000
MOST_CLASSES = 1000
_FOLDS = 10


def require_learnable(name: str, examples: int, classes: int) -> None:
    if classes < 2:
        raise InputError(
            f"{name} has {counted(classes, 'class')}.", "Give examples of at least two classes."
        )
    if examples > MOST_EXAMPLES or classes > MOST_CLASSES:
        raise InputError(
            f"{name} has {counted(examples, 'example')} in {counted(classes, 'class')}, and the "
            f"limits are {MOST_EXAMPLES:,} and {MOST_CLASSES:,}.",
            "Use fewer; with that many, an ordinary classifier will do well.",
        )


@dataclass(frozen=True, eq=False)
class Examples:
    """The features are already transformed. Every code from 0 to the largest occurs."""

    features: Matrix
    codes: Indices
    seed: int = 0

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    def scores(self, classify: Classify, items: Matrix) -> Floats:
        """[item, way], from one episode."""
        support, labels, query = (
            torch.as_tensor(array)[None] for array in (self.features, self.codes, items)
        )
        episode = Episodes(support, labels, query, torch.tensor([self.seed]), len(self.sizes))
        scores: Floats = torch.as_tensor(classify(episode))[0].detach().double().numpy()
        if not np.isfinite(scores.max(1)).all():
            raise InputError("The method gave scores that are not finite.", "Check its options.")
        return scores

    def held_out(
        self, classify: Classify, company: Matrix, folds: int | None = None
    ) -> Iterator[tuple[Indices, Floats]]:
        """Fold by fold, the rows of examples and their scores as unlabelled items among `company`.

        A class's only example is never held out. By default a fold takes a little of each class.
        """
        order = np.random.default_rng(self.seed).permutation(len(self.codes))
        order = order[np.argsort(self.codes[order], kind="stable")]
        order = order[self.sizes[self.codes[order]] > 1]
        folds = min(folds or min(int(self.sizes.max()), _FOLDS), len(order))
        for rows in (order[fold::folds] for fold in range(folds)):
            kept: NDArray[np.bool_] = np.isin(np.arange(len(self.codes)), rows, invert=True)
            rest = replace(self, features=self.features[kept], codes=self.codes[kept])
            items = np.concatenate([self.features[rows], company])
            yield rows, rest.scores(classify, items)[: len(rows)]
