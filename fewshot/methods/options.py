"""The types that a method's options take, and checking values against them."""

from dataclasses import fields
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from gaussianize.plumbing.errors import InputError


def _python_number(value: Any) -> Any:
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return value


_ANY_NUMBER = BeforeValidator(_python_number)
Count = Annotated[
    int, Field(ge=0, le=100_000, description="a whole number from 0 to 100,000"), _ANY_NUMBER
]
Several = Annotated[int, Field(ge=1, description="a whole number of 1 or more"), _ANY_NUMBER]
Weight = Annotated[float, Field(ge=0, description="a number of 0 or more"), _ANY_NUMBER]
Positive = Annotated[float, Field(gt=0, description="a number above 0"), _ANY_NUMBER]
Fraction = Annotated[
    float, Field(ge=0, lt=1, description="a number from 0 to below 1"), _ANY_NUMBER
]


def check_options(method: Any) -> None:
    """Those of the types above, `bool` and `Literal`. Any others are the method's own affair."""
    for name, (adapter, wanted) in _checks(method.__class__).items():
        value = getattr(method, name)
        try:
            adapter.validate_python(value)
        except ValidationError:
            raise InputError(f"{name.rstrip('_')} must be {wanted}, not {value!r}.") from None


@cache
def _checks(kind: type) -> dict[str, tuple[TypeAdapter[Any], str]]:
    hints = get_type_hints(kind, include_extras=True)
    strictly = ConfigDict(strict=True, allow_inf_nan=False)
    return {
        field.name: (TypeAdapter(hints[field.name], config=strictly), wanted)
        for field in fields(kind)
        if (wanted := _in_words(hints[field.name]))
    }


def _in_words(hint: Any) -> str:
    parts = get_args(hint)
    if get_origin(hint) is Literal:
        return " or ".join(map(str, parts))
    if get_origin(hint) is Annotated:
        return (parts[1].description or "") if isinstance(parts[1], FieldInfo) else ""
    if parts[1:] == (type(None),):
        return _in_words(parts[0])
    return "true or false" if hint is bool else ""
