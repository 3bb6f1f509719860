"""What the built-in methods and transforms are called, for use before torch has loaded.

catalogue.json is made from their classes, and a test keeps it so.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from gaussianize.plumbing.errors import InputError, Remedy

PATH = Path(__file__).with_suffix(".json")


@cache
def catalogue() -> dict[str, Any]:
    """`methods` has a record for each, and `transforms` their names."""
    return dict(json.loads(PATH.read_bytes()))


def canonical(name: str) -> str:
    """Our own names are in lower case. A user's module:Name is left as it is."""
    return name if ":" in name else name.lower()


def option_name(given: str) -> str:
    return given.replace("-", "_").rstrip("_")


def lacks_base(method: str) -> InputError:
    return InputError(
        f"{method} needs the base classes' features.",
        Remedy("Pass {base}, or choose another method."),
    )
