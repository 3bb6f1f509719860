"""Multinomial logistic regression with an L2 penalty and a free intercept, for a whole batch.

This is L-BFGS, preconditioned by the points' second moments weighted by their current curvature.
That takes about 15 steps on Gaussian Sampling's problems, where the bare method takes 75.
"""

from collections import deque
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.solvers.convergence import report_unconverged
from fewshot.solvers.geometry import TINY

Weights = Float[Tensor, "episode way dim"]
_MEMORY = 8
_MOST_STEPS = 500
_REFRESH_AT = frozenset([0, 3, 10, 40, 96, 192])
_MOMENT_POINTS = 800


class _CurvaturePair(NamedTuple):
    """s, y and rho = 1 / (s . y), as Nocedal and Wright call them."""

    step: Weights
    gradient_change: Weights
    rho: Float[Tensor, "episode 1 1"]


def logistic_scores(
    points: Float[Tensor, "episode dim point"],
    targets: Float[Tensor, "episode way point"],
    query: Float[Tensor, "episode dim query"],
    c: float,
    tolerance: float,
) -> Float[Tensor, "episode way query"]:
    """The queries' logits. A point weighs the sum of its targets, which is 0 for padding.

    The loss is the summed cross-entropy plus |weights|^2 / (2 c), as in scikit-learn. An episode
    stops once its next step promises to lower that by less than `tolerance` / c.
    """
    return _logits(_fit(points, targets, c, tolerance), query)


def _logits(weights: Weights, points: Tensor) -> Tensor:
    """The weights' last column is the intercept."""
    return torch.bmm(weights[:, :, :-1], points).add_(weights[:, :, -1:])


def _gradient(errors: Tensor, points: Tensor) -> Weights:
    return torch.cat([errors @ points.mT, errors.sum(2, keepdim=True)], 2)


def _fit(points: Tensor, targets: Tensor, c: float, tolerance: float) -> Weights:
    episodes, dim, _ = points.shape
    ways = targets.shape[1]
    real = targets.sum(1, keepdim=True)
    weighted = bool((real != 1).any())
    penalty = points.new_full((dim + 1,), 1 / c)
    penalty[-1] = 0

    def errors_at(logits: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = logits.softmax(1)
        return probabilities, (probabilities * real if weighted else probabilities) - targets

    weights = points.new_zeros(episodes, ways, dim + 1)
    logits = torch.zeros_like(targets)
    probabilities, errors = errors_at(logits)
    gradient = _gradient(errors, points)
    history: deque[_CurvaturePair] = deque(maxlen=_MEMORY)
    running = torch.ones(episodes, 1, 1, dtype=torch.bool, device=points.device)

    for iteration in range(_MOST_STEPS):
        if iteration in _REFRESH_AT:
            curvature = (probabilities * (1 - probabilities)).sum(1, keepdim=True) * real
            preconditioner = _preconditioner(points, curvature / max(ways - 1, 1), penalty)
        direction = _direction(gradient, history, preconditioner)
        descent = _dot(gradient, direction)
        running &= descent < -tolerance / c
        if not running.any():
            break

        # The loss is convex, so its slope along the line tells an overshoot. Float32 could not
        # resolve the loss itself near the optimum.
        change = _logits(direction, points)
        length = running.to(points.dtype)
        for _ in range(30):
            moved = torch.addcmul(logits, length, change)
            probabilities, errors = errors_at(moved)
            slope = _dot(errors, change) + _dot((weights + length * direction) * penalty, direction)
            overshot = running & (slope > -0.5 * descent)
            if not overshot.any():
                break
            length = torch.where(
                overshot, length * (descent / (descent - slope)).clamp_min(0.1), length
            )

        step = length * direction
        weights, logits = weights + step, moved
        earlier, gradient = gradient, _gradient(errors, points).addcmul_(weights, penalty)
        gradient_change = gradient - earlier
        along_step = _dot(step, gradient_change)
        rho = torch.where(along_step > TINY, 1 / along_step, 0)
        history.append(_CurvaturePair(step, gradient_change, rho))
    else:
        report_unconverged("Logistic regression")
    return weights


def _dot(first: Tensor, second: Tensor) -> Float[Tensor, "episode 1 1"]:
    return (first * second).sum((1, 2), keepdim=True)


def _preconditioner(
    points: Tensor, curvature: Tensor, penalty: Tensor
) -> Float[Tensor, "episode dim dim"]:
    """The Cholesky factor of one class's block of the Hessian, averaged over the classes."""
    episodes, dim, count = points.shape
    if count > _MOMENT_POINTS:
        # Evenly spaced along the running total of the curvature, which most points barely add to.
        total = curvature.cumsum(2)
        each = total[:, :, -1:] / _MOMENT_POINTS
        marks = (torch.arange(_MOMENT_POINTS, device=points.device) + 0.5) * each
        picked = torch.searchsorted(total, marks).clamp_max_(count - 1)
        points, curvature = points.gather(2, picked.expand(episodes, dim, -1)), each
    weighted = torch.nn.functional.pad(points, (0, 0, 0, 1), value=1.0).mul_(curvature.sqrt())
    moments = weighted @ weighted.mT
    # The extra on the diagonal keeps the factorisation safe in float32, at any scale.
    moments.diagonal(dim1=1, dim2=2).mul_(1 + 1e-4).add_(penalty.clamp_min(1e-3 * penalty[0]))
    factor: Tensor = torch.linalg.cholesky_ex(moments).L
    return factor


def _direction(gradient: Weights, history: deque[_CurvaturePair], factor: Tensor) -> Weights:
    """L-BFGS's two-loop recursion."""
    direction, amounts = -gradient, []
    for step, gradient_change, rho in reversed(history):
        amounts.append(rho * _dot(step, direction))
        direction.addcmul_(amounts[-1], gradient_change, value=-1)
    if history:
        _, gradient_change, rho = history[-1]
        direction, preconditioned = _solve(
            factor, torch.cat([direction, gradient_change], 1)
        ).chunk(2, 1)
        scale = rho * _dot(gradient_change, preconditioned)
        direction = direction / torch.where(scale > 0, scale, 1)
    else:
        direction = _solve(factor, direction)
    for (step, gradient_change, rho), amount in zip(history, reversed(amounts), strict=True):
        direction.addcmul_(amount - rho * _dot(gradient_change, direction), step)
    return direction


def _solve(factor: Tensor, rows: Tensor) -> Tensor:
    halfway = torch.linalg.solve_triangular(factor, rows.mT, upper=False)
    solved: Tensor = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    return solved.mT
