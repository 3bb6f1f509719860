"""From the name or the path of a backbone to its network."""

from pathlib import Path

from fewshot.backbones.backbone import Backbone
from fewshot.backbones.checkpoints import BEST, load_checkpoint
from gaussianize.plumbing.errors import InputError

_CHECKPOINT_SUFFIXES = (".safetensors", ".tar", ".pth", ".pt", ".ckpt")


def load_backbone(name: str) -> Backbone:
    """`name` is a checkpoint, a training folder, a saved model's folder, or a hub or timm name."""
    path = Path(name).expanduser()
    if (path / BEST).is_file():
        return load_checkpoint(path / BEST)
    if path.is_file():
        return load_checkpoint(path)
    if path.suffix.lower() in _CHECKPOINT_SUFFIXES:
        raise InputError(f"{name}: no such checkpoint.", "Check the path.")
    from fewshot.backbones.pretrained import load_pretrained

    return load_pretrained(name)
