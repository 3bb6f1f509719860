"""alpha-TIM: TIM with Tsallis entropies, which tolerate unequal classes."""

from dataclasses import dataclass
from typing import ClassVar

from fewshot.episodes import Episodes
from fewshot.methods.base import Grid, Positive
from fewshot.methods.entropy_descent import EntropyDescent


@dataclass(frozen=True)
class AlphaTim(EntropyDescent):
    paper = "Veilleux et al. 2021"
    grid: ClassVar[Grid] = {"alpha": (2.0, 5.0, 7.0)}

    alpha: Positive | None = None
    """By default 2 at one shot, 5 up to four shots, and 7 from five."""

    def _marginal_weight(self) -> float:
        return 1.0

    def _entropy_order(self, episodes: Episodes) -> float:
        shots = episodes.support.shape[1] / episodes.ways
        return self.alpha or (2.0 if shots < 2 else 5.0 if shots < 5 else 7.0)
