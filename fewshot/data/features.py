"""A set of feature vectors with their labels, checked once so that nothing downstream need be."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gaussianize.plumbing.errors import InputError, counted, newer_version

FORMAT = "fewshot-features"
VERSION = 1
# Methods square their features in float32.
_LARGEST = 1e15


@dataclass(frozen=True)
class Provenance:
    """Where features came from. Only our own files record it."""

    backbone: str = ""
    preprocessing: dict[str, Any] = field(default_factory=dict)
    pretrained_on: str = ""
    """`ImageNet`, `unknown`, `these classes`, or empty for a checkpoint trained on others."""
    images: str = ""


class Features:
    """`features` is [image, dim] in float32. `labels`, text or integers, may be None."""

    def __init__(
        self,
        features: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        name: str = "the features",
        provenance: Provenance | None = None,
    ) -> None:
        self.name, self.provenance = name, provenance or Provenance()
        self.features = self._checked_features(features)
        self.labels = None if labels is None else self._checked_labels(np.asarray(labels))

    def __repr__(self) -> str:
        return f"Features({self.name!r}: {len(self.features):,} x {self.features.shape[1]:,})"

    @property
    def codes(self) -> NDArray[np.int64]:
        """Classes numbered as they first appear, so that their names cannot affect a result."""
        return self._factorized[0]

    @property
    def classes(self) -> list[str]:
        return self._factorized[1]

    @cached_property
    def _factorized(self) -> tuple[NDArray[np.int64], list[str]]:
        if self.labels is None:
            raise InputError(
                f"{self.name} has no labels.", "Save them beside the features as `labels`."
            )
        codes, classes = pd.factorize(self.labels)
        return codes.astype(np.int64), [str(name) for name in classes]

    @cached_property
    def lowest(self) -> float:
        return float(self.features.min())

    def fingerprint(self) -> str:
        """A SHA-256 of the numbers and their grouping into classes, whatever file held them."""
        digest = hashlib.sha256(str(self.features.shape).encode())
        digest.update(self.features.data)
        digest.update(self.codes.data)
        return digest.hexdigest()

    def _checked_features(self, given: ArrayLike) -> NDArray[np.float32]:
        try:
            array = np.asarray(given)
            array = np.asarray(array.tolist()) if array.dtype == object else array
        except ValueError:
            raise InputError(
                f"{self.name} is ragged: its rows differ in length.", "Give every image one width."
            ) from None
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.name} has features of type {array.dtype}.", "They must be numbers."
            )
        if not array.size:
            raise InputError(f"{self.name} is empty: it holds no features.", "Extract them again.")
        if array.ndim < 2 or any(length > 1 for length in array.shape[2:]):
            raise InputError(
                f"{self.name} has shape {array.shape}.", "Its features must be images x dimensions."
            )
        array = array.reshape(array.shape[:2])
        extremes = np.abs([array.min(1), array.max(1)], dtype=np.float64).max(0)
        if len(bad := np.flatnonzero(~(extremes <= _LARGEST))):
            row = np.array(array[bad[0]].tolist())
            dimension = int(np.argmin(np.abs(row) <= _LARGEST))
            value = "NaN" if np.isnan(row[dimension]) else f"{row[dimension]:g}"
            raise InputError(
                f"{self.name} has {value} in row {bad[0]}, dimension {dimension} (from 0), and "
                f"{counted(len(bad), 'such row')} in all.",
                f"Features must be finite and below {_LARGEST:g}: drop those rows, or extract "
                "them again.",
            )
        return np.require(array, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])

    def _checked_labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        if labels.shape not in ((len(self.features),), (len(self.features), 1)):
            raise InputError(
                f"{self.name} has {len(self.features):,} rows of features, but labels of shape "
                f"{labels.shape}.",
                "Give each row one label.",
            )
        labels = labels.ravel()
        if (missing := pd.isna(labels)).any():
            raise InputError(
                f"{self.name} has no label in row {missing.argmax()} (from 0).", "Add it."
            )
        if labels.dtype.kind == "f":
            if (fractional := labels != labels.round()).any():
                raise InputError(
                    f"{self.name} has the label {labels[fractional][0]}.", "Use text or integers."
                )
            return labels.astype(np.int64)
        if labels.dtype.kind in "biu":
            return labels.astype(np.int64)
        return np.array(
            [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in labels]
        )


def write_features(features: Features, path: Path) -> None:
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "classes": json.dumps(features.classes),
        **asdict(features.provenance),
        "preprocessing": json.dumps(features.provenance.preprocessing),
    }
    try:
        save_file({"features": features.features, "labels": features.codes}, path, metadata)
    except SafetensorError as error:
        raise OSError(f"Cannot write the features: {error}") from None


def read_features(path: Path) -> Features:
    """Our own file, or any safetensors file with `features` and integer `labels`."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") == FORMAT and metadata["version"] != str(VERSION):
            raise newer_version(path, FORMAT, metadata["version"], VERSION)
        names = file.keys()
        if "features" not in names:
            raise InputError(f"{path} holds no `features`.", "Write it with `fewshot extract`.")
        features = file.get_tensor("features").float().numpy()
        labels = file.get_tensor("labels").numpy() if "labels" in names else None
    if metadata.get("format") != FORMAT:
        return Features(features, labels, name=str(path))
    provenance = Provenance(
        metadata["backbone"],
        json.loads(metadata["preprocessing"]),
        metadata["pretrained_on"],
        metadata["images"],
    )
    labels = None if labels is None else np.array(json.loads(metadata["classes"]))[labels]
    return Features(features, labels, name=str(path), provenance=provenance)
