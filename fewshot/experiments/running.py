"""Computing the cells that are not kept already, and gathering them all into one file."""

import json
import warnings
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import torch

from fewshot.data.feature_files import load_features
from fewshot.data.features import Features
from fewshot.devices import resolve_device
from fewshot.evaluation import results
from fewshot.evaluation.splits import Splits
from fewshot.experiments.cells import Cell, Record, compute
from fewshot.experiments.definition import Experiment, FeatureSet
from gaussianize.plumbing.errors import DataWarning
from gaussianize.plumbing.files import require_writable, whole_file
from gaussianize.plumbing.progress import track, unwatched

Sets = Mapping[str, Mapping[str, Features]]


class Tally(NamedTuple):
    computed: int
    kept: int
    failed: int


def run_experiment(
    experiment: Experiment, folder: Path, device: str, scheduler: str | None = None
) -> Tally:
    require_writable(folder / results.FILE_NAME)
    used = {cell.features for cell in experiment.cells}
    listed = {name: each for name, each in experiment.feature_sets.items() if name in used}
    sets = {name: _loaded(name, each) for name, each in listed.items()}
    about = {
        name: {
            "title": listed[name].title,
            "notes": Splits.of(files, torch.device("cpu")).caveats() if files else [],
            "files": results.described(files),
        }
        for name, files in sets.items()
    }
    hashes = {
        name: {role: file["sha256"] for role, file in each["files"].items()}  # type: ignore[attr-defined]
        for name, each in about.items()
    }
    keys = {c: c.key(hashes[c.features]) for c in experiment.cells if sets[c.features]}
    records = {key: kept for key in keys.values() if (kept := _kept(folder, key))}
    # In this order, each transform is fitted and applied once.
    ordered = sorted(keys, key=lambda cell: (cell.features, cell.transform))
    missing = {keys[cell]: cell for cell in ordered if keys[cell] not in records}

    if scheduler and missing:
        from fewshot.experiments.cluster import on_cluster

        computed = on_cluster(missing, sets, device, scheduler)
    else:
        computed = _in_process(missing, sets, resolve_device(device))
    failed = 0
    for key, record in track(computed, "Computing cells", len(missing)):
        records[key] = record
        if record["status"] == "done":
            with whole_file(_cell_file(folder, key)) as scratch:
                results.dump(record, scratch)
        else:
            failed += 1
            message = f"Failed: {missing[key].describe()}. {record['note']}"
            warnings.warn(message, DataWarning, stacklevel=2)

    rows = [
        (records[keys[cell]] if cell in keys else cell.without_result("not run", ""))
        | {"grid": cell.grid, "features": cell.features, "method": cell.contender.name}
        | {"seed": cell.seed, **cell.place}
        for cell in experiment.cells
    ]
    content = {"title": experiment.title, "grids": experiment.grids, "feature_sets": about}
    with whole_file(folder / results.FILE_NAME) as scratch:
        results.dump(results.heading(results.EXPERIMENT) | content | {"rows": rows}, scratch)
    return Tally(len(missing) - failed, len(records) - len(missing), failed)


def _loaded(name: str, given: FeatureSet) -> dict[str, Features]:
    if not given.paths:
        warnings.warn(f"{name} is not run: its files are absent.", DataWarning, stacklevel=2)
    files = {role: load_features(path) for role, path in sorted(given.paths.items())}
    for role, features in files.items():
        # Results are shared, and should read the same wherever the files lay.
        features.name = given.paths[role].name
    return files


def _cell_file(folder: Path, key: str) -> Path:
    return folder / "cells" / f"{key}.json"


def _kept(folder: Path, key: str) -> Record | None:
    try:
        record = json.loads(_cell_file(folder, key).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) and record.get("status") == "done" else None


def _in_process(
    cells: Mapping[str, Cell], sets: Sets, device: torch.device
) -> Iterator[tuple[str, Record]]:
    for name, own in groupby(cells, lambda key: cells[key].features):
        splits = Splits.of(sets[name], device)
        for key in own:
            with unwatched():
                record = compute(cells[key], splits)
            yield key, record
