"""`fewshot fit` and `fewshot predict` as a scikit-learn estimator on feature arrays."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fewshot.data.feature_files import as_features
from fewshot.data.features import Features
from fewshot.episodes import Classify, Episodes, Scores
from fewshot.evaluation.contenders import gather_contenders
from fewshot.evaluation.feature_transforms import FeatureTransform, Matrix, fit_feature_transform
from fewshot.evaluation.protocols import require_whole
from fewshot.labelling.examples import Examples
from fewshot.labelling.labeller import Labeller, require_coverage
from fewshot.labelling.model import Model
from fewshot.methods.auto import Auto
from fewshot.methods.base import Base
from gaussianize.plumbing.errors import InputError
from gaussianize.samples import Floats

_SPREAD_OF_SUPPORT, _WIDE_DOUBT = 2.5, 0.6


class FewShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels feature vectors from a few examples of each class, one included.

    Parameters
    ----------
    method
        A name from `fewshot methods`, or a method of your own.
    options
        The method's options, such as {"steps": 50}.
    base
        Features of other classes from the same backbone, or their file. `auto` does better with
        them; only `dc` and `bavardage` need them.
    together
        Let the rows of one call inform one another, if the method is transductive. If false, a
        row's result does not depend on the rows beside it.
    seed
        Decides which examples are held out together, and a method's draws.
    """

    def __init__(
        self,
        method: Any = "auto",
        *,
        options: Mapping[str, Any] | None = None,
        base: Features | str | os.PathLike[str] | None = None,
        together: bool = True,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.options = options
        self.base = base
        self.together = together
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> "FewShotClassifier":
        require_whole("seed", self.seed, 0)
        (contender,) = gather_contenders([self.method], {})
        self._contender = contender.with_options(self.options or {})
        self._base = None if self.base is None else as_features(self.base)
        if contender.trait("needs_base") and self._base is None:
            raise InputError(f"{contender.name} needs features of other classes.", "Pass `base`.")
        if self._contender.trait("oracle"):
            raise InputError("An oracle needs the true class shares.", "Choose other options.")
        features, labels = validate_data(self, X, y, dtype=np.float32, copy=True)
        # One example for each class is no sign of a regression target here.
        check_classification_targets(np.tile(labels, 2))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self._model = Model.fit(Features(features, codes, name="X"), self._base)
        # The model numbers classes as they first appear.
        self._order = np.array(self._model.examples.classes, dtype=np.int64)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """[row, class], in the order of `classes_`, calibrated on examples that are held out."""
        items = self._items(X)
        return self._labeller().probabilities(items)[:, np.argsort(self._order)]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def label(self, X: ArrayLike, *, coverage: float = 0.9, reject: bool = False) -> pd.DataFrame:
        """Each row's `label`, `probability` and `candidates`, as `fewshot predict` gives them."""
        require_coverage(coverage)
        items, rejected = self._items(X), np.empty(0, np.int64)
        if reject:
            guard = self._model.labeller(together=self.together, open_set=True, seed=self.seed)
            rejected = guard.strangers(items)
        table = self._labeller().label(
            items, self.classes_[self._order].tolist(), coverage, rejected
        )
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def _items(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        return Features(validate_data(self, X, reset=False, dtype=np.float32), name="X").features

    def _labeller(self) -> Labeller:
        """Made for each call, because a prepared method is a closure and would not pickle."""
        method, given = self._contender.method, self._model.examples
        # Items still to come may be negative, whatever the examples are.
        transform = fit_feature_transform(self._contender.trait("transform"), None, -np.inf)
        together = self.together and self._contender.trait("transductive")
        examples = Examples(transform(given.features), given.codes, self.seed)
        if isinstance(method, Auto):
            method = replace(method, together=together and method.together)
            classify = method.with_whitening(self._model.whitening)
            return Labeller(examples, transform, classify, method.together)
        classify = method.prepare(_as_base(self._base, transform) if self._base else None)
        if self._contender.trait("transductive") and not together:
            classify = _one_by_one(classify)
        return Labeller(examples, transform, _as_logits(classify), together, _WIDE_DOUBT)


def _as_base(base: Features, transform: FeatureTransform) -> Base:
    arrays = transform(base.features), base.codes, base.features
    features, labels, untransformed = map(torch.as_tensor, arrays)
    return Base(features, labels, untransformed, transform.name)


def _as_logits(classify: Classify) -> Classify:
    """A method's scores have no set scale, so they are measured by those of the support itself."""

    def scaled(episode: Episodes) -> Scores:
        own = torch.as_tensor(classify(replace(episode, query=episode.support)))
        spread = float(np.ma.masked_invalid(own.detach().numpy()).std(2).mean() or 1)
        return classify(episode) * (_SPREAD_OF_SUPPORT / spread)

    return scaled


def _one_by_one(classify: Classify) -> Classify:
    """Each query of a single episode gets an episode of its own."""

    def each(episode: Episodes) -> Scores:
        count = episode.query.shape[1]
        shared = episode.support, episode.support_labels, episode.seeds
        support, labels, seeds = (tensor.expand(count, *tensor.shape[1:]) for tensor in shared)
        singles = Episodes(support, labels, episode.query.transpose(0, 1), seeds, episode.ways)
        return torch.as_tensor(singles.in_parts(classify)).transpose(0, 1)

    return each
