"""Ridge regression from items to their classes, each against the rest."""

from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.labelling.pool import Points, Space

_TINY = 1e-6
_PENALTY_PER_ANCHOR = 0.003
# A share of the usual length of a class's weights. It keeps an empty class quiet.
_SLACK = 0.15
# No label has a part in these, so a page works them out once.
_OF_SPACE: WeakKeyDictionary[Space, tuple[Tensor, Tensor]] = WeakKeyDictionary()


class Ridge:
    """Each class's weights are scaled to length 1, so that more examples give it no advantage."""

    def __init__(
        self,
        examples: Float[Tensor, "example dim"],
        one_hot: Float[Tensor, "example way"],
        penalty: float | Tensor,
    ) -> None:
        self._examples, self._one_hot = examples, one_hot
        self._influence = _influence(examples, penalty)
        self._weights = self._influence.T @ one_hot

    def __call__(self, items: Float[Tensor, "item dim"]) -> Float[Tensor, "item way"]:
        return torch.matmul(items, self._weights / self._weights.norm(dim=0).clamp_min(_TINY))

    def held_out(self) -> Float[Tensor, "example way"]:
        """Each example's scores in the fit to the others, by the Sherman-Morrison formula."""
        influence, fitted = self._influence, self._examples @ self._weights
        leverage = (influence * self._examples).sum(1, keepdim=True)
        residuals = (self._one_hot - fitted) / (1 - leverage)
        squares = self._weights.square().sum(0) - residuals * (
            2 * influence @ self._weights - residuals * influence.square().sum(1, keepdim=True)
        )
        return (self._one_hot - residuals) / squares.clamp_min(_TINY).sqrt()


class PoolRidge:
    """From every anchor to its memberships: much like Gaussian classes that share a covariance."""

    def __init__(self, space: Space, memberships: Float[Tensor, "anchor way"]) -> None:
        if space not in _OF_SPACE:
            plain = space.anchors.plain
            influence = _influence(plain, _PENALTY_PER_ANCHOR * max(len(plain), 30))
            _OF_SPACE[space] = influence, (influence * plain).sum(1, keepdim=True)
        influence, self._leverage = _OF_SPACE[space]
        self._memberships, self._weights = memberships, influence.T @ memberships
        lengths = self._weights.norm(dim=0)
        self._lengths = (lengths + _SLACK * lengths.norm() / len(lengths) ** 0.5).clamp_min(_TINY)

    def __call__(self, points: Points) -> Float[Tensor, "item way"]:
        """An anchor is scored by the fit to the others."""
        leverage = self._leverage[points.anchor] * (points.anchor >= 0)[:, None]
        scores = points.plain @ self._weights - leverage * self._memberships[points.anchor]
        return scores.div(1 - leverage).div(self._lengths)


def _influence(
    items: Float[Tensor, "item dim"], penalty: float | Tensor
) -> Float[Tensor, "item dim"]:
    """What each item's target adds to the weights."""
    # The two forms are equal, and the smaller system is the quicker.
    is_wide = len(items) < items.shape[1]
    rows = items if is_wide else items.T
    factor = torch.linalg.cholesky(rows @ rows.T + penalty * torch.eye(len(rows)))
    solved = torch.cholesky_solve(rows, factor)
    return solved if is_wide else solved.T
