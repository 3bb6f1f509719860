"""From a photo's file to the upright RGB picture that a person would see."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from io import BytesIO
from itertools import islice
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fewshot.data.images.listing import Content, Images, Item
from gaussianize.plumbing.errors import DataWarning
from gaussianize.plumbing.progress import task

Prepared = TypeVar("Prepared")
# Left to itself, Pillow would also hand PostScript files to Ghostscript, which runs them.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
_PLAIN_CAUSES: dict[type, str] = {
    UnidentifiedImageError: "it is not an image in a known format",
    Image.DecompressionBombError: "it is over the limit of 179 million pixels, so scale it down",
}


def decode(content: Content) -> Image.Image:
    if isinstance(content, np.ndarray):
        if content.dtype != np.uint8 or content.shape[2:] not in ((), (1,), (3,)):
            raise ValueError(f"it is {content.dtype} of shape {content.shape}, not RGB in uint8")
        return Image.fromarray(content.squeeze()).convert("RGB")
    with Image.open(
        BytesIO(content) if isinstance(content, bytes) else content, formats=_FORMATS
    ) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):
        # Converting 16-bit grey directly would clip it at 255, to white.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def decoded_batches(
    images: Images, prepare: Callable[[Image.Image], Prepared], size: int, description: str
) -> Iterator[list[tuple[Item, Prepared]]]:
    """Decoded in threads, one batch ahead. An image that cannot be read is named and skipped."""
    items = images.items()

    def load(item: Item) -> Prepared:
        if item.label is None:
            raise ValueError("it has no label")
        return prepare(decode(item.content))

    threads = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(threads) as pool, task(description, images.count) as advance:
        ahead = [(item, pool.submit(load, item)) for item in islice(items, size)]
        while batch := ahead:
            ahead = [(item, pool.submit(load, item)) for item in islice(items, size)]
            if ready := [(item, done.result()) for item, done in batch if _is_readable(item, done)]:
                yield ready
            advance(len(batch))


def _is_readable(item: Item, decoding: Future[Prepared]) -> bool:
    if not isinstance(error := decoding.exception(), _UNREADABLE):
        return True
    cause = _PLAIN_CAUSES.get(type(error), error)
    warnings.warn(f"Skipped {item.name}: {cause}.", DataWarning, stacklevel=2)
    return False
