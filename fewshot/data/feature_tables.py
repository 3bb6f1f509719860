"""Features kept as a table: a label column, and numeric columns or one column of vectors."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, parquet

from fewshot.data.features import Features
from fewshot.data.images.lists import FEW_NUMBERS
from fewshot.data.spellings import as_classes
from fewshot.data.texts import refuse_file_of_text, refuse_table_of_text
from gaussianize._user_io.errors import InputError, Remedy, some_of, warn
from gaussianize._user_io.limits import (
    ARRAY_GIGABYTES,
    WHOLE_GIGABYTES,
    parquet_values,
    require_size,
    row_group_sizes,
)
from gaussianize.io.tables.read import read_table

_LABEL = re.compile(r"labels?|(class|label)[ _]?(name|id)|class|target|category", re.I)
_IDENTIFIER = re.compile(r"id|index|row|unnamed: 0|__index_level_\d+__|.*[ _]id", re.I)


def read_spreadsheet(path: Path, labelled: bool) -> Features:
    try:
        table = read_table(path)
    except InputError as error:
        raise _for_features(error) from None
    refuse_table_of_text(table)
    try:
        label = _label_column(path, list(table.cells), table.numeric_names)
        numbers = table.numbers([name for name in table.numeric_names if name != label])
    except InputError as error:
        raise _for_features(error) from None
    for name in numbers:
        if len(marks := table.censoring(name)):
            raise InputError(
                f"{path}: column {name!r} has only a limit in row {marks.index[0]}.",
                "Give its value, or drop the row.",
            )
    numbers = numbers.dropna(axis="columns", how="all")
    labels = _as_they_look(path, table.cells[label]) if label and labelled else None
    for name, gaps in pd.concat([numbers, labels], axis="columns").isna().items():
        if gaps.any():
            raise InputError(
                f"{path}: column {name!r} is empty or NaN in row {gaps.idxmax()}.",
                "Fill the cell, or drop the row.",
            )
    columns = {name: column.to_numpy() for name, column in numbers.items()}
    return _from_columns(path, columns, labels, [name for name in table.cells if name != label])


def _for_features(error: InputError) -> InputError:
    if isinstance(error.remedy, Remedy):  # It names settings that feature files do not have.
        return InputError(error.cause, "Mend the file, or save it as .npz.")
    return error


def _as_they_look(path: Path, labels: pd.Series) -> pd.Series:
    classes = as_classes(path, labels.astype(str).fillna("").tolist())
    return pd.Series(classes, labels.index, name=labels.name).replace("", None)


def read_parquet(path: Path, labelled: bool) -> Features:
    file = parquet.ParquetFile(path)
    require_size(path, 4 * parquet_values(file), ARRAY_GIGABYTES)
    # A table counts 8 bytes a number where features take 4. What is left is text.
    require_size(path, sum(row_group_sizes(path)) - 8 * parquet_values(file), WHOLE_GIGABYTES)
    types = dict(zip(file.schema_arrow.names, file.schema_arrow.types, strict=True))
    numeric = [name for name, kind in types.items() if _is_number(kind)]
    vectors = [
        name for name, kind in types.items() if _is_number(getattr(kind, "value_type", None))
    ]
    vectors = [name for name in vectors if not pa.types.is_dictionary(types[name])]
    has_text = any(pa.types.is_string(t) or pa.types.is_large_string(t) for t in types.values())
    if has_text and not vectors and len(numeric) < FEW_NUMBERS:
        refuse_file_of_text(path)
    label = _label_column(path, list(types), numeric + vectors)
    labels = file.read([label]).column(0).to_pandas().astype(object) if label and labelled else None
    if not vectors:
        if any(pa.types.is_struct(kind) for kind in types.values()):
            raise InputError(
                f"{path} holds images.", "Turn them into features with `fewshot extract`."
            )
        columns = {
            name: file.read([name]).column(0).to_numpy() for name in numeric if name != label
        }
        return _from_columns(path, columns, labels, [name for name in types if name != label])
    if len(vectors) > 1 and "embedding" not in vectors:
        raise InputError(f"{path} has several columns of vectors.", "Name one `embedding`.")

    features, done = np.empty((0, 0), np.float32), 0
    for batch in file.iter_batches(4096, columns=["embedding" if len(vectors) > 1 else vectors[0]]):
        widths = compute.list_value_length(batch[0]).fill_null(0).to_numpy()
        if not done:
            features = np.empty((file.metadata.num_rows, widths[0]), np.float32)
        if (odd := widths != features.shape[1]).any():
            raise InputError(
                f"{path} is ragged: row {done + odd.argmax()} has {widths[odd][0]} numbers, and "
                f"row 0 has {features.shape[1]}.",
                "Give every image one width.",
            )
        flat = batch[0].flatten().to_numpy(zero_copy_only=False)
        features[done : done + len(batch)] = flat.reshape(len(batch), features.shape[1])
        done += len(batch)
    return Features(features, None if labels is None else labels.tolist(), name=str(path))


def _is_number(kind: Any) -> bool:
    return kind is not None and bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _label_column(path: Path, names: Sequence[str], numeric: Sequence[str]) -> str | None:
    """The column named like a label, or else the only one of text."""
    for candidates in (
        [name for name in names if name.lower() in ("label", "class_name")],
        [name for name in names if _LABEL.fullmatch(name)],
        sorted(set(names) - set(numeric)),
    ):
        if len(candidates) > 1:
            raise InputError(
                f"{path}: the labels could be in any of {some_of(candidates)}.",
                "Name just one of them `label`.",
            )
        if candidates:
            return candidates[0]
    return None


def _from_columns(
    path: Path, numeric: dict[str, NDArray[Any]], labels: Any, names: Sequence[str]
) -> Features:
    # A row number would give the class away in a file that is sorted by it.
    kept = [
        name
        for name, values in numeric.items()
        if not _IDENTIFIER.fullmatch(name) and not _counts_rows(values)
    ]
    if left := sorted(set(names) - set(kept)):
        warn(f"{path}: left out {some_of(map(repr, left))}, as text, empty or an identifier.")
    features = np.stack([numeric[name] for name in kept], 1) if kept else np.empty(0)
    return Features(features, None if labels is None else labels.tolist(), name=str(path))


def _counts_rows(values: NDArray[Any]) -> bool:
    distinct = len(values) > 2 and np.ptp(values) == len(values) - 1
    return bool(distinct and (np.diff(np.sort(values)) == 1).all())
