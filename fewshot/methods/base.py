"""What a few-shot method is, and what it may know of the base classes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin, get_type_hints

from jaxtyping import Float, Int
from torch import Tensor

from fewshot.episodes import Classify
from fewshot.solvers.geometry import lengths, unit
from gaussianize.plumbing.errors import InputError


@dataclass(frozen=True)
class Range:
    """The values that a numeric option admits."""

    text: str
    admits: Callable[[float], bool]


Count = Annotated[int, Range("a whole number from 0 to 100,000", lambda n: 0 <= n <= 100_000)]
Weight = Annotated[float, Range("a number of 0 or more", lambda x: 0 <= x < math.inf)]
Positive = Annotated[float, Range("a number above 0", lambda x: 0 < x < math.inf)]
Fraction = Annotated[float, Range("a number from 0 to below 1", lambda x: 0 <= x < 1)]
Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]


@dataclass(frozen=True, eq=False)
class Base:
    """The base classes' features, after the row's transform and before it."""

    features: Float[Tensor, "image dim"]
    labels: Int[Tensor, " image"]
    untransformed: Float[Tensor, "image dim"]
    transform: str = "none"

    def classes(self, *, transformed: bool = True) -> Iterator[Float[Tensor, "member dim"]]:
        features = self.features if transformed else self.untransformed
        for rows in self.labels.argsort(stable=True).split(self.labels.bincount().tolist()):
            yield features[rows]


@dataclass(frozen=True)
class Method(ABC):
    """A frozen dataclass whose fields are its options. Subclasses write `prepare`."""

    paper: ClassVar[str] = ""
    transform: ClassVar[str] = "none"
    """The transform that it gets unless another is asked for."""
    transductive: ClassVar[bool] = False
    needs_base: ClassVar[bool] = False
    grid: ClassVar[Grid] = {}
    """Option values to try on validation classes, as scikit-learn's `ParameterGrid` takes them."""

    @abstractmethod
    def prepare(self, base: Base | None) -> Classify:
        """Do the one-off work, and return a function from Episodes to [episode, query, way]."""

    @property
    def assumes_balance(self) -> bool:
        return False

    @property
    def centres_on_base(self) -> bool:
        """Whether it would subtract the base mean, and goes without when there is no base."""
        return False

    @property
    def oracle(self) -> bool:
        """Whether it asks for each episode's true class shares."""
        return False

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for field in fields(self):
            value = getattr(self, field.name)
            if wanted := _unmet(hints[field.name], value):
                raise InputError(f"{field.name.rstrip('_')} must be {wanted}, not {value!r}.")


def _unmet(hint: Any, value: Any) -> str:
    """What an option's type asks for, if `value` fails it."""
    if type(None) in get_args(hint):
        return "" if value is None else _unmet(get_args(hint)[0], value)
    if get_origin(hint) is Literal:
        return "" if value in get_args(hint) else " or ".join(map(str, get_args(hint)))
    if hint is bool:
        return "" if isinstance(value, bool) else "true or false"
    if get_origin(hint) is Annotated and isinstance(limits := get_args(hint)[1], Range):
        is_number = isinstance(value, Integral if get_args(hint)[0] is int else Real)
        return "" if is_number and limits.admits(value) else limits.text
    return ""


def centred_unit(base: Base | None) -> Callable[[Tensor], Tensor]:
    """SimpleShot's CL2N: subtract the base mean, if there is one, and scale to length 1."""
    if base is None:
        return unit
    mean = base.features.mean(0)

    def normalise(vectors: Tensor) -> Tensor:
        centred = vectors - mean
        return centred.div_(lengths(centred))

    return normalise
