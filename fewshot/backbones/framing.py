"""How a trained network sees an image when its features are taken."""

from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import functional

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = range(16, 513)


@dataclass(frozen=True)
class Framing:
    """Resize the short side to `resize`, or both sides if `squash`, and keep the central `size`."""

    size: int
    resize: int
    squash: bool

    @classmethod
    def as_tim(cls, size: int = 84) -> "Framing":
        return cls(size, round(size * 96 / 84), squash=False)

    @classmethod
    def as_s2m2(cls, size: int = 80) -> "Framing":
        return cls(size, round(size * 92 / 80), squash=True)

    def pixels(self, image: Image.Image) -> Tensor:
        """[3, size, size] in uint8."""
        resized = functional.resize(image, [self.resize] * (2 if self.squash else 1))
        pixels: Tensor = functional.pil_to_tensor(functional.center_crop(resized, [self.size]))
        return pixels

    def __call__(self, image: Image.Image) -> Tensor:
        return normalised(self.pixels(image) / 255)


def normalised(images: Tensor) -> Tensor:
    """From [0, 1] to ImageNet's channel statistics, with no copy to the device to wait for."""
    channels = zip(images.unbind(-3), MEAN, STD, strict=True)
    return torch.stack([(channel - mean) / std for channel, mean, std in channels], -3)
