"""Whether two texts are one: the same words in the same order, but for a slip or a few added.

A word in place of another makes a new text, since that is how a template is filled.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.random_projection import SparseRandomProjection

from fewshot.data.copies.neighbours import nearest_pairs
from fewshot.data.features import Indices
from fewshot.data.texts import MOST_CHARACTERS, tidied

_CANDIDATES, _RUNS, _WIDTH = 6, 2**16, 256
# Chinese, Japanese and Thai have no spaces, so each letter stands alone.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u9fff])")
# Punctuation that has a meaning: within or before a number, in a face, or as in C#.
_MEANINGFUL = r"(?<=\d)[.,:/](?=\d)|(?<![\w-])-(?=\d)|[:;]-?[()]|[#%]"
_PIECE = re.compile(rf"(?P<kept>{_MEANINGFUL})|[^\w\s]|_")
_FORWARDED = re.compile(r"^((re|fwd?|rt|aw|wg)\s*:\s*)+")
_DENIAL = re.compile(
    r"no|not|never|cannot|without|(do|does|did|is|was|are|were|ca|wo|has|have|[cw]ould|should)nt"
    r"|nicht|kein\w*|ne|pas|non|não|niet|не|нет|[不没非未]"
)
# So many words must be shared for each that is mistyped, added at an end or within, or replaced.
_FOR_A_SLIP, _FOR_AN_END, _FOR_AN_INSERTION, _FOR_A_CHANGE = 4, 3, 20, 100
# Two people often write one short message, with "please" or without.
_FEWEST_BEFORE_AN_END = 12
_SHORTEST_MISTYPED, _RARE = 4, 0.05


def words_of(text: str) -> list[str]:
    """Without case, mere punctuation, or the mark of a forwarded message."""

    def spaced(piece: re.Match[str]) -> str:
        kind = unicodedata.category(piece[0][0])[0]
        if piece["kept"] or kind == "M":
            return piece[0]
        return f" {piece[0]} " if kind == "S" else "" if piece[0] in "'\u2019" else " "

    plain = unicodedata.normalize("NFKC", tidied(text[:MOST_CHARACTERS])).casefold()
    bare = _PIECE.sub(spaced, _FORWARDED.sub("", plain))
    return _UNSPACED.sub(r" \1 ", bare).split() or [plain]


def _names_in(text: str) -> list[str]:
    """The words with a capital, unless all have one. A long first word is seldom a name."""
    words = re.findall(r"\w+", text[:MOST_CHARACTERS])
    names = [word for at, word in enumerate(words) if word.istitle() and (at or len(word) < 7)]
    return names if any(map(str.islower, words)) else []


@cache
def _projection() -> SparseRandomProjection:
    """It depends on no text, and is slow to draw."""
    projection = SparseRandomProjection(_WIDTH, density=1 / 32, dense_output=True, random_state=0)
    return projection.fit(np.zeros((1, _RUNS)))


class Words:
    def __init__(self, texts: Sequence[str]) -> None:
        self._words = [*map(words_of, texts)]
        self.keys = [" ".join(own) for own in self._words]
        distinct = dict(zip(self.keys, self._words, strict=True)).values()
        self._uses = Counter(word for own in distinct for word in set(own))
        self._names = {name.casefold() for text in texts for name in _names_in(text)}

    def candidates(self, rows: Indices) -> Indices:
        """By runs of letters. The rare ones count most, such as what was put into a template."""
        runs = make_pipeline(
            HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=_RUNS, norm=None),
            TfidfTransformer(),
        ).fit_transform([self.keys[row] for row in rows])
        vectors = normalize(_projection().transform(runs))
        return rows[nearest_pairs(vectors[:, None].astype(np.float32), _CANDIDATES)]

    def confirms(self, pairs: Indices) -> NDArray[np.bool_]:
        both = (sorted([self._words[first], self._words[second]]) for first, second in pairs)
        return np.array([self._are_one(*own) for own in both], bool)

    def _are_one(self, first: list[str], second: list[str]) -> bool:
        if (Counter(first) & Counter(second)).total() < 0.6 * max(len(first), len(second)):
            return False
        shared, needed = 0, 0
        edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
        for at, (kind, start, end, other_start, other_end) in enumerate(edits):
            one, other = first[start:end], second[other_start:other_end]
            is_end, count = at in (0, len(edits) - 1), max(len(one), len(other))
            if kind == "equal" or "".join(one) == "".join(other):
                shared += count
            elif any(map(_DENIAL.fullmatch, one + other)) and (count < 3 or not is_end):
                return False
            elif kind != "replace" and is_end:
                needed += max(_FOR_AN_END * count, _FEWEST_BEFORE_AN_END)
            elif any(letter.isdigit() for word in one + other for letter in word):
                return False
            elif kind != "replace":
                needed += _FOR_AN_INSERTION * count
            elif count == 1 and self._is_slip(one[0], other[0]):
                shared, needed = shared + 1, needed + _FOR_A_SLIP
            else:
                needed += _FOR_A_CHANGE * count
        return shared >= needed

    def _is_slip(self, one: str, other: str) -> bool:
        """A letter lost, changed or swapped. Two names, or two spellings in use, are no slip."""
        if max(len(one), len(other)) < _SHORTEST_MISTYPED:
            return False
        rarer, commoner = sorted([self._uses[one], self._uses[other]])
        if rarer > max(1, _RARE * commoner) or {one, other} <= self._names:
            return False
        while one and other and one[0] == other[0]:
            one, other = one[1:], other[1:]
        while one and other and one[-1] == other[-1]:
            one, other = one[:-1], other[:-1]
        return max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
