"""From names, objects and options to the methods that will run, each under its name."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.model_selection import ParameterGrid

from fewshot.catalogue import canonical, lacks_base, option_name
from fewshot.methods import METHODS
from fewshot.methods.base import Base, Method, OneByOne
from gaussianize.plumbing.errors import InputError, Remedy, unknown_name

Options = Mapping[str, Mapping[str, Any]]
_DEFAULT_TRAITS = {"transform": "none", "grid": {}}


@dataclass(frozen=True)
class Contender:
    """`method` need not subclass Method: any object with `prepare` will do."""

    name: str
    method: Method
    pinned: frozenset[str] = frozenset()
    """Options that the user set, which tuning leaves alone."""

    def trait(self, name: str) -> Any:
        return getattr(self.method, name, _DEFAULT_TRAITS.get(name, False))

    def require_base(self, has_base: bool) -> None:
        if self.trait("needs_base") and not has_base:
            raise lacks_base(self.name)

    def options(self) -> dict[str, Any]:
        """By the names that users type: `lambda`, which Python has to spell `lambda_`."""
        own = fields(self.method) if is_dataclass(self.method) else ()
        return {field.name.rstrip("_"): getattr(self.method, field.name) for field in own}

    def changed_options(self) -> dict[str, Any]:
        own = fields(self.method) if is_dataclass(self.method) else ()
        defaults = {field.name.rstrip("_"): field.default for field in own}
        return {name: value for name, value in self.options().items() if value != defaults[name]}

    def with_options(self, options: Mapping[str, Any]) -> "Contender":
        known, changes = self.options(), {}
        for given, value in options.items():
            name = option_name(given)
            if name not in known:
                if not known:
                    raise InputError(f"{self.name} has no options, so {given!r} cannot be set.")
                raise unknown_name(f"option of {self.name}", given, known)
            changes[name if hasattr(self.method, name) else f"{name}_"] = value
        try:
            method = replace(self.method, **changes) if changes else self.method
        except InputError as error:
            raise InputError(f"{self.name}.{error.cause}", error.remedy) from None
        return Contender(self.name, method, self.pinned | {name.rstrip("_") for name in changes})

    def for_lone_queries(self) -> "Contender":
        """The form in which no query affects another."""
        own = getattr(self.method, "for_lone_queries", None)
        if own is None and not self.trait("transductive"):
            return self
        return Contender(self.name, own() if own else OneByOne(self.method))

    def summary_of(self, base: Base) -> Any:
        """All that the method needs of the base, in a form that its `prepare` accepts."""
        summarise = self.trait("_summary_of")
        return summarise(base) if summarise else base

    def tunable(self) -> list[str]:
        """The options that tuning would choose."""
        variants = self.variants()
        chosen = {name for each in variants for name in each.pinned} - self.pinned
        return sorted([*(chosen if len(variants) > 1 else ()), *self.learnable()])

    def learnable(self) -> list[str]:
        """The options that the method learns together on validation episodes, unless one is set."""
        names = list(self.trait("_learns") or ())
        return names if self.pinned.isdisjoint(names) else []

    def variants(self) -> list["Contender"]:
        """One for each point of the method's search space, short of the options that are pinned."""
        points = [
            {name: value for name, value in point.items() if name.rstrip("_") not in self.pinned}
            for point in ParameterGrid(self.trait("grid"))
        ]
        distinct = [point for index, point in enumerate(points) if point not in points[:index]]
        return [self.with_options(point) for point in distinct]


def default_methods(given: Sequence[Any] | None, has_base: bool) -> list[Any]:
    """The usual few if none is given, and every one that can run in the place of "all"."""
    if given is None:
        return ["simpleshot", "gs", *["dc"] * has_base, "tp-vae"]
    everything = [name for name, kind in METHODS.items() if has_base or not kind.needs_base]
    return [method for each in given for method in (everything if each == "all" else [each])]


def gather_contenders(
    methods: Sequence[Any] | Mapping[str, Any], options: Options
) -> list[Contender]:
    """A mapping gives each method the name of its rows, so one method can run in several ways."""
    named = methods.items() if isinstance(methods, Mapping) else [(None, each) for each in methods]
    contenders: dict[str, Contender] = {}
    for label, given in named:
        contender = _contender(given)
        name = label or contender.name
        if name in contenders and not isinstance(given, str):
            raise InputError(
                f"Two methods are both called {name}.", "Pass a dict from name to method."
            )
        passed = {option.rstrip("_") for option in contender.trait("_passed") or ()}
        pinned = frozenset([*passed, *contender.changed_options()])
        contenders[name] = Contender(name, contender.method, pinned).with_options(
            options.get(name, {})
        )
    if not contenders:
        raise InputError("No method was named.", f"Choose from: {', '.join(METHODS)}.")
    for name in options:
        if name not in contenders:
            if name in METHODS:
                raise InputError(
                    f"Options are set for {name}, which is not run.", Remedy("Add it to {methods}.")
                )
            raise unknown_name("method", name, contenders)
    return list(contenders.values())


def options_text(options: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in options.items())


def _contender(given: Any) -> Contender:
    name = getattr(given, "__name__", type(given).__name__)
    if isinstance(given, str):
        name = canonical(given)
        if ":" not in name and name not in METHODS:
            raise unknown_name("method", given, METHODS)
        given = METHODS.get(name) or _imported(name)
    if not callable(getattr(given, "prepare", None)):
        raise InputError(
            f"{name} is not a method: it has no `prepare(base)`.", "See docs/extending.md."
        )
    try:
        return Contender(name, given() if isinstance(given, type) else given)
    except TypeError as error:
        raise InputError(f"Cannot make {name}: {error}.", "Give every option a default.") from None


def _imported(reference: str) -> Any:
    module, _, attribute = reference.partition(":")
    # An installed command does not look in the working folder, where a user's file usually is.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module.removesuffix(".py")), attribute)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(
            f"Cannot load the method {reference!r}: {error}.",
            "Write it as module:Name, with the module's file in the working folder or on "
            "PYTHONPATH.",
        ) from None
