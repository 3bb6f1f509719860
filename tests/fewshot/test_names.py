"""Class names as a prior: the estimator's laws with few labels or none, and `--classes`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from scipy import special
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import normalize

from fewshot import FewShotClassifier, load_features, load_model
from fewshot.backbones import embedding
from fewshot.backbones.text import load_text_encoder
from fewshot.data.class_names import read_class_names
from fewshot.labelling.name_signs import signs_of_guesses, signs_of_labels, signs_of_names
from fewshot.labelling.name_weights import SIGNS
from fewshot.labelling.naming import Names
from fewshot.labelling.novelty import novelty_bar
from fewshot.labelling.pool import Pool
from fewshot.labelling.ridge import PoolRidge
from fewshot.labelling.verdicts import Verdict
from gaussianize import InputError
from tests.fewshot.photos import class_folders
from tests.fewshot.synthetic import firsts
from tests.fewshot.test_labelling_laws import assert_same
from tests.fewshot.text_models import TOPICS, messages, sentence_model, two_towers

pytestmark = pytest.mark.filterwarnings("ignore:Too few examples")


def named_clusters(counts, seed=0, noise=1.3):
    """Items, their classes, and names that each point only roughly at their class."""
    random = np.random.default_rng(seed)
    centres = normalize(random.normal(size=(len(counts), 96)))
    truth = np.repeat(np.arange(len(counts)), counts)
    x = normalize(centres[truth] + noise * normalize(random.normal(size=(len(truth), 96))))
    names = 30 * normalize(centres + 1.5 * normalize(random.normal(size=centres.shape)))
    return np.float32(x), truth, np.float32(names)


def fitted(x, names, labelled=(), together=True):
    names = names if isinstance(names, dict) else dict(enumerate(names))
    return FewShotClassifier(together=together).fit_pool(Pool(x), dict(labelled), names=names)


def accuracy(x, truth, names, rows=()):
    labels = fitted(x, names, {row: truth[row] for row in rows}).pool_predictions().labels
    return np.delete(labels == truth, [*rows]).mean()


@pytest.fixture(scope="module")
def intents(shared_data):
    """Real requests, the vectors of their names and of blank ones. None had a part in fitting."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"needs {name} in the hub's cache")
    data = load_features(shared_data / "features/clinc-minilm-novel.npz")
    encoder, blank = load_text_encoder(name), [f"type {letter}" for letter in "ABCDEFGHIJKL"]
    return data.features, data.codes, *map(encoder.name_vectors, (data.classes, blank))


def piles_of(intents, count, present=12):
    x, codes, names, _ = intents
    for seed in range(count):
        listed = np.random.default_rng(seed).permutation(len(names))[:12]
        truth = pd.Index(listed[:present]).get_indexer(codes)
        yield x[truth >= 0], truth[truth >= 0], names[listed]


@pytest.mark.parametrize("present", [12, 3, 1])
def test_names_alone_do_as_well_as_the_nearest_name_and_are_not_too_sure(intents, present):
    results = []
    for x, truth, names in piles_of(intents, 60 // present, present):
        found = fitted(x, names).pool_predictions()
        nearest = (x @ names.T).argmax(1)
        results.append(np.mean([found.labels == truth, nearest == truth, found.probability], 1))
    ours, nearest, stated = np.mean(results, 0)
    assert ours >= nearest + (0.01 if present == 12 else -0.005)
    assert stated <= ours + 0.05


@pytest.mark.parametrize(("size", "labelled"), [(40, 0), (100, 0), (100, 5)])
def test_a_pile_of_few_items_a_class_does_as_well_as_the_nearest_name(intents, size, labelled):
    x, codes, names, _ = intents
    gains = []
    for seed in range(8):
        rows = np.random.default_rng(seed).permutation(len(x))[:size]
        nearest = ((x[rows] @ names.T).argmax(1) == codes[rows])[labelled:].mean()
        gains.append(accuracy(x[rows], codes[rows], names, range(labelled)) - nearest)
    assert np.mean(gains) >= -0.005


def test_a_pile_of_one_kind_whose_name_is_weak_does_as_well_as_the_nearest_name(intents):
    x, codes, names, _ = intents
    losses = []
    for code in range(len(names)):
        # With its own name weakened, a pile's nearest names are split.
        own, weakened = x[codes == code], names * np.where(np.arange(50) == code, 0.7, 1)[:, None]
        nearest = (own @ weakened.T).argmax(1)
        sizes = np.bincount(nearest)
        if 0.3 < sizes.max() / len(own) <= 0.5:
            found = fitted(own, np.float32(weakened)).pool_predictions().labels
            losses.append(np.mean(nearest == code) - np.mean(found == code))
    assert np.mean(losses) < 0.005


def diffuse_piles(count):
    """Four classes that overlap much, and are far from their names, as topics and moods are."""
    truth = np.arange(400) % 4
    for seed in range(count):
        noise = np.random.default_rng(seed).normal(size=(400, 200))
        yield np.float32(normalize(noise + 1.3 * np.eye(200)[truth])), truth, 18 * np.eye(4, 200)


@pytest.mark.parametrize(
    "sign", [1, pytest.param(-1, marks=pytest.mark.xfail(strict=True, reason="15 points too low"))]
)
def test_broad_names_give_probabilities_that_are_neither_too_high_nor_too_low(sign):
    for x, truth, names in diffuse_piles(3):
        found = fitted(x, names).pool_predictions()
        assert sign * (found.probability.mean() - (found.labels == truth).mean()) < 0.12


def test_a_label_a_class_does_not_undo_broad_names():
    piles = [*diffuse_piles(4)]
    before, after = (np.mean([accuracy(*own, rows) for own in piles]) for rows in ([], range(4)))
    assert after >= before - 0.04


@pytest.mark.parametrize("count", [2, 6, 12, 48])
def test_names_do_labels_no_harm_even_if_they_tell_nothing(intents, count):
    results = []
    for x, truth, names in piles_of(intents, 5):
        rows = np.random.default_rng(count).permutation(len(x))[:count]
        results.append([accuracy(x, truth, own, rows) for own in ([], names, intents[3])])
    alone, *with_names = np.mean(results, 0)
    assert min(with_names) >= alone - 0.005


def test_rare_classes_are_not_lost_beside_one_that_fills_the_pile(intents):
    results = []
    for x, truth, names in piles_of(intents, 12, 5):
        rows = np.r_[np.flatnonzero(truth == 0), [np.argmax(truth == own) for own in range(1, 5)]]
        found = fitted(x[rows], names[:5]).pool_predictions().labels
        results.append([found == truth[rows], (x[rows] @ names[:5].T).argmax(1) == truth[rows]])
    ours, nearest = np.mean(results, 0)
    assert ours.mean() >= nearest.mean() - 0.01
    assert ours[-4:].mean() >= nearest[-4:].mean() - 0.15


def test_names_that_do_worse_than_guessing_the_commonest_label_do_no_harm(intents):
    x, codes, names, _ = intents
    rows = np.random.default_rng(0).permutation(np.flatnonzero(codes < 12))
    # The common class is of eleven kinds, and its name describes two of them.
    x, truth, names = x[rows], np.int64(codes[rows] == 0), [names[1:3].mean(0), names[0]]
    assert 0.5 < ((x @ np.transpose(names)).argmax(1) == truth).mean() < 1 - truth.mean()
    assert accuracy(x, truth, names, range(80)) >= accuracy(x, truth, [], range(80)) - 0.005


def broad_piles(intents, count):
    """One class of eight intents, whose name describes only two, beside three small classes."""
    x, codes, names, _ = intents
    for seed in range(count):
        listed = (random := np.random.default_rng(seed)).permutation(len(names))[:11]
        truth = pd.Index(listed).get_indexer(codes)
        rows = random.permutation(np.flatnonzero(truth >= 0))
        vectors = np.r_[[names[listed[:2]].mean(0)], names[listed[8:]]]
        yield x[rows], (truth[rows] - 7).clip(0), vectors


@pytest.mark.parametrize("count", [10, 40])
def test_names_do_labels_no_harm_where_a_broad_class_fills_the_pile(intents, count):
    results = []
    # With ten labels, the gain varies by 7 points from pile to pile.
    for x, truth, names in broad_piles(intents, 400 // count):
        pool, labelled = Pool(x), dict(enumerate(truth[:count]))
        for own in ({}, dict(enumerate(names))):
            found = FewShotClassifier().fit_pool(pool, labelled, names=own).pool_predictions()
            results.append((found.labels == truth)[count:].mean())
    alone, with_names = np.reshape(results, (-1, 2)).mean(0)
    assert with_names >= alone - 0.005


def test_labels_of_one_chosen_class_do_not_starve_the_others(intents):
    results = []
    for x, truth, names in piles_of(intents, 8, 3):
        rows = np.flatnonzero(truth == 0)[:20]
        for own in ([], rows):
            found = fitted(x, names[:3], dict.fromkeys(own, 0)).pool_predictions().labels
            results.append(np.delete(found == truth, rows).mean())
    before, after = np.reshape(results, (-1, 2)).mean(0)
    assert after >= before - 0.01


def test_poor_names_do_not_reject_what_belongs(intents):
    for x, _, names in broad_piles(intents, 3):
        for own in (names, intents[3][:4]):
            assert fitted(x, own).rejects(x).float().mean() < 0.1


def test_names_of_which_some_are_poor_do_not_reject_what_belongs(intents):
    x, _, names, _ = intents
    names = np.float32(names * np.linspace(0.15, 1, len(names))[:, None])
    assert 5 < np.median((x @ names.T).max(1)) < 6.2
    assert fitted(x, names).rejects(x).float().mean() < 0.08


@pytest.mark.parametrize("shots", [1, 4])
def test_names_that_belong_to_other_classes_do_labels_no_harm(intents, shots):
    results = []
    for x, truth, names in piles_of(intents, 4):
        rows = firsts(truth, shots, 12)
        results.append([accuracy(x, truth, own, rows) for own in ([], np.roll(names, 1, 0))])
    alone, with_names = np.mean(results, 0)
    assert with_names >= alone - 0.005


def test_correcting_wrong_guesses_does_the_others_no_harm(intents):
    results = []
    for x, truth, names in piles_of(intents, 12):
        is_right = fitted(x, names).pool_predictions().labels == truth
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~is_right))[:3]
        results.append([np.delete(is_right, rows).mean(), accuracy(x, truth, names, rows)])
    before, after = np.mean(results, 0)
    assert after >= before - 0.005


@pytest.mark.xfail(strict=True, reason="with no cluster to show them, they pass for absent")
def test_small_broad_classes_are_not_swallowed_by_a_large_one():
    recalls = []
    for x, truth, names in diffuse_piles(8):
        rows = (truth == 0) | (np.arange(400) < 20)
        found = fitted(x[rows], names).pool_predictions().labels, (x[rows] @ names.T).argmax(1)
        recalls.append(np.mean([own == truth[rows] for own in found], 1, where=truth[rows] > 0))
    ours, nearest = np.mean(recalls, 0)
    assert ours >= nearest - 0.15


def test_the_network_reads_every_sign_and_no_other():
    x, truth, vectors = named_clusters([10] * 3)
    names = Names(torch.tensor(vectors), Pool(x))
    chances = names.chances(x)
    signs = signs_of_names(names) | signs_of_labels(names, chances, chances, torch.tensor(truth))
    signs |= signs_of_guesses(chances, Verdict(chances, chances[:, 0], chances[:, 1]))
    assert sorted(signs) == sorted(SIGNS)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.4])
def test_the_bar_keeps_what_belongs_however_many_strangers_there_are(share):
    random = np.random.default_rng(0)
    is_strange = random.random(4000) < share
    # The true log odds of two normals that lie 3 apart.
    novelty = special.expit(3 * random.normal(3 * is_strange) - 4.5 + special.logit(share))
    is_refused = novelty > novelty_bar(novelty)
    assert is_refused[~is_strange].mean() < 0.075
    assert is_refused[is_strange].mean() > 0.7


def test_many_labels_of_two_broad_classes_give_honest_probabilities(intents):
    errors = []
    for x, truth, _ in piles_of(intents, 6):
        rows = np.random.default_rng(0).permutation(len(x))[:80]
        found = fitted(x, [], {row: truth[row] % 2 for row in rows}).pool_predictions()
        errors.append(np.delete(found.probability - (found.labels == truth % 2), rows).mean())
    assert -0.06 < np.mean(errors) < 0.03


def test_names_that_tell_nothing_give_no_sure_guess(intents):
    for x, truth, _ in piles_of(intents, 3):
        found = fitted(x, intents[3]).pool_predictions()
        assert found.probability.mean() <= (found.labels == truth).mean() + 0.15


def test_names_alone_reject_real_strangers(intents, shared_data):
    strangers = np.load(shared_data / "features/clinc-minilm-strangers.npz")["features"]
    shares = [
        [
            fitted(x, names, (), False).label(own, reject=True)["label"].isna().mean()
            for own in (x, strangers)
        ]
        for x, _, names in piles_of(intents, 5)
    ]
    of_known, of_strangers = np.mean(shares, 0)
    assert of_known < 0.07
    assert of_strangers > 0.85


def test_names_alone_reject_requests_of_intents_that_are_not_listed(intents):
    x, codes, names, _ = intents
    rows = np.flatnonzero((codes < 8) | (np.arange(len(x)) % 40 == 0))
    is_rejected = fitted(x[rows], names[:8]).rejects(x[rows]).numpy()
    assert is_rejected[codes[rows] < 8].mean() < 0.1 < 0.6 < is_rejected[codes[rows] >= 8].mean()


@pytest.mark.parametrize("size", [15, 40])
def test_the_pools_regression_judges_an_anchor_as_a_fit_to_the_others_would(size):
    space = Pool(named_clusters([size] * 3)[0]).space
    plain = space.anchors.plain.numpy()
    targets = np.float32(np.random.default_rng(0).dirichlet([1] * 3, len(plain)))
    scores = PoolRidge(space, torch.tensor(targets))(space.anchors).numpy()
    peer = Ridge(0.003 * len(plain), fit_intercept=False)
    expected = cross_val_predict(peer, plain, targets, cv=LeaveOneOut())
    np.testing.assert_allclose(normalize(scores, axis=0), normalize(expected, axis=0), atol=1e-4)


def test_the_pile_improves_on_the_nearest_name():
    x, truth, names = named_clusters([30] * 8)
    assert accuracy(x, truth, names) > ((x @ names.T).argmax(1) == truth).mean()


def test_labels_overrule_names_that_are_wrong():
    x, truth, names = named_clusters([30] * 6)
    rows = firsts(truth, 2, 6)
    assert accuracy(x, truth, np.roll(names, 1, 0), rows) == accuracy(x, truth, [], rows)
    assert accuracy(x, truth, names[[1, 0, 2, 3, 4, 5]], firsts(truth, 4, 6)) > 0.97


def test_ample_labels_need_no_names():
    x, truth, names = named_clusters([60] * 3)
    labelled = {row: truth[row] for row in firsts(truth, 40, 3)}
    assert_same(fitted(x, names, labelled).label(x), fitted(x, [], labelled).label(x))


def test_a_class_needs_a_name_or_an_example_and_not_both():
    x, truth, names = named_clusters([30] * 5)
    labelled = {row: [0, 1, 2, 3, None][truth[row]] for row in [0, 1, 90, 91, 120, 121]}
    found = fitted(x, dict(enumerate(names[:3])), labelled).pool_predictions().labels
    for code, label in enumerate([0, 1, 2, 3, None]):
        assert np.mean(found[truth == code] == label) > 0.8


@pytest.mark.parametrize("rows", [[], [0, 1, 31]])
def test_order_spelling_and_unit_change_nothing(rows):
    x, truth, names = named_clusters([30, 20, 10, 0], noise=2)
    expected = fitted(x, names, {row: truth[row] for row in rows}).label(x, reject=True)
    order = np.random.default_rng(0).permutation(len(x))
    labelled = {int(np.argsort(order)[row]): 9 - truth[row] for row in rows}
    renamed = {9 - code: names[code] for code in (2, 0, 3, 1)}
    found = fitted(8 * x[order], renamed, labelled).label(8 * x[order], reject=True)
    found["label"] = pd.Series([own and 9 - own for own in found["label"]], dtype=object)
    assert_same(found, expected.iloc[order], ["label", "probability"])


def test_with_no_labels_an_item_is_judged_and_rejected_alone_as_in_any_batch():
    x, truth, names = named_clusters([40] * 4 + [10] * 2)
    model = fitted(x[truth < 4][::2], names[:4], together=False)
    table = model.label(x[1::2], reject=True)
    assert_same(pd.concat([model.label([item], reject=True) for item in x[1::2]]), table)
    assert table["label"][:80].isna().mean() <= 0.05 < 0.5 < table["label"][80:].isna().mean()
    np.testing.assert_allclose(model.predict_proba(x).sum(1), 1)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_tiny_pile_gets_the_nearest_names(size):
    x, truth, names = named_clusters([1] * 5, noise=0.3)
    assert [*fitted(x[:size], names).pool_predictions().labels] == [*truth[:size]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (None, "robin, blue_tit: small and blue,Robin,None of these"),
        (None, "robin; blue_tit: small and blue;"),
        ("a.txt", "\ufeff# Birds\r\nrobin\r\n\r\nblue_tit: small and blue\r\n"),
        ("a.txt", "robin\nblue_tit\tsmall and blue"),
        ("a.csv", "name;description\nrobin;\nblue_tit;small and blue\n"),
    ],
)
def test_classes_are_read_as_people_type_them(tmp_path, name, content):
    if name:
        (tmp_path / name).write_text(content, newline="")
    typed = str(tmp_path / name) if name else content
    assert read_class_names(typed) == {"robin": "", "blue_tit": "small and blue"}


@pytest.mark.parametrize(("typed", "cause"), [("birds.txt", "no such file"), (" , ", "no class")])
def test_what_names_no_class_is_refused(typed, cause):
    with pytest.raises(InputError, match=cause):
        read_class_names(typed)


@pytest.fixture
def tickets(fewshot, monkeypatch):
    sentence_model("english")
    monkeypatch.setattr(embedding, "TEXT_BACKBONE", "english")
    messages(45)[["message"]].assign(id=range(45)).to_csv("tickets.csv", index=False)
    Path("classes.txt").write_text("\n".join(f"{name}: {own}" for name, own in TOPICS.items()))
    return "tickets.csv", "--text", "message", "--classes", "classes.txt"


@pytest.mark.parametrize("labelled", [0, 1, 5])
def test_every_door_gives_one_table_from_names(fewshot, tickets, labelled):
    truth = messages(45)
    truth[:labelled].to_csv("labels.csv", index=False)
    labels = ["--labels", "labels.csv"] if labelled else []
    by_class = fewshot("fit", *tickets, *labels, "-o", "m", "--format", "json").records
    assert [own["examples"] + own["guessed"] for own in by_class] == [15] * 3
    expected = load_model("m").label(truth["message"][labelled:])
    assert [*expected["label"]] == [*truth["label"][labelled:]]
    asked = fewshot("suggest", *tickets, *labels, "-n", 99, "--format", "json").records
    suggested = pd.DataFrame(asked).sort_values("item").drop(columns="label")
    predicted = pd.DataFrame(fewshot("predict", "m", "tickets.csv", "--format", "json").records)
    for found in (suggested.rename(columns={"guess": "label"}), predicted[labelled:]):
        assert_same(found.astype({"label": object}), expected, ["label", "probability"])


def test_a_tables_own_labels_count_only_if_they_are_of_the_classes(fewshot, tickets):
    table = messages(45)
    table.assign(label=["north", "south", "east"] * 15).to_csv("tickets.csv", index=False)
    assert "0 examples in 3 classes" in fewshot("fit", *tickets, "-o", "m").err
    table.assign(label=["Lost card", "spam"] + [""] * 43).to_csv("tickets.csv", index=False)
    assert "are classes too: 'spam'" in fewshot("fit", *tickets, "-o", "m").err
    assert [*load_model("m").classes_] == ["Lost card", "refund", "spam", "weather"]
    table.assign(label=["refund", "refund; weather"] + [""] * 43).to_csv("tickets.csv", index=False)
    assert fewshot("fit", *tickets, "-o", "m").refused("one label")
    assert fewshot("fit", *tickets, "-o", "classes.txt").refused("overwrite")


def test_a_feature_file_takes_names_if_its_backbone_is_known(fewshot, tickets):
    fewshot("extract", *tickets[:3], "--backbone", "english", "-o", "f.safetensors")
    np.savez("f.npz", features=load_features("f.safetensors").features)
    fit = "--classes", "classes.txt", "-o", "m"
    assert fewshot("fit", "f.npz", *fit).refused("--backbone")
    for source in (["f.safetensors"], ["f.npz", "--backbone", "english"]):
        assert (result := fewshot("fit", *source, *fit)).status == 0, result.err
        assert load_model("m").predict("rain forecast") == "weather"


def test_photos_take_names_through_a_model_with_two_towers(fewshot, monkeypatch, checkpoint):
    two_towers("clip")
    monkeypatch.setattr(embedding, "NAMES_BACKBONE", "clip")
    class_folders(Path("photos"), range(2), 6)
    fit = "fit", "photos", "-o", "m", "--classes"
    assert "0 examples in 2 classes" in fewshot(*fit, "rain,sun").err
    assert {
        own["label"] for own in fewshot("predict", "m", "photos", "--format", "json").records
    } <= {"rain", "sun"}
    assert "12 examples in 3 classes" in fewshot(*fit, "kind_0,kind_1,rain").err
    assert fewshot(*fit, "rain,sun", "--backbone", checkpoint).refused("reads no text")
    assert fewshot(*fit, "rain").refused("1 class")


@pytest.mark.parametrize("labelled", [0, 5])
def test_python_does_with_names_what_the_command_does(fewshot, tickets, labelled):
    table = messages(45)
    table[:labelled].to_csv("labels.csv", index=False)
    fewshot("fit", *tickets, *(["--labels", "labels.csv"] if labelled else []), "-o", "m")
    texts, labels = table["message"], table["label"][:labelled]
    expected = load_model("m").label(texts)
    x = load_text_encoder("english").embed([*texts])
    for items, classes, backbone in [(texts, TOPICS, None), (x, "classes.txt", "english")]:
        model = FewShotClassifier(together=False, backbone=backbone)
        model.fit(items[:labelled], labels, items[labelled:], classes)
        assert [*model.transduction_] == [*table["label"][labelled:]]
        assert_same(model.label(texts), expected, ["label", "probability"])


def test_python_takes_photos_and_feature_files_with_names(fewshot):
    two_towers("clip")
    class_folders(Path("photos"), range(2), 6)
    fewshot("extract", "photos", "--backbone", "clip", "-o", "f.safetensors")
    paths, classes = sorted(Path("photos").glob("*/*")), ["rain", "sun"]
    models = (
        FewShotClassifier(backbone="clip").fit(unlabelled=[*map(str, paths)], classes=classes),
        FewShotClassifier().fit(unlabelled=load_features("f.safetensors"), classes=classes),
    )
    np.testing.assert_allclose(*(model.predict_proba(paths) for model in models), atol=1e-3)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"unlabelled": np.eye(3)}, "what made its features"),
        ({"unlabelled": "photos"}, "Give a list"),
        ({"unlabelled": ["rain", None]}, "holds no text"),
        ({}, "no items"),
        ({"X": ["rain"]}, "0 labels"),
        ({"X": ["rain"], "y": [1]}, "no name"),
        ({"unlabelled": ["rain"], "classes": ["sun", "Sun"]}, "1 class"),
    ],
)
def test_python_refuses_what_names_cannot_be_compared_with(given, cause):
    with pytest.raises(InputError, match=cause):
        FewShotClassifier().fit(**{"classes": ["rain", "sun"]} | given)
