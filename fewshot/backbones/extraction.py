"""Running a backbone over images, a batch at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewshot.backbones.backbone import Backbone
from fewshot.data.features import Features, Provenance
from fewshot.data.images import Images, Item
from fewshot.data.images.decoding import decoded_batches
from fewshot.data.leaks import THESE_CLASSES
from fewshot.devices import fast_precision, mixed_precision
from gaussianize.plumbing.errors import InputError

# On a CPU, a larger batch's activations fall out of the cache.
_BATCH = {"cpu": 8, "cuda": 256}


def extract(images: Images, backbone: Backbone, device: torch.device) -> Features:
    """The features of every image that can be read. Each other one is named in a warning."""
    features = np.empty((0, 0), np.float32)
    names: list[str] = []
    labels: list[str | None] = []
    for items, vectors in _feature_batches(images, backbone, device):
        if not names:
            features = np.empty((images.count, vectors.shape[1]), np.float32)
        features[len(names) : len(names) + len(items)] = vectors
        names += [item.name for item in items]
        labels += [item.label for item in items]
    if not names:
        raise InputError(f"{images.name} has no image that can be read.", "Use JPEG or PNG.")
    seen = THESE_CLASSES if backbone.base_classes & set(labels) else backbone.pretrained_on
    provenance = Provenance(backbone.name, backbone.preprocessing, seen, images.name)
    return Features(
        features[: len(names)],
        np.array(labels),
        name=images.name,
        provenance=provenance,
        item_names=names,
    )


def _feature_batches(
    images: Images, backbone: Backbone, device: torch.device
) -> Iterator[tuple[list[Item], NDArray[np.float32]]]:
    network = backbone.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    size, precision = _BATCH[device.type], fast_precision(device)
    for batch in decoded_batches(images, backbone.preprocess, size, "Extracting features"):
        pixels = torch.stack([each for _, each in batch])
        pixels = pixels.to(device, memory_format=torch.channels_last)
        vectors = _forward(network, pixels, precision)
        # Some networks overflow in float16.
        if precision == torch.float16 and not vectors.isfinite().all():
            vectors = _forward(network, pixels, torch.float32)
        yield [item for item, _ in batch], vectors.cpu().numpy()


@torch.inference_mode()
def _forward(network: torch.nn.Module, pixels: Tensor, precision: torch.dtype) -> Tensor:
    with mixed_precision(pixels.device, precision):
        vectors: Tensor = network(pixels)
    return vectors.float()
