"""The transforms by name, from the simplest to the most flexible."""

from collections.abc import Iterable

from gaussianize.errors import InputError, unknown_name
from gaussianize.transforms.asinh import Asinh
from gaussianize.transforms.base import Transform
from gaussianize.transforms.fixed import Identity
from gaussianize.transforms.lambert_w import LambertW
from gaussianize.transforms.log_tukey import LogTukey
from gaussianize.transforms.power import BoxCox, PowerTransform, YeoJohnson
from gaussianize.transforms.rank import Rank
from gaussianize.transforms.sinh_arcsinh import SinhArcsinh
from gaussianize.transforms.tukey import Inverse, Log, Tukey

_SIMPLEST_FIRST: list[type[Transform]] = [
    Identity,
    Log,
    Tukey,
    Inverse,
    LogTukey,
    BoxCox,
    YeoJohnson,
    Asinh,
    LambertW,
    SinhArcsinh,
    Rank,
]
TRANSFORMS = {family.name: family for family in _SIMPLEST_FIRST}


def named_transforms(names: Iterable[str] | None, *, robust: bool = False) -> list[Transform]:
    """The transforms of these names, or all of them, each standardising its output."""
    chosen = [names] if isinstance(names, str) else TRANSFORMS if names is None else names
    transforms = []
    for name in dict.fromkeys(chosen):
        if name not in TRANSFORMS:
            raise unknown_name("transform", name, TRANSFORMS)
        transform = TRANSFORMS[name](standardize=True)
        if isinstance(transform, PowerTransform):
            transform.robust = robust
        transforms.append(transform)
    if not transforms:
        raise InputError(f"No transform was named. Choose from: {', '.join(TRANSFORMS)}.")
    return transforms
