"""Transductive Information Maximisation, by gradient descent."""

from dataclasses import dataclass
from typing import ClassVar

from fewshot.methods.base import Grid, Weight
from fewshot.methods.entropy_descent import EntropyDescent


@dataclass(frozen=True)
class TimGD(EntropyDescent):
    paper = "Boudiaf et al. 2020"
    # The authors' weights, and those that Veilleux et al. use for unequal queries.
    grid: ClassVar[Grid] = (
        {"ce": [0.1], "conditional": [0.1]},
        {"ce": [1.0], "conditional": [1.0]},
    )

    ce: Weight = 0.1
    conditional: Weight = 0.1
    marginal: Weight = 1.0

    @property
    def assumes_balance(self) -> bool:
        return self.marginal > 0

    def _marginal_weight(self) -> float:
        return self.marginal
