"""Methods by transforms by protocols, on the same episodes, as one table."""

import os
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fewshot.data import digits
from fewshot.data.feature_files import load_features
from fewshot.data.features import Features
from fewshot.data.leaks import mismatches, pretraining_leak
from fewshot.devices import resolve_device
from fewshot.evaluation.contenders import Contender, Options, canonical, gather_contenders
from fewshot.evaluation.feature_transforms import DoesNotApplyError
from fewshot.evaluation.protocols import Protocol, draw_tasks, require_whole
from fewshot.evaluation.results import FILE_NAME, write_results
from fewshot.evaluation.rows import BEST_ON_VAL, MOST_NORMAL, Row
from fewshot.evaluation.running import run
from fewshot.evaluation.splits import Splits
from fewshot.evaluation.statistics import paired_comparisons
from fewshot.evaluation.tuning import tune
from fewshot.methods import METHODS
from gaussianize.errors import DataWarning, InputError, unknown_name
from gaussianize.files import whole_file
from gaussianize.transforms import TRANSFORMS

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
        raise InputError("--base and --val go with novel features. Name that file too, first.")
    has_base = novel is None or base is not None
    baseline = baseline and canonical(baseline) if not isinstance(methods, Mapping) else baseline
    contenders = _contenders(methods, options or {}, baseline, has_base)
    asked = _transform_names(transforms, has_base=has_base, has_val=val is not None)
    splits = _load(novel, base, val, device)

    caveats = [digits.DEMONSTRATION if novel is None else pretraining_leak(splits.novel)]
    for mismatch in mismatches(splits.novel, splits.base) + mismatches(splits.novel, splits.val):
        warnings.warn(mismatch, DataWarning, stacklevel=2)
        caveats.append(mismatch)
    drawn = [
        draw_tasks(splits.novel, each, episodes, seed, disjoint=disjoint) for each in protocols
    ]
    rows = [
        Row(contender, tasks, name, name, [*filter(None, caveats), *tasks.notes])
        for tasks, contender in product(drawn, contenders)
        for name in asked or [contender.trait("transform")]
    ]

    with whole_file(Path(output) / FILE_NAME) if output else nullcontext() as scratch:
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
        table = pd.DataFrame([row.record() for row in rows])
        if baseline:
            table = table.join(_against_baseline(rows, baseline))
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
        raise InputError("Got an empty list, which leaves nothing to run. Give it a value.")
    return values


def _contenders(
    methods: Any, options: Options, baseline: str | None, has_base: bool
) -> list[Contender]:
    if methods is None:
        methods = ["simpleshot", "gs", *["dc"] * has_base, "tp-vae"]
    if isinstance(methods, Mapping):
        methods = {baseline: baseline, **methods} if baseline else methods
    else:
        everything = [name for name, kind in METHODS.items() if has_base or not kind.needs_base]
        methods = [
            m for each in _listed(methods) for m in (everything if each == "all" else [each])
        ]
        names = [contender.name for contender in gather_contenders(methods, {})]
        methods = [baseline, *methods] if baseline and baseline not in names else methods
    contenders = gather_contenders(methods, options)
    for contender in contenders:
        if contender.trait("needs_base") and not has_base:
            raise InputError(
                f"{contender.name} needs the base classes' features. Give them with --base, or "
                "leave it out of --methods."
            )
    return contenders


def _transform_names(
    given: str | Sequence[str] | None, *, has_base: bool, has_val: bool
) -> list[str]:
    names = [] if given is None else list(dict.fromkeys(_listed(given)))
    known = [*TRANSFORMS, MOST_NORMAL, BEST_ON_VAL]
    for name in names:
        if name not in known:
            raise unknown_name("transform", name, known)
        if name == BEST_ON_VAL:
            if not has_val:
                raise InputError(
                    f"{name} needs the validation classes' features. Give them with --val."
                )
        elif not has_base and (name == MOST_NORMAL or TRANSFORMS[name].learns):
            raise InputError(
                f"{name} is fitted on the base classes' features. Give them with --base, or "
                "choose a fixed formula such as tukey."
            )
    return names


def _load(novel: Source | None, base: Source | None, val: Source | None, device: str) -> Splits:
    where = resolve_device(device)
    if novel is None:
        base, novel = digits.base_and_novel()

    def loaded(source: Source) -> Features:
        return source if isinstance(source, Features) else load_features(source)

    return Splits(
        loaded(novel), loaded(base) if base else None, loaded(val) if val else None, where
    )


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


def _against_baseline(rows: Sequence[Row], baseline: str) -> pd.DataFrame:
    """Each row against the baseline on the same episodes, with the same transform if it has it."""
    differences = {}
    for index, row in enumerate(rows):
        rivals = [r for r in rows if r.contender.name == baseline and r.tasks is row.tasks]
        rival = next((r for r in rivals if r.asked == row.asked), rivals[0])
        if rival is not row and row.outcome and rival.outcome:
            differences[index] = row.outcome.accuracy - rival.outcome.accuracy
    fields = ["difference", "difference_ci95", "p_holm", "verdict"]
    compared = pd.DataFrame(
        paired_comparisons(list(differences.values())), list(differences), fields
    )
    return compared.reindex(range(len(rows))).assign(baseline=baseline)
