"""A network together with the preprocessing that it expects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PIL import Image
from torch import Tensor, nn


@dataclass(frozen=True)
class Backbone:
    name: str
    network: nn.Module
    """From [image, 3, height, width] to [image, dim]."""
    preprocess: Callable[[Image.Image], Tensor]
    preprocessing: dict[str, Any]
    pretrained_on: str = ""
    base_classes: frozenset[str] = frozenset()
    """The classes that it was trained on, where its checkpoint records them."""
