"""The results of `fewshot eval` or `fewshot run`, read back as grids."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fewshot.data.tensor_files import damage_explained
from fewshot.evaluation.results import COMPARISON, EXPERIMENT, FILE_NAME, VERSION
from fewshot.evaluation.statistics import against_baseline, half_interval
from fewshot.experiments.definition import checked_quotation, is_file_name
from gaussianize.plumbing.errors import InputError, newer_version

PROTOCOL = ["ways", "shots", "queries"]
POOLED = "all"
_PLACE = ["features", "method", "variant", "point", "asked", *PROTOCOL]
_FIELDS = {
    **dict.fromkeys(["grid", "features", "method", "variant", "transform", "queries"], str),
    **dict.fromkeys(["options", "status", "note"], str),
    **dict.fromkeys(["ways", "shots", "point"], int),
    **dict.fromkeys(["class_accuracy", "seconds", "distance_pooled", "distance_within"], float),
}


@dataclass(frozen=True)
class DataSet:
    title: str
    """With the backbone, where the features record it."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Grid:
    name: str
    title: str
    rows: pd.DataFrame
    """`per_episode` holds each row's accuracies, or None. Several seeds are also pooled."""
    data: Mapping[str, DataSet]
    baseline: str | None
    against: str | None
    quoted: Mapping[str, Any] | None

    @property
    def pooled(self) -> pd.DataFrame:
        """The rows that have a result, over all their seeds."""
        rows = self.rows[self.rows["accuracy"].notna()]
        return rows[rows["seed"] == POOLED] if rows["seed"].nunique() > 1 else rows


def read_results(path: Path) -> tuple[str, list[Grid]]:
    path = path / FILE_NAME if path.is_dir() else path
    with damage_explained(path, "a results file"):
        document = json.loads(path.read_bytes())
        if document.get("format") not in (COMPARISON, EXPERIMENT):
            raise InputError(f"{path} holds no results of `fewshot run` or `fewshot eval -o`.")
        if document["version"] != VERSION:
            raise newer_version(path, document["format"], document["version"], VERSION)
        if document["format"] == COMPARISON:
            document = _as_experiment(document)
        data = {name: _data_set(each) for name, each in document["feature_sets"].items()}
        rows = pd.DataFrame(map(_row, document["rows"]))
        if unknown := set(rows["features"]) - set(data):
            raise ValueError(f"it does not describe {unknown.pop()}")
        grids = [
            _grid(name, document["grids"][name], own.reset_index(drop=True), data)
            for name, own in rows.groupby("grid", sort=False)
        ]
        return str(document["title"]), grids


def _as_experiment(comparison: dict[str, Any]) -> dict[str, Any]:
    settings, name = comparison["settings"], Path(comparison["features"]["novel"]["name"]).name
    common = {"grid": "results", "features": name, "seed": settings["seed"], "status": "done"}

    def variant(method: str) -> str:
        return " ".join(f"{k}={v}" for k, v in settings["options"].get(method, {}).items())

    return {
        "title": f"Few-shot accuracy on {name}",
        "feature_sets": {name: {"title": name, "notes": [], "files": comparison["features"]}},
        "grids": {"results": {"title": "Accuracy", "baseline": settings["baseline"]}},
        "rows": [row | common | {"variant": variant(row["method"])} for row in comparison["rows"]],
    }


def _data_set(about: dict[str, Any]) -> DataSet:
    backbone = about["files"].get("novel", {}).get("backbone")
    title = f"{about['title']} ({backbone})" if backbone else str(about["title"])
    return DataSet(title, [str(note) for note in about["notes"]])


def _row(saved: dict[str, Any]) -> dict[str, Any]:
    blanks = {str: "", int: 0, float: np.nan}
    row = {
        name: blanks[kind] if saved.get(name) is None else kind(saved[name])
        for name, kind in _FIELDS.items()
    }
    outcome = saved.get("per_episode")
    accuracies = np.array(outcome["accuracy"], float).ravel() if outcome else None
    if accuracies is not None and not 0 <= accuracies.min() <= accuracies.max() <= 100:
        raise ValueError("an accuracy is not a percentage")
    return row | {
        "seed": str(saved["seed"]),
        "asked": str(saved.get("transform_chosen_by") or saved["transform"]),
        "x": saved.get("x") if isinstance(saved.get("x"), int | float) else str(saved.get("x")),
        "per_episode": accuracies,
    }


def _grid(
    name: str, settings: dict[str, Any], rows: pd.DataFrame, data: Mapping[str, DataSet]
) -> Grid:
    if not is_file_name(name):
        raise ValueError(f"it has a grid called {name!r}")
    lines = rows.groupby(["features", "method", "variant", "asked", "seed"])
    if len({tuple(own[PROTOCOL].itertuples(index=False)) for _, own in lines}) > 1:
        raise ValueError(f"the rows of {name} do not make a grid")
    if rows["seed"].nunique() > 1:
        pooled = [_pooled(own) for _, own in rows.groupby(_PLACE, sort=False)]
        rows = pd.concat([rows, pd.DataFrame(pooled)], ignore_index=True)
    each = list(rows["per_episode"])
    rows["episodes"] = [0 if values is None else len(values) for values in each]
    rows["accuracy"] = [np.nan if values is None else values.mean() for values in each]
    rows["ci95"] = [np.nan if values is None else half_interval(values) for values in each]
    if baseline := settings.get("baseline"):
        same = ["features", "seed", *PROTOCOL]
        rows = rows.join(against_baseline(rows, each, baseline, same, ["asked", "point"]))
    quoted = checked_quotation(settings["quoted"]) if "quoted" in settings else None
    return Grid(name, str(settings["title"]), rows, data, baseline, settings.get("against"), quoted)


def _pooled(trials: pd.DataFrame) -> dict[str, Any]:
    done = trials["per_episode"].notna()
    return dict(trials.iloc[int(done.argmin())]) | {
        "seed": POOLED,
        "per_episode": np.concatenate(list(trials["per_episode"])) if done.all() else None,
        "class_accuracy": trials["class_accuracy"].mean(skipna=False),
        "seconds": trials["seconds"].sum(),
    }
