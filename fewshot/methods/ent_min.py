"""Entropy minimisation on the queries. The paper tunes the backbone too; this tunes the head.

Dhillon, Chaudhari, Ravichandran and Soatto, "A Baseline for Few-Shot Image Classification",
ICLR 2020.

Adam moves the class centres to minimise

    ce * the support's cross-entropy + conditional * the queries' mean entropy.
"""

from dataclasses import dataclass
from typing import ClassVar

from fewshot.methods.base import SearchSpace
from fewshot.methods.entropy_descent import EntropyDescent
from fewshot.methods.options import Count, Positive


@dataclass(frozen=True)
class EntMin(EntropyDescent):
    paper = "Dhillon et al. 2020"
    grid: ClassVar[SearchSpace] = {"learning_rate": (5e-5, 5e-4, 5e-3)}

    steps: Count = 25
    learning_rate: Positive = 5e-5
