"""From a grid's lists to its cells."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from fewshot.evaluation.contenders import Contender, canonical, default_methods, gather_contenders
from fewshot.evaluation.protocols import Protocol, require_whole
from fewshot.evaluation.rows import transform_names
from fewshot.experiments import schema
from fewshot.experiments.cells import Cell
from gaussianize.plumbing.errors import InputError, unknown_name

MOST_CELLS = 100_000
AXES = ("ways", "shots", "queries", "seconds", "normality")
_DEFAULTS = {"ways": [5], "shots": [1, 5], "queries": [15], "seed": [0], "episodes": 1000}


def expand(
    name: str, given: dict[str, Any], features: str, roles: Collection[str], room: int
) -> list[Cell]:
    """The grid's cells on one feature set. There may be no more than `room`."""
    grid: dict[str, Any] = _DEFAULTS | given
    entries, against = _entries(grid, "base" in roles), grid.get("against")
    swept = sorted({option for entry in entries for option in _sweeps(entry)})
    if against is not None and against not in (*swept, *AXES):
        raise unknown_name("value of against", against, [*swept, *AXES])
    axes = [grid[key] for key in ("ways", "shots", "queries", "seed")]
    variants = sum(math.prod(map(len, [*_sweeps(e).values(), e["transforms"]])) for e in entries)
    if variants * math.prod(map(len, axes)) > room:
        raise InputError(f"The experiment has over {MOST_CELLS:,} cells.", "Shorten its lists.")
    if len(set(grid["queries"])) < len(grid["queries"]):
        raise InputError(
            "queries lists a protocol twice.",
            'One count for each class goes in quotes: "20,20,15".',
        )
    require_whole("episodes", grid["episodes"], 1)
    require_whole("seed", min(grid["seed"]), 0)
    protocols = dict.fromkeys(Protocol.parse(*shape) for shape in product(*axes[:3]))

    cells = []
    for entry in entries:
        for point, (contender, shown) in enumerate(_variants(entry)):
            asked = [each or contender.trait("transform") for each in entry["transforms"]]
            try:
                contender.require_base("base" in roles)
                asked = transform_names(asked, has_base="base" in roles, has_val="val" in roles)
            except InputError as error:
                message = str(error).replace("with --", f"in [features.{features}] as ")
                raise InputError(message.replace("--", "")) from None
            place = {"variant": shown, "point": point, "x": contender.options().get(against or "")}
            cells += [
                Cell(
                    *(name, features, contender, transform, protocol, grid["episodes"], seed),
                    disjoint=grid.get("disjoint", False),
                    normality=against == "normality",
                    place=place,
                )
                for transform, protocol, seed in product(asked, protocols, sorted({*grid["seed"]}))
            ]
    return cells


def _entries(grid: dict[str, Any], has_base: bool) -> list[dict[str, Any]]:
    """Each method as a full table."""
    entries: dict[str, dict[str, Any]] = {}
    for given in default_methods(grid.get("methods"), has_base):
        entry = {"method": given} if isinstance(given, str) else given
        entry = schema.checked(entry, schema.METHOD, "method")
        name = entry.get("name", canonical(entry["method"]))
        if name in entries:
            raise InputError(f"Two methods are both called {name}.", "Give one a `name`.")
        options = grid.get("options", {}).get(name, {})
        if not isinstance(options, dict):
            raise InputError(f"Write options as options.{name}.OPTION = VALUE, not {options!r}.")
        entries[name] = entry | {
            "name": name,
            "options": options | entry.get("options", {}),
            "transforms": [entry["transform"]]
            if "transform" in entry
            else grid.get("transforms", [None]),
            "tune": entry.get("tune", grid.get("tune", True)),
            "renamed": "name" in entry,
        }
    for name in (*grid.get("options", {}), *filter(None, [grid.get("baseline")])):
        if name not in entries:
            raise unknown_name("method of this grid", name, entries)
    return list(entries.values())


def _sweeps(entry: dict[str, Any]) -> dict[str, list[Any]]:
    sweeps = {name: value for name, value in entry["options"].items() if isinstance(value, list)}
    if not all(sweeps.values()):
        raise InputError(f"An option of {entry['name']} is an empty list.", "Give it a value.")
    return sweeps


def _variants(entry: dict[str, Any]) -> Iterator[tuple[Contender, str]]:
    """With the options that its name does not already stand for."""
    (plain,), sweeps = gather_contenders({entry["name"]: entry["method"]}, {}), _sweeps(entry)
    for values in product(*sweeps.values()):
        point = dict(zip(sweeps, values, strict=True))
        contender = plain.with_options(entry["options"] | point)
        if not entry["tune"]:
            contender = replace(contender, pinned=frozenset(contender.options()))
        shown = point if entry["renamed"] else entry["options"] | point
        yield contender, " ".join(f"{name}={value}" for name, value in shown.items())
