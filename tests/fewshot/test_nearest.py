"""The short cuts of a large pool give what is worked out afresh and in full."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from fewshot import FewShotClassifier
from fewshot.labelling import pool, pool_engine
from fewshot.labelling.pool import Backlinks, Nearest, Pool
from fewshot.labelling.repeats import Recogniser

# Additions, removals, both, a repeat, another order, no change, and nothing in common.
ROUNDS = [
    [0, 1, 2, 3],
    [4, 0, 1, 2, 3],
    [4, 1, 3],
    [5, 4, 3],
    [5, 4, 3, 4],
    [3, 4, 5],
    [3, 4, 5],
    [8],
]


def test_examples_that_come_and_go(monkeypatch):
    monkeypatch.setattr(pool, "_FEWEST_FOLLOWED", 0)
    vectors = normalize(torch.randn(1500, 8, generator=torch.Generator().manual_seed(0)))
    nearest = Nearest(vectors)
    for rows in ROUNDS:
        cosines, places = nearest(vectors[rows])
        expected = (vectors @ vectors[rows].T).max(1)
        torch.testing.assert_close(cosines, expected.values)
        assert places.equal(expected.indices)


def test_guesses_do_not_depend_on_earlier_answers(monkeypatch):
    monkeypatch.setattr(pool, "_FEWEST_FOLLOWED", 0)
    monkeypatch.setattr(pool, "MOST_ANCHORS", 150)
    random, truth = np.random.default_rng(0), np.arange(300) % 4
    items = (random.normal(size=(4, 24))[truth] + random.normal(size=(300, 24))).astype(np.float32)
    kept = Pool(items)
    for rows in ROUNDS[:4]:
        followed, fresh = (
            FewShotClassifier().fit_pool(own, {r: truth[r] for r in rows}).pool_predictions()
            for own in (kept, Pool(items))
        )
        np.testing.assert_allclose(followed.novelty, fresh.novelty, atol=1e-5)
        np.testing.assert_allclose(followed.probability, fresh.probability, atol=1e-5)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.97, 0.01, 0.01, 0.01]])
def test_guesses_by_blocks_equal_those_of_all_rows_at_once(monkeypatch, shares):
    monkeypatch.setattr(pool, "MOST_ANCHORS", 150)
    random = np.random.default_rng(0)
    truth = np.r_[:4, random.choice(4, 400, p=shares)]
    items = (random.normal(size=(4, 24))[truth] + random.normal(size=(404, 24))).astype(np.float32)

    def guessed():
        classifier = FewShotClassifier().fit_pool(Pool(items), dict(enumerate(truth[:4])))
        assert len(classifier.parts()[0]._dominant) == (shares[0] > 0.5)
        return classifier.pool_predictions()

    whole = guessed()
    monkeypatch.setattr(pool, "_BLOCK", 64)
    monkeypatch.setattr(pool_engine, "ROWS_AT_ONCE", 8)
    in_blocks = guessed()
    np.testing.assert_allclose(in_blocks.class_probabilities, whole.class_probabilities, atol=1e-5)
    np.testing.assert_allclose(in_blocks.novelty, whole.novelty, atol=1e-5)
    np.testing.assert_allclose(whole.probability, whole.class_probabilities.max(1), rtol=1e-14)


def test_backlinks_are_the_transpose_of_the_links():
    points = Pool(np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32)).points
    some, values = points.take(slice(3)), torch.arange(6.0).view(3, 2)
    torch.testing.assert_close(Backlinks(some, 60)(values), some.around(torch.eye(60)).T @ values)


@pytest.mark.parametrize("floor", [-np.inf, 1.5])
def test_screening_misses_no_example(floor):
    random = np.random.default_rng(0)
    examples = random.normal(size=(40, 64)).clip(floor).astype(np.float32)
    moves = np.geomspace(1e-4, 1, 400)[:, None] * np.eye(64)[random.integers(64, size=400)]
    items = (np.tile(examples, (10, 1)) + moves).astype(np.float32)
    recogniser = Recogniser(examples, np.arange(40))
    assert 50 < (recogniser(items) >= 0).sum() < 350
    assert recogniser(items).tolist() == recogniser.plainly(torch.tensor(items)).tolist()
