"""Choosing a transform and options by accuracy on the validation classes, never the novel ones."""

from dataclasses import replace
from functools import partial

from fewshot.contenders import Contender
from fewshot.evaluation.accuracy import measure
from fewshot.evaluation.protocols import Protocol
from fewshot.evaluation.splits import Splits
from gaussianize.transforms import USUAL_TRANSFORMS
from gaussianize.transforms.base import NotApplicableError

MOST_VALIDATION_EPISODES = 500


class Tuner:
    """In a tie, the first candidate wins: the simplest transform, or the first of the options."""

    def __init__(self, splits: Splits, protocol: Protocol, episodes: int, seed: int) -> None:
        assert splits.val is not None
        self._splits, self._val = splits, splits.val
        # Fewer ways if need be: mini-ImageNet has 20 novel classes, but 16 for validation.
        if 2 <= (ways := len(self._val.classes)) < protocol.ways:
            protocol = replace(protocol, ways=ways, counts=tuple(sorted(protocol.counts)[-ways:]))
        self._tasks = splits.tasks(
            self._val, protocol, min(episodes, MOST_VALIDATION_EPISODES), seed
        )

    def best_transform(self, contender: Contender) -> str:
        return max(USUAL_TRANSFORMS, key=partial(self._accuracy, contender))

    def best_options(self, contender: Contender, transform: str) -> Contender | None:
        """None if the transform cannot apply."""
        scored = [(self._accuracy(each, transform), each) for each in contender.variants()]
        accuracy, best = max(scored, key=lambda pair: pair[0])
        return best if accuracy >= 0 else None

    def _accuracy(self, contender: Contender, transform: str) -> float:
        try:
            data = self._splits.transformed(self._val, transform)
        except NotApplicableError:
            return -1.0
        description = f"Tuning {contender.name} with {transform}"
        outcome = measure(contender, self._tasks, data.features, data.base, description)
        return float(outcome.accuracy.mean())
