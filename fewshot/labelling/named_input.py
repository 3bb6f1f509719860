"""What `FewShotClassifier.fit` takes beside class names: texts, photos or their features."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fewshot.backbones.embedding import Embedder, Pile
from fewshot.backbones.extraction import embed_now, place
from fewshot.backbones.names import NAMES_BACKBONE
from fewshot.data.class_names import name_key, read_class_names, with_labels
from fewshot.data.features import Features, Matrix
from fewshot.data.items import Items
from fewshot.data.texts import TEXT_SUFFIXES, Texts
from fewshot.devices import backbone_device
from fewshot.labelling.inputs import Reader, _text_of
from fewshot.labelling.limits import require_learnable
from gaussianize._user_io.errors import InputError, counted

Classes = str | os.PathLike[str] | Iterable[str] | Mapping[str, str]
_NAME = "the training data"


def read_named(
    X: Any, y: Any, unlabelled: Any, classes: Classes, backbone: str | None
) -> tuple[NDArray[Any], Reader, dict[str, Matrix]]:
    """The labels, a reader that holds the items' features, and the names' vectors."""
    examples, labels = _listed(X, "X"), np.array([] if y is None else [*y], object)
    if len(examples) != len(labels):
        raise InputError(
            f"X has {counted(len(examples), 'item')}, and y {counted(len(labels), 'label')}.",
            "Pass items with no label as `unlabelled`.",
        )
    if not (items := examples + _listed(unlabelled, "unlabelled")):
        raise InputError("There are no items to learn from.", "Pass some as `unlabelled`.")
    names = _described(classes, labels)
    require_learnable(_NAME, len(labels), len({*names, *labels}))
    return labels, *_embedded(items, (X, unlabelled), names, backbone)


def _described(classes: Classes, labels: Iterable[Any]) -> dict[str, str]:
    """Each class with its description: those that are listed, and those of the labels."""
    if isinstance(classes, str | os.PathLike):
        classes = read_class_names(os.fspath(classes))
    names = dict(classes) if isinstance(classes, Mapping) else dict.fromkeys(classes, "")
    given = [label for label in labels if label is not None]
    for name in [*names, *given]:
        if not (isinstance(name, str) and name.strip()):
            raise InputError(f"{name!r} is no name.", "With `classes`, give every class in words.")
    if not all(isinstance(each, str) for each in names.values()):
        raise InputError("A description in `classes` is not text.", 'For none, give "".')
    firsts = {name_key(name): str(name) for name in reversed(names)}
    return with_labels({name: names[name] for name in firsts.values()}, map(str, given))


def _listed(items: Any, what: str) -> list[Any]:
    if items is None:
        return []
    if isinstance(items, str | os.PathLike) or not isinstance(items, Iterable | Features):
        raise InputError(f"{what} is {items!r}.", "Give a list of texts, photos or features.")
    items = items.features if isinstance(items, Features) else items
    if not hasattr(items, "__array__"):
        return [*items]
    array = np.asarray(items)
    return [*(array[:, 0] if array.shape[1:] == (1,) else array)]


def _embedded(
    items: list[Any], sources: Iterable[Any], names: Mapping[str, str], backbone: str | None
) -> tuple[Reader, dict[str, Matrix]]:
    """A reader whose `examples` are the items' features, and a vector for each name.

    The items were listed from the `sources`, which may record their backbone.
    """
    embedder = Embedder(backbone, backbone_device("auto"))
    if all(map(_is_photo, items)):
        pile = _of_photos(items, embedder)
    elif any(isinstance(each, str | os.PathLike | Image.Image) for each in items):
        content = Items.of_texts(_texts(items))
        embedder.choose_backbone(content, names)
        pile = embedder.embed(content)
    else:
        pile = embedder.embed(Items(_features(items, sources), {}))
    vectors = embedder.name_vectors(names, pile)
    return Reader(pile.features, embedder), vectors


def _is_photo(item: object) -> bool:
    if isinstance(item, str):
        return Path(item).suffix.lower() in Image.registered_extensions()
    return isinstance(item, Image.Image) or (
        isinstance(item, os.PathLike) and Path(item).suffix.lower() not in TEXT_SUFFIXES
    )


def _of_photos(photos: list[Any], embedder: Embedder) -> Pile:
    embedder.backbone = embedder.backbone or NAMES_BACKBONE
    embedder.load_encoder()  # It refuses a backbone that reads no words, before the long work.
    network = embedder.load()
    place(network, embedder.device)
    contents = [each if isinstance(each, Image.Image) else Path(each) for each in photos]
    vectors = embed_now(contents, network, embedder.device, {})
    features = Features(vectors, name=_NAME, provenance=network.provenance({}))
    return Pile(features, len(photos), {}, embedder.backbone)


def _texts(items: list[Any]) -> Texts:
    numbers = [*map(str, range(len(items)))]
    return Texts(_NAME, numbers, [*map(_text_of, items)], [""] * len(items))


def _features(rows: list[Any], sources: Iterable[Any]) -> Features:
    files = [each for each in sources if isinstance(each, Features)]
    for other in files[1:]:
        files[0].provenance.require_match(other.name, other.provenance)
    return Features(rows, name=_NAME, provenance=files[0].provenance if files else None)
