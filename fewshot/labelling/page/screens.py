"""What the page shows of a job: the overview beside every screen, and each screen's photos."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from fewshot.data.features import Indices
from fewshot.data.texts import MOST_CHARACTERS
from fewshot.labelling.acquisition import next_rows
from fewshot.labelling.finding.advice import advice
from fewshot.labelling.page import spot_checks
from fewshot.labelling.page.state import NO_CLASS, NO_LABEL, State
from fewshot.labelling.page.store import NONE_OF_THESE
from fewshot.labelling.review import Suspect

_SUGGESTED, _BROWSED = 12, 24
_MOST_GROUPS = 12
_SURE_FROM = 0.9
# From here on new guesses take a noticeable time, so the page goes on to a screen chosen earlier.
_LARGE_PILE = 10_000
Json = dict[str, Any]


class Wanted(BaseModel):
    view: Literal[
        "suggested",
        "groups",
        "suspects",
        "checks",
        "unlabelled",
        "all",
        "guessed",
        "given",
        "find",
        "step",
        "search",
    ]
    """`step` shows the photos in `keep`, which are those of a step that was undone."""
    name: str = NONE_OF_THESE
    """The class, for `guessed`, `given` and `find`, or the words to `search` for."""
    page: Annotated[int, Field(ge=0)] = 0
    passed: list[str] = []
    """The photos of the earlier pages. Every list but `all` changes as its photos are answered."""
    keep: Annotated[list[str], Field(max_length=_BROWSED)] = []
    """The photos of a screen that is in use, which stay where they are."""
    ahead: Annotated[list[str], Field(max_length=_BROWSED)] = []
    """The suggestions that were chosen to follow them, if any."""


class _Page(NamedTuple):
    rows: list[int]
    total: int
    """Of the list, or of the group."""
    number: int
    later: int
    """How many pages follow."""
    ahead: list[int]


def screen(state: State, wanted: Wanted) -> Json:
    photos = state.photos
    groups = [own for group in state.guesses.groups[:_MOST_GROUPS] if (own := _open(state, group))]
    suspects = open_suspects(state) if wanted.view == "suspects" else {}
    kept = [row for row in _rows(state, wanted.keep) if row < photos.count]
    runs_ahead = wanted.view in ("suggested", "guessed") and photos.count >= _LARGE_PILE
    search = state.search(wanted.name) if wanted.view == "find" else None
    if search:
        rows = kept or [*search.next_rows(_SUGGESTED, _rows(state, wanted.passed))]
        page = _Page(rows, len(rows), wanted.page, 0, [])
    elif wanted.view == "groups":
        page = _page_of_groups(state, wanted, groups, kept)
    elif wanted.view == "suggested":
        page = _page_of_suggestions(state, wanted, kept, runs_ahead)
    else:
        page = _page_of_list(state, wanted, [*suspects] or _listed(state, wanted), kept)

    is_fresh_mix = wanted.view in ("suggested", "checks") and not kept
    rows = _by_guess(state, page.rows) if is_fresh_mix else page.rows
    cards = [_card(state, row, suspects.get(row)) for row in rows]
    pages = page.number + bool(cards) + page.later
    shown = {"cards": cards, "total": page.total, "page": page.number, "pages": pages}
    if search:
        shown["advice"] = advice(search)
        for card, row in zip(cards, rows, strict=True):
            if card["label"] is None:
                card |= _guess_in_search(state, row, wanted.name, float(search.chances[row]))
    return {
        "overview": _overview(state) | {"groups": len(groups)},
        "screen": shown,
        "runsAhead": runs_ahead,
        "ahead": [_card(state, row) for row in _by_guess(state, page.ahead)],
        "draw": state.draw,
    }


def _page_of_list(state: State, wanted: Wanted, listed: list[int], kept: list[int]) -> _Page:
    size = _SUGGESTED if wanted.view in ("checks", "suspects") else _BROWSED
    passed, number = set(_rows(state, wanted.passed)), wanted.page
    rest = listed[number * size :] if wanted.view == "all" else _without(listed, passed)
    if not (rest or kept):
        rest, number = listed, 0
    rows = kept or rest[:size]
    later = _without(rest, set(rows))
    return _Page(rows, len(listed), number, -(-len(later) // size), later[:size])


def _page_of_groups(
    state: State, wanted: Wanted, groups: list[list[int]], kept: list[int]
) -> _Page:
    passed, number = set(_rows(state, wanted.passed)), wanted.page
    rest = [own for own in groups if not passed.issuperset(own[:_BROWSED])]
    if not (rest or kept):
        rest, number = groups, 0
    # Once some of the kept photos have a label, they are no group any more.
    group = next((own for own in rest if set(kept) <= set(own)), [])
    return _Page(kept or group[:_BROWSED], len(group), number, len(rest) - bool(group), [])


def _page_of_suggestions(state: State, wanted: Wanted, kept: list[int], runs_ahead: bool) -> _Page:
    rows, ahead = kept or _next_suggestions(state, wanted, []), []
    if runs_ahead:
        ahead = _open(state, _rows(state, wanted.ahead)) or _next_suggestions(state, wanted, rows)
    return _Page(rows, len(rows), wanted.page, 0, ahead)


def _without(rows: list[int], others: set[int]) -> list[int]:
    return [row for row in rows if row not in others]


def open_suspects(state: State) -> dict[int, Suspect]:
    """They take longer than the guesses, so no other screen waits for them."""
    photos = state.photos
    return {
        each.row: each
        for each in state.guesses.suspects
        if each.row < photos.count and photos.digests[each.row] not in state.said.reaffirmed
    }


def _next_suggestions(state: State, wanted: Wanted, pending: list[int]) -> list[int]:
    checks = state.round.checks if state.round else ()
    skipped = _rows(state, [*wanted.passed, *checks])
    skipped += range(state.photos.count, len(state.photos.digests))
    return next_rows(state.photos.pool, state.predictions, _SUGGESTED, skipped, pending)


def _rows(state: State, digests: list[str]) -> list[int]:
    return [state.photos.row_of[each] for each in digests if each in state.photos.row_of]


def _open(state: State, rows: list[int]) -> list[int]:
    """Without spot checks, whose labels the guesses were not told, or photos outside the pile."""
    return [row for row in rows if row < state.photos.count and not state.is_given[row]]


def _listed(state: State, wanted: Wanted) -> list[int]:
    photos = state.photos
    rows = np.argsort(photos.pile_rows[: photos.count])
    is_in_class = state.outcome[rows] == state.code_of.get(wanted.name)
    match wanted.view:
        case "checks":
            rows = _next_checks(state)
        case "unlabelled":
            rows = rows[state.outcome[rows] == NO_LABEL]
        case "given":
            rows = rows[is_in_class & state.is_given[rows]]
        case "guessed":
            rows = rows[is_in_class & state.is_guessed[rows]]
            rows = rows[np.argsort(state.predictions.probability[rows], kind="stable")]
        case "search":
            return state.lexicon.search(wanted.name, photos) if state.lexicon else []
        case "suspects" | "step" | "find":
            return []
    return list(rows.tolist())


def _next_checks(state: State) -> Indices:
    checks = state.round.checks.values() if state.round else ()
    start = spot_checks.counted_checks(checks, len(state.check_order))
    return state.check_order[start : start + spot_checks.SCREEN]


def _card(state: State, row: int, suspect: Suspect | None = None) -> Json:
    photo, label = state.photos.digests[row], state.given.get(row)
    text = state.photos.text(row)
    likeliest = state.predictions.likeliest(row) if label is None else []
    if suspect:
        likeliest = [(suspect.looks_like, suspect.probability)]
    return {
        "photo": photo,
        "path": state.photos.name(row),
        "text": text and text[:MOST_CHARACTERS],
        "label": label,
        "guess": state.name(state.outcome[row]) if label is None else None,
        "probability": float(state.predictions.probability[row]),
        "unfamiliar": bool(state.guesses.is_new_kind[row]),
        "looksLike": suspect and state.name(suspect.looks_like),
        "candidates": [
            {"name": state.name(code), "probability": probability}
            for code, probability in likeliest
            if (photo, state.name(code)) not in state.said.exclusions
        ],
    }


def _guess_in_search(state: State, row: int, sought: str, chance: float) -> Json:
    """The search has the say on its class, which is always the first of the candidates."""
    predictions = state.predictions
    names = [*map(state.name, predictions.classes), NONE_OF_THESE]
    rest = dict(zip(names, predictions.guesses.probabilities[row].tolist(), strict=True))
    rest.pop(sought, None)
    if state.guesses.is_new_kind[row] or not (total := sum(rest.values())):
        rest, total = {NONE_OF_THESE: 1}, 1
    others = sorted(filter(rest.get, rest), key=rest.__getitem__, reverse=True)
    chances = {sought: chance} | {name: (1 - chance) * rest[name] / total for name in others}
    guess = max(chances, key=chances.__getitem__)
    candidates = [{"name": name, "probability": own} for name, own in chances.items() if name]
    return {"guess": guess, "probability": chances[guess], "candidates": candidates[:3]}


def _by_guess(state: State, rows: list[int]) -> list[int]:
    """Among photos with the same guess, the odd one out is easy to see."""
    guesses = {row: state.name(state.guessed[row]) for row in rows}
    return sorted(rows, key=lambda row: (guesses[row] is not None, guesses[row] or ""))


def _overview(state: State) -> Json:
    photos, count = state.photos, state.photos.count
    is_inside = np.arange(len(photos.digests)) < count
    is_given, is_guessed = state.is_given & is_inside, state.is_guessed & is_inside
    # Shifted by one, which puts "none of these" first.
    given, guessed, outside = (
        np.bincount(state.outcome[which] + 1, minlength=len(state.classes) + 1).tolist()
        for which in (is_given, is_guessed, state.is_given & ~is_inside)
    )
    unlabelled, covers = count - sum(given) - sum(guessed), _covers(state)
    return {
        "photos": count,
        "given": sum(given),
        "guessed": sum(guessed),
        "unlabelled": unlabelled,
        "sure": int((is_guessed & (state.predictions.probability >= _SURE_FROM)).sum()),
        "classes": [
            {
                "name": state.name(code),
                "given": given[at],
                "guessed": guessed[at],
                "outside": outside[at],
                "cover": photos.digests[covers[code]] if at and code in covers else None,
            }
            for at, code in enumerate(range(NO_CLASS, len(state.classes)))
            if at or given[at] or guessed[at]
        ],
        "canGuess": state.guesses.have_begun,
        "estimate": _estimate(state, unlabelled),
    }


def _covers(state: State) -> dict[int, int]:
    """A photo for each class: the first that was labelled, which stays, or else the surest."""
    if state.photos.pile.texts:
        return {}
    count = state.photos.count
    labelled = [row for row in _rows(state, [*state.said.labels]) if row < count]
    surest = np.argsort(-state.predictions.probability[:count], kind="stable")
    order = np.concatenate([np.array(labelled, np.int64), surest])
    codes, first = np.unique(state.outcome[order], return_index=True)
    return dict(zip(codes.tolist(), order[first].tolist(), strict=True))


def _estimate(state: State, unlabelled: int) -> Json | None:
    """The latest spot checks. If they are of these guesses, also the share of all that is right."""
    for each in reversed(state.said.rounds):
        right, checked = spot_checks.tally(each.checks.values(), each.population)
        if not checked:
            continue
        found = {"right": right, "checked": checked, "changesSince": each.changes_since}
        if each is not state.round:
            return found | {"current": False}
        wrong = spot_checks.wrong_guesses(each.checks.values(), each.population)
        high, low = (1 - (unlabelled + end) / state.photos.count for end in wrong)
        return found | {"current": True, "low": low, "high": high}
    return None
