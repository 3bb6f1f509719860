"""Photos or a feature file, as features."""

from pathlib import Path
from typing import NamedTuple

import torch

from fewshot.backbones.extraction import extract
from fewshot.backbones.loading import load_backbone
from fewshot.data.feature_files import holds_features, load_features, load_unlabelled
from fewshot.data.features import Features
from fewshot.data.images import Images, find_images, find_unlabelled
from fewshot.data.leaks import same_backbone
from fewshot.labelling.model import Model, require_learnable
from gaussianize.plumbing.errors import InputError, Remedy

DEFAULT_BACKBONE = "facebook/dinov2-small"


class Source(NamedTuple):
    features: Features
    images: Images | None = None


def read_labelled(
    source: str, split: str | None, backbone: str | None, device: torch.device
) -> tuple[Source, str]:
    """The examples, and what to load later for the same features of other photos."""
    if holds_features(Path(source)):
        features = load_features(source)
        recorded = features.provenance.backbone
        if backbone and not same_backbone(given := load_backbone(backbone).name, recorded):
            raise InputError(
                f"{source} was made by {recorded}, not {given}.", Remedy("Leave {backbone} out.")
            )
        return Source(features), _lasting(backbone or recorded)
    images, backbone = find_images(source, split), backbone or DEFAULT_BACKBONE
    require_learnable(source, images.count, len(images.classes))
    return Source(extract(images, load_backbone(backbone), device), images), _lasting(backbone)


def read_unlabelled(
    source: Path, model: Model, backbone: str | None, device: torch.device
) -> Source:
    if holds_features(source):
        return Source(load_unlabelled(source))
    images = find_unlabelled(source)
    if not (name := backbone or model.backbone):
        raise InputError(
            f"{model.examples.name} was fitted to features that name no backbone, so it cannot "
            "read photos.",
            Remedy("Give {backbone}, or a feature file."),
        )
    try:
        network = load_backbone(name)
    except InputError as error:
        advice = Remedy("{0} If it is a file, say where it is with {backbone}.", error.remedy)
        raise InputError(error.cause, advice) from None
    model.require_backbone(name, network.name)
    return Source(extract(images, network, device), images)


def _lasting(backbone: str) -> str:
    """A path has to work from any folder."""
    path = Path(backbone).expanduser()
    return str(path.resolve()) if backbone and path.exists() else backbone
