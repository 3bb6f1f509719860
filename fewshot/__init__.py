"""Few-shot classification on frozen features: methods, episodes, and comparisons between them."""

from typing import Any

import lazy_loader

from fewshot.extras import advice_for

# The names in __init__.pyi are imported on first use, so that `--help` does not wait for torch.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(advice_for(error), name=error.name) from None
