"""Damping the directions in which the members of a class differ most."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.solvers.geometry import TINY, lengths

_RANK = 64
_JITTER = 1e-4


class Whitening(NamedTuple):
    """After centring on `mean`, an inner product x.y becomes x.y - (D x).(D y)."""

    mean: Float[Tensor, " dim"]
    damped: Float[Tensor, "rank dim"]

    @classmethod
    def within(cls, classes: Iterable[Tensor], shrinkage: float) -> "Whitening":
        """By the pooled covariance, plus `shrinkage` times its mean eigenvalue on the diagonal.

        Only the leading directions stand out against that, so the others share one scale.
        """
        scatter: Tensor | int = 0
        means = []
        for members in classes:
            means.append(members.mean(0))
            centred = (members - means[-1]).double()
            scatter = scatter + centred.T @ centred
        variances, axes = torch.linalg.eigh(scatter)
        scales = (variances + shrinkage * variances.mean()).clamp_min(TINY).rsqrt()
        rank = min(_RANK, len(scales) - 1)
        rest = len(scales) - rank
        kept = scales[rest:] / scales[:rest].mean()
        damped = (axes[:, rest:] * (1 - kept**2).clamp_min(0).sqrt()).T
        return cls(torch.stack(means).mean(0), damped.to(means[0].dtype).contiguous())


def unit_coordinates(
    points: Float[Tensor, "episode point dim"], whitening: Whitening | None
) -> Float[Tensor, "episode point rank"]:
    """The points whitened and of length 1, in no more coordinates than there are points.

    `points` is overwritten.
    """
    _, count, dim = points.shape
    if whitening:
        along = points.sub_(whitening.mean) @ whitening.damped.T
    if count >= dim:
        if whitening:
            kept = (1 - whitening.damped.square().sum(1)).clamp_min(0).sqrt()
            points -= along / (1 + kept) @ whitening.damped
        return points.div_(lengths(points))
    gram = points @ points.mT
    if whitening:
        gram.baddbmm_(along, along.mT, alpha=-1)
    scales = gram.diagonal(dim1=1, dim2=2).clamp_min(TINY).rsqrt()
    gram.mul_(scales[:, :, None]).mul_(scales[:, None])
    # Duplicate points would leave it singular, and float32's rounding a little worse than that.
    gram.diagonal(dim1=1, dim2=2).add_(_JITTER)
    factor, failed = torch.linalg.cholesky_ex(gram)
    if failed.any():
        values, axes = torch.linalg.eigh(gram[failed > 0])
        factor[failed > 0] = axes * values.clamp_min(0).sqrt()[:, None]
    return factor  # type: ignore[no-any-return]
