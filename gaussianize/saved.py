"""A fitted transform as readable, versioned JSON."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gaussianize.errors import InputError, unknown_name
from gaussianize.files import whole_file
from gaussianize.selection import Gaussianizer
from gaussianize.transforms import TRANSFORMS
from gaussianize.transforms.base import ColumnWise
from gaussianize.transforms.curve import ColumnFit

FORMAT = "gaussianize-fit"
VERSION = 1
_ESTIMATORS: dict[str, type[ColumnWise]] = {Gaussianizer.name: Gaussianizer, **TRANSFORMS}


def save_fit(transform: ColumnWise, path: str | os.PathLike[str]) -> None:
    """Write a fitted transform or Gaussianizer, whole or not at all."""
    check_is_fitted(transform)
    names = getattr(transform, "feature_names_in_", [None] * len(transform._fits))
    document = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": transform.name,
        "settings": transform.get_params(),
        "columns": [_to_record(*pair) for pair in zip(names, transform._fits, strict=True)],
    }
    text = json.dumps(document, indent=2, ensure_ascii=False, default=lambda array: array.tolist())
    with whole_file(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def load_fit(path: str | os.PathLike[str]) -> ColumnWise:
    """The fitted transform that `save_fit` or `gaussianize apply --save` wrote."""
    content = Path(path).read_bytes()
    try:
        return _from_document(json.loads(content))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"Cannot use {path} as a fit: {cause}. Write one with `gaussianize apply --save`."
        ) from None


def _to_record(name: str | None, fit: ColumnFit) -> dict[str, Any]:
    return {
        "column": name,
        "transform": fit.transform,
        "formula": fit.formula(),
        "unit": fit.unit,
        "parameters": {field.name: getattr(fit.curve, field.name) for field in fields(fit.curve)},
        "mean": fit.mean,
        "std": fit.std,
        "fitted_range": None if np.isnan(fit.lowest) else [fit.lowest, fit.highest],
        "note": fit.note,
    }


def _from_document(document: Any) -> ColumnWise:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"its format is not {FORMAT!r}")
    if document["version"] != VERSION:
        raise InputError(
            f"it has format version {document['version']!r}, and this release reads version "
            f"{VERSION}. Upgrade gaussianize"
        )
    if document["estimator"] not in _ESTIMATORS:
        raise unknown_name("estimator", document["estimator"], _ESTIMATORS)
    transform = _ESTIMATORS[document["estimator"]](**document["settings"])
    transform._fits = [_from_record(record) for record in document["columns"]]
    transform.n_features_in_ = len(transform._fits)
    names = [record["column"] for record in document["columns"]]
    if not names:
        raise InputError("it has no columns")
    if all(isinstance(name, str) for name in names):
        transform.feature_names_in_ = np.array(names, dtype=object)
    return transform


def _from_record(record: dict[str, Any]) -> ColumnFit:
    if record["transform"] not in TRANSFORMS:
        raise unknown_name("transform", record["transform"], TRANSFORMS)
    parameters = {name: _finite(value) for name, value in dict(record["parameters"]).items()}
    curve = TRANSFORMS[record["transform"]].curve_type(**parameters)
    lowest, highest = _finite(record["fitted_range"]) if record["fitted_range"] else [np.nan] * 2
    mean, std, unit = (float(_finite(record[key])) for key in ("mean", "std", "unit"))
    fit = ColumnFit(record["transform"], curve, lowest, highest, mean, std, unit, record["note"])
    low, high = fit.reachable()
    if not (std > 0 and unit > 0 and low < high):
        raise InputError(f"the curve of column {record['column']!r} does not increase")
    return fit


def _finite(value: Any) -> Any:
    array = np.asarray(value, dtype=np.float64)
    if not np.isfinite(array).all():
        raise InputError(f"expected finite numbers, got {value!r:.40}")
    return array if array.ndim else float(array)
