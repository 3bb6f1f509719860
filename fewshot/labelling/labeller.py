"""A label, a probability and a set of candidates for each item, a block of items at a time."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from fewshot.episodes import Classify
from fewshot.evaluation.feature_transforms import FeatureTransform, Matrix
from fewshot.evaluation.protocols import Indices
from fewshot.labelling.calibration import Calibration, conformal_floor, fewest_held_out
from fewshot.labelling.examples import Examples
from gaussianize.plumbing.errors import DataWarning, InputError, counted, some_of
from gaussianize.plumbing.progress import track
from gaussianize.samples import Floats

_BLOCK = 2000
_ENOUGH_HELD_OUT = 1000
_KEPT_OF_KNOWN = 0.95


def require_coverage(coverage: float) -> None:
    if not 0 < coverage < 1:
        raise InputError(f"The coverage must lie between 0 and 1, such as 0.9, not {coverage}.")


@dataclass(frozen=True, eq=False)
class Labeller:
    examples: Examples
    transform: FeatureTransform
    classify: Classify
    together: bool
    doubt: float = 0.2
    """How far the scores may be from calibrated logits: the deviation of the log of a factor."""

    def probabilities(self, items: Matrix) -> Floats:
        rows = np.arange(len(items))
        calibration = self._calibration(items, rows)
        probabilities = np.empty((len(items), len(self.examples.sizes)))
        for block, scores in self._scores(items, rows, "Labelling"):
            probabilities[block] = calibration.probabilities(scores)
        return probabilities

    def label(
        self, items: Matrix, classes: Sequence[Any], coverage: float, rejected: Indices
    ) -> pd.DataFrame:
        """The `rejected` rows get no label, and have no say in the labels of the others."""
        rows = np.setdiff1d(np.arange(len(items)), rejected)
        calibration = self._calibration(items, rows)
        self._warn_of_few(classes, len(calibration.of_truth), coverage)
        candidates: list[list[Any]] = [[] for _ in range(len(items))]
        best = np.full(len(items), np.nan)
        for block, scores in self._scores(items, rows, "Labelling"):
            probabilities = calibration.probabilities(scores)
            best[block] = probabilities.max(1)
            counts = calibration.candidates(probabilities, coverage).sum(1)
            ranked = np.argsort(-probabilities, 1, kind="stable")
            for row, codes, count in zip(block, ranked, counts, strict=True):
                candidates[row] = [classes[code] for code in codes[:count]]
        labels = pd.Series([each[0] if each else None for each in candidates], dtype=object)
        return pd.DataFrame({"label": labels, "probability": best, "candidates": candidates})

    def belonging(self, items: Matrix) -> Floats:
        """For an open-set labeller: the log of the odds that each item is of a known class."""
        odds = np.empty(len(items))
        for block, scores in self._scores(items, np.arange(len(items)), "Looking for strangers"):
            odds[block] = _log_odds(scores)
        return odds

    def strangers(self, items: Matrix) -> Indices:
        """The rows that seem more likely foreign than not, and more so than examples do."""
        known = _log_odds(self._held_out(items, np.arange(len(items)))[0])
        floor = conformal_floor(known, _KEPT_OF_KNOWN) or known.min(initial=0)
        return np.flatnonzero(self.belonging(items) < min(floor, 0))

    def _blocks(self, rows: Indices) -> list[Indices]:
        """Mixed, so that a folder sorted by class does not give blocks of one class."""
        if len(rows) <= _BLOCK:
            return [rows] if len(rows) else []
        mixed = np.random.default_rng(self.examples.seed).permutation(rows)
        return np.array_split(mixed, -(-len(rows) // _BLOCK))

    def _scores(self, items: Matrix, rows: Indices, doing: str) -> Iterator[tuple[Indices, Floats]]:
        blocks = self._blocks(rows)
        for block in track(blocks, doing, len(blocks)):
            yield block, self.examples.scores(self.classify, self.transform(items[block]))

    def _held_out(self, items: Matrix, rows: Indices) -> tuple[Floats, Indices]:
        """Examples are judged as the items will be: among them, if those are judged together."""
        company = items[self._blocks(rows)[0]] if self.together and len(rows) else items[:0]
        scores, truth = [], []
        for hidden, each in self.examples.held_out(self.classify, self.transform(company)):
            scores += list(each)
            truth += list(self.examples.codes[hidden])
            if len(truth) >= _ENOUGH_HELD_OUT:
                break
        none: NDArray[Any] = np.empty((0, len(self.examples.sizes)))
        return np.array(scores) if scores else none, np.array(truth, np.int64)

    def _calibration(self, items: Matrix, rows: Indices) -> Calibration:
        return Calibration.fit(*self._held_out(items, rows), self.doubt)

    def _warn_of_few(self, classes: Sequence[Any], held_out: int, coverage: float) -> None:
        promise = f"Too few examples to promise {100 * coverage:g}% coverage"
        alone = [classes[code] for code in np.flatnonzero(self.examples.sizes == 1).tolist()]
        if held_out < (needed := fewest_held_out(coverage)):
            message = (
                f"{promise}: that takes {counted(needed, 'example')} to hold out, from classes of "
                f"two or more, and there are {held_out}. Candidates follow the probabilities."
            )
        elif alone:
            message = f"{promise} for the classes with only one: {some_of(map(repr, alone))}."
        else:
            return
        warnings.warn(message, DataWarning, stacklevel=2)


def _log_odds(scores: Floats) -> Floats:
    return np.asarray(special.logsumexp(scores[:, :-1], 1) - scores[:, -1])
