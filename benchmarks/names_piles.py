"""Feature sets with their classes' names, and the piles that are cut from them."""

from typing import NamedTuple

import numpy as np

from fewshot import FewShotClassifier, load_features
from fewshot.backbones.text import load_text_encoder
from fewshot.labelling.acquisition import next_rows


class NamedSet(NamedTuple):
    name: str
    features: np.ndarray
    codes: np.ndarray
    vectors: np.ndarray
    """Of each class's name."""
    blank: np.ndarray
    """Of as many names that tell nothing."""
    backbone: str = ""


def load_named(path):
    """A file from `fewshot extract`, whose backbone also reads the names."""
    data = load_features(path)
    encoder = load_text_encoder(data.provenance.backbone)
    blank = [f"type {chr(65 + at % 26)}{at // 26 or ''}" for at in range(len(data.classes))]
    vectors = map(encoder.name_vectors, (data.classes, blank))
    return NamedSet(path, data.features, data.codes, *vectors, data.provenance.backbone)


def pile(data, counts, random, strangers=0):
    """So many items of each of some classes, and their names. A stranger's class is -1."""
    classes = random.permutation(len(data.vectors))
    listed, others = classes[: len(counts)], classes[len(counts) :]
    members = [random.permutation(np.flatnonzero(data.codes == code)) for code in listed]
    members.append(random.permutation(np.flatnonzero(np.isin(data.codes, others))))
    parts = [own[:count] for own, count in zip(members, [*counts, strangers], strict=True)]
    truth = np.repeat([*range(len(counts)), -1], [*map(len, parts)])
    order = random.permutation(len(truth))
    return data.features[np.concatenate(parts)][order], truth[order], data.vectors[listed]


def long_tail(ways, ratio=10):
    return np.geomspace(30, 30 / ratio, ways).round().astype(int).tolist()


def fitted(pool, truth, rows, vectors=()):
    labelled = {row: None if truth[row] < 0 else truth[row] for row in rows}
    return FewShotClassifier().fit_pool(pool, labelled, names=dict(enumerate(vectors)))


def suggested(pool, truth, vectors, batches):
    """The labelled rows after each batch of suggestions."""
    rows = []
    for batch in batches:
        rows = rows + next_rows(pool, fitted(pool, truth, rows, vectors).pool_predictions(), batch)
        yield rows
