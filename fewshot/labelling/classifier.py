"""The one estimator that labels. `suggest`, `fit`, `predict` and the page are doors to it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor

from fewshot.data.feature_files import as_features
from fewshot.data.features import Features, Indices, Matrix
from fewshot.labelling.calibration import require_coverage
from fewshot.labelling.episodic import EpisodicEngine
from fewshot.labelling.guesses import Engine, Examples, Guesses
from fewshot.labelling.limits import require_learnable
from fewshot.labelling.named_engine import NamedEngine
from fewshot.labelling.naming import Names
from fewshot.labelling.nearest_mean import NearestMean, lengths_matter
from fewshot.labelling.novelty import Rejector
from fewshot.labelling.pool import Pool, whitening_of
from fewshot.labelling.pool_engine import PoolEngine
from fewshot.labelling.predictions import Predictions, probability_columns
from fewshot.labelling.repeats import Recogniser
from fewshot.labelling.review import HeldOut
from fewshot.labelling.spreading import Options
from fewshot.methods.catalogue import option_name
from fewshot.methods.specs import method_specs
from gaussianize._user_io.errors import InputError, require_whole
from gaussianize.stats.samples import Floats

if TYPE_CHECKING:
    from fewshot.labelling.inputs import Reader
    from fewshot.labelling.named_input import Classes

AUTO = "auto"
# Names that the labels leave with less trust than this play no part at all.
_LEAST_TRUST = 0.1
# Nor do any names, once every class has so many examples.
_AMPLE_SHOTS = 40


def _refuse_missing_labels(y: ArrayLike) -> None:
    """Beside text, NumPy would make a class of "nan"."""
    labels = np.asarray(y, object).ravel()
    is_missing = (label is not None and pd.isna(label) is True for label in labels)
    if any(isinstance(label, str) for label in labels) and any(is_missing):
        raise InputError(
            "y has missing labels.",
            'Pass those rows as `unlabelled`. For "none of these", use None in a list.',
        )


class FewShotClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels feature vectors from a few examples of each class, and a pool of unlabelled items.

    A row that equals an example gets that example's label for certain. The order of the examples
    and of the items changes nothing.

    Parameters
    ----------
    method : str or Method, default="auto"
        "auto" is what the commands and the page use: label spreading, or the nearest mean for
        vectors whose lengths matter. Any other name from `fewshot methods`, or a method of your
        own, takes each call as one episode, and keeps nothing of the pool.
    options : dict, optional
        The method's options, such as {"shares": "even"} or {"steps": 5}.
    base : Features or path, optional
        Features of other classes from the same backbone. The default does better with them. `dc`,
        `bavardage` and any method whose transform is fitted need them.
    together : bool, default=True
        Let the rows of one call join the pool for that call, and so inform one another. If false,
        a row's result does not depend on the rows beside it.
    seed : int, default=0
        Decides a method's draws. The default makes none.
    backbone : str, optional
        The model that reads the items and the names, when `fit` is given `classes`. The default is
        the command's default for names, or the one that `Features` record.

    Attributes
    ----------
    classes_ : array
        The labels, sorted.
    transduction_ : array
        The label of each row of `unlabelled`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> classifier = FewShotClassifier().fit(X[:50], y[:50], unlabelled=X[50:500])
    >>> classifier.transduction_[2:7].tolist()
    [7, 8, 2, 0, 1]
    >>> classifier.predict(X[502:503]).tolist()
    [2]
    """

    reader_: "Reader | None"
    _engine: Engine
    _rejector: Rejector | None
    _recogniser: Recogniser | None

    def __init__(
        self,
        method: Any = AUTO,
        *,
        options: Mapping[str, Any] | None = None,
        base: Features | str | os.PathLike[str] | None = None,
        together: bool = True,
        seed: int = 0,
        backbone: str | None = None,
    ) -> None:
        self.method = method
        self.options = options
        self.base = base
        self.together = together
        self.seed = seed
        self.backbone = backbone

    def fit(
        self, X: Any = None, y: Any = None, unlabelled: Any = None, classes: "Classes | None" = None
    ) -> Self:
        """Learn from the examples, from any `unlabelled` rows, and from any names of `classes`.

        A label of None means "none of these". Items like that example are then labelled None.

        `classes` is a list of names, a dict of names and descriptions, or a list as text or a file.
        With it no example is needed, and the items, now and later, may be texts or photos (paths or
        PIL images) as well as features.
        """
        require_whole("seed", self.seed, 0)
        base = None if self.base is None else as_features(self.base, "base")
        _refuse_missing_labels(y)
        reader, vectors = None, dict[str, Matrix]()
        if classes is None:
            features, labels = self._checked(X, y, unlabelled)
        else:
            from fewshot.labelling.named_input import read_named

            if not self._is_auto:
                raise InputError("Only the default method takes `classes`.", "Leave `method` out.")
            labels, reader, vectors = read_named(X, y, unlabelled, classes, self.backbone)
            features = reader.examples.features
            self.n_features_in_ = features.shape[1]
        pool = Pool(features, whitening_of(base, Features(features, name="the training data")))
        self._learn(pool, np.arange(len(labels)), labels, np.ones(len(labels), bool), base, vectors)
        self.transduction_, self.reader_ = self.classes_[:0], reader
        if len(features) > len(labels):
            self.transduction_ = self.pool_predictions().labels[len(labels) :]
        return self

    def predict(self, X: Any) -> Any:
        """The most probable class of each row, or None where "none of these" is more probable."""
        items, is_one = self._items(X)
        labels = self._predictions(items).labels
        return labels[0] if is_one else labels

    def predict_proba(self, X: Any) -> Floats:
        """[row, class], in the order of `classes_`. Doubt that a row is of any class evens it."""
        items, is_one = self._items(X)
        probabilities = self._predictions(items).class_probabilities
        return probabilities[0] if is_one else probabilities

    def label(
        self, X: Any, *, coverage: float = 0.9, reject: bool = False, probabilities: bool = False
    ) -> pd.DataFrame:
        """Each row's `label`, `probability`, `candidates` and `group`, as in `fewshot predict`.

        The candidates should hold the true class with probability `coverage`. With `reject`, rows
        that seem to be of no known class get no label, and the other rows do not change.
        `probabilities` adds a column for each class, as from `predict_proba`.
        """
        require_coverage(coverage)
        items, _ = self._items(X)
        predictions = self._predictions(items)
        with_one, with_none = (
            self.classes_[
                np.setdiff1d(self._column_of_way[self._sizes == size], len(self.classes_))
            ]
            for size in (1, 0)
        )
        predictions.warn_of_few(coverage, with_one.tolist(), with_none.tolist())
        is_rejected = self.rejects(items).numpy() if reject else np.zeros(len(items), bool)
        table = predictions.table(coverage, is_rejected)
        if probabilities:
            own = predictions.class_probabilities
            table = table.join(probability_columns(self.classes_.tolist(), own))
        is_frame = isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(table)
        return table.set_axis(X.index) if is_frame else table

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        """The share of rows that `predict` gets right. None counts as a label."""
        predicted = np.atleast_1d(self.predict(X))
        if pd.isna(predicted).any() or pd.isna(np.asarray(y)).any():
            return float(np.average(predicted == column_or_1d(y), weights=sample_weight))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    # The commands, the page and the model file use what follows. It is not part of the manual.

    def fit_pool(
        self,
        pool: Pool,
        labelled: Mapping[int, Any],
        untaught: Collection[int] = (),
        names: Mapping[Any, Matrix] | None = None,
        identities: Indices | None = None,
    ) -> Self:
        """`fit`, for a pool that is kept between answers. Any number of classes will do.

        `labelled` is by the rows that the pool was given. The labels of `untaught` rows are final
        like the others, but teach nothing. `names` has a vector for each class's name, as
        `TextEncoder.name_vectors` gives them. Such a class needs no example. `identities` is equal
        for rows that are copies.
        """
        rows = np.array([*labelled], np.int64)
        self.n_features_in_ = pool.features.shape[1]
        labels = np.fromiter(labelled.values(), object, len(rows))
        is_taught = np.isin(rows, [*untaught], invert=True)
        self._learn(pool, rows, labels, is_taught, None, names or {}, identities)
        return self

    @property
    def way_count(self) -> int:
        """How many classes, with "none of these", the guesses choose between."""
        return len(self._column_of_way)

    @property
    def uses_names(self) -> bool:
        return bool(self.way_count) and isinstance(self._engine, NamedEngine)

    def pool_predictions(self) -> Predictions:
        """For the rows that the pool was given."""
        pool, given = self.pool_, np.full(len(self.pool_.features), -1)
        if not self.way_count:
            nothing = Guesses.unknown(len(pool.rows))
            return Predictions.of(self.classes_, nothing, self._column_of_way, given[pool.rows])
        given = self._recognise(pool.features)
        if isinstance(self._engine, PoolEngine):
            guesses = self._engine.of_pool
        else:
            guesses = self._guesses(pool.features, given < 0, together=True)
        given = given[pool.rows]
        given[self.example_rows_] = self.example_columns_
        return Predictions.of(self.classes_, guesses.take(pool.rows), self._column_of_way, given)

    def held_out(self) -> HeldOut:
        """How the taught examples are guessed with their own labels hidden."""
        examples, width = self._examples, len(self.classes_) + 1
        logits = np.full((len(examples.ways), width), -np.inf)
        logits[:, self._column_of_way] = self._engine.held_out
        return HeldOut(
            self.classes_,
            self.example_rows_[self.is_taught_],
            self.example_columns_[self.is_taught_],
            logits,
            examples.is_original,
            examples.can_be_judged,
            folds=self._engine.fold_count if isinstance(self._engine, PoolEngine) else None,
            by_distance=isinstance(self._engine, NearestMean),
        )

    def rejector(self) -> Rejector:
        if self._rejector is None:
            by_distance = isinstance(self._engine, NearestMean)
            self._rejector = Rejector(self._examples, self.pool_.whitening, by_distance)
        return self._rejector

    @property
    def _sizes(self) -> Indices:
        return self._examples.sizes(self.way_count)

    def rejects(self, items: Matrix) -> Tensor:
        if isinstance(self._engine, NamedEngine):
            return self._engine.rejects(items, self.rejector)
        return self.rejector().rejects(items)

    def parts(self) -> tuple[Engine, Indices, Recogniser | None]:
        """What an export traces: the engine, each way's column, and what knows the examples."""
        return self._engine, self._column_of_way, self._recogniser

    def _checked(self, X: Any, y: Any, unlabelled: Any) -> tuple[Matrix, NDArray[Any]]:
        """The features of the examples and then of the other rows, and the examples' labels."""
        features, labels = validate_data(self, X, y, dtype=np.float32)
        named = labels[~pd.isna(labels)]
        # One example for each class is no sign of a regression target here.
        check_classification_targets(
            np.tile(named.tolist() if len(named) < len(labels) else named, 2)
        )
        require_learnable("the training data", len(labels), len(pd.unique(labels)))
        if unlabelled is not None:
            others = validate_data(
                self, unlabelled, reset=False, dtype=np.float32, ensure_min_samples=0
            )
            features = np.concatenate([features, others])
        return features, labels

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.method, str) and self.method == AUTO

    def _recognise(self, items: Matrix) -> Indices:
        """The column of each item that is an example, and -1 for the others."""
        return self._recogniser(items) if self._recogniser else np.full(len(items), -1)

    def _learn(
        self,
        pool: Pool,
        rows: Indices,
        labels: NDArray[Any],
        is_taught: NDArray[np.bool_],
        base: Features | None,
        names: Mapping[Any, Matrix],
        identities: Indices | None = None,
    ) -> None:
        """A class's column is its place in `classes_`, and the last column is "none of these"."""
        is_named = ~pd.isna(labels)
        listed = [labels[is_named], np.fromiter(names, object)] if names else [labels[is_named]]
        self.classes_, named = np.unique(np.concatenate(listed), return_inverse=True)
        columns = np.full(len(rows), len(self.classes_))
        columns[is_named] = named[: is_named.sum()]
        # The pool's order, and ways numbered as they appear in it, leave nothing to chance or name.
        order = np.lexsort([columns, pool.rows[rows]])
        self.pool_, self.example_rows_ = pool, rows[order]
        self.example_columns_, self.is_taught_ = columns[order], is_taught[order]
        places = pool.rows[self.example_rows_]
        ways, self._column_of_way = pd.factorize(self.example_columns_[self.is_taught_])
        self.example_identities_ = None if identities is None else identities[self.example_rows_]
        taught = None if identities is None else identities[self.example_rows_[self.is_taught_]]
        self._examples = Examples(pool.features[places[self.is_taught_]], ways, taught)
        self._rejector = None
        self.reader_ = None
        self._recogniser = None
        if len(rows):
            self._recogniser = Recogniser(pool.features[places], self.example_columns_)
        self.name_vectors_ = dict(names)
        self.name_trust_: float | None = None
        if not (names and self._take_names(places[self.is_taught_])) and self.way_count:
            self._engine = self._engine_for(places[self.is_taught_], base)

    def _take_names(self, places: Indices) -> bool:
        """Give a way to each class that has only a name, unless labels belie or replace names."""
        vectors = np.zeros((len(self.classes_) + 1, self.pool_.features.shape[1]), np.float32)
        for column, name in enumerate(self.classes_):
            vectors[column] = self.name_vectors_.get(name, 0)
        if not (self._is_auto and vectors.any()):
            return False
        unseen = np.setdiff1d(np.flatnonzero(vectors.any(1)), self._column_of_way)
        columns = np.r_[self._column_of_way, sorted(unseen, key=lambda c: vectors[c].tobytes())]
        if not len(unseen) and self._sizes.min() >= _AMPLE_SHOTS:
            return False
        columns = columns.astype(np.int64)
        names = Names(torch.tensor(vectors[columns]), self.pool_)
        engine = NamedEngine(names, places, self._examples, self._options)
        self.name_trust_ = float(engine.weights["trust"])
        if is_taken := self.name_trust_ >= _LEAST_TRUST or self.way_count < 2:
            self._engine, self._column_of_way = engine, columns
        return is_taken

    @property
    def _options(self) -> Options:
        given, known = self.options or {}, [field.name for field in fields(Options)]
        return Options(**{option_name(AUTO, name, known): given[name] for name in given})

    def _engine_for(self, places: Indices, base: Features | None) -> Engine:
        examples = self._examples
        if not self._is_auto:
            (spec,) = method_specs([self.method], {})
            spec = spec.with_options(self.options or {})
            return EpisodicEngine(spec, examples, base, self.together, self.seed)
        engine = PoolEngine(self.pool_, places, examples, self._options)
        if self.way_count > 1 and lengths_matter(examples, engine.roughly_held_out):
            return NearestMean(examples, self._options.shares)
        return engine

    def _items(self, X: Any) -> tuple[Matrix, bool]:
        """The features, and whether they are those of one bare item."""
        check_is_fitted(self, "classes_")
        if self.reader_:
            return self.reader_.read(X)
        return validate_data(self, X, reset=False, dtype=np.float32), False

    def _predictions(self, items: Matrix) -> Predictions:
        given = self._recognise(items)
        guesses = self._guesses(items, given < 0, self.together)
        return Predictions.of(self.classes_, guesses, self._column_of_way, given)

    def _guesses(self, items: Matrix, is_new: NDArray[np.bool_], together: bool) -> Guesses:
        """Examples among the items have no say, and their rows hold nothing of use."""
        guess = self._engine.together if together else self._engine.alone
        if is_new.all():
            return guess(items)
        guesses = guess(items[is_new] if is_new.any() else items[:1])
        return guesses.take((is_new.cumsum() - 1).clip(0))
