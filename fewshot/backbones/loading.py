"""From the name or the path of a backbone to its network."""

from pathlib import Path

from fewshot.backbones.backbone import INT8, Backbone
from fewshot.backbones.checkpoints import BEST, load_checkpoint
from fewshot.backbones.framing import Framing
from gaussianize.plumbing.errors import InputError

_CHECKPOINT_SUFFIXES = (".safetensors", ".tar", ".pth", ".pt", ".ckpt")


def load_backbone(name: str, framing: str | None = None, *, as_older: bool = False) -> Backbone:
    """`name` is a checkpoint, a training folder, a saved model's folder, or a hub or timm name.

    With `as_older`, it gives the features that files without a digest of the weights hold.
    """
    if name.endswith(INT8):
        from fewshot.backbones.quantised import quantised

        return quantised(load_backbone(name.removesuffix(INT8), framing, as_older=as_older))
    path, chosen = Path(name).expanduser(), None if framing is None else Framing.parse(framing)
    if (path / BEST).is_file():
        return load_checkpoint(path / BEST, chosen)
    if path.is_file():
        return load_checkpoint(path, chosen)
    if path.suffix.lower() in _CHECKPOINT_SUFFIXES:
        raise InputError(f"{name}: no such checkpoint.", "Check the path.")
    from fewshot.backbones.pretrained import load_pretrained

    return load_pretrained(name, chosen, as_older)
