"""Choosing transforms and options by accuracy on the validation classes, never the novel ones."""

import time
from collections.abc import Sequence
from dataclasses import replace

from fewshot.data.features import Features
from fewshot.evaluation.contenders import Contender
from fewshot.evaluation.feature_transforms import DoesNotApplyError
from fewshot.evaluation.protocols import Protocol, Tasks, draw_tasks
from fewshot.evaluation.rows import BEST_ON_VAL, Row
from fewshot.evaluation.running import run
from fewshot.evaluation.splits import Splits
from gaussianize.transforms import TRANSFORMS

MOST_VALIDATION_EPISODES = 500


def tune(rows: Sequence[Row], splits: Splits, val: Features, episodes: int, seed: int) -> None:
    """Settle each row's transform if it is `best-on-val`, and then the options in its grid."""
    open_rows = [
        row for row in rows if row.asked == BEST_ON_VAL or len(row.contender.variants()) > 1
    ]
    count = min(episodes, MOST_VALIDATION_EPISODES)
    tasks: dict[Protocol, Tasks] = {
        protocol: draw_tasks(val, _within(protocol, len(val.classes)), count, seed)
        for protocol in dict.fromkeys(row.tasks.protocol for row in open_rows)
    }

    def accuracy(row: Row, contender: Contender, transform: str) -> float:
        start = time.perf_counter()
        try:
            data = splits.transformed(val, transform)
        except DoesNotApplyError:
            return -1.0
        description = f"Tuning {contender.name} with {transform}"
        outcome = run(contender, tasks[row.tasks.protocol], data.features, data.base, description)
        row.seconds += time.perf_counter() - start
        return float(outcome.accuracy.mean())

    choosing = [row for row in rows if row.asked == BEST_ON_VAL]
    # Transforms are the outer loop, so that each is applied once. The simplest wins a tie.
    scores = {name: [accuracy(row, row.contender, name) for row in choosing] for name in TRANSFORMS}
    for index, row in enumerate(choosing):
        row.transform = max(scores, key=lambda name: scores[name][index])
        row.notes.append(f"{BEST_ON_VAL} chose {row.transform}, by accuracy on {val.name}.")

    for row in sorted(open_rows, key=lambda row: row.transform):
        if len(variants := row.contender.variants()) > 1:
            accuracies = [accuracy(row, variant, row.transform) for variant in variants]
            if max(accuracies) >= 0:
                best = variants[accuracies.index(max(accuracies))]
                tuned = ", ".join(sorted(best.pinned - row.contender.pinned))
                row.notes.append(f"Tuned on {val.name}: {tuned}.")
                row.contender = best


def _within(protocol: Protocol, classes: int) -> Protocol:
    """With fewer ways if need be: mini-ImageNet has 20 novel classes, but 16 for validation."""
    if not 2 <= classes < protocol.ways:
        return protocol
    return replace(protocol, ways=classes, counts=tuple(sorted(protocol.counts)[-classes:]))
