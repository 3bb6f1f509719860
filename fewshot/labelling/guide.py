"""What the labels so far say about a pile, and which of its items to label next."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special
from sklearn.preprocessing import normalize

from fewshot.data.features import Indices, Matrix
from gaussianize.samples import Floats

Reason = Literal["typical", "doubtful", "unfamiliar"]
_SAMPLE = 2000


class Suggestion(NamedTuple):
    row: int
    reason: Reason


class Suspect(NamedTuple):
    row: int
    looks_like: Any
    probability: float


class Guide:
    def __init__(self, features: Matrix, seed: int = 0) -> None:
        self.points = normalize(features - features.mean(0))
        self.sample = np.random.default_rng(seed).permutation(len(features))[:_SAMPLE]

    def advise(
        self, labelled: Mapping[int, Hashable], none_of_these: Collection[int] = ()
    ) -> "Advice":
        rows = np.array(sorted(labelled), np.int64)
        classes = list(dict.fromkeys(labelled[row] for row in rows))
        codes = np.array([classes.index(labelled[row]) for row in rows], np.int64)
        one_hot = np.eye(len(classes))[codes]
        centres = normalize(one_hot.T @ self.points[rows]) if classes else self.points[:0]
        logits = 15 * np.c_[self.points @ centres.T, np.full(len(self.points), 0.3)]
        both = special.softmax(logits, 1)
        both[rows] = np.c_[one_hot, np.zeros(len(rows))]
        both[list(none_of_these)] = np.eye(len(classes) + 1)[-1]
        settled = np.array([*rows, *none_of_these], np.int64)
        best = both[:, :-1].argmax(1) if classes else np.full(len(both), -1)
        best[list(none_of_these)] = -1
        return Advice(self, classes, both[:, :-1], both[:, -1], best, settled, logits)


@dataclass(frozen=True, eq=False)
class Advice:
    guide: Guide
    classes: list[Any]
    probabilities: Floats
    unfamiliar: Floats
    best: Indices
    settled: Indices
    logits: Floats

    @property
    def probability(self) -> Floats:
        return np.asarray(self.probabilities.max(1, initial=0))

    def label(self, row: int) -> Any:
        return None if self.best[row] < 0 else self.classes[self.best[row]]

    def candidates(self, row: int, most: int = 3) -> list[tuple[Any, float]]:
        own = self.probabilities[row]
        return [(self.classes[c], float(own[c])) for c in np.argsort(-own)[:most] if own[c] > 0]

    def suggestions(self, count: int, skipped: Collection[int] = ()) -> list[Suggestion]:
        sample, points = self.guide.sample, self.guide.points
        likeness = (points[sample] @ points[sample].T).clip(0) ** 2
        covered = (points[sample] @ points[self.settled].T).max(1, initial=0) ** 2
        weights = 1.01 - self.probability[sample]
        is_open, chosen = ~np.isin(sample, [*self.settled, *skipped]), []
        for _ in range(min(count, is_open.sum())):
            at = np.where(is_open, (likeness - covered).clip(0) @ weights, -1).argmax()
            is_open[at], covered, row = False, np.maximum(covered, likeness[at]), int(sample[at])
            reason: Reason = "unfamiliar" if self.unfamiliar[row] > 0.5 else "doubtful"
            chosen.append(Suggestion(row, reason if self.classes else "typical"))
        return chosen

    def unfamiliar_groups(self, most: int = 12) -> list[list[int]]:
        rows = np.setdiff1d(np.flatnonzero(self.unfamiliar > 0.5), self.settled)
        heads = [each.row for each in self.suggestions(most) if each.reason == "unfamiliar"]
        if not heads:
            return []
        nearest = (self.guide.points[rows] @ self.guide.points[heads].T).argmax(1)
        return [rows[nearest == n].tolist() for n in range(len(heads)) if (nearest == n).any()]

    def suspects(self) -> list[Suspect]:
        own = special.softmax(self.logits[self.settled], 1)[:, :-1]
        return [
            Suspect(int(row), self.classes[each.argmax()], float(each.max()))
            for row, each in zip(self.settled, own, strict=True)
            if self.best[row] >= 0 and each.argmax() != self.best[row] and each.max() > 0.5
        ]
