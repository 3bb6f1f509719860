"""From a photo's file to the upright RGB picture that a person would see."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

# Left to itself, Pillow would also hand PostScript files to Ghostscript, which runs them.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def decode(content: Path | bytes) -> Image.Image:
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
