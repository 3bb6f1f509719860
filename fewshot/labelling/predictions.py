"""The classifier's answer for some items. Every table, screen and export is made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from fewshot.data.features import Indices
from fewshot.labelling.calibration import candidate_counts, fewest_held_out
from fewshot.labelling.guesses import Guesses
from fewshot.labelling.verdicts import best_probability, class_probabilities
from gaussianize._user_io.errors import counted, some_of, warn
from gaussianize.stats.samples import Floats

PROBABILITY_OF = "probability_"


def probability_columns(classes: Sequence[Any], probabilities: Floats) -> pd.DataFrame:
    return pd.DataFrame(probabilities, columns=[f"{PROBABILITY_OF}{name}" for name in classes])


@dataclass(frozen=True, eq=False)
class Predictions:
    """Here the `guesses` have a column for each class, and a last one for "none of these"."""

    classes: NDArray[Any]
    guesses: Guesses
    is_given: NDArray[np.bool_]
    """True for an example, or a copy of one, which has its label for certain."""

    @classmethod
    def of(
        cls, classes: NDArray[Any], guesses: Guesses, columns: Indices, given: Indices
    ) -> "Predictions":
        """`columns` has the column of each way, and `given` that of each item's label, or -1."""
        is_given = given >= 0
        way_of = np.full(len(classes) + 1, -1)
        way_of[columns] = np.arange(len(columns))
        own = guesses.probabilities if len(columns) else np.zeros((len(given), 1))
        probabilities = own.take(way_of, 1).astype(float, copy=False)
        probabilities[:, way_of < 0] = 0
        probabilities[is_given] = np.eye(len(classes) + 1)[given[is_given]]
        group = np.where(is_given | (len(classes) == 0), 0, guesses.group)
        guesses = replace(
            guesses,
            probabilities=probabilities,
            chance=np.where(is_given, 1, guesses.chance),
            novelty=np.where(is_given, 0, guesses.novelty),
            group=np.searchsorted(np.union1d(group, 0), group),
        )
        return cls(classes, guesses, is_given)

    @cached_property
    def best(self) -> Indices:
        """The place of each item's label in `classes`, or -1 for none of them."""
        best = self.guesses.probabilities.argmax(1)
        return np.where(best < len(self.classes), best, -1)

    @property
    def labels(self) -> NDArray[Any]:
        """None stands for none of the classes."""
        if (self.best >= 0).all():
            return np.asarray(self.classes[self.best])
        return np.array([*self.classes.tolist(), None], object)[self.best]

    @cached_property
    def probability(self) -> Floats:
        """The chance that each label is right. For a class, it is no less than an even share."""
        if len(self.classes) < 2:
            return self.guesses.chance
        columns, chance = map(torch.as_tensor, (self.guesses.probabilities, self.guesses.chance))
        return np.where(self.best < 0, chance.numpy(), best_probability(columns, chance).numpy())

    @property
    def novelty(self) -> Floats:
        """The chance of being in none of the classes, whether or not the user has seen its like."""
        novelty = self.guesses.novelty
        return np.asarray(novelty + (1 - novelty) * self.guesses.probabilities[:, -1])

    @cached_property
    def class_probabilities(self) -> Floats:
        """[item, class]. Rows sum to 1, so the chance of no class is spread over the classes."""
        columns, chance = map(torch.tensor, (self.guesses.probabilities, self.guesses.chance))
        return class_probabilities(columns, chance).numpy()

    def likeliest(self, row: int, most: int = 3) -> list[tuple[Any, float]]:
        """The best classes for one item with their chances, which leave room for its novelty."""
        own, chance = self.guesses.probabilities[row], self.probability[row]
        if not own.any():
            return []
        left = max(1 - chance - self.guesses.novelty[row], 0)
        chances = own * min(chance / own.max(), left / max(1 - own.max(), 1e-12))
        chances[own.argmax()] = chance
        ranked = np.argsort(-own[:-1], kind="stable")[:most]
        return [(self.classes[code], float(chances[code])) for code in ranked if own[code] > 0]

    @cached_property
    def groups(self) -> list[list[int]]:
        """Items that look like one another and like no known class, the most typical first."""
        group, rows = self.guesses.group, np.flatnonzero(self.guesses.group)
        rows = rows[np.argsort(-self.guesses.typicality[rows], kind="stable")]
        return [rows[group[rows] == number].tolist() for number in range(1, group.max() + 1)]

    def table(self, coverage: float, is_rejected: NDArray[np.bool_]) -> pd.DataFrame:
        """Rejection takes an item's label away, and changes nothing else."""
        named, classes = self.guesses.probabilities[:, :-1], self.classes.tolist()
        is_rejected = is_rejected & ~self.is_given & (self.best >= 0)
        counts = candidate_counts(
            named, self.class_probabilities, self.guesses.of_truth(), coverage
        )
        counts[self.is_given] = 1
        counts[is_rejected | (self.best < 0)] = 0
        ranked = np.argsort(-named, 1, kind="stable")
        candidates = [[classes[c] for c in own[:n]] for own, n in zip(ranked, counts, strict=True)]
        group = self.guesses.group
        return pd.DataFrame(
            {
                "label": pd.Series([own[0] if own else None for own in candidates], dtype=object),
                "probability": np.where(is_rejected, np.nan, self.probability),
                "candidates": candidates,
                "group": pd.Series(group, dtype="Int64").where(group > 0),
            }
        )

    def warn_of_few(
        self, coverage: float, with_one_example: list[Any], with_none: list[Any]
    ) -> None:
        promise = f"Too few examples to promise {100 * coverage:g}% coverage"
        held_out = len(self.guesses.of_truth())
        if self.is_given.all():
            return
        if with_none:
            message = (
                f"{promise} for the classes with only a name: {some_of(map(repr, with_none), 3)}."
            )
        elif held_out < (needed := fewest_held_out(coverage)):
            message = (
                f"{promise}: that takes {counted(needed, 'example')} to hold out, from classes of "
                f"two or more, and there are {held_out}. Candidates follow the probabilities."
            )
        elif with_one_example:
            names = some_of(map(repr, with_one_example))
            message = f"{promise} for the classes with only one: {names}."
        else:
            return
        warn(message)
