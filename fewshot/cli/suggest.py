from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from gaussianize.plumbing.commands import Format


def suggest(
    pile: Path,
    /,
    *,
    count: Annotated[int, Parameter(alias="-n")] = 20,
    labels: Path | None = None,
    backbone: str | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    format: Format = "table",
) -> None:
    """Choose the photos that are most worth labelling next."""
    from fewshot.devices import resolve_device
    from fewshot.labelling.guide import Guide
    from fewshot.labelling.piles import embed_pile, list_pile

    found = embed_pile(list_pile(pile, labels), backbone, resolve_device(device))
    for row, reason in Guide(found.features.features).advise(found.labelled).suggestions(count):
        print(found.paths[row], reason)
