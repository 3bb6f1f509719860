"""The geometry of a pool of items. No label has a part in it, so it is worked out once."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn.functional import embedding_bag

from fewshot.data.features import Features, Indices, Matrix
from fewshot.labelling.constants import SPACE
from fewshot.methods.base import Base
from fewshot.methods.solvers.geometry import lengths, unit
from fewshot.methods.solvers.whitening import Whitening, softened
from gaussianize._user_io.progress import track

# A larger pool is represented by a sample of this size, so that the cost stays linear.
MOST_ANCHORS = 10_000
ROWS_AT_ONCE = 1024
_BLOCK = 2500
_NEIGHBOURS = 12
_DAMPED_AXES = 32
_STEPS_TO_CORE = 3
_SAMPLE = 2000
# Between unit vectors. It allows for rounding to float16.
_SAME = 3e-3
# A share of the usual distance between two items.
_NEAR_COPY = 0.3
# With fewer vectors, there is little to gain from the last answer.
_FEWEST_FOLLOWED = 4000


class Points(NamedTuple):
    """Items in a `Space`."""

    plain: Float[Tensor, "item dim"]
    smooth: Float[Tensor, "item dim"]
    """Moved towards the neighbours."""
    core: Float[Tensor, "item dim"]
    """Moved so far that the members of a cluster nearly coincide. All three have length 1."""
    neighbours: Int[Tensor, "item neighbour"]
    """The nearest anchors other than the item itself."""
    affinities: Float[Tensor, "item neighbour"]
    """Their weights. The sum is near 1, unless no anchor is near."""
    anchor: Int[Tensor, " item"]
    """The anchor that the item is, or -1."""

    def take(self, rows: Indices | Tensor | slice) -> "Points":
        return Points(*(each[rows] for each in self))

    def by_blocks(self, work: Callable[["Points", slice], Tensor]) -> Tensor:
        """The work on a block of rows at a time, which then stays in the processor's cache.

        A block without anchors has just one `anchor`, which broadcasts and so spares the work.
        """
        if len(self.plain) <= _BLOCK:
            return work(self, slice(None))
        found = []
        for start in range(0, len(self.plain), _BLOCK):
            block = self.take(rows := slice(start, start + _BLOCK))
            if block.anchor.max() < 0:
                block = block._replace(anchor=block.anchor[:1])
            found.append(work(block, rows))
        return torch.cat(found)

    def own(self, values: Float[Tensor, "anchor value"]) -> Float[Tensor, "item value"]:
        """The values of the anchor that each item is, or else zeros."""
        return values.index_select(0, self.anchor.clamp_min(0)) * (self.anchor >= 0)[:, None]

    def around(self, values: Float[Tensor, "anchor value"]) -> Float[Tensor, "item value"]:
        """The sum of the neighbours' values, weighted by affinity."""
        return embedding_bag(
            self.neighbours, values, per_sample_weights=self.affinities, mode="sum"
        )


class Backlinks:
    """The links from some items to their neighbours, sorted by neighbour."""

    def __init__(self, points: Points, anchors: int) -> None:
        neighbours, order = points.neighbours.ravel().sort(stable=True)
        self._items = order // points.neighbours.shape[1]
        self._starts = torch.searchsorted(neighbours, torch.arange(anchors))
        self._affinities = points.affinities.ravel()[order]

    def __call__(self, values: Float[Tensor, "item value"]) -> Float[Tensor, "anchor value"]:
        """For each anchor, the weighted sum of the values of the items whose neighbour it is."""
        return embedding_bag(
            self._items, values, self._starts, per_sample_weights=self._affinities, mode="sum"
        )


class _Answer(NamedTuple):
    others: list[bytes]
    cosines: Tensor
    places: Tensor


class Nearest:
    """`greatest_cosines` of some vectors, worked out from its last answer. Threads may share it."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors
        self._last: _Answer | None = None

    def __call__(self, others: Tensor) -> tuple[Tensor, Tensor]:
        if (
            len(self.vectors) < _FEWEST_FOLLOWED
            or self.vectors.requires_grad
            or others.requires_grad
        ):
            return greatest_cosines(self.vectors, others)
        keys, last = [row.tobytes() for row in others.numpy()], self._last
        found = self._updated(last, others, keys) if last else None
        cosines, places = found or greatest_cosines(self.vectors, others)
        self._last = _Answer(keys, cosines, places)
        return cosines, places

    def _updated(
        self, last: _Answer, others: Tensor, keys: list[bytes]
    ) -> tuple[Tensor, Tensor] | None:
        """None if most of the others are new."""
        place_of = {key: place for place, key in reversed([*enumerate(keys)])}
        added = torch.tensor(sorted(place_of[key] for key in place_of.keys() - last.others)).long()
        if 2 * len(added) > len(keys):
            return None
        cosines = last.cosines.clone()
        places = torch.tensor([place_of.get(key, -1) for key in last.others])[last.places]
        is_orphan = places < 0
        if len(added):
            to_added, among = greatest_cosines(self.vectors, others[added])
            cosines, places = (
                cosines.maximum(to_added),
                places.where(cosines >= to_added, added[among]),
            )
        if is_orphan.any():
            cosines[is_orphan], places[is_orphan] = greatest_cosines(
                self.vectors[is_orphan], others
            )
        return cosines, places


class Space:
    """Centres and whitens as its anchors suggest, and links every item to the nearest of them."""

    def __init__(self, items: Matrix, whitening: Whitening | None = None) -> None:
        self._whitening = whitening
        points = directions(items, whitening)
        self.rows = _without_near_copies(points)
        """The items that are anchors."""
        points = points[self.rows]
        mean = points.mean(0)
        # A little of the mean stays, since a pool of one class would otherwise lose its direction.
        left = SPACE["mean_left"] * (points - mean).square().sum(1).mean().sqrt()
        self._origin = mean - left.minimum(lengths(mean)) * unit(mean)
        sample = unit(points - mean)[:_SAMPLE].numpy()
        rank = min(_DAMPED_AXES, *sample.shape)
        _, singular, axes = randomized_svd(sample, rank, n_iter=3, random_state=0)
        variances, self._axes = torch.tensor(singular**2 / len(sample)), torch.tensor(axes.copy())
        self._damping = (1 + variances / SPACE["ridge"]).rsqrt() - 1
        self._plain = self._whitened(points)
        self.spread = _spread(self._plain[:_SAMPLE].detach())
        """The standard deviation of the cosine between two anchors, which sets every scale."""
        linked = self._linked(self._plain, are_anchors=True)
        self._core = linked.smooth.detach()
        for _ in range(_STEPS_TO_CORE):
            self._core = _pulled(self._core, linked, self._core)
        self.anchors = linked._replace(core=_pulled(linked.smooth, linked, self._core))
        self.towards = Backlinks(self.anchors, len(self._plain))
        self.cells = Nearest(self.anchors.smooth)
        """Gives each anchor's nearest example."""
        self._cores = Nearest(self.anchors.core)

    def follow(self, points: Points) -> Points:
        """These are the pool's own, which are asked about again after every answer."""
        self._cores = Nearest(points.core)
        return points

    def owns(self, points: Points) -> bool:
        """Whether they are the anchors or the pool, and so outlast any call."""
        return points.core is self.anchors.core or points.core is self._cores.vectors

    def closeness(self, points: Points, cores: Tensor) -> Float[Tensor, " item"]:
        """The greatest cosine of each item's core with any of these."""
        if points.core is self._cores.vectors:
            return self._cores(cores)[0]
        return greatest_cosines(points.core, cores)[0]

    def locate(self, items: Matrix) -> Points:
        """Each item's place does not depend on the other items."""
        linked = self._linked(self._whitened(directions(items, self._whitening)), are_anchors=False)
        return linked._replace(core=_pulled(linked.smooth, linked, self._core))

    def _whitened(self, points: Tensor) -> Tensor:
        return self.directions_of(points - self._origin)

    def directions_of(self, centred: Tensor) -> Tensor:
        """Where vectors point that are differences already, such as those between names."""
        return unit(centred + (centred @ self._axes.T * self._damping) @ self._axes)

    def _linked(self, plain: Tensor, *, are_anchors: bool) -> Points:
        # Two spare ones: the item may be an anchor, and the last marks where the weights end.
        count, nearest = min(_NEIGHBOURS + 2, len(self._plain)), []
        blocks = plain.split(ROWS_AT_ONCE)
        for block in track(blocks, "Finding neighbours", len(blocks)):
            nearest.append((block @ self._plain.T).topk(count))
        cosines, neighbours = (torch.cat(each) for each in zip(*nearest, strict=True))
        if are_anchors:
            anchor = torch.arange(len(plain))
        else:
            is_anchor = (plain - self._plain[neighbours[:, 0]]).norm(dim=1) < _SAME
            anchor = torch.where(is_anchor, neighbours[:, 0], -1)
        logits = (cosines / self.spread).masked_fill(neighbours == anchor[:, None], -torch.inf)
        # An imagined neighbour at one spread takes the weight that no real one earns.
        top = logits.detach().amax(1, keepdim=True).clamp_min(1)
        weights = (logits - top).clamp_min(-30).exp()
        if count > _NEIGHBOURS + 1:
            # So that rounding cannot change a result by swapping the farthest neighbour.
            weights = (weights - weights[:, -1:]).clamp_min(0)
        affinities = weights / (weights.sum(1, keepdim=True) + (1 - top).exp())
        points = Points(plain, plain, plain, neighbours, affinities, anchor)
        return points._replace(smooth=unit(plain + points.around(self._plain)))


class Pool:
    """Distinct items, in an order that depends on nothing but their values."""

    def __init__(self, items: Matrix, whitening: Whitening | None = None) -> None:
        first, self.rows = canonical_rows(items)
        """The place in the pool of each of the given items."""
        self.features, self.whitening = items[first], whitening

    @cached_property
    def space(self) -> Space:
        return Space(self.features[:MOST_ANCHORS], self.whitening)

    @cached_property
    def points(self) -> Points:
        anchors = self.space.rows
        if not len(others := np.setdiff1d(np.arange(len(self.features)), anchors)):
            return self.space.anchors
        parts = zip(self.space.anchors, self.space.locate(self.features[others]), strict=True)
        order = np.argsort(np.r_[anchors, others])
        return self.space.follow(Points(*map(torch.cat, parts)).take(order))

    @cached_property
    def centred(self) -> Matrix:
        """The smooth points, fully centred, so that unrelated items have a cosine near 0."""
        return unit(self.points.smooth - self.space.anchors.smooth.mean(0)).numpy()


def whitening_of(base: Features | None, items: Features) -> Whitening | None:
    """What the base classes say of the directions in which a class varies."""
    if base is None:
        return None
    items.provenance.require_match(base.name, base.provenance)
    base.require_width_of(items)
    features = torch.tensor(base.features)
    return Whitening.within(Base(features, torch.tensor(base.codes), features).classes())


def canonical_rows(items: Matrix) -> tuple[Indices, Indices]:
    """A row for each distinct item, shuffled by its values; and each row's place among those."""
    as_bytes = np.ascontiguousarray(items + 0).view(f"V{items.itemsize * items.shape[1]}")[:, 0]
    _, first, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    # The later digits of a projection are as good as random, and survive a change of unit.
    line = np.random.default_rng(0).standard_normal((items.shape[1],), np.float32)
    order = np.argsort(unit(torch.tensor(items[first])).numpy() @ line * 10 % 1, kind="stable")
    return first[order], np.argsort(order)[places]


def greatest_cosines(vectors: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """Each unit vector's greatest cosine with any of the others, and with which."""
    blocks = [(block @ others.T).max(1) for block in vectors.split(ROWS_AT_ONCE)]
    cosines, places = map(torch.cat, zip(*blocks, strict=True))
    return cosines, places


def directions(items: Matrix, whitening: Whitening | None) -> Float[Tensor, "item dim"]:
    """Softened, whitened by the base classes if there are any, and of length 1."""
    return unit((whitening or softened)(torch.tensor(items)))


@torch.no_grad()
def _pulled(vectors: Tensor, points: Points, towards: Tensor) -> Tensor:
    return unit(vectors + 2 * points.around(towards))


def _without_near_copies(points: Tensor) -> Indices:
    """The first of each burst. Its shots would be one another's only neighbours, and only votes."""
    centred = points - points.mean(0)
    usual = np.quantile(torch.cdist(centred[:300], centred[:300]).numpy(), 0.75)
    is_copy = []
    starts = range(0, len(points), ROWS_AT_ONCE)
    for start in track(starts, "Looking for near copies", len(starts)):
        distances = torch.cdist(centred[start:][:ROWS_AT_ONCE], centred[: start + ROWS_AT_ONCE])
        is_copy.append((distances <= _NEAR_COPY * usual).tril(start - 1).any(1))
    rows = np.flatnonzero(~torch.cat(is_copy).numpy())
    # So few would be tight classes rather than bursts, and too few to be anyone's neighbours.
    return rows if len(rows) >= 2 * _NEIGHBOURS else np.arange(len(points))


def _spread(points: Tensor) -> float:
    """A handful of points says little, so the estimate starts from a usual value."""
    count, dim = points.shape
    pairs, gram = count * (count - 1), points.T @ points if dim < count else points @ points.T
    total, squares = float(points.sum(0).square().sum()), float(gram.square().sum())
    variation = max(squares - count - (total - count) ** 2 / max(pairs, 1), 0)
    return float(np.sqrt((variation + 1) / (pairs + 50)))
