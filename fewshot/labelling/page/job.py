"""One pile being labelled: what may be done to its labels, from any thread."""

import threading
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewshot.data.class_names import name_key
from fewshot.data.spellings import as_it_looks, at_usual_width, class_of
from fewshot.labelling.limits import MOST_CLASSES
from fewshot.labelling.page.lexicon import Lexicon
from fewshot.labelling.page.notices import Notice
from fewshot.labelling.page.photos import Photos, as_text
from fewshot.labelling.page.state import State
from fewshot.labelling.page.store import (
    NONE_OF_THESE,
    Answers,
    Check,
    Exclusion,
    Kind,
    Round,
    Store,
    class_key,
    is_class_key,
    named_classes,
)
from gaussianize._user_io.errors import InputError, counted

LONGEST_NAME = 200


class Work(NamedTuple):
    """What the server is busy with. A total of 0 is not known."""

    text: str
    done: int = 0
    total: int = 0


class Job:
    """Saving a label never waits for guesses, which on a large pile take a while."""

    def __init__(self, folder: Path, store: Store, output: Path, *, is_text: bool = False) -> None:
        """`folder` may be a table of text."""
        self.noun = "text" if is_text else "photo"
        self.lexicon: Lexicon | None = None
        self.folder, self.output, self._store = folder, output, store
        self.work: Work | None = Work(f"Looking through the {self.noun}s")
        self.photos: Photos | None = None
        self.waiting = 0
        """How many of the pile's files or rows have yet to join `photos`."""
        self._notices: list[Notice] = []
        self._revision = 0
        self._state: tuple[int, State] | None = None
        self._saving, self._guessing = threading.RLock(), threading.RLock()

    def status(self) -> dict[str, Any]:
        with self._saving:
            steps = {"undo": self._store.last_step, "redo": self._store.undone_step}
            return {
                "pile": as_text(self.folder.name),
                "noun": self.noun,
                "hasFiles": self.folder.is_dir(),
                "readsWords": bool(self.lexicon and self.lexicon.reads),
                "output": as_text(str(self.output)),
                "revision": self._revision,
                "ready": self.photos is not None,
                "waiting": self.waiting,
                "work": self.work and self.work._asdict(),
                "notices": [notice._asdict() for notice in self._notices],
                **{
                    name: step and {"step": step.number, "kind": step.kind, "summary": step.summary}
                    for name, step in steps.items()
                },
            }

    @contextmanager
    def state(self) -> Iterator[tuple[int, State]]:
        """With the revision that it is of."""
        with self._guessing:
            if not self._state or self._state[0] != self._revision:
                with self._saving:
                    revision, photos, said = self._revision, self._ready(), self._store.snapshot()
                self._state = revision, State(photos, said, self.lexicon)
            yield self._state

    def latest(self) -> State:
        """For long work, which should not hold up new guesses."""
        with self.state() as (_, state):
            return state

    def whole(self) -> State:
        """For an export, which must not leave out what has yet to join."""
        with self._saving:
            waiting = self.waiting
        if waiting:
            raise InputError(
                f"The pile is still being read, with {counted(waiting, self.noun)} to go.",
                "Export when that is done.",
            )
        return self.latest()

    def tell(self, notices: list[Notice]) -> None:
        """Of work that has ended with no new photos to show."""
        with self._saving:
            self.work, self._notices = None, notices

    def note_paths(self, photos: Mapping[str, str]) -> None:
        with self._saving:
            self._store.note_photos(photos)

    def earlier(self) -> tuple[dict[str, str], set[str]]:
        """The photo that was at each path, and the photos that have a label."""
        with self._saving:
            return self._store.photos(), {*self._store.labels}

    def show(self, photos: Photos, notices: Sequence[Notice] = (), waiting: int = 0) -> None:
        with self._saving:
            self.photos, self._notices = photos, [*notices]
            self.waiting, self.work = waiting, self.work if waiting else None
            self._revision += 1

    def take_labels(self, labels: Mapping[str, str]) -> tuple[int, int]:
        """Those of a file. What it said before is passed over, so corrections of that stand.

        Returns how many were taken, and how many of those replace another label.
        """
        with self._saving:
            store = self._store
            labels = {photo: class_of(label) or NONE_OF_THESE for photo, label in labels.items()}
            new = {p: label for p, label in labels.items() if store.imported.get(p) != label}
            replaced = sum(store.labels.get(p, label) != label for p, label in new.items())
            if new:
                self._record("import", f"{counted(len(new), 'label')} from a file", new)
            return len(new), replaced

    def take_names(self, names: Mapping[str, str]) -> None:
        """Those of a list, in place of an earlier list's. Renamings on the page stand."""
        with self._saving:
            store = self._store
            known = {name_key(label): label for label in store.labels.values()}
            listed = {class_key(n, own): known.get(name_key(n), n) for n, own in names.items()}
            answers: dict[str, str | None] = {
                key: None
                for key in filter(is_class_key, store.imported)
                if key in store.labels and key not in listed
            }
            answers |= {key: name for key, name in listed.items() if not store.imported.get(key)}
            if answers:
                self._record("import", f"a list of {counted(len(names), 'class')}", answers)

    def add_class(self, typed: str) -> None:
        with self._saving:
            labels = self._store.labels
            name = _class_name(typed, {*labels.values()})
            if name in named_classes(labels):
                raise InputError(f"There is a class “{name}” already.")
            # The key of a class that has since been renamed is still that class's.
            key = class_key(name)
            while key in labels:
                key = key.replace("\t", " \t")
            self._record("label", f"“{name}” added", {key: name})

    def label(
        self, answers: Answers, draw: str | None = None, unlike: Collection[str] = ()
    ) -> None:
        """With the `draw` of the present guesses, the answers are spot checks of them.

        The `unlike` photos are not of the class that the others are given.
        """
        if draw is None or None in answers.values():
            self._label(answers, unlike)
            return
        with self.state() as (revision, state), self._saving:
            is_current = (draw, revision) == (state.draw, self._revision)
            self._label(answers, unlike, state if is_current else None)

    def _label(
        self, answers: Answers, unlike: Collection[str], checked: State | None = None
    ) -> None:
        with self._saving:
            photos, known = self._ready(), set(self._store.labels.values())
            kept = {
                photo: label if not label or label in known else _answer(label, known)
                for photo, label in answers.items()
                if photos.row_of.get(photo, photos.count) < photos.count
            }
            if not kept:
                raise InputError(f"Those {self.noun}s are no longer in the pile.")
            checks = _judged(kept, checked) if checked else None
            names = {name for name in kept.values() if name is not None}
            exclusions = [(photo, name) for photo in unlike for name in names]
            kind: Kind = "check" if checks else "label"
            self._record(kind, _summary(kept, photos, self.noun), kept, checks, exclusions)

    def rename(self, old: str, new: str, *, may_merge: bool) -> None:
        with self._saving:
            labels = self._store.labels
            name = _class_name(new, {*labels.values()} - {old})
            answers = {photo: name for photo, label in labels.items() if label == old}
            if not (old and answers):
                raise InputError(f"There is no class “{old}” any more.")
            if name == old:
                return
            others = [photo for photo, label in labels.items() if label == name]
            if not may_merge and any(
                is_class_key(key) or self.waiting or key in self._ready().row_of for key in others
            ):
                raise InputError(f"There is a class “{name}” already.", "Merge the two instead.")
            if others:
                self._record("merge", f"“{old}” merged into “{name}”", answers)
            else:
                self._record("rename", f"“{old}” renamed “{name}”", answers)

    def set_undone(self, number: int, undone: bool) -> list[str]:
        """The step is named, so that one tab cannot take back what another has just done.

        Returns its photos, if they were answered on the page.
        """
        with self._saving:
            step = self._store.last_step if undone else self._store.undone_step
            if not step or step.number != number:
                raise InputError("The labels have changed in another tab.", "Look, and try again.")
            self._store.set_undone(step, undone)
            self._revision += 1
            return self._store.photos_of(step) if step.kind in ("label", "check") else []

    def _record(
        self,
        kind: Kind,
        summary: str,
        answers: Answers,
        checks: Round | None = None,
        exclusions: Collection[Exclusion] = (),
    ) -> None:
        classes = set(filter(None, {**self._store.labels, **answers}.values()))
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"That makes {len(classes):,} classes, and the limit is {MOST_CLASSES:,}.",
                "Merge some.",
            )
        self._store.record(kind, summary, answers, checks, exclusions)
        self._revision += 1

    def _ready(self) -> Photos:
        if self.photos is None:
            raise InputError(f"The {self.noun}s are still being read.", "Wait for that to finish.")
        return self.photos


def _judged(answers: Answers, state: State) -> Round | None:
    """Against the guesses as they stood before the answers."""
    order = state.check_order
    judged = Round(state.draw, len(order))
    for photo, label in answers.items():
        row = state.photos.row_of[photo]
        if not len(places := np.flatnonzero(order == row)):
            return None
        judged.checks[photo] = Check(int(places[0]), state.name(state.guessed[row]) == label)
    return judged


def _answer(typed: str, known: set[str]) -> str:
    return _class_name(typed, known) if class_of(typed) else NONE_OF_THESE


def _class_name(typed: str, known: set[str]) -> str:
    """A known class keeps its spelling, in whatever letter case or width it is typed."""
    name = as_it_looks(typed)
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"A class needs a name of 1 to {LONGEST_NAME} characters.")
    if not class_of(name):
        raise InputError(f"“{name}” is the answer for what is in no class.", "Choose another name.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError("A class name cannot hold control characters.")
    if name not in known and any(part.strip() in known - {""} for part in name.split(";")):
        raise InputError("An item takes one label.", "Give the one that fits best.")
    key = at_usual_width(name).lower()
    alike = [each for each in known if at_usual_width(each).lower() == key]
    return name if name in known else min(alike, default=name)


def _summary(answers: Answers, pile: Photos, noun: str) -> str:
    photos, labels = counted(len(answers), noun), set(answers.values())
    if len(answers) == 1:
        photos = Path(pile.name(pile.row_of[next(iter(answers))])).name
    if len(labels) > 1:
        return f"{photos} confirmed"
    special = {None: "unlabelled", NONE_OF_THESE: "marked none of these"}
    return f"{photos} {special.get(label := labels.pop(), f'labelled “{label}”')}"
