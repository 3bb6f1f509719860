"""One row of a comparison, as it is settled and then run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fewshot.evaluation.contenders import Contender
from fewshot.evaluation.protocols import Tasks
from fewshot.evaluation.running import Outcome
from fewshot.evaluation.statistics import half_interval
from gaussianize.plumbing.errors import InputError, unknown_name
from gaussianize.transforms import TRANSFORMS

MOST_NORMAL, BEST_ON_VAL = "most-normal", "best-on-val"


def transform_names(given: Sequence[str], *, has_base: bool, has_val: bool) -> list[str]:
    """Each once, and checked against the splits that there are."""
    names = list(dict.fromkeys(given))
    known = [*TRANSFORMS, MOST_NORMAL, BEST_ON_VAL]
    for name in names:
        if name not in known:
            raise unknown_name("transform", name, known)
        if name == BEST_ON_VAL:
            if not has_val:
                raise InputError(
                    f"{name} needs the validation classes' features.", "Give them with --val."
                )
        elif not has_base and (name == MOST_NORMAL or TRANSFORMS[name].learns):
            raise InputError(
                f"{name} is fitted on the base classes' features.",
                "Give them with --base, or choose a fixed formula such as tukey.",
            )
    return names


@dataclass(eq=False)
class Row:
    contender: Contender
    tasks: Tasks
    asked: str
    """The transform as the user named it, which may be a rule for choosing one."""
    transform: str
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    outcome: Outcome | None = None

    def record(self) -> dict[str, Any]:
        protocol, outcome = self.tasks.protocol, self.outcome
        changed = self.contender.changed_options()
        return {
            "method": self.contender.name,
            "transform": self.transform,
            "ways": protocol.ways,
            "shots": protocol.shots,
            "queries": protocol.queries,
            "episodes": len(self.tasks),
            "accuracy": outcome.accuracy.mean() if outcome else np.nan,
            "ci95": half_interval(outcome.accuracy) if outcome else np.nan,
            "class_accuracy": outcome.class_accuracy.mean() if outcome else np.nan,
            "seconds": self.seconds,
            "transform_chosen_by": None if self.asked == self.transform else self.asked,
            "options": " ".join(f"{name}={value}" for name, value in changed.items()),
            "oracle": bool(self.contender.trait("oracle")),
            "note": "\n".join(self.notes),
        }
