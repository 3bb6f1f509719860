"""Items that are examples themselves, and examples that are copies of one another."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from fewshot.data.copies import find_copies
from fewshot.data.copies.vectors import SAME, Vectors, can_identify, spread
from fewshot.data.features import Indices, Matrix
from fewshot.labelling.pool import ROWS_AT_ONCE

# Far more than the relative error of a dot product in float32.
_ROUNDING = 1e-3
_SCREENING_COLUMNS = 6


class Recogniser:
    """Recognises the examples by their features, except one that is in two classes."""

    def __init__(self, examples: Matrix, codes: Indices) -> None:
        self._mean, self._codes = examples.mean(0), codes
        self._examples = examples - self._mean
        self._half_squares = np.square(self._examples).sum(1) / 2
        self._slack = SAME * spread(examples)
        self._columns = np.argsort(-self._examples.var(0))[:_SCREENING_COLUMNS]
        self._tree = KDTree(examples[:, self._columns], leafsize=4)
        self._can_tell = can_identify(examples)

    def __call__(self, items: Matrix) -> Indices:
        """The class of each item that is an example, and -1 for the others."""
        found = np.full(len(items), -1)
        if not self._can_tell:
            return found
        screened = self._screened(items)
        for start in range(0, len(screened), ROWS_AT_ONCE):
            rows = screened[start : start + ROWS_AT_ONCE]
            block = items[rows] - self._mean
            # The greater, the nearer: half the squared distance, negated, plus a constant.
            scores = block @ self._examples.T - self._half_squares
            nearest = scores.argmax(1)
            for row in np.flatnonzero(self._are_same(block, self._examples[nearest])):
                best = nearest[row]
                margin = self._slack**2 + _ROUNDING * self._half_squares[best]
                is_close = scores[row] >= scores[row, best] - margin
                rivals = self._examples[is_close & (self._codes != self._codes[best])]
                if not self._are_same(rivals, block[row]).any():
                    found[rows[row]] = self._codes[best]
        return found

    def plainly(self, items: Tensor) -> Tensor:
        """The same answer by every distance, in tensors, which an export can trace."""
        examples, codes = torch.tensor(self._examples), torch.tensor(self._codes)
        distances = ((items - torch.tensor(self._mean))[:, None] - examples).norm(dim=2)
        is_same, nearest = distances <= self._slack, codes[distances.argmin(1)]
        is_known = is_same.any(1) & ~(is_same & (codes != nearest[:, None])).any(1)
        return nearest.where(is_known & torch.tensor(self._can_tell), -1)

    def _screened(self, items: Matrix) -> Indices:
        """The rows that are near an example in a few columns, which rules out most at once."""
        reach = self._slack * (1 + _ROUNDING) + float(np.finfo(np.float32).tiny)
        distances, _ = self._tree.query(items[:, self._columns], distance_upper_bound=reach)
        return np.flatnonzero(np.isfinite(distances))

    def _are_same(self, first: Matrix, second: Matrix) -> NDArray[np.bool_]:
        return np.asarray(np.linalg.norm(first - second, axis=1) <= self._slack)


def originals(examples: Matrix, codes: Indices, identities: Indices | None = None) -> Indices:
    """For each example, the first of its copies in its class. That may be itself.

    Copies have equal `identities`, if pixels or words have settled that. Else the features decide.
    """
    if identities is None:
        identities = find_copies(Vectors(examples, codes)).identities if len(codes) else codes
    keys = np.c_[identities, codes]
    _, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.asarray(firsts[groups.ravel()])


def folds_of(
    codes: Indices, originals: Indices, count: int, random: np.random.Generator
) -> list[Indices]:
    """At most `count` sets of examples to hide in turn, each with a little of every class.

    Copies are hidden together. A class's only example, with its copies, never is.
    """
    order = random.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    order = order[can_be_hidden(codes, originals)[order]]
    firsts = order[originals[order] == order]
    count = min(count, len(firsts))
    return [order[np.isin(originals[order], firsts[fold::count])] for fold in range(count)]


def can_be_hidden(codes: Indices, originals: Indices) -> NDArray[np.bool_]:
    return np.asarray(np.bincount(codes, originals == np.arange(len(codes)))[codes] > 1)
