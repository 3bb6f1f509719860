"""A method's accuracy on drawn episodes, run in chunks of bounded memory."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.contenders import Contender
from fewshot.episodes import Episodes
from fewshot.evaluation.protocols import Tasks
from fewshot.methods import METHODS
from fewshot.methods.base import Base
from fewshot.solvers.convergence import convergence_notes
from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.progress import task
from gaussianize.samples import Floats

# On a CPU, larger chunks fall out of the cache and gain nothing.
_CHUNK_FLOATS = {"cpu": 7_500_000, "cuda": 2**28}
_MOST_EPISODES = {"cpu": 256, "cuda": 16_384}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Per cent, for each episode."""

    accuracy: Floats
    class_accuracy: Floats
    """The mean over the classes that have a query."""
    notes: list[str]


def chunk_size(tasks: Tasks, features: Tensor) -> int:
    points, kind = tasks.support.shape[1] + tasks.query.shape[1], features.device.type
    fitting = _CHUNK_FLOATS[kind] // (points * (features.shape[1] + points))
    return min(max(fitting // 2 * 2, 1), _MOST_EPISODES[kind])


def episodes_of(tasks: Tasks, part: slice, features: Tensor, *, oracle: bool = False) -> Episodes:
    ways, device = tasks.protocol.ways, features.device
    support, query = (
        torch.nn.functional.embedding(torch.as_tensor(rows[part], device=device), features)
        for rows in (tasks.support, tasks.query)
    )
    labels = torch.arange(ways, device=device).repeat_interleave(tasks.protocol.shots)
    shares = None
    if oracle:
        truth = torch.as_tensor(tasks.query_labels[part], device=device)
        shares = torch.nn.functional.one_hot(truth, ways).to(features.dtype).mean(1)
    seeds = torch.tensor(tasks.seeds[part])
    return Episodes(support, labels.repeat(len(support), 1), query, seeds, ways, shares)


def measure(
    contender: Contender,
    tasks: Tasks,
    features: Float[Tensor, "image dim"],
    base: Base | None,
    description: str = "",
    chunk: int | None = None,
) -> Outcome:
    chunk = chunk or chunk_size(tasks, features)
    accuracy, class_accuracy = np.empty(len(tasks)), np.empty(len(tasks))
    notes = []
    if contender.trait("centres_on_base") and base is None:
        notes.append("Without base features, centring on the base mean is skipped.")
    if contender.trait("oracle"):
        notes.append("An oracle: it is told each episode's true class shares.")
    elif tasks.query.shape[1] == 1 and contender.trait("fewest_queries"):
        contender = contender.for_lone_queries()
        notes.append("With one query there is nothing to transduce, so its inductive form ran.")
    # Built-in methods write their gradients out. A user's own may need autograd.
    built_in = type(contender.method) in METHODS.values()
    with (
        torch.inference_mode(built_in),
        convergence_notes() as unconverged,
        task(description or contender.name, len(tasks)) as advance,
    ):
        classify = contender.method.prepare(base)
        for start in range(0, len(tasks), chunk):
            part = slice(start, start + chunk)
            episodes = episodes_of(tasks, part, features, oracle=contender.trait("oracle"))
            predicted = _predictions(contender.name, classify(episodes), episodes)
            truth = tasks.query_labels[part]
            correct = predicted == truth
            cells = (np.arange(len(truth))[:, None] * episodes.ways + truth).ravel()
            hits, totals = (
                np.bincount(cells, weights, len(truth) * episodes.ways).reshape(len(truth), -1)
                for weights in (correct.ravel(), None)
            )
            accuracy[part] = 100 * correct.mean(1)
            class_accuracy[part] = 100 * (hits / np.maximum(totals, 1)).sum(1) / (totals > 0).sum(1)
            advance(len(episodes))
    return Outcome(accuracy, class_accuracy, [*notes, *unconverged])


def _predictions(name: str, scores: Tensor, episodes: Episodes) -> np.ndarray:
    scores = torch.as_tensor(scores).detach()
    expected = (len(episodes), episodes.query.shape[1], episodes.ways)
    if scores.shape != expected:
        raise InputError(
            f"{name} returned scores of shape {tuple(scores.shape)}.",
            f"They must be [episode, query, way], here {expected}.",
        )
    best, predicted = scores.max(2)
    if not best.isfinite().all():
        raise InputError(
            f"{name} gave scores that are not finite.",
            "Lower its learning rate or temperature, or check its other options.",
        )
    return predicted.cpu().numpy()
