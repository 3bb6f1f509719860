"""The file that keeps a model: its examples and its pool, from which it is fitted again."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewshot.backbones.embedding import Embedder, Pile
from fewshot.data.features import Features, Matrix
from fewshot.data.provenance import Provenance
from fewshot.data.tensor_files import Format, damage_explained
from fewshot.devices import backbone_device
from fewshot.labelling.classifier import FewShotClassifier
from fewshot.labelling.example_places import remember_places
from fewshot.labelling.inputs import Reader
from fewshot.labelling.limits import require_learnable
from fewshot.labelling.pool import MOST_ANCHORS, Pool
from fewshot.methods.solvers.whitening import Whitening
from gaussianize._user_io.files import expanded

MODEL = Format("fewshot-model", 3, "a model", "Make one with `fewshot fit`.")


def load_model(
    path: str | os.PathLike[str],
    together: bool = False,
    *,
    backbone: str | None = None,
    device: str = "auto",
) -> FewShotClassifier:
    """Open a model that `fewshot fit` or `fewshot label` wrote. No code in the file runs.

    Parameters
    ----------
    path
        The model file.
    together : bool, default=False
        Let the items of one call inform one another, as `fewshot predict` does. By default an item
        gets the same answer alone as in any batch.
    backbone : str, optional
        Where the model's backbone is now, if it is a file that has moved. It is loaded for the
        first photo, and never for features.
    device : {"auto", "cpu", "cuda", "mps"}
        Where to run the backbone.

    Returns
    -------
    FewShotClassifier
        Its methods take a path, a PIL image or a feature vector, or several of one of these.
        A model of text takes strings, or a frame with its column.

    Examples
    --------
    >>> model = load_model("birds.model")  # doctest: +SKIP
    >>> model.predict("IMG_0012.jpg")  # doctest: +SKIP
    'robin'
    """
    classifier = FewShotClassifier(together=together)
    read_model(expanded(path), classifier, backbone, backbone_device(device))
    return classifier


def write_model(
    classifier: FewShotClassifier,
    pile: Pile,
    path: Path,
    sources: Sequence[Path] = (),
    split: str | None = None,
) -> None:
    """`pile` is what the classifier was fitted to. Of its pool, only the anchors teach anything.

    `sources` and `split` say where the examples can be read again, to confirm copies of them.
    They stay out of the file.
    """
    pool, classes, columns = classifier.pool_, classifier.classes_, classifier.example_columns_
    kinds = len(classes) + int((columns == len(classes)).any())
    require_learnable(pile.features.name, len(columns), kinds)
    places, provenance = pool.rows[classifier.example_rows_], pile.features.provenance
    anchors = np.arange(min(len(pool.features), MOST_ANCHORS))
    arrays = {
        "features": pool.features[places],
        "labels": np.where(columns < len(classes), columns, -1),
        "taught": classifier.is_taught_,
        "unlabelled": pool.features[np.setdiff1d(anchors, places)],
    }
    if classifier.example_identities_ is not None:
        arrays["identities"] = classifier.example_identities_.astype(np.int64)
    if vectors := classifier.name_vectors_:
        nameless = np.zeros(pool.features.shape[1], np.float32)
        arrays["names"] = np.stack([vectors.get(name, nameless) for name in classes])
    about = {
        "classes": classes.tolist(),
        "backbone": provenance.backbone,
        "backbone_source": pile.backbone,
        "weights": provenance.weights,
        "preprocessing": provenance.preprocessing,
        "input": "items" if pile.digests else "features",
    }
    if pile.digests and sources:
        digests = [[*bytes.fromhex(pile.digests[row])] for row in classifier.example_rows_]
        arrays["digests"] = np.array(digests, np.uint8).reshape(-1, 32)
    tensors = {name: torch.as_tensor(array) for name, array in arrays.items()}
    MODEL.write(path, tensors | (pool.whitening._asdict() if pool.whitening else {}), about)
    if "digests" in tensors:
        remember_places(tensors["digests"], sources, split)


def read_model(
    path: Path, classifier: FewShotClassifier, backbone: str | None, device: torch.device
) -> Embedder:
    """Fit the classifier to the file. Returns what embeds photos as the examples were embedded."""
    tensors, about = MODEL.read(path)
    with damage_explained(path, "a model"):
        provenance = Provenance(
            str(about["backbone"]),
            about.get("preprocessing", {}),
            weights=str(about.get("weights", "")),
        )
        count, dim = tensors["features"].shape
        names = dict(enumerate(map(str, about["classes"]))) | {-1: None}
        labels = [names[code] for code in tensors["labels"].tolist()]
        # Versions 1 and 2 hold only examples, all of them taught.
        is_taught = tensors.get("taught", torch.ones(count)).bool().numpy()
        identities = tensors["identities"].long().numpy() if "identities" in tensors else None
        shapes = {own.shape for own in (is_taught, identities) if own is not None}
        if len(labels) != count or shapes != {(count,)}:
            raise ValueError("its labels do not fit its examples")
        vectors = (
            _name_vectors(tensors["names"], about["classes"], dim) if "names" in tensors else {}
        )
        require_learnable(str(path), count, len({*np.array(labels, object)[is_taught], *vectors}))
        rows = [tensors["features"].numpy(), tensors.get("unlabelled", torch.empty(0, dim)).numpy()]
        items = Features(np.concatenate(rows), name=str(path), provenance=provenance)
        whitening = _whitening(tensors, dim) if "axes" in tensors else None
        source = backbone or str(about["backbone_source"])
        embedder = Embedder.matching(provenance, source, device, str(path))
    untaught = np.flatnonzero(~is_taught).tolist()
    pool = Pool(items.features, whitening)
    classifier.fit_pool(pool, dict(enumerate(labels)), untaught, vectors, identities)
    classifier.reader_ = Reader(items, embedder, about.get("input") == "features")
    return embedder


def _name_vectors(vectors: Tensor, classes: list[object], dim: int) -> dict[str, Matrix]:
    if vectors.shape != (len(classes), dim) or not (vectors.abs() < 1e6).all():
        raise ValueError("its names do not fit its classes")
    pairs = zip(map(str, classes), vectors.float().numpy(), strict=True)
    return {name: vector for name, vector in pairs if vector.any()}


def _whitening(tensors: dict[str, Tensor], dim: int) -> Whitening:
    whitening = Whitening(*(tensors[name].float() for name in Whitening._fields))
    rank = len(whitening.scales)
    if [each.shape for each in whitening] != [(dim,), (rank, dim), (rank,)]:
        raise ValueError("its whitening does not fit its examples")
    bounded = whitening.mean.abs().max() < 1e15 and (whitening.scales.abs() < 1e3).all()
    if not (bounded and torch.allclose(whitening.axes.norm(dim=1), torch.ones(rank), atol=1e-3)):
        raise ValueError("its whitening is out of range")
    return whitening
