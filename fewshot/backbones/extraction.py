"""Running a backbone over images, a batch at a time."""

import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from PIL import UnidentifiedImageError
from torch import Tensor

from fewshot.backbones.pretrained import Backbone
from fewshot.data.decoding import UNREADABLE, decode
from fewshot.data.features import Features, Provenance
from fewshot.data.images import Images, Item
from gaussianize.errors import DataWarning, InputError
from gaussianize.progress import task


def extract(images: Images, backbone: Backbone, device: torch.device) -> Features:
    """The features of every image that can be read. Each other one is named in a warning."""
    on_gpu = device.type == "cuda"
    network = backbone.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    features = np.empty((0, 0), np.float32)
    labels: list[str | None] = []
    with task("Extracting features", images.count) as advance, torch.inference_mode():
        for batch in _prefetched(images, backbone, size=256 if on_gpu else 8):
            readable = [
                (item, pixels)
                for item, future in batch
                if (pixels := _or_skip(item, future)) is not None
            ]
            if readable:
                stacked = torch.stack([pixels for _, pixels in readable])
                vectors = _forward(
                    network, stacked.to(device, memory_format=torch.channels_last), on_gpu
                )
                if not len(features):
                    features = np.empty((images.count, vectors.shape[1]), np.float32)
                features[len(labels) : len(labels) + len(vectors)] = vectors.cpu().numpy()
                labels += [item.label for item, _ in readable]
            advance(len(batch))
    if not labels:
        raise InputError(f"{images.name} has no labelled image that can be read. Use JPEG or PNG.")
    provenance = Provenance(
        backbone.name, backbone.preprocessing, backbone.pretrained_on, images.name
    )
    return Features(
        features[: len(labels)], np.array(labels), name=images.name, provenance=provenance
    )


def _forward(network: torch.nn.Module, pixels: Tensor, mixed_precision: bool) -> Tensor:
    with torch.autocast(pixels.device.type, enabled=mixed_precision):
        vectors: Tensor = network(pixels).float()
    # Some networks overflow in half precision.
    return (
        _forward(network, pixels, False)
        if mixed_precision and not vectors.isfinite().all()
        else vectors
    )


def _prefetched(
    images: Images, backbone: Backbone, size: int
) -> Iterator[list[tuple[Item, Future[Tensor]]]]:
    """Batches that are decoded in threads, one batch ahead of the network."""
    items = images.items()

    def load(item: Item) -> Tensor:
        if item.label is None:
            raise ValueError("it has no label")
        return backbone.preprocess(decode(item.content))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        ahead = [(item, pool.submit(load, item)) for item in islice(items, size)]
        while batch := ahead:
            ahead = [(item, pool.submit(load, item)) for item in islice(items, size)]
            yield batch


def _or_skip(item: Item, future: Future[Tensor]) -> Tensor | None:
    try:
        return future.result()
    except UNREADABLE as error:
        cause = (
            "it is not an image in a known format"
            if isinstance(error, UnidentifiedImageError)
            else error
        )
        warnings.warn(f"Skipped {item.name}: {cause}.", DataWarning, stacklevel=2)
        return None
