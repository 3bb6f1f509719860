"""Entropy minimisation on the queries. The paper tunes the backbone too; this tunes the head."""

from dataclasses import dataclass

from fewshot.methods.base import Count, Positive
from fewshot.methods.entropy_descent import EntropyDescent


@dataclass(frozen=True)
class EntMin(EntropyDescent):
    paper = "Dhillon et al. 2020"

    steps: Count = 25
    learning_rate: Positive = 5e-5
