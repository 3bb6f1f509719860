"""The usual slips, caught before torch takes seconds to load. The rest are caught later."""

from collections.abc import Mapping, Sequence
from typing import Any

from fewshot.catalogue import canonical, catalogue, lacks_base, option_name
from fewshot.data.patterns import PUBLIC_PREFIX, matching
from gaussianize.plumbing.errors import unknown_name


def require_images(source: str) -> None:
    if not source.lower().startswith(PUBLIC_PREFIX):
        matching(source)


def check_methods(
    names: Sequence[str], options: Mapping[str, Mapping[str, Any]], has_base: bool
) -> None:
    known = {record["method"]: record for record in catalogue()["methods"]}
    for given in [*names, *options]:
        if (name := canonical(given)) not in known:
            if ":" in name or name == "all" or given not in names:
                continue
            raise unknown_name("method", given, known)
        if known[name]["needs_base"] and given in names and not has_base:
            raise lacks_base(name)
        own = [setting.partition("=")[0] for setting in known[name]["options"].split()]
        for option in options.get(name, ()):
            if own and option_name(option) not in own:
                raise unknown_name(f"option of {name}", option, own)


def check_transforms(names: Sequence[str]) -> None:
    for name in names:
        if name not in ("own", *catalogue()["transforms"]):
            raise unknown_name("transform", name, catalogue()["transforms"])
