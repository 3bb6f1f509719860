"""Results on disk, with all that is needed to repeat them."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from fewshot.data.features import Features
from fewshot.evaluation.rows import Row
from fewshot.evaluation.splits import Splits

COMPARISON, EXPERIMENT = "fewshot-results", "fewshot-experiment"
VERSION = 1
FILE_NAME = "results.json"


def write_results(
    path: Path,
    table: pd.DataFrame,
    rows: Sequence[Row],
    splits: Splits,
    settings: Mapping[str, Any],
) -> None:
    content = {
        "settings": {**settings, "device": splits.device.type},
        "features": described({"novel": splits.novel, "base": splits.base, "val": splits.val}),
        "rows": list(map(saved_row, table.to_dict("records"), rows)),
    }
    dump(heading(COMPARISON) | content, path)


def heading(format_name: str) -> dict[str, Any]:
    versions = {name: version(name) for name in ("gaussianize", "numpy", "scipy", "torch")}
    return {
        "format": format_name,
        "version": VERSION,
        "versions": {"python": platform.python_version(), **versions},
    }


def described(splits: Mapping[str, Features | None]) -> dict[str, dict[str, Any]]:
    return {
        role: {
            "name": split.name,
            "sha256": split.fingerprint(),
            "shape": split.features.shape,
            **asdict(split.provenance),
        }
        for role, split in splits.items()
        if split
    }


def saved_row(record: Mapping[str, Any], row: Row) -> dict[str, Any]:
    return {name: None if pd.isna(value) else value for name, value in record.items()} | {
        "all_options": row.contender.options(),
        "per_episode": row.outcome and asdict(row.outcome),
    }


def dump(document: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(document, default=_plain) + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
