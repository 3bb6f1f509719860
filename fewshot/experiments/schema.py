"""The keys of an experiment file, and the type that each takes. docs/experiments.md has more."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gaussianize.plumbing.errors import InputError, unknown_name


class Kind(NamedTuple):
    text: str
    types: tuple[type, ...]
    many: bool = False
    """A list of them, for which one alone may stand."""


_TEXT, _TABLE = Kind("text in quotes", (str,)), Kind("a table", (dict,))
_FLAG, _WHOLE = Kind("true or false", (bool,)), Kind("a whole number", (int,))
_TEXTS = Kind('text in quotes, or a list like ["a", "b"]', (str,), True)
_WHOLES = Kind("a whole number, or a list like [1, 5]", (int,), True)

GRID = {
    "title": _TEXT,
    "feature_sets": _TEXTS,
    "methods": Kind("a list of names or tables", (str, dict), True),
    "options": _TABLE,
    "transforms": _TEXTS,
    "ways": _WHOLES,
    "shots": _WHOLES,
    "queries": Kind('15, "dirichlet:2", "20,20,10,10,15" or a list of such', (int, str), True),
    "episodes": _WHOLE,
    "seed": _WHOLES,
    "disjoint": _FLAG,
    "tune": _FLAG,
    "baseline": _TEXT,
    "against": _TEXT,
    "quoted": _TABLE,
}
FILE = {**GRID, "features": _TABLE, "grids": _TABLE}
FEATURE_SET = {"title": _TEXT, "novel": _TEXT, "base": _TEXT, "val": _TEXT}
METHOD = {"method": _TEXT, "name": _TEXT, "options": _TABLE, "transform": _TEXT, "tune": _FLAG}
QUOTED = {"source": _TEXT, "columns": _TEXTS, "rows": _TABLE}


def checked(table: Any, schema: Mapping[str, Kind], *required: str) -> dict[str, Any]:
    """With a list wherever the schema admits one."""
    if not isinstance(table, dict):
        raise InputError(f"Expected a table with keys such as {', '.join(schema)}, not {table!r}.")
    result = {}
    for key, given in table.items():
        if key not in schema:
            raise unknown_name("key", key, schema)
        kind = schema[key]
        values = given if kind.many and isinstance(given, list) else [given]
        if not values or any(type(value) not in kind.types for value in values):
            raise InputError(f"{key} must be {kind.text}, not {given!r}.")
        result[key] = values if kind.many else given
    if missing := [key for key in required if key not in result]:
        raise InputError(f"The key {missing[0]} is missing.", "Add it.")
    return result
