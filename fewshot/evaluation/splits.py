"""The feature sets of one comparison, transformed on demand."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fewshot.data.features import Features
from fewshot.data.leaks import mismatches, pretraining_leak
from fewshot.evaluation.feature_transforms import (
    FeatureTransform,
    fit_feature_transform,
    most_normal,
)
from fewshot.methods.base import Base
from gaussianize.plumbing.errors import DataWarning, InputError


@dataclass(frozen=True, eq=False)
class Transformed:
    features: Tensor
    base: Base | None
    note: str
    seconds: float
    """To fit the transform and apply it, which every row that uses it counts as its own."""


class Splits:
    def __init__(
        self, novel: Features, base: Features | None, val: Features | None, device: torch.device
    ) -> None:
        self.novel, self.base, self.val, self.device = novel, base, val, device
        given = [split for split in (novel, base, val) if split]
        for split in given:
            if (width := split.features.shape[1]) != novel.features.shape[1]:
                raise InputError(
                    f"{split.name} has {width} dimensions, but {novel.name} has "
                    f"{novel.features.shape[1]}.",
                    "Extract both with the same backbone.",
                )
        self._lowest = min(split.lowest for split in given)
        self._fitted: dict[str, tuple[FeatureTransform, float]] = {}
        self._last: tuple[str, Features, Transformed] | None = None

    @classmethod
    def of(cls, files: Mapping[str, Features], device: torch.device) -> "Splits":
        return cls(files["novel"], files.get("base"), files.get("val"), device)

    def caveats(self) -> list[str]:
        """What casts doubt on any accuracy here. Splits that do not match also raise a warning."""
        found = mismatches(self.novel, self.base) + mismatches(self.novel, self.val)
        for mismatch in found:
            warnings.warn(mismatch, DataWarning, stacklevel=3)
        return [*filter(None, [pretraining_leak(self.novel)]), *found]

    @cached_property
    def most_normal(self) -> tuple[str, float, float]:
        """The winner, its mean scaled distance, and the seconds that finding it took."""
        assert self.base is not None
        start = time.perf_counter()
        winner, distance = most_normal(self.base, lambda name: self._fit(name)[0])
        return winner, distance, time.perf_counter() - start

    def transformed(self, split: Features, name: str) -> Transformed:
        """Only the latest is kept, so memory does not grow with the number of transforms."""
        if self._last and self._last[:2] == (name, split):
            return self._last[2]
        self._last = None
        transform, seconds = self._fit(name)
        start = time.perf_counter()
        base = None
        if self.base:
            arrays = transform(self.base.features), self.base.codes, self.base.features
            features, labels, raw = (torch.as_tensor(each, device=self.device) for each in arrays)
            base = Base(features, labels, raw, name)
        features = torch.as_tensor(transform(split.features), device=self.device)
        result = Transformed(features, base, transform.note, seconds + time.perf_counter() - start)
        self._last = name, split, result
        return result

    def _fit(self, name: str) -> tuple[FeatureTransform, float]:
        if name not in self._fitted:
            start = time.perf_counter()
            transform = fit_feature_transform(name, self.base, self._lowest)
            self._fitted[name] = transform, time.perf_counter() - start
        return self._fitted[name]
