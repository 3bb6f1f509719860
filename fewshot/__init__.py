"""Few-shot classification on frozen features: methods, episodes, and comparisons between them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewshot.classifier import FewShotClassifier as FewShotClassifier
    from fewshot.data.feature_files import load_features as load_features
    from fewshot.data.features import Features as Features
    from fewshot.episodes import Episodes as Episodes
    from fewshot.evaluation.comparison import evaluate as evaluate
    from fewshot.methods.base import Base as Base
    from fewshot.methods.base import Method as Method
    from fewshot.reporting.episode import plot_episode as plot_episode

# Names are imported on first use, so that `--help` does not wait for torch.
_HOME_OF = {
    "load_features": "data.feature_files",
    "Features": "data.features",
    "Episodes": "episodes",
    "evaluate": "evaluation.comparison",
    "Base": "methods.base",
    "Method": "methods.base",
    "FewShotClassifier": "classifier",
    "plot_episode": "reporting.episode",
}
__all__ = list(_HOME_OF)

_EXTRA = {"h5py", "jaxtyping", "safetensors", "timm", "torch", "torchvision", "transformers"}


def _advice(error: ModuleNotFoundError) -> str:
    """What to install, if the missing module belongs to the extra; otherwise the error goes on."""
    missing = (error.name or "").partition(".")[0]
    if missing in ("dask", "distributed"):
        return 'A cluster needs Dask. In the project\'s folder, run: pip install ".[cluster]"'
    if missing not in _EXTRA:
        raise error
    return (
        f"fewshot needs torch and the rest of its extra, and {error.name} is missing. In the "
        'project\'s folder, run: pip install ".[fewshot]"'
    )


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(_advice(error), name=error.name) from None


def __dir__() -> list[str]:
    return __all__
