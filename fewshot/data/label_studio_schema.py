"""The fields of Label Studio's export that we read."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from gaussianize._user_io.errors import InputError


class _Result(BaseModel):
    from_name: str = ""
    value: dict[str, Any] = {}


class _Annotation(BaseModel):
    result: list[_Result] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False


class StoredTask(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] | None = None
    predictions: Any = None


def stored_tasks(path: Path) -> list[StoredTask]:
    try:
        return TypeAdapter(list[StoredTask]).validate_python(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{first['msg']} at {'.'.join(map(str, first['loc']))}"
        raise InputError(
            f"{path} is not a list of Label Studio's tasks ({cause}).",
            "Export it as JSON, and not as JSON-MIN.",
        ) from None
