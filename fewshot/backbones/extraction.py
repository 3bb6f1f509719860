"""Running a backbone over images, a batch at a time."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fewshot.backbones.backbone import Backbone
from fewshot.backbones.unfinished import Unfinished, Vectors
from fewshot.data.features import Features
from fewshot.data.images import Images, Item
from fewshot.data.images.decoding import Reader
from fewshot.data.images.pixel_ranges import PixelRanges
from fewshot.data.images.twins import content_digest, warn_of_twins
from fewshot.data.leaks import THESE_CLASSES
from fewshot.devices import fast_precision, mixed_precision
from gaussianize.plumbing.errors import InputError

# On a CPU, a larger batch's activations fall out of the cache.
_BATCH = {"cpu": 8, "cuda": 256}


def extract(
    images: Images,
    backbone: Backbone,
    device: torch.device,
    ranges: PixelRanges | None = None,
    unfinished: Unfinished | None = None,
) -> Features:
    """The features of every image that can be read. Each other one is named in a warning."""
    reader = Reader(images, {**backbone.pixel_ranges, **(ranges or {})})
    kept: Vectors = unfinished.kept(backbone, reader.measure) if unfinished else {}
    network = backbone.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load(item: Item) -> tuple[bytes, Tensor | None]:
        digest = content_digest(item.content)
        return digest, None if digest in kept else backbone.preprocess(reader.picture(item))

    features = np.empty((0, 0), np.float32)
    names: list[str] = []
    labels: list[str | None] = []
    digests: list[bytes] = []
    with (
        unfinished.saving(lambda: backbone.provenance(reader.ranges))
        if unfinished
        else nullcontext(lambda vectors: None)
    ) as save:
        for batch in reader.batches(load, _BATCH[device.type], "Extracting features"):
            new = {digest: pixels for _, (digest, pixels) in batch if pixels is not None}
            made = dict(zip(new, _vectors(network, [*new.values()], device), strict=True))
            save(made.items())
            for item, (digest, _) in batch:
                vector = made[digest] if digest in made else kept[digest]
                if not names:
                    features = np.empty((images.count, len(vector)), np.float32)
                features[len(names)] = vector
                names.append(item.name)
                labels.append(item.label)
                digests.append(digest)
    if not names:
        raise InputError(f"{images.name} has no image that can be read.", "Use JPEG or PNG.")
    if unfinished:
        unfinished.reused = sum(digest in kept for digest in digests)
    seen = THESE_CLASSES if backbone.base_classes & set(labels) else backbone.pretrained_on
    found = Features(
        features[: len(names)],
        np.array(labels) if any(labels) else None,
        name=images.name,
        provenance=replace(
            backbone.provenance(reader.ranges), pretrained_on=seen, images=images.name
        ),
        item_names=names,
    )
    warn_of_twins(images, found.features, names, labels, digests)
    return found


def _vectors(
    network: torch.nn.Module, inputs: list[Tensor], device: torch.device
) -> NDArray[np.float32]:
    if not inputs:
        return np.empty((0, 0), np.float32)
    pixels, precision = torch.stack(inputs), fast_precision(device)
    layout = torch.channels_last if pixels.ndim == 4 else torch.contiguous_format
    pixels = pixels.to(device, memory_format=layout)
    vectors = _forward(network, pixels, precision)
    # Some networks overflow in float16.
    if precision == torch.float16 and not vectors.isfinite().all():
        vectors = _forward(network, pixels, torch.float32)
    # A class token is a view of every token, which would all be kept with it.
    return vectors.cpu().numpy().copy()


@torch.inference_mode()
def _forward(network: torch.nn.Module, pixels: Tensor, precision: torch.dtype) -> Tensor:
    with mixed_precision(pixels.device, precision):
        vectors: Tensor = network(pixels)
    return vectors.float()
