"""Reading an experiment file, and checking all of it before anything runs."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewshot.experiments import schema
from fewshot.experiments.cells import Cell
from fewshot.experiments.grids import MOST_CELLS, expand
from gaussianize.plumbing.errors import InputError, some_of, unknown_name

ROLES = ("novel", "base", "val")


@dataclass(frozen=True)
class FeatureSet:
    title: str
    roles: frozenset[str]
    paths: dict[str, Path]
    """Empty if the set is absent."""


@dataclass(frozen=True)
class Experiment:
    title: str
    feature_sets: dict[str, FeatureSet]
    grids: dict[str, dict[str, Any]]
    cells: list[Cell]


def read_experiment(path: Path, data: Sequence[Path] = ()) -> Experiment:
    """Feature files are looked for in the `data` folders, and then beside the experiment."""
    with _at(str(path)):
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"This is not TOML in UTF-8: {error}.", "Mend it there.") from None
        defaults = schema.checked(document, schema.FILE, "features")
    sets = {}
    for name, table in defaults.pop("features").items():
        with _at(f"{path}, [features.{name}]"):
            sets[name] = _feature_set(name, table, [*data, path.parent])

    title, tables = defaults.pop("title", path.stem), defaults.pop("grids", None)
    grids, cells = {}, list[Cell]()
    for name, table in (tables or {"results": {"title": title}}).items():
        with _at(f"{path}, [grids.{name}]" if tables else str(path)):
            if not is_file_name(name):
                raise InputError("A grid's name becomes a file's, so use only a-z, 0-9, - and _.")
            grid = {"title": name, "feature_sets": list(sets), **defaults}
            grids[name] = grid = grid | schema.checked(table, schema.GRID)
            if "quoted" in grid:
                grid["quoted"] = checked_quotation(grid["quoted"])
            for each in dict.fromkeys(grid["feature_sets"]):
                if each not in sets:
                    raise unknown_name("feature set", each, sets)
                cells += expand(name, grid, each, sets[each].roles, MOST_CELLS - len(cells))
    if not any(sets[cell.features].paths for cell in cells):
        raise InputError(
            f"{path}: none of its feature files is in {some_of([*data, path.parent])}.",
            "Check their paths, or give their folder with --data.",
        )
    return Experiment(title, sets, grids, cells)


def is_file_name(name: str) -> bool:
    return bool(re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,99}", name))


def checked_quotation(table: Any) -> dict[str, Any]:
    quoted = schema.checked(table, schema.QUOTED, *schema.QUOTED)
    for name, values in quoted["rows"].items():
        if not isinstance(values, list) or len(values) != len(quoted["columns"]):
            raise InputError(f"The quoted row {name!r} needs one value for each column.")
        if any(type(value) not in (int, float, str) for value in values):
            raise InputError(f"The quoted row {name!r} may hold only numbers and text.")
    return quoted


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _feature_set(name: str, table: Any, folders: Sequence[Path]) -> FeatureSet:
    given = schema.checked(table, schema.FEATURE_SET, "novel")
    roles, paths = frozenset(ROLES) & set(given), {}
    for role in roles:
        places = (folder / Path(given[role]).expanduser() for folder in folders)
        if found := next(filter(Path.exists, places), None):
            paths[role] = found
    if paths and (missing := sorted(roles - set(paths))):
        raise InputError(
            f"{given[missing[0]]} is not in {some_of(folders)}, though the set's other files are.",
            "Check its path.",
        )
    return FeatureSet(given.get("title", name), roles, paths)
