"""Methods by transforms by protocols, on the same episodes, as one table."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fewshot.data import digits
from fewshot.data.feature_files import as_features
from fewshot.data.features import Features
from fewshot.devices import resolve_device
from fewshot.evaluation.contenders import (
    Contender,
    Options,
    canonical,
    default_methods,
    gather_contenders,
)
from fewshot.evaluation.measuring import measure
from fewshot.evaluation.protocols import Protocol, draw_tasks, require_whole
from fewshot.evaluation.results import FILE_NAME, write_results
from fewshot.evaluation.rows import Row, transform_names
from fewshot.evaluation.splits import Splits
from fewshot.evaluation.statistics import against_baseline
from gaussianize.plumbing.errors import InputError
from gaussianize.plumbing.files import whole_file

Source = Features | str | os.PathLike[str]


def evaluate(
    novel: Source | None = None,
    *,
    base: Source | None = None,
    val: Source | None = None,
    methods: Any = None,
    transforms: str | Sequence[str] | None = None,
    ways: int | Sequence[int] = 5,
    shots: int | Sequence[int] = (1, 5),
    queries: int | str | Sequence[int | str] = 15,
    episodes: int = 1000,
    seed: int = 0,
    options: Options | None = None,
    baseline: str | None = None,
    disjoint: bool = False,
    device: str = "auto",
    output: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Compare few-shot methods on the same episodes; the arguments are those of `fewshot eval`.

    `methods` lists names, `module:Name` strings or objects, or maps a row's name to one of them.
    `queries` is one protocol such as 15, "20,20,10,10,15" or "dirichlet:2", or a list of protocols.
    `options` is like {"gs": {"draws": 0}}. Without `novel`, this is a demonstration on digits.
    """
    require_whole("episodes", episodes, 1)
    require_whole("seed", seed, 0)
    shapes = product(_listed(ways), _listed(shots), _listed(queries))
    protocols = list(dict.fromkeys(Protocol.parse(*shape) for shape in shapes))
    if novel is None and (base or val):
        raise InputError("--base and --val go with novel features.", "Name that file too, first.")
    has_base = novel is None or base is not None
    baseline = baseline and canonical(baseline) if not isinstance(methods, Mapping) else baseline
    contenders = _contenders(methods, options or {}, baseline, has_base)
    asked = [] if transforms is None else _listed(transforms)
    asked = transform_names(asked, has_base=has_base, has_val=val is not None)
    splits = _load(novel, base, val, device)

    caveats = [digits.DEMONSTRATION] if novel is None else splits.caveats()
    drawn = [
        draw_tasks(splits.novel, each, episodes, seed, disjoint=disjoint) for each in protocols
    ]
    rows = [
        Row(contender, tasks, name, name, [*caveats, *tasks.notes])
        for tasks, contender in product(drawn, contenders)
        for name in asked or [contender.trait("transform")]
    ]

    with whole_file(Path(output) / FILE_NAME) if output else nullcontext() as scratch:
        measure(rows, splits, episodes, seed)
        table = pd.DataFrame([row.record() for row in rows])
        if baseline:
            accuracies = [row.outcome.accuracy if row.outcome else None for row in rows]
            places = table.assign(asked=[row.asked for row in rows])
            same = ["ways", "shots", "queries"]
            table = table.join(against_baseline(places, accuracies, baseline, same, ["asked"]))
        if scratch:
            settings = {
                "methods": [contender.name for contender in contenders],
                "transforms": asked or None,
                "ways": _listed(ways),
                "shots": _listed(shots),
                "queries": _listed(queries),
                "episodes": episodes,
                "seed": seed,
                "options": options or {},
                "baseline": baseline,
                "disjoint": disjoint,
            }
            write_results(scratch, table, rows, splits, settings)
    return table


def _listed(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
    if not values:
        raise InputError("Got an empty list, which leaves nothing to run.", "Give it a value.")
    return values


def _contenders(
    methods: Any, options: Options, baseline: str | None, has_base: bool
) -> list[Contender]:
    if isinstance(methods, Mapping):
        methods = {baseline: baseline, **methods} if baseline else methods
    else:
        methods = default_methods(None if methods is None else _listed(methods), has_base)
        names = [contender.name for contender in gather_contenders(methods, {})]
        methods = [baseline, *methods] if baseline and baseline not in names else methods
    contenders = gather_contenders(methods, options)
    for contender in contenders:
        contender.require_base(has_base)
    return contenders


def _load(novel: Source | None, base: Source | None, val: Source | None, device: str) -> Splits:
    where = resolve_device(device)
    if novel is None:
        base, novel = digits.base_and_novel()
    others = [as_features(each) if each else None for each in (base, val)]
    return Splits(as_features(novel), others[0], others[1], where)
