"""Which items of a pile are alike. No label has a part in it, so it is worked out once."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse, special
from sklearn.utils.extmath import randomized_svd

from fewshot.data.features import Indices, Matrix

# These come from searches on validation classes.
_RIDGE = 0.06
_NEIGHBOURS, _CLOSEST = 12, 4
_SHARPNESS, _PULL = 1.25, 2.0
_STEPS_TO_CORE = 4

_DAMPED_AXES = 32
_SAMPLE = 2000
# Neighbours are sought within shuffled blocks of this many, so that the cost stays linear.
_BLOCK = 10_000
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The three matrices hold each item at unit length, ever more like its neighbours."""

    plain: Matrix
    smooth: Matrix
    core: Matrix
    """Here the members of a cluster nearly coincide."""
    walk: sparse.csr_array
    """[item, item]: averages over each item's neighbours."""
    spread: float
    """The standard deviation of the cosine between two items."""
    closeness: Matrix
    """The mean cosine between each smooth item and its closest few."""

    @classmethod
    def of(cls, features: Matrix, seed: int = 0) -> "Neighbourhood":
        count = len(features)
        shuffled = np.random.default_rng(seed).permutation(count)
        plain = _whitened(features, shuffled[:_SAMPLE], seed)
        spread = _spread(plain[shuffled[:_SAMPLE]])
        neighbours, cosines = _nearest(plain, np.array_split(shuffled, -(-count // _BLOCK)))
        weights = special.softmax(((cosines - cosines[:, :1]) * (_SHARPNESS / spread)).clip(-30), 1)
        starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
        pull = sparse.csr_array((weights.ravel(), neighbours.ravel(), starts), (count, count))
        core = smooth = unit(plain + _PULL * (pull @ plain))
        mutual = pull + pull.T
        walk = sparse.csr_array(sparse.diags_array(1 / mutual.sum(1)) @ mutual)
        for _ in range(_STEPS_TO_CORE):
            core = unit(walk @ core)
        closest = [np.vecdot(smooth, smooth[each]) for each in neighbours.T[:_CLOSEST]]
        return cls(plain, smooth, core, walk, spread, np.mean(closest, 0))


def unit(vectors: Matrix) -> Matrix:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-18))


def nearest_of(points: Matrix, others: Matrix) -> tuple[Matrix, Indices]:
    """Each point's greatest cosine with any of the others, and with which."""
    blocks = np.split(points, range(_ROWS_AT_ONCE, len(points), _ROWS_AT_ONCE))
    places = np.concatenate([(block @ others.T).argmax(1) for block in blocks])
    return np.vecdot(points, others[places]), places


def _whitened(features: Matrix, sample: Indices, seed: int) -> Matrix:
    """Softened and centred, with the directions that dominate the pile damped."""
    points = unit(np.copysign(np.abs(features) ** 0.75, features, dtype=np.float32))
    points = unit(points - points.mean(0))
    rank = min(_DAMPED_AXES, len(sample), points.shape[1])
    _, singular, axes = randomized_svd(points[sample], rank, n_iter=3, random_state=seed)
    scales = (1 + singular**2 / len(sample) / _RIDGE) ** -0.5
    return unit(points + (points @ axes.T * (scales - 1)) @ axes)


def _spread(points: Matrix) -> float:
    """A handful of points says little, so the estimate starts from a usual value."""
    pairs = len(points) * (len(points) - 1)
    gram = points.T @ points if points.shape[1] < len(points) else points @ points.T
    squares = np.square(gram).sum(dtype=np.float64) - np.square(points).sum(dtype=np.float64)
    return float(np.sqrt((max(squares, 0) + 1) / (pairs + 50)))


def _nearest(points: Matrix, blocks: list[Indices]) -> tuple[Indices, Matrix]:
    """Each point's nearest others in its block, and their cosines. A lone point has itself."""
    most = max(min(_NEIGHBOURS, len(points) - 1), 1)
    neighbours = np.empty((len(points), most), np.int64)
    cosines = np.empty((len(points), most), np.float32)
    for block in blocks:
        others = points[block]
        for start in range(0, len(block), _ROWS_AT_ONCE):
            rows = block[start : start + _ROWS_AT_ONCE]
            likeness = points[rows] @ others.T
            np.fill_diagonal(likeness[:, start:], -2)
            values, places = torch.from_numpy(likeness).topk(most)
            cosines[rows], neighbours[rows] = values.numpy(), block[places.numpy()]
    return neighbours, cosines
