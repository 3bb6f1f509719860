"""What `label`, `suggest` and `fit` do alike with a pile and its classes' names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fewshot.cli.downloads import announce_download
from gaussianize._user_io.errors import some_of, warn

if TYPE_CHECKING:
    from fewshot.backbones.embedding import Embedder, Pile
    from fewshot.data.features import Matrix
    from fewshot.data.items import Items
    from fewshot.labelling.classifier import FewShotClassifier

_POOR_TRUST = 0.25


def class_names(typed: str | None) -> dict[str, str]:
    if typed is None:
        return {}
    from fewshot.data.class_names import read_class_names

    return read_class_names(typed)


def prepare(embedder: "Embedder", items: "Items", names: Mapping[str, str]) -> dict[str, str]:
    """Settle the backbone before any long work. Returns the names, with those of the labels."""
    from fewshot.data.class_names import name_key, with_labels
    from fewshot.labelling.limits import MOST_CLASSES, require_learnable

    if len(names) > MOST_CLASSES:
        require_learnable("The list", 0, len(names))
    backbone = embedder.choose_backbone(items, names)
    announce_download(backbone)
    if not names:
        return {}
    if backbone:
        embedder.encoder_provenance()
    every, listed = with_labels(names, items.labelled.values()), {*map(name_key, names)}
    if others := [repr(name) for name in every if name_key(name) not in listed]:
        warn(f"Labels that are not in the list are classes too: {some_of(others, 5)}.")
    return every


def embedded(
    embedder: "Embedder", items: "Items", names: Mapping[str, str]
) -> tuple["Pile", dict[str, "Matrix"]]:
    every = prepare(embedder, items, names)
    pile = embedder.embed(items)
    return pile, embedder.name_vectors(every, pile)


def warn_of_poor_names(classifier: "FewShotClassifier") -> None:
    if classifier.name_trust_ is not None and classifier.name_trust_ < _POOR_TRUST:
        warn(
            "The names seem to say little about these items, so they count for little.",
            "Describe each class in plain words, or give examples of each.",
        )
