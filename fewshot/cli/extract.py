from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from gaussianize.cli.running import tell
from gaussianize.errors import InputError, counted
from gaussianize.files import whole_file


def extract(
    images: str,
    /,
    *,
    backbone: str,
    output: Annotated[Path, Parameter(alias="-o")],
    split: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
) -> None:
    """Turn labelled images into a feature file.

    Example: fewshot extract photos --backbone timm/resnet18.a1_in1k -o photos.safetensors

    Parameters
    ----------
    images
        A folder with a folder for each class, or Parquet shards: a file, a folder or a quoted glob.
    backbone
        A timm or Hugging Face model, such as timm/resnet18.a1_in1k or facebook/dinov2-small, or a
        folder that holds one.
    output
        The .safetensors file to write.
    split
        The split to read, where the images hold several: base (train), val or novel (test).
    device
        Where to compute. A GPU uses mixed precision.
    """
    from fewshot.backbones import extraction
    from fewshot.backbones.pretrained import load_backbone
    from fewshot.data.features import write_features
    from fewshot.data.images import find_images
    from fewshot.data.leaks import pretraining_leak
    from fewshot.devices import resolve_device

    if output.suffix.lower() != ".safetensors":
        raise InputError(f"Features are written as safetensors, so end {output} in .safetensors.")
    where, found = resolve_device(device), find_images(images, split)
    with whole_file(output) as scratch:
        features = extraction.extract(found, load_backbone(backbone), where)
        write_features(features, scratch)
    if leak := pretraining_leak(features):
        tell(f"warning: {leak}")
    count, width = features.features.shape
    skipped = f" Skipped {counted(found.count - count, 'unreadable image')}." * (
        count < found.count
    )
    tell(
        f"Wrote {output}: {counted(count, 'image')} in {counted(len(features.classes), 'class')}, "
        f"{width} dimensions.{skipped}"
    )
