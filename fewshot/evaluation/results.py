"""A comparison's results on disk, with all that is needed to repeat them."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from fewshot.evaluation.rows import Row
from fewshot.evaluation.splits import Splits

FORMAT = "fewshot-results"
VERSION = 1
FILE_NAME = "results.json"


def write_results(
    path: Path,
    table: pd.DataFrame,
    rows: Sequence[Row],
    splits: Splits,
    settings: Mapping[str, Any],
) -> None:
    records = table.astype(object).where(table.notna(), None).to_dict("records")
    given = {"novel": splits.novel, "base": splits.base, "val": splits.val}
    packages = ("gaussianize", "numpy", "scipy", "torch")
    document = {
        "format": FORMAT,
        "version": VERSION,
        "settings": {**settings, "device": splits.device.type},
        "versions": {
            "python": platform.python_version(),
            **{name: version(name) for name in packages},
        },
        "features": {
            role: {
                "name": split.name,
                "sha256": split.fingerprint(),
                "shape": split.features.shape,
                **asdict(split.provenance),
            }
            for role, split in given.items()
            if split
        },
        "rows": [
            record
            | {
                "all_options": row.contender.options(),
                "per_episode": row.outcome and asdict(row.outcome),
            }
            for record, row in zip(records, rows, strict=True)
        ],
    }
    with path.open("w", encoding="utf-8") as file:
        json.dump(document, file, indent=1, default=_plain)
        file.write("\n")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
