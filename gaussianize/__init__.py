"""Make data normal: transforms, their distance to a matched normal, and a choice per column."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gaussianize.comparison import compare as compare
    from gaussianize.errors import DataWarning as DataWarning
    from gaussianize.errors import InputError as InputError
    from gaussianize.errors import OutOfRangeWarning as OutOfRangeWarning
    from gaussianize.plots import plot_kde as plot_kde
    from gaussianize.plots import plot_qq as plot_qq
    from gaussianize.saved import load_fit as load_fit
    from gaussianize.saved import save_fit as save_fit
    from gaussianize.scores import wasserstein_to_normal as wasserstein_to_normal
    from gaussianize.selection import Gaussianizer as Gaussianizer
    from gaussianize.transforms.asinh import Asinh as Asinh
    from gaussianize.transforms.fixed import Identity as Identity
    from gaussianize.transforms.lambert_w import LambertW as LambertW
    from gaussianize.transforms.log_tukey import LogTukey as LogTukey
    from gaussianize.transforms.power import BoxCox as BoxCox
    from gaussianize.transforms.power import YeoJohnson as YeoJohnson
    from gaussianize.transforms.rank import Rank as Rank
    from gaussianize.transforms.sinh_arcsinh import SinhArcsinh as SinhArcsinh
    from gaussianize.transforms.tukey import Inverse as Inverse
    from gaussianize.transforms.tukey import Log as Log
    from gaussianize.transforms.tukey import Tukey as Tukey

# Names are imported on first use, so that `--help` does not wait for scikit-learn.
_HOMES = {
    "comparison": ["compare"],
    "errors": ["DataWarning", "InputError", "OutOfRangeWarning"],
    "plots": ["plot_kde", "plot_qq"],
    "saved": ["load_fit", "save_fit"],
    "scores": ["wasserstein_to_normal"],
    "selection": ["Gaussianizer"],
    "transforms": [
        *["Identity", "Log", "Tukey", "Inverse", "LogTukey", "BoxCox", "YeoJohnson"],
        *["Asinh", "LambertW", "SinhArcsinh", "Rank"],
    ],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
