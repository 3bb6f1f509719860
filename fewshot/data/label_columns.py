"""Which cells of a column are labels, where some may be our own guesses.

A model that learnt from guesses would be judged by how well it agrees with them.
"""

from collections.abc import Callable, Sequence

from fewshot.data.spellings import NO_CLASS, as_classes, as_it_looks, at_usual_width
from gaussianize._user_io.errors import InputError, counted, warn

GIVEN, GUESSED = "given", "guessed"
"""In the column `source` of an export. A blank label that was given is "none of these"."""


class NoLabelsError(InputError):
    """There may be items, but none has a class."""


class LabelColumn:
    """`beside` gives the cells of the column of a name, or none if there is no such column.

    An export marks each guess. The table of `predict` does not, so that correcting it is enough:
    its rows are guesses until some label differs from the first of its `candidates`.
    """

    def __init__(
        self, table: object, typed: Sequence[str], beside: Callable[[str], Sequence[str]]
    ) -> None:
        self._table, self._typed = table, typed
        sources = [at_usual_width(cell).strip().lower() for cell in beside("source")]
        self._sources = sources or [""] * len(typed)
        candidates = beside("candidates") if beside("probability") else []
        are_as_predicted = [*map(_is_first_of, typed, candidates)]
        self._is_uncorrected = bool(candidates) and all(are_as_predicted)
        kept = [row for row, is_same in enumerate(are_as_predicted) if is_same and typed[row]]
        self._unchanged = [row for row in kept if self._sources[row] not in (GIVEN, GUESSED)]
        marked = {row for row, source in enumerate(self._sources) if source == GUESSED}
        self.guessed_rows = marked.union(self._unchanged if self._is_uncorrected else ())

    @property
    def has_guesses(self) -> bool:
        """Also those that count as labels, since others beside them were corrected."""
        return bool(self.guessed_rows or self._unchanged)

    @property
    def guesses(self) -> set[str]:
        return {self._typed[row] for row in self.guessed_rows}

    def labels(self) -> list[str]:
        """Each row's, which is empty for a guess. A column of guesses alone is refused."""
        own = ["" if row in self.guessed_rows else cell for row, cell in enumerate(self._typed)]
        labels = [
            label or (NO_CLASS if source == GIVEN else "")
            for label, source in zip(as_classes(self._table, own), self._sources, strict=True)
        ]
        if self.guessed_rows:
            count = counted(len(self.guessed_rows), "label")
            why = "that nobody has corrected" if self._is_uncorrected else "marked as guessed"
            warn(f"{self._table}: left out {count} {why}.", self._remedy)
            if not any(labels):
                raise self.only_guesses()
        elif self._unchanged:
            warn(
                f"{self._table}: {counted(len(self._unchanged), 'guess')} that you left unchanged "
                "will count as checked, which flatters any accuracy if they were not.",
                "Delete the rows that you have not checked.",
            )
        return labels

    def only_guesses(self) -> NoLabelsError:
        return NoLabelsError(f"{self._table} has only guesses, which are not labels.", self._remedy)

    @property
    def _remedy(self) -> str:
        if self._is_uncorrected:
            return "Correct the wrong ones. If all are right, delete the column of candidates."
        return f"Where you have checked one, set its source to {GIVEN}."


def _is_first_of(label: str, candidates: str) -> bool:
    first, listed = (f"{as_it_looks(at_usual_width(own))}; " for own in (label, candidates))
    return listed.startswith(first)
