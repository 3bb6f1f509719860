"""Pretrained networks from timm and from the Hugging Face hub, each with its own preprocessing."""

import json
import re
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform
from torch import Tensor, nn

from fewshot.backbones.backbone import Backbone
from gaussianize.plumbing.errors import InputError

# DINOv2's LVD-142M contains ImageNet's images, though not their labels.
_IMAGENET = re.compile(r"in\d+k|imagenet|lvd\d+m|dino", re.I)
_IMAGENET_HEADS = (1000, 11221, 11821, 21841, 21843)


def load_pretrained(name: str) -> Backbone:
    """`name` is a hub name, a timm name, or a folder saved by either library."""
    folder = Path(name)
    try:
        if folder.is_dir():
            is_timm = "architecture" in json.loads((folder / "config.json").read_bytes())
            short = folder.resolve().name
            return _timm(short, f"local-dir:{name}") if is_timm else _transformers(short, name)
        if name.startswith("timm/"):
            return _timm(name, f"hf-hub:{name}")
        if "/" in name:
            return _transformers(name, name)
        if timm.is_model(name):
            return _timm(name, name)
        cause = "timm has no such model"
    except InputError:
        raise
    # The hub's clients raise many unrelated types, for a wrong name and for no network alike.
    except Exception as error:
        cause = " ".join(str(error).split()).partition(". ")[0].rstrip(".")
    raise InputError(
        f"Cannot load the backbone {name!r}: {cause}.",
        "Check the name and the network connection; timm/resnet18.a1_in1k and "
        "facebook/dinov2-small are examples.",
    )


def _pretrained_on(description: str, classes: int) -> str:
    return "ImageNet" if _IMAGENET.search(description) or classes in _IMAGENET_HEADS else "unknown"


def _timm(name: str, reference: str) -> Backbone:
    network: Any = timm.create_model(reference, pretrained=True, num_classes=0)
    settings = resolve_model_data_config(network)
    card = network.pretrained_cfg
    seen = _pretrained_on(f"{name} {card.get('tag')}", card.get("num_classes", 0))
    return Backbone(name, network.eval(), create_transform(**settings), settings, seen)


def _transformers(name: str, reference: str) -> Backbone:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(reference, trust_remote_code=False)
    model, loaded = transformers.AutoModel.from_pretrained(
        reference, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
    )
    missing = sorted(loaded["missing_keys"])
    if untrained := [key for key in missing if not re.search("pooler|mask_token", key)]:
        raise InputError(
            f"The backbone {name!r} lacks the weight {untrained[0]}.", "Choose another."
        )
    config = model.config
    return Backbone(
        name,
        # A classifier's checkpoint leaves the pooler out, and a new one would be random.
        _Pooled(
            getattr(model, "vision_model", model), not any("pooler" in key for key in missing)
        ).eval(),
        lambda image: processor(images=image, return_tensors="pt")["pixel_values"][0],
        json.loads(processor.to_json_string()),
        _pretrained_on(f"{name} {config.model_type}", getattr(config, "num_labels", 0)),
    )


class _Pooled(nn.Module):
    """A transformers model's pooled output, or else its class token, or its mean over the map."""

    def __init__(self, model: nn.Module, has_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model, has_pooler

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels)
        pooled: Tensor | None = output.get("pooler_output") if self.has_pooler else None
        if pooled is not None:
            return pooled.flatten(1)
        hidden: Tensor = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
