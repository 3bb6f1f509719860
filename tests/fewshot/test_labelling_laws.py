"""The laws of the one estimator. The page's part in the first is in tests/page/test_server.py."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats
from sklearn import linear_model
from sklearn.datasets import load_digits

from fewshot import FewShotClassifier, load_features, load_model, suggest
from fewshot.labelling import model_files, pool
from fewshot.labelling.constants import SPREADING
from fewshot.labelling.ridge import Ridge
from fewshot.labelling.spreading import Options, Spreading
from gaussianize import InputError
from tests.fewshot.synthetic import clusters, firsts, make_features

pytestmark = pytest.mark.filterwarnings("ignore:Too few examples")
REAL = ["tiles-dinov2", "mini-small-novel", "clinc-minilm-novel"]


@pytest.fixture(scope="module", params=["digits", *REAL])
def data(request):
    """No constant was fitted on any of these. The commonest class of the tiles is 0."""
    if request.param == "digits":
        return load_digits(return_X_y=True)
    found = load_features(request.getfixturevalue("shared_data") / f"features/{request.param}.npz")
    return found.features, np.argsort(np.argsort(-np.bincount(found.codes)))[found.codes]


@pytest.fixture(scope="module")
def fitted_to(data):
    """Draws that differ only in their items have the same examples, and so share a model."""
    x, y = data
    return cache(lambda *rows: FewShotClassifier().fit(x[[*rows]], y[[*rows]]))


def drawn(y, shots, counts, seed):
    """The rows of so many examples of each class, and of so many items."""
    random = np.random.default_rng(seed)
    classes = random.permutation(y.max() + 1) if y.max() > 1 else [0, 1]
    members = [random.permutation(np.flatnonzero(y == code)) for code in classes[: len(counts)]]
    items = [own[shots:][:count] for own, count in zip(members, counts, strict=False)]
    return np.concatenate([own[:shots] for own in members]), np.concatenate(items)


def with_strangers(noise=1.0, shots=8):
    """Examples and items of four classes. The last 20 items are of five others."""
    x, truth = clusters([30] * 4 + [4] * 5, noise)
    rows = firsts(truth, shots, 4)
    return x[rows], truth[rows], np.delete(x, rows, 0)


def assert_same(first, second, columns=("label", "probability", "candidates")):
    first, second = (table[[*columns]].reset_index(drop=True) for table in (first, second))
    pd.testing.assert_frame_equal(first, second, atol=1e-4)


@pytest.mark.parametrize("anchors", [10_000, 60])
def test_every_door_gives_one_table(fewshot, monkeypatch, anchors):
    for module in (pool, model_files):
        monkeypatch.setattr(module, "MOST_ANCHORS", anchors)
    x, truth = clusters([40, 30, 20, 10], noise=3)
    rows, names = firsts(truth, 3, 4), np.array([*"abcd"])[truth]
    rest = np.delete(np.arange(len(x)), rows)
    np.savez("pile.npz", features=x)
    pd.DataFrame({"item": rows, "label": names[rows]}).to_csv("labels.csv", index=False)
    fewshot("fit", "pile.npz", "--labels", "labels.csv", "-o", "m")

    def table(*arguments):
        records = fewshot(*arguments, "--format", "json").records
        return pd.DataFrame(records).set_index("item").loc[rest]

    fitted = FewShotClassifier().fit(x[rows], names[rows], unlabelled=x[rest])
    expected = fitted.label(x[rest])
    assert list(fitted.transduction_) == list(expected["label"])
    suggested = table("suggest", "pile.npz", "--labels", "labels.csv", "-n", 1000)
    for found in (
        suggested.assign(label=suggested["guess"]),
        table("predict", "m", "pile.npz"),
        table("predict", "m", "pile.npz", "--independent"),
        load_model("m").label(x[rest].astype(np.float32) * (1 + 1e-7)),
        FewShotClassifier().fit(x[rows], names[rows]).label(x[rest]),
    ):
        assert_same(found.astype({"label": object}), expected, ["label", "probability"])


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("reject", [False, True])
def test_none_of_these_is_part_of_the_model(together, reject):
    x, truth = clusters([30] * 4)
    rows, labels = firsts(truth, 3, 4), np.array(["a", "b", "c", None])[truth]
    model = FewShotClassifier(together=together).fit(x[rows], labels[rows])
    assert list(model.classes_) == ["a", "b", "c"]
    assert model.label(x, reject=reject)["label"][truth == 3].isna().all()
    assert model.score(x, labels) == 1
    np.testing.assert_allclose(model.predict_proba(x).sum(1), 1)


@pytest.mark.parametrize("typed", ["None of these", "none_of_these", ""])
def test_a_list_can_say_none_of_these(fewshot, typed):
    """The empty label is that of the page's export."""
    x, truth = clusters([30] * 3)
    rows, labels = firsts(truth, 3, 3), np.array(["a", "b", None])[truth]
    np.savez("pile.npz", features=x)
    listed = {"item": rows, "label": [label or typed for label in labels[rows]], "source": "given"}
    pd.DataFrame(listed).to_csv("labels.csv", index=False)
    checked = fewshot("fit", "pile.npz", "--labels", "labels.csv", "-o", "m", "--format", "json")
    assert [own["class"] for own in checked.records] == ["a", "b", "None of these"]
    assert list(load_model("m").predict(x)) == list(labels)
    asked = fewshot("suggest", "pile.npz", "--labels", "labels.csv", "-n", 99, "--format", "json")
    assert len(asked.records) == 81
    assert all(own["guess"] == labels[own["item"]] for own in asked.records)


@pytest.mark.parametrize("method", ["auto", "tp-vae"])
@pytest.mark.parametrize("together", [False, True])
def test_order_and_class_names_change_nothing(method, together):
    x, y, items = with_strangers(noise=2)
    expected = FewShotClassifier(method, together=together).fit(x, y).label(items, reject=True)
    assert 0 < expected["label"].isna().sum() < len(items)
    random = np.random.default_rng(0)
    of_examples, of_items = random.permutation(len(x)), random.permutation(len(items))
    model = FewShotClassifier(method, together=together).fit(x[of_examples], 9 - y[of_examples])
    found = model.label(items[of_items], reject=True)
    found["label"] = pd.Series([own and 9 - own for own in found["label"]], dtype=object)
    assert_same(found, expected.iloc[of_items], ["label", "probability", "group"])


def test_a_loaded_model_answers_alone_as_in_any_batch(fewshot):
    x, truth = clusters([40] * 3, noise=3)
    np.savez("pile.npz", features=x[::2])
    rows = firsts(truth[::2], 4, 3)
    pd.DataFrame({"item": rows, "label": truth[::2][rows]}).to_csv("labels.csv", index=False)
    fewshot("fit", "pile.npz", "--labels", "labels.csv", "-o", "m")
    model = load_model("m")
    assert isinstance(model, FewShotClassifier)
    singly = pd.concat([model.label(item, reject=True) for item in x])
    assert_same(singly, model.label(x, reject=True))
    assert not np.allclose(load_model("m", together=True).predict_proba(x), model.predict_proba(x))


def test_what_the_pool_taught_helps_later_items():
    x, y = load_digits(return_X_y=True)
    gains = []
    for seed in range(3):
        rows, rest = drawn(y, 2, [120] * 10, seed)
        model = FewShotClassifier(together=False)
        scores = [
            model.fit(x[rows], y[rows], unlabelled=own).score(x[rest[1::2]], y[rest[1::2]])
            for own in (None, x[rest[::2]])
        ]
        gains.append(scores[1] - scores[0])
    assert np.mean(gains) > 0.04


@pytest.mark.parametrize("shots", [3, 8])
def test_rejection_works_on_one_item_as_on_many(shots):
    x, y, items = with_strangers(shots=shots)
    items = np.concatenate([items, np.zeros((1, 64))])
    model = FewShotClassifier().fit(x, y)
    in_batch = model.label(items, reject=True)["label"].isna()
    singly = [model.label([item], reject=True)["label"].isna()[0] for item in items]
    assert singly == list(in_batch)
    assert in_batch[:-21].mean() < 0.05
    assert in_batch[-21:].mean() > 0.9


@pytest.mark.parametrize(("ways", "shots"), [(2, 1), (2, 2), (4, 1), (10, 1)])
def test_rejection_keeps_what_belongs_with_the_fewest_examples(ways, shots):
    """The classes overlap, and all features are somewhat alike, as a weak network's are."""
    shares = []
    for seed in range(20):
        data = make_features(ways, 30, seed=seed)
        is_example = np.arange(30 * ways) % 30 < shots
        model = FewShotClassifier().fit(data.features[is_example], data.codes[is_example])
        shares.append(model.rejects(data.features[~is_example]).float().mean())
    assert np.mean(shares) < 0.1


def test_real_strangers_are_rejected_and_real_items_kept(shared_data):
    data = load_features(shared_data / "features/clinc-minilm-novel.npz")
    strangers = np.load(shared_data / "features/clinc-minilm-strangers.npz")["features"]
    x, y, shares = data.features, data.codes, []
    for seed in range(10):
        rows, rest = drawn(y, 5, [25] * 8, seed)
        model = FewShotClassifier(together=False).fit(x[rows], y[rows])
        tables = (model.label(own, reject=True) for own in (x[rest], strangers))
        shares.append([table["label"].isna().mean() for table in tables])
    of_known, of_strangers = np.mean(shares, 0)
    assert of_known < 0.06
    assert of_strangers > 0.75


@pytest.mark.parametrize("together", [False, True])
def test_rejection_makes_no_missed_stranger_surer(together):
    x, y, items = with_strangers(noise=2)
    model = FewShotClassifier(together=together).fit(x, y)
    plain, guarded = model.label(items), model.label(items, reject=True)
    is_kept = guarded["label"].notna()
    assert 0 < is_kept[-20:].sum() < 20
    assert_same(guarded[is_kept], plain[is_kept])
    assert guarded["candidates"][~is_kept].map(len).eq(0).all()


@pytest.mark.parametrize(
    "counts", [[200, 0], [0, 35], [100] + [0] * 7, [25] * 3 + [0] * 5, [8, 8, 0, 0], [1] * 5]
)
@pytest.mark.slow
def test_the_pile_does_no_harm_and_probabilities_are_not_too_high(data, fitted_to, counts):
    (x, y), results = data, []
    # The tiles' accuracy varies by 15 points from draw to draw, so its mean needs more of them.
    for seed in range(150 if y.max() == 1 else 40):
        rows, rest = drawn(y, 5, counts, seed)
        model = fitted_to(*rows)
        for together in (True, False):
            found = model.set_params(together=together).predict_proba(x[rest])
            is_right = model.classes_[found.argmax(1)] == y[rest]
            results.append([is_right.mean(), found.max(1).mean()])
    together, alone = np.reshape(results, (-1, 2, 2)).mean(0)
    assert together[0] >= alone[0] - 0.01
    # Forty draws of a handful of items say too little about the second law.
    if len(rest) >= 35:
        assert together[1] <= together[0] + 0.05
        assert alone[1] <= alone[0] + 0.05


@pytest.mark.parametrize("counts", [[60, 0], [60] + [0] * 8, [40] * 2 + [0] * 7])
def test_the_pile_does_no_harm_with_one_example_a_class(counts):
    (x, y), gains = load_digits(return_X_y=True), []
    for seed in range(20):
        rows, rest = drawn(y, 1, counts, seed)
        model = FewShotClassifier().fit(x[rows], y[rows])
        together = model.score(x[rest], y[rest])
        gains.append(together - model.set_params(together=False).score(x[rest], y[rest]))
    assert np.mean(gains) >= -0.01


def test_bursts_of_near_copies_count_as_one_item_each():
    x, truth = clusters([20] * 5, noise=3)
    rows = firsts(truth, 3, 5)
    items = np.delete(x, rows, 0)
    bursts = items + np.random.default_rng(0).normal(0, 0.05, (8, *items.shape))
    model = FewShotClassifier().fit(x[rows], truth[rows])
    burst_truth = np.tile(np.delete(truth, rows), 8)
    together = model.score(np.concatenate(bursts), burst_truth)
    alone = model.set_params(together=False).score(np.concatenate(bursts), burst_truth)
    assert together >= alone - 0.01
    assert len(pool.Space(np.concatenate(bursts).astype(np.float32)).rows) == len(items)


def test_a_large_offset_does_not_flatten_the_probabilities():
    x, truth = clusters([30] * 3)
    rows = firsts(truth, 5, 3)
    model = FewShotClassifier(together=False).fit(x[rows] + 1000, truth[rows])
    assert model.label(np.delete(x, rows, 0) + 1000)["probability"].mean() > 0.9


@pytest.mark.parametrize("y", [["a", "b", np.nan], pd.Series(["a", "b", None])])
def test_a_missing_label_is_no_class(y):
    with pytest.raises(InputError, match="missing labels"):
        FewShotClassifier().fit(np.eye(3), y)


@pytest.mark.slow
def test_probabilities_are_not_too_high_from_the_first_screen_on(data):
    excess = {count: [] for count in (12, 24, 36, 48)}
    for seed in range(10):
        random = np.random.default_rng(seed)
        classes = random.permutation(data[1].max() + 1)[:12]
        pile = random.permutation(np.flatnonzero(np.isin(data[1], classes)))[:250]
        x, y, rows = data[0][pile], data[1][pile], []
        for own in excess.values():
            rows += suggest(x, {row: y[row] for row in rows}, 12)
            if len(set(y[rows])) > 1:
                found = FewShotClassifier().fit(x[rows], y[rows], x).pool_predictions()
                excesses = found.probability[len(rows) :] - (found.labels[len(rows) :] == y)
                own.append(np.delete(excesses, rows).mean())
    assert max(map(np.mean, excess.values())) <= 0.05


def ridge_scores(examples, codes, items, penalty):
    fitted = linear_model.Ridge(penalty, fit_intercept=False).fit(examples, np.eye(3)[codes])
    return fitted.predict(items) / np.linalg.norm(fitted.coef_, axis=1)


@pytest.mark.parametrize("width", [5, 40])
def test_held_out_regression_agrees_with_refitting(width):
    x, y = np.random.default_rng(0).normal(size=(12, width)) / width**0.5, np.arange(12) % 3
    expected = [
        ridge_scores(np.delete(x, n, 0), np.delete(y, n), x[[n]], 0.4)[0] for n in range(12)
    ]
    found = Ridge(torch.tensor(x).float(), torch.eye(3)[y], 0.4).held_out()
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_spreading_agrees_with_a_plain_version():
    """Here each item's prototypes are made afresh without it, and the graph is a full matrix."""
    x, truth = clusters([12] * 3, noise=3)
    space, rows = pool.Space(x), firsts(truth, 2, 3)
    anchors, weights = space.anchors, SPREADING
    plain, smooth = anchors.plain.numpy(), anchors.smooth.numpy()
    graph, given = np.zeros((36, 36)), np.zeros((36, 3))
    np.put_along_axis(graph, anchors.neighbours.numpy(), anchors.affinities.numpy(), 1)
    given[rows, truth[rows]] = 1
    scores = ridge_scores(plain[rows], truth[rows], plain, weights["penalty"])

    def logits(item, memberships):
        others = memberships * (np.arange(36) != item)[:, None]
        say = given + weights["unlabelled"] * others
        means = say.T @ smooth / say.sum(0)[:, None]
        fit = (1 - np.square(means - smooth[item]).sum(1)) / 2
        votes = (graph + graph.T)[item] @ (given + memberships)
        concentration = 1 - stats.entropy(memberships.sum(0) + 0.1) / np.log(3)
        return (
            (weights["prototype"] * fit + weights["regression"] * scores[item]) / space.spread
            + weights["uncertainty"] / say.sum(0)
            + weights["votes"] * np.log(votes + weights["vote_floor"])
            + (weights["prior"] + weights["concentration"] * concentration)
            * np.log1p(others.sum(0))
        )

    memberships = np.zeros((36, 3))
    for _ in range(4):
        expected = np.array([logits(item, memberships) for item in range(36)])
        memberships = special.softmax(expected, 1) * (1 - given.sum(1, keepdims=True))
    found = Spreading(space, anchors.take(rows), torch.tensor(truth[rows]), Options(steps=3))
    np.testing.assert_allclose(found.logits(anchors), expected, atol=1e-3)
