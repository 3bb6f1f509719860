"""One cell of a grid: what identifies it, and computing it."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fewshot.evaluation.contenders import Contender
from fewshot.evaluation.feature_transforms import normality
from fewshot.evaluation.measuring import measure
from fewshot.evaluation.protocols import Protocol, draw_tasks
from fewshot.evaluation.results import saved_row
from fewshot.evaluation.rows import BEST_ON_VAL, Row
from fewshot.evaluation.splits import Splits
from fewshot.methods import METHODS
from gaussianize.plumbing.errors import InputError

Record = dict[str, Any]
_RELEASE = version("gaussianize")


@dataclass(frozen=True, eq=False)
class Cell:
    grid: str
    features: str
    contender: Contender
    transform: str
    protocol: Protocol
    episodes: int
    seed: int
    disjoint: bool
    normality: bool
    place: Mapping[str, Any]
    """Where reports put it. This has no bearing on the result."""

    def key(self, fingerprints: Mapping[str, str]) -> str:
        """A hash of all that decides the result. No name of a grid, a row or a file is in it."""
        tuned = sorted(self.contender.variants()[0].pinned - self.contender.pinned)
        uses_val = "val" in fingerprints and (tuned or self.transform == BEST_ON_VAL)
        kind = type(self.contender.method)
        settings = [
            _RELEASE,
            [fingerprints["novel"], fingerprints.get("base")],
            [fingerprints["val"], tuned] if uses_val else None,
            [kind.__qualname__, self.contender.options(), self.transform],
            None if kind in METHODS.values() else Path(inspect.getfile(kind)).read_bytes().hex(),
            [asdict(self.protocol), self.episodes, self.seed, self.disjoint, self.normality],
        ]
        return hashlib.sha256(json.dumps(settings, default=repr).encode()).hexdigest()[:32]

    def describe(self) -> str:
        protocol = self.protocol
        return (
            f"{self.contender.name} {self.place['variant']}".strip()
            + f" with {self.transform} on {self.features}, {protocol.ways}-way "
            f"{protocol.shots}-shot, queries {protocol.queries}"
        )

    def without_result(self, status: str, note: str) -> Record:
        shape = {name: getattr(self.protocol, name) for name in ("ways", "shots", "queries")}
        return {"transform": self.transform, **shape, "status": status, "note": note}


def compute(cell: Cell, splits: Splits) -> Record:
    """Whatever goes wrong is recorded, so that no other cell is lost to it."""
    try:
        tasks = draw_tasks(
            splits.novel, cell.protocol, cell.episodes, cell.seed, disjoint=cell.disjoint
        )
        row = Row(cell.contender, tasks, cell.transform, cell.transform, list(tasks.notes))
        measure([row], splits, cell.episodes, cell.seed)
        record = saved_row(row.record(), row) | {"status": "done"}
        if cell.normality and row.outcome:
            features = np.asarray(splits.transformed(splits.novel, row.transform).features.cpu())
            pooled, within = normality(features, splits.novel.codes)
            record |= {"distance_pooled": pooled, "distance_within": within}
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return cell.without_result("failed", f"{kind}{error}")
    return record
