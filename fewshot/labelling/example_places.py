"""Where a model's examples were read. A model may be shared, so only the user's cache says."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from torch import Tensor

from fewshot.backbones.cache import Cache


def remember_places(digests: Tensor, sources: Sequence[Path], split: str | None) -> None:
    places = {"sources": [str(source.absolute()) for source in sources], "split": split}
    with closing(Cache()) as cache:
        cache.put_bytes([(_key(digests), json.dumps(places).encode())])


def recalled_places(digests: Tensor) -> dict[str, Any]:
    """The `sources` and the `split`. Empty if these examples were not fitted here."""
    with closing(Cache()) as cache:
        return dict(json.loads(cache.get_bytes(_key(digests)) or "{}"))


def _key(digests: Tensor) -> bytes:
    return hashlib.sha256(b"places of " + digests.numpy().tobytes()).digest()
