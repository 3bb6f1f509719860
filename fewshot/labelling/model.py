"""A method, its transform and labelled examples. `fewshot fit` and `FewShotClassifier` wrap it."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from fewshot.contenders import Contender
from fewshot.data.features import Features, Indices, Matrix
from fewshot.data.provenance import Provenance
from fewshot.feature_transforms import FeatureTransform
from fewshot.labelling.calibration import (
    Calibration,
    fewest_held_out,
    known_log_odds,
    rejection_floor,
)
from fewshot.labelling.scoring import Scorer
from fewshot.labelling.short_vectors import NEAREST_MEAN, Hits, NearestMean, lengths_matter
from fewshot.methods.auto import Auto, OpenSetAuto
from fewshot.methods.base import Base
from fewshot.solvers.whitening import Whitening
from gaussianize.plumbing.errors import DataWarning, InputError, counted, some_of
from gaussianize.plumbing.progress import track
from gaussianize.samples import Floats

MOST_EXAMPLES = 20_000
MOST_CLASSES = 1000
AUTO = Contender("auto", Auto())
# Past this many examples, they are left out a twentieth at a time.
_MOST_SINGLY = 300
_FOLDS = 20


def require_learnable(name: str, examples: int, classes: int) -> None:
    if classes < 2:
        raise InputError(
            f"{name} has {counted(classes, 'class')}.", "Give examples of at least two classes."
        )
    if examples > MOST_EXAMPLES or classes > MOST_CLASSES:
        raise InputError(
            f"{name} has {counted(examples, 'example')} in {counted(classes, 'class')}, and the "
            f"limits are {MOST_EXAMPLES:,} and {MOST_CLASSES:,}.",
            "Use fewer; with that many, an ordinary classifier will do well.",
        )


@dataclass(frozen=True, eq=False)
class Model:
    """Items are judged `together`, or each alone. Either form is prepared and calibrated once."""

    examples: Features
    contender: Contender = AUTO
    transform: FeatureTransform = field(default_factory=FeatureTransform)
    base: Any = None
    """What the method keeps of the base classes."""
    whitening: Whitening | None = None
    """What rejection keeps of them. It is `auto`'s, on untransformed features."""
    seed: int = 0
    backbone: str = ""
    """What to load for photos: a hub name or a path. The examples' provenance identifies it."""
    calibrations: dict[bool, Calibration] = field(default_factory=dict)
    calibrates_on_items: bool = False
    """A file of version 1 holds no calibration, and gets one among the items that it labels."""
    _scorers: dict[tuple[bool, bool], Scorer] = field(default_factory=dict, init=False)

    @classmethod
    def fit(
        cls,
        examples: Features,
        base: Features | None = None,
        contender: Contender = AUTO,
        *,
        seed: int = 0,
        backbone: str = "",
    ) -> "Model":
        contender.require_base(base is not None)
        if contender.trait("oracle"):
            raise InputError("An oracle needs the true class shares.", "Choose other options.")
        require_learnable(examples.name, len(examples.features), len(examples.classes))
        if base:
            cls(examples).require_match(base)
        transform = FeatureTransform.for_items_to_come(contender.trait("transform"), examples, base)
        summary = whitening = None
        if base:
            summary = contender.summary_of(_as_base(base, transform))
            # Where the method keeps the very same, it is not worked out twice.
            if isinstance(summary, Whitening) and transform.name == "none":
                whitening = summary
            else:
                whitening = Whitening.within(_as_base(base, FeatureTransform()).classes())
        elif contender.trait("centres_on_base") and contender.trait("transductive"):
            # Rectifying prototypes goes wrong on features that are not centred at all.
            summary = _as_base(examples, transform)
        model = cls(examples, contender, transform, summary, whitening, seed, backbone)
        if contender == AUTO and lengths_matter(examples, model._hits):
            return replace(model, contender=NEAREST_MEAN, base=None, whitening=None)
        return model

    @cached_property
    def left_out(self) -> tuple[Floats, int | None]:
        """Each example's scores with its label hidden, and the folds, unless each was its own.

        A class's only example has NaN.
        """
        sizes = np.bincount(self.examples.codes)
        judged = int(sizes[sizes > 1].sum())
        folds = _FOLDS if judged > _MOST_SINGLY else None
        found = np.full((len(self.examples.codes), len(sizes)), np.nan)
        hidden = self.scorer(together=False).folds(folds or judged)
        for rows, scores in track(hidden, "Leaving examples out", folds or judged):
            found[rows] = scores
        return found, folds

    def _hits(self) -> Hits:
        scores, _ = self.left_out
        return np.asarray((scores.argmax(1) == self.examples.codes) & ~np.isnan(scores[:, 0]))

    def __getstate__(self) -> dict[str, Any]:
        """A prepared method may be a closure, which would not pickle."""
        return {name: own for name, own in vars(self).items() if name != "left_out"} | {
            "_scorers": {}
        }

    def require_match(self, other: Features) -> None:
        self.require_made_alike(other.name, other.provenance)
        other.require_width_of(self.examples)

    def require_made_alike(self, name: str, provenance: Provenance) -> None:
        if difference := provenance.difference(self.examples.provenance):
            raise InputError(
                f"{name} and the examples have different {difference}.",
                "Use the same one, or fit again.",
            )

    def scorer(self, together: bool, *, open_set: bool = False) -> Scorer:
        if (together, open_set) not in self._scorers:
            contender, base, transform = self.contender, self.base, self.transform
            if open_set and contender == NEAREST_MEAN:
                contender = replace(contender, method=NearestMean(open_set=True))
            elif open_set:
                contender, base = Contender("auto", OpenSetAuto()), self.whitening
                transform = FeatureTransform()
            form = contender if together else contender.for_lone_queries()
            support, codes = transform(self.examples.features), self.examples.codes
            self._scorers[together, open_set] = Scorer(
                form.method.prepare(base),
                transform,
                support,
                codes,
                self.seed,
                is_mass=form.trait("_scores_are_mass"),
            )
        return self._scorers[together, open_set]

    def calibrate(self, *, together: bool) -> None:
        """Now, for a batch of any size. Otherwise a form is calibrated when it is first used."""
        for count in (1, math.inf):
            self.calibration(self._can_be_together(count, together))

    def calibration(self, together: bool, items: Matrix | None = None) -> Calibration:
        on_items = together and self.calibrates_on_items
        if on_items or together not in self.calibrations:
            scorer, gives_logits = self.scorer(together), self.contender.trait("gives_logits")
            # Logits keep their scale whatever the number of queries. Other scores do not.
            held_out = scorer.held_out(items if on_items else None, together and not gives_logits)
            own_scores = None if gives_logits else scorer.own_scores()
            self.calibrations[together] = Calibration.fit(*held_out, own_scores)
        return self.calibrations[together]

    def probabilities(self, items: Features, *, together: bool) -> Floats:
        """[item, class]."""
        self.require_match(items)
        calibration, blocks = self._judged(items.features, together)
        probabilities = np.empty((len(items.features), len(self.examples.classes)))
        for rows, scores in blocks:
            probabilities[rows] = calibration.probabilities(scores)
        return probabilities

    def belonging(self, items: Features, *, together: bool) -> Floats:
        """The log of the odds that each item is of a known class."""
        odds, scorer = np.empty(len(items.features)), self.scorer(together, open_set=True)
        for rows, scores in scorer.scores(items.features, "Looking for outliers"):
            odds[rows] = known_log_odds(scores)
        return odds

    def label(
        self,
        items: Features,
        *,
        coverage: float,
        reject: bool,
        together: bool,
        classes: Sequence[Any] | None = None,
    ) -> pd.DataFrame:
        """Rejected items get no label, and have no say in the labels of the others."""
        self.require_match(items)
        classes, count = classes or self.examples.classes, len(items.features)
        kept = self._known_rows(items, together) if reject else np.arange(count)
        values = items.features[kept] if reject else items.features
        calibration, blocks = self._judged(values, together)
        self._warn_of_few(classes, len(calibration.of_truth), coverage)

        candidates: list[list[Any]] = [[] for _ in range(count)]
        best = np.full(count, np.nan)
        for rows, scores in blocks:
            probabilities = calibration.probabilities(scores)
            best[kept[rows]] = probabilities.max(1)
            sizes = calibration.candidates(probabilities, coverage).sum(1)
            ranked = np.argsort(-probabilities, 1, kind="stable")
            for row, codes, size in zip(kept[rows], ranked, sizes, strict=True):
                candidates[row] = [classes[code] for code in codes[:size]]
        labels = pd.Series([each[0] if each else None for each in candidates], dtype=object)
        return pd.DataFrame({"label": labels, "probability": best, "candidates": candidates})

    @property
    def _fewest_together(self) -> float:
        return float(self.contender.trait("fewest_queries") * len(self.examples.classes))

    def _can_be_together(self, count: float, asked: bool) -> bool:
        return bool(
            asked and self.contender.trait("transductive") and count >= self._fewest_together
        )

    def _judged(
        self, items: Matrix, together: bool
    ) -> tuple[Calibration, Iterator[tuple[Indices, Floats]]]:
        """The scores of the items, block by block, and the calibration that goes with them."""
        if together and 1 < len(items) < self._fewest_together:
            warnings.warn(
                f"{self.contender.name} goes wrong on fewer than {self._fewest_together:g} items "
                f"at once, so these {len(items)} are each judged alone.",
                DataWarning,
                stacklevel=2,
            )
        together = self._can_be_together(len(items), together)
        return self.calibration(together, items), self.scorer(together).scores(items, "Labelling")

    def _known_rows(self, items: Features, together: bool) -> Indices:
        """The odds of belonging move with the batch, so examples are held out within it."""
        scores, _ = self.scorer(together, open_set=True).held_out(
            items.features if together else None
        )
        floor = rejection_floor(known_log_odds(scores))
        return np.flatnonzero(self.belonging(items, together=together) >= floor)

    def _warn_of_few(self, classes: Sequence[Any], held_out: int, coverage: float) -> None:
        promise = f"Too few examples to promise {100 * coverage:g}% coverage"
        sizes = np.bincount(self.examples.codes)
        alone = [classes[code] for code in np.flatnonzero(sizes == 1).tolist()]
        if held_out < (needed := fewest_held_out(coverage)):
            message = (
                f"{promise}: that takes {counted(needed, 'example')} to hold out, from classes of "
                f"two or more, and there are {held_out}. Candidates follow the probabilities."
            )
        elif alone:
            message = f"{promise} for the classes with only one: {some_of(map(repr, alone))}."
        else:
            return
        warnings.warn(message, DataWarning, stacklevel=2)


def _as_base(base: Features, transform: FeatureTransform) -> Base:
    arrays = transform(base.features), base.codes, base.features
    features, labels, untransformed = map(torch.as_tensor, arrays)
    return Base(features, labels, untransformed, transform.name)
