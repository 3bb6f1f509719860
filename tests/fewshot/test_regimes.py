"""Few classes present, unequal shots, a pool and outliers, against plain loops and peers."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from fewshot import Features, Method, evaluate
from fewshot.evaluation.protocols import OUTLIER, UNLABELLED, Protocol, draw_tasks
from fewshot.methods.logistic import Logistic
from gaussianize import InputError

RANDOM = np.random.default_rng(0)
CODES = np.arange(12).repeat(70)
NOVEL = Features(RANDOM.normal(size=(12, 20))[CODES] / 2 + RANDOM.normal(size=(840, 20)), CODES)


def drawn(*protocol, episodes=40, **options):
    return draw_tasks(NOVEL, Protocol.parse(*protocol), episodes, 0, **options)


@pytest.mark.parametrize(
    "protocol",
    [
        ("all", 2, 6, 3),
        (5, "random:1-10", 4),
        (6, "tail:2-16", "like-shots:7"),
        (5, 1, "dirichlet:2", 2, 9, 11),
    ],
)
@pytest.mark.parametrize("disjoint", [False, True])
def test_every_image_is_what_its_label_says(protocol, disjoint):
    tasks, seen = drawn(*protocol, disjoint=disjoint), set()
    for support, shots, query, labels in zip(
        tasks.support, tasks.shots, tasks.query, tasks.query_labels, strict=True
    ):
        support, scored = support[support >= 0], labels >= 0
        classes = CODES[support[shots.cumsum() - 1]]
        assert list(CODES[support]) == list(classes.repeat(shots))
        assert list(CODES[query[scored]]) == list(classes[labels[scored]])
        assert set(CODES[query[labels == UNLABELLED]]) <= set(CODES[query[scored]])
        assert set(CODES[query[labels == OUTLIER]]).isdisjoint(classes)
        assert len(set(labels[scored])) <= (tasks.protocol.present or len(classes))
        assert (labels == UNLABELLED).sum() == tasks.protocol.unlabelled
        assert (labels == OUTLIER).sum() == tasks.protocol.outliers
        assert len({*support, *query} - seen) == len(support) + len(query)
        seen |= {*support, *query} if disjoint else set()
    assert len(tasks) > 1


def test_shots_and_present_classes_are_drawn_evenly():
    tasks = drawn("all", "random:2-5", 1, 3, episodes=300)
    assert stats.chisquare(np.bincount(tasks.shots.ravel())[2:]).pvalue > 0.001
    assert stats.chisquare(np.bincount(tasks.query_labels.ravel())).pvalue > 0.001


def test_queries_follow_a_tail_of_shots():
    tasks = drawn(4, "tail:2-16", "like-shots")
    for shots, labels in zip(tasks.shots, tasks.query_labels, strict=True):
        assert sorted(shots) == [2, 4, 8, 16]
        assert list(np.bincount(labels)) == list(2 * shots)


def test_accuracy_and_auroc_agree_with_a_plain_loop():
    shape = {"ways": 4, "shots": "random:1-5", "queries": 6, "present": 3, "unlabelled": 7}
    tasks, plain = drawn(*shape.values(), 9), []
    for support, shots, query, labels in zip(
        tasks.support, tasks.shots, tasks.query, tasks.query_labels, strict=True
    ):
        classes = np.split(NOVEL.features[support[: shots.sum()]], shots.cumsum()[:-1])
        means = np.array([own.mean(0) for own in classes], float)
        p = special.softmax(-((NOVEL.features[query][:, None] - means) ** 2).sum(2), 1)
        judged, doubt = labels != UNLABELLED, np.sort(p)[:, :-1].sum(1)
        area = roc_auc_score(labels[judged] == OUTLIER, doubt[judged])
        plain.append([(p.argmax(1) == labels)[labels >= 0].mean(), area])
    table = evaluate(NOVEL, methods="protonet", **shape, outliers=9, episodes=40)
    assert table[["accuracy", "auroc"]].iloc[0].tolist() == pytest.approx(100 * np.mean(plain, 0))


def test_a_method_sees_the_pool_and_the_outliers_among_its_queries():
    @dataclass(frozen=True)
    class Counting(Method):
        def prepare(self, base):
            return lambda batch: sizes.add(batch.query.shape[1]) or torch.rand(len(batch), 27, 5)

    sizes = set()
    evaluate(NOVEL, methods=Counting(), shots=1, queries=2, unlabelled=9, outliers=8, episodes=3)
    assert sizes == {27}


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ({"ways": "all", "outliers": 3}, "other classes"),
        ({"ways": 11, "outliers": 71}, "too few images outside"),
        ({"ways": "all", "present": 13}, "13 classes cannot be present among 12"),
        ({"shots": "random:5-2"}, "Cannot read the shots"),
        ({"shots": "tail:1-90"}, "at least 105 images"),
        ({"present": 2, "queries": "1,2,3,4,5"}, "2 ways present"),
        ({"unlabelled": -1}, "whole number"),
    ],
)
def test_what_cannot_be_drawn_is_refused(shape, words):
    with pytest.raises(InputError, match=words):
        evaluate(NOVEL, methods="protonet", episodes=2, **shape)


def test_unem_learns_on_validation_classes_unless_its_constants_are_set():
    shape = {"ways": "all", "present": 2, "shots": 1, "episodes": 32}
    val = Features(NOVEL.features[::-1] * [-1], CODES + 20)
    fixed = {"unem": {"normalize": True}}
    before, after = (
        evaluate(NOVEL, val=v, methods="unem", options=fixed, **shape) for v in (None, val)
    )
    assert after["accuracy"][0] > before["accuracy"][0] + 1
    pinned = {"unem": {"normalize": True, "scale": 2}}
    table = evaluate(NOVEL, val=val, methods="unem", options=pinned, **shape)
    assert "lambdas" not in table["options"][0]


@pytest.mark.parametrize(
    ("name", "shape", "lead"),
    [
        ("clinc-minilm", {"ways": "all", "present": 5, "shots": 1}, 5),
        ("mini-small", {"ways": 12, "shots": "tail:3-60", "queries": "like-shots"}, -1),
    ],
)
def test_auto_in_everyday_cases(shared_data, name, shape, lead):
    """These are validation classes, so this guards its constants and measures nothing."""
    rivals = {"simpleshot": "simpleshot", "logistic": Logistic(10, balanced=False)}
    methods = {"auto": "auto", **rivals}
    table = evaluate(
        shared_data / f"features/{name}-val.npz", methods=methods, episodes=20, **shape
    )
    assert table["accuracy"][0] > table["accuracy"][1:].max() + lead
