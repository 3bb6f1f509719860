"""Reading feature files in the field's formats, which are recognised by their content."""

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import parquet

from fewshot.data import safe_pickle
from fewshot.data.feature_tables import read_parquet, read_spreadsheet
from fewshot.data.features import CLIP_LOGIT_SCALE, Features, read_features
from fewshot.data.images.lists import lists_images
from fewshot.data.spellings import warn_of_spellings
from fewshot.data.stacked import read_stacked
from fewshot.data.tensor_files import damage_explained, is_safetensors
from gaussianize._user_io.errors import InputError, some_of
from gaussianize._user_io.limits import ARRAY_GIGABYTES, archive_size, require_size

_NAMES = [("features", "labels"), ("concat_features", "concat_labels"), ("all_feats", "all_labels")]
# The number that a torch file began with, before they became archives.
_OLD_TORCH = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_Content = Features | NDArray[Any]
"""An array is of [class, image, dim], and still holds every split."""


def load_features(path: str | os.PathLike[str], split: str | None = None) -> Features:
    """Read safetensors, .npz, the field's pickles, HDF5, Parquet or CSV. No file's code runs.

    `split` is "base", "val" or "novel" (the default), for a file of EASY's, which holds all three.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/birds.npz", features=np.eye(2), labels=["wren", "robin"])
    ...     load_features(f"{folder}/birds.npz").classes
    ['wren', 'robin']
    """
    features = _load(Path(path), True, split)
    if features.labels is not None:
        warn_of_spellings(path, features.classes)
    return features


def load_unlabelled(path: Path) -> Features:
    """Read a feature file whose labels may be blank or missing."""
    return _load(path, False, None)


def as_features(source: Features | str | os.PathLike[str], split: str | None = None) -> Features:
    return source if isinstance(source, Features) else load_features(source, split)


def holds_features(path: Path) -> bool:
    """Whether `path` is a feature file, rather than images or a list of them."""
    if not path.is_file() or not (found := _reader(path)) or lists_images(path):
        return False
    with damage_explained(path, found[0]):
        return found[1] is not read_parquet or "image" not in parquet.read_schema(path).names


def named_array(path: Path, name: str) -> NDArray[Any] | None:
    """Another array of an .npz file, or column of a Parquet file, if it has one of that name."""
    with damage_explained(path, "a file of features"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_size(path, archive_size(archive), ARRAY_GIGABYTES)
                arrays = _LazyArrays(archive, str(path))
                return np.asarray(safe_pickle.as_array(arrays[name])) if name in arrays else None
        if path.suffix.lower() == ".parquet" and name in parquet.read_schema(path).names:
            return np.array(parquet.read_table(path, columns=[name]).column(0).to_pylist())
    return None


def _load(path: Path, labelled: bool, split: str | None) -> Features:
    if path.is_dir():
        raise InputError(
            f"{path} is a folder.", "Turn images into features with `fewshot extract`."
        )
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.", "Extract or copy the features again.")
    if not (found := _reader(path)):
        raise InputError(
            f"{path} is not a feature file that can be read.",
            "Use safetensors, .npz with `features` and `labels`, a pickle, HDF5, Parquet or CSV.",
        )
    require_size(path, path.stat().st_size, ARRAY_GIGABYTES)
    kind, read = found
    with damage_explained(path, f"{kind} of features"):
        content = read(path, labelled)
        return content if isinstance(content, Features) else read_stacked(path, content, split)


def _reader(path: Path) -> tuple[str, Callable[[Path, bool], _Content]] | None:
    with path.open("rb") as file:
        start, suffix = file.read(16), path.suffix.lower()
    if start.startswith(b"PK") and suffix not in (".xlsx", ".ods"):
        return "an archive", _read_archive
    if start.startswith(b"PAR1\x15"):
        return "a Parquet file", read_parquet
    if start.startswith(b"\x89HDF"):
        return "an HDF5 file", _read_hdf5
    if is_safetensors(path):
        return "a safetensors file", lambda path, labelled: read_features(path)
    if start.startswith(b"\x80") or suffix in (".plk", ".pkl", ".pickle"):
        return "a pickle", _read_pickle
    if suffix in (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"):
        return "a table", read_spreadsheet
    return None


def _read_archive(path: Path, labelled: bool) -> _Content:
    with zipfile.ZipFile(path) as archive:
        require_size(path, archive_size(archive), ARRAY_GIGABYTES)
        if not any(name.endswith("/data.pkl") for name in archive.namelist()):
            return _from_named_arrays(path, _LazyArrays(archive, str(path)), labelled)
    with path.open("rb") as file:
        return _from_containers(path, safe_pickle.load_torch(file, str(path)), labelled)


class _LazyArrays(dict[str, Any]):
    """An .npz file. pandas hands NumPy its text as pickled objects, so those are read, safely."""

    def __init__(self, archive: zipfile.ZipFile, source: str) -> None:
        super().__init__({name.removesuffix(".npy"): name for name in archive.namelist()})
        self._archive, self._source = archive, source

    def __getitem__(self, name: str) -> Any:
        with self._archive.open(super().__getitem__(name)) as member:
            if np.lib.format.read_magic(member) == (1, 0):
                _, _, dtype = np.lib.format.read_array_header_1_0(member)
                if dtype.hasobject:
                    return safe_pickle.load(member, self._source)
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)


def _read_hdf5(path: Path, labelled: bool) -> Features:
    import h5py

    with h5py.File(path, "r") as file:
        require_size(
            path, sum(getattr(each, "nbytes", 0) for each in file.values()), ARRAY_GIGABYTES
        )
        return _from_named_arrays(path, file, labelled)


def _read_pickle(path: Path, labelled: bool) -> _Content:
    with path.open("rb") as file:
        load = safe_pickle.load_torch if _OLD_TORCH in file.read(32) else safe_pickle.load
        file.seek(0)
        return _from_containers(path, load(file, str(path)), labelled)


def _from_named_arrays(path: Path, arrays: Mapping[str, Any], labelled: bool) -> Features:
    for features, labels in _NAMES:
        if features in arrays:
            # CloserLook pads its arrays with zeros, past `count` rows.
            padded = features == "all_feats" and "count" in arrays
            rows = slice(int(np.ravel(arrays["count"])[0]) if padded else None)
            wanted = labelled and labels in arrays
            given = safe_pickle.as_array(arrays[labels])[rows] if wanted else None
            named = _class_names(path, arrays, given) if wanted else {}
            values = safe_pickle.as_array(arrays[features])[rows]
            return Features(values, given, name=str(path), **named)
    raise InputError(
        f"{path} holds no array named `features`, only: {some_of(arrays) or 'nothing'}.",
        "Save it with arrays named `features` and `labels`.",
    )


def _class_names(path: Path, arrays: Mapping[str, Any], labels: Any) -> dict[str, Any]:
    """Integer labels are rows of `name_embeddings`. For text, `classes` names each row."""
    if "name_embeddings" not in arrays:
        return {}
    vectors = safe_pickle.as_array(arrays["name_embeddings"])
    classes: Sequence[Any] = range(len(vectors))
    listed = np.ravel(safe_pickle.as_array(arrays["classes"])) if "classes" in arrays else None
    is_text = np.asarray(labels).dtype.kind not in "biuf"
    if listed is not None and (is_text or listed.dtype.kind in "iu"):
        classes = [each.decode() if isinstance(each, bytes) else each for each in listed.tolist()]
    elif is_text:
        raise InputError(
            f"{path} does not say which class each row of `name_embeddings` is of.",
            "Save their labels, in that order, as `classes`.",
        )
    if not len(vectors) == len(classes) == len(set(classes)):
        raise InputError(
            f"{path} has {len(vectors)} rows of `name_embeddings`, and {len(set(classes))} "
            "different `classes`.",
            "Give each class one row.",
        )
    scale = np.ravel(arrays["logit_scale"])[0] if "logit_scale" in arrays else CLIP_LOGIT_SCALE
    return {
        "name_embeddings": dict(zip(classes, vectors, strict=True)),
        "logit_scale": float(scale),
    }


def _from_containers(path: Path, content: Any, labelled: bool) -> _Content:
    if getattr(content, "ndim", 0) == 3:
        return np.asarray(safe_pickle.as_array(content))
    if isinstance(content, list | tuple) and len(content) == 2 and isinstance(content[1], dict):
        content = content[1]  # LaplacianShot's for tuning: the base mean, then features by label.
    if isinstance(content, list | tuple) and len(content) == 4:
        content = content[2]  # SimpleShot's: two base means, then features and logits by label.
    if not isinstance(content, dict):
        raise InputError(
            f"{path} holds a {type(content).__name__}.",
            "Expected a dict from each label to its features, or one with `concat_features` and "
            "`concat_labels`.",
        )
    if any(features in content for features, _ in _NAMES):
        return _from_named_arrays(path, content, labelled)
    rows = [safe_pickle.as_array(row) for members in content.values() for row in members]
    labels = [label for label, members in content.items() for _ in members]
    return Features(rows, labels, name=str(path))
