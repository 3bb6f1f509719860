"""Settling each row's transform and options, and then running it."""

import time
from collections.abc import Sequence

from fewshot.evaluation.feature_transforms import DoesNotApplyError
from fewshot.evaluation.rows import MOST_NORMAL, Row
from fewshot.evaluation.running import run
from fewshot.evaluation.splits import Splits
from fewshot.evaluation.tuning import tune


def measure(rows: Sequence[Row], splits: Splits, episodes: int, seed: int) -> None:
    for row in rows:
        if row.asked == MOST_NORMAL:
            row.transform, distance, row.seconds = splits.most_normal
            row.notes.append(
                f"{MOST_NORMAL} chose {row.transform}, whose mean scaled distance on the base "
                f"features is {distance:.3f}."
            )
    if splits.val:
        tune(rows, splits, splits.val, episodes, seed)
    for row in sorted(rows, key=lambda row: row.transform):
        _run_row(row, splits)


def _run_row(row: Row, splits: Splits) -> None:
    try:
        data = splits.transformed(splits.novel, row.transform)
    except DoesNotApplyError as reason:
        row.notes.append(str(reason))
        return
    contender, protocol = row.contender, row.tasks.protocol
    if data.note:
        row.notes.append(data.note)
    if contender.trait("centres_on_base") and data.base is None:
        row.notes.append("Without --base, centring on the base mean is skipped.")
    if contender.trait("oracle"):
        row.notes.append("An oracle: it is told each episode's true class shares.")
    description = f"{contender.name}, {row.transform}, {protocol.ways}-way {protocol.shots}-shot"
    start = time.perf_counter()
    row.outcome = run(contender, row.tasks, data.features, data.base, description)
    row.seconds += data.seconds + time.perf_counter() - start
