"""What `fewshot fit` keeps, and the file that it keeps it in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fewshot.data.features import Features, Provenance
from fewshot.data.leaks import same_backbone
from fewshot.data.tensor_files import Format, damage_explained
from fewshot.evaluation.feature_transforms import FeatureTransform
from fewshot.labelling.examples import Examples, require_learnable
from fewshot.labelling.labeller import Labeller
from fewshot.methods.auto import Auto
from fewshot.methods.base import Base
from fewshot.solvers.whitening import Whitening
from gaussianize.plumbing.errors import InputError

MODEL = Format("fewshot-model", 1, "a model", "Make one with `fewshot fit`.")


@dataclass(frozen=True, eq=False)
class Model:
    examples: Features
    whitening: Whitening | None
    backbone: str = ""
    """What to load for photos: a hub name or a path. The examples' provenance identifies it."""

    @classmethod
    def fit(cls, examples: Features, base: Features | None, backbone: str = "") -> "Model":
        require_learnable(examples.name, len(examples.features), len(examples.classes))
        if base is None:
            return cls(examples, None, backbone)
        cls(examples, None).require_match(base)
        features = torch.as_tensor(base.features)
        classes = Base(features, torch.as_tensor(base.codes), features).classes()
        return cls(examples, Whitening.within(classes), backbone)

    def require_match(self, other: Features) -> None:
        self.require_backbone(other.name, other.provenance.backbone)
        if (width := other.features.shape[1]) != (own := self.examples.features.shape[1]):
            raise InputError(
                f"{other.name} has {width} dimensions, but the examples have {own}.",
                "Extract both with the same backbone.",
            )

    def require_backbone(self, name: str, backbone: str) -> None:
        if not same_backbone(backbone, own := self.examples.provenance.backbone):
            raise InputError(
                f"{name}: the backbone is {backbone}, but that of the examples is {own}.",
                "Use the same one, or fit again.",
            )

    def labeller(self, *, together: bool, open_set: bool = False, seed: int = 0) -> Labeller:
        examples = Examples(self.examples.features, self.examples.codes, seed)
        classify = Auto(together=together).with_whitening(self.whitening, open_set=open_set)
        return Labeller(examples, FeatureTransform("none", None), classify, together)

    def label(
        self, items: Features, *, coverage: float, reject: bool, together: bool
    ) -> pd.DataFrame:
        self.require_match(items)
        rejected = np.empty(0, np.int64)
        if reject:
            rejected = self.labeller(together=together, open_set=True).strangers(items.features)
        labeller = self.labeller(together=together)
        return labeller.label(items.features, self.examples.classes, coverage, rejected)

    def save(self, path: Path) -> None:
        tensors = {
            "features": torch.as_tensor(self.examples.features),
            "labels": torch.as_tensor(self.examples.codes),
            **(self.whitening._asdict() if self.whitening else {}),
        }
        about = {
            "classes": self.examples.classes,
            "backbone": self.examples.provenance.backbone,
            "backbone_source": self.backbone,
        }
        MODEL.write(path, tensors, about)

    @classmethod
    def load(cls, path: Path) -> "Model":
        tensors, about = MODEL.read(path)
        with damage_explained(path, "a model"):
            examples = Features(
                tensors["features"].numpy(),
                np.array(about["classes"])[tensors["labels"].numpy()],
                name=str(path),
                provenance=Provenance(str(about["backbone"])),
            )
            require_learnable(str(path), len(examples.features), len(examples.classes))
            whitening = None
            if "axes" in tensors:
                whitening = Whitening(*(tensors[name].float() for name in Whitening._fields))
                rank, dim = len(whitening.scales), examples.features.shape[1]
                if [each.shape for each in whitening] != [(dim,), (rank, dim), (rank,)]:
                    raise ValueError("its whitening does not fit its examples")
                lengths = whitening.axes.norm(dim=1)
                bounded = whitening.mean.abs().max() < 1e15 and (whitening.scales.abs() < 1e3).all()
                if not (bounded and torch.allclose(lengths, torch.ones(rank), atol=1e-3)):
                    raise ValueError("its whitening is out of range")
            return cls(examples, whitening, str(about["backbone_source"]))
