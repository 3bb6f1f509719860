"""`fewshot audit`, and what `fit` and `predict` say of copies and of labelled items."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, confusion_matrix

from benchmarks.audit import cleanlab_doubts
from fewshot import load_features, load_model
from fewshot.data.data_sets import read_data_set
from fewshot.labelling.wrong_labels import doubts_of
from tests.fewshot.photos import scene
from tests.fewshot.synthetic import clusters
from tests.fewshot.text_models import messages, sentence_model

KINDS = ["=1+1", "<img src=x onerror=alert(1)>", "007"]
STRAY, FIRST = "data/train/007/stray.png", "data/train/007/0.png"
SMALL, CROP = "data/train/007/small.jpg", "data/test/007/crop.jpg"


def found(result):
    return {(each["item"], each["issue"], each["other"]) for each in result.records}


@pytest.fixture
def photos(fewshot, checkpoint):
    """A stray, a copy and a leak, beside a file that cannot be read. Returns the backbone."""
    for split, numbers in (("train", range(6)), ("test", range(6, 8))):
        for kind, name in enumerate(KINDS):
            (folder := Path("data", split, name)).mkdir(parents=True)
            for number in numbers:
                scene(number, kind).save(folder / f"{number}.png")
    scene(50, 0).save(STRAY)
    scene(0, 2).resize((60, 60)).save(SMALL)
    scene(0, 2).crop((5, 2, 92, 90)).save(CROP)
    Path("data/train/007/00.png").write_text("damaged")
    return "--backbone", checkpoint


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    sentence_model(folder := tmp_path_factory.mktemp("encoder"))
    return "--text", "message", "--backbone", folder


@pytest.fixture
def tickets(fewshot):
    """Row 2 is mislabelled, and row 32 is row 3 again, in the other split."""
    table = messages(30).assign(split=["train"] * 24 + ["test"] * 6)
    table["message"] += [f" {number}" for number in range(30)]
    table.loc[0, "label"] = "weather"
    table.loc[30] = [f"{table['message'][1].upper()}!", table["label"][1], "test"]
    table.to_csv("tickets.csv", index=False)
    return table


def test_photos_and_their_page(fewshot, photos, page, tmp_path):
    result = fewshot("audit", "data", *photos, "--format", "json", "-o", "audit.html")
    assert found(result) == {
        (STRAY, "label", "=1+1"),
        (SMALL, "copy", FIRST),
        (CROP, "leak", FIRST),
    }
    assert "Leaks: 1 (14.3% of test)" in result.err
    page.goto((tmp_path / "audit.html").as_uri())
    names = page.locator("#leak figure .aside").all_inner_texts()
    assert names == [f"{FIRST} (96 x 96)", f"{CROP} (87 x 88)"]
    assert page.locator("img").evaluate_all("all => all.every(i => i.src.startsWith('data:'))")
    assert page.locator("img").count() == 5


def test_names_stay_text_and_a_copy_in_two_classes_is_pointed_out(fewshot, photos, page, tmp_path):
    scene(3, 0).save(twin := f"data/train/{KINDS[1]}/twin.jpg")
    assert "The labels differ in 1 pair" in fewshot("audit", "data", *photos, "-o", "a.csv").out
    table = pd.read_csv("a.csv", dtype=str)
    assert [*table.query("issue == 'label'").set_index("item")["other"][[twin]]] == ["'=1+1"]
    assert "data/train/=1+1/3.png" not in [*table.query("issue == 'label'")["item"]]
    fewshot("audit", "data", *photos, "-o", "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    assert {*page.locator(".disputed strong").all_inner_texts()} == {*KINDS[:2]}


def test_a_list_with_splits_and_a_test_folder_with_no_classes(fewshot, photos):
    paths = [*map(str, sorted(Path("data/train").glob("*/[0-5].png")))]
    rows = [(path, Path(path).parent.name, "train") for path in paths] + [(FIRST, "007", "test")]
    pd.DataFrame(rows, columns=["file", "label", "split"]).to_csv("list.csv", index=False)
    (leak,) = fewshot("audit", "list.csv", *photos, "--format", "json").records
    assert (leak["issue"], leak["split"], leak["item"]) == ("leak", "test", leak["other"])
    assert "18 examples" in fewshot("fit", "list.csv", "--split", "train", *photos, "-o", "m").err
    shutil.rmtree(Path(shutil.move(CROP, "crop.jpg")).parent / "data/test")
    Path("data/test").mkdir()
    shutil.move("crop.jpg", "data/test")
    result = fewshot("audit", "data", *photos, "--format", "json")
    assert ("data/test/crop.jpg", "leak", FIRST) in found(result)
    assert "in 3 classes" in result.err


def test_text_in_one_table_or_in_one_for_each_split(fewshot, tickets, encoder):
    result = fewshot("audit", "tickets.csv", *encoder, "--format", "json", "--threshold", 0.5)
    assert found(result) == {(2, "label", "lost_card"), (32, "leak", 3)}
    Path("data").mkdir()
    for split, own in tickets.groupby("split"):
        own.drop(columns="split").to_csv(f"data/{split}.csv", index=False)
    leak = "data/test.csv, row 8", "leak", "data/train.csv, row 3"
    for sources in (["data"], ["data/test.csv", "data/train.csv"]):
        assert leak in found(fewshot("audit", *sources, *encoder, "--format", "json"))


def test_features_in_one_file_or_in_two(fewshot):
    x, truth = clusters([12] * 3)
    x, labels = np.r_[x, x[[4, 30]]], np.r_[1, truth[1:], 0, 2]
    is_test = np.arange(38) >= 28
    np.savez("all.npz", features=x, labels=labels, split=np.where(is_test, "test", "train"))
    result = fewshot("audit", "all.npz", "--format", "json")
    assert found(result) == {(0, "label", "0"), (36, "leak", 4), (37, "copy", 30)}
    np.savez("a.npz", features=x[~is_test], labels=labels[~is_test])
    np.savez("b.npz", features=x[is_test].astype("f2"))
    result = fewshot("audit", "a.npz", "b.npz", "--format", "json")
    assert ("b.npz, row 8", "leak", "a.npz, row 4") in found(result)
    assert "28 examples" in fewshot("fit", "all.npz", "--split", "train", "-o", "m").err


def test_mistakes_and_nothing_to_find(fewshot):
    x, truth = clusters([5] * 2)
    np.savez("clean.npz", features=x, labels=truth)
    np.savez("narrow.npz", features=x[:, :3], labels=truth)
    np.savez("lone.npz", features=x[:1], labels=truth[:1])
    assert fewshot("audit", "clean.npz", "--format", "json").records == []
    assert len(fewshot("audit", "clean.npz", "--threshold", 0, "--format", "json").records) == 10
    assert "No label was checked" in fewshot("audit", "lone.npz", "-o", "lone.html").out
    assert fewshot("audit", "clean.npz", "narrow.npz").refused("3 dimensions")
    assert fewshot("audit", "clean.npz", "-o", "clean.npz").refused(".html or .csv")
    assert fewshot("audit", "clean.npz", "--threshold", 50).refused("0 to 1")
    Path("mine.csv").write_text("my work")
    assert fewshot("audit", "clean.npz", "-o", "mine.csv").refused("your own work")


def doubts(x, labels):
    table = doubts_of(x, dict(enumerate(labels)), np.arange(len(x)))
    return table["probability"].sort_index().to_numpy()


def test_neither_the_order_of_rows_nor_the_names_of_classes_change_a_doubt():
    x, truth = clusters([10] * 3, noise=4)
    order = np.random.default_rng(0).permutation(30)
    renamed = doubts(x[order], np.array(["z", "b", "m"])[truth[order]])
    np.testing.assert_allclose(renamed, doubts(x, truth.astype(str))[order], atol=1e-4)


def test_wrong_labels_are_ranked_as_well_as_by_logistic_regression(shared_data):
    data = load_features(shared_data / "features" / "mini-small-novel.npz")
    rows = np.concatenate([np.flatnonzero(data.codes == code)[:30] for code in range(8)])
    random, x, truth = np.random.default_rng(0), data.features[rows], data.codes[rows]
    is_wrong = random.random(len(rows)) < 0.2
    labels = (truth + is_wrong * random.integers(1, 8, len(rows))) % 8
    ours, theirs = doubts(x, labels.astype(str)), cleanlab_doubts(x, labels, 1)[0]
    assert average_precision_score(is_wrong, ours) >= average_precision_score(is_wrong, theirs)
    assert ours.sum() == pytest.approx(is_wrong.sum(), rel=0.4)


def test_fit_names_its_copies_and_predict_those_of_its_examples(fewshot, photos):
    out = " ".join(fewshot("fit", "data", "--split", "train", *photos, "-o", "m").out.split())
    assert f"Copies of another example: 1 ({SMALL} of {FIRST})" in out
    assert "(18 of 19)" in out
    shutil.copy("data/train/=1+1/1.png", same := "data/test/=1+1/same.png")

    def copies(result):
        return {each["item"]: each["copy_of"] for each in result.records if each["copy_of"]}

    result = fewshot("predict", "m", "data", "--split", "test", "--format", "json")
    assert copies(result) == {CROP: FIRST, same: "data/train/=1+1/1.png"}
    assert "Accuracy without the copies: 100.0% (6 of 6" in result.err
    shutil.rmtree("data/train")
    result = fewshot("predict", "m", "data/test", "--format", "json")
    assert copies(result)[same] == "an example of =1+1"
    assert "Only the features of 20 examples" in result.err


def test_a_model_and_its_export_name_no_folder_of_their_examples(fewshot, photos, monkeypatch):
    source = Path("data").rename("secret client").absolute()
    assert fewshot("fit", source, "--split", "train", *photos, "-o", "m").status == 0
    assert fewshot("export", "m", "-o", "m.onnx").status == 0
    for file in "m", "m.onnx":
        assert b"secret client" not in Path(file).read_bytes()
    Path("elsewhere").mkdir()
    Path("m").rename("elsewhere/m")
    monkeypatch.chdir("elsewhere")
    assert "Only the features" not in fewshot("predict", "m", source / "test").out
    monkeypatch.setenv("FEWSHOT_CACHE", "a colleague's")
    assert "Only the features of 20 examples" in fewshot("predict", "m", source / "test").out


def test_a_split_of_a_table_is_fitted_and_another_is_scored(fewshot, tickets, encoder):
    assert (
        "24 examples" in fewshot("fit", "tickets.csv", "--split", "train", *encoder, "-o", "m").err
    )
    assert tickets["message"][1].encode() not in Path("m").read_bytes()
    out = " ".join(fewshot("predict", "m", "tickets.csv", "--split", "test").out.split())
    assert "of 7;" in out
    assert "(row 32 of tickets.csv, row 3)" in out
    tickets[["message"]].to_csv("new.csv", index=False)
    fewshot("predict", "m", "new.csv", "-o", "guesses.csv")
    assert "Accuracy" not in fewshot("predict", "m", "guesses.csv").out
    assert fewshot("predict", "m", "guesses.csv", "--labels", "label").refused("No label")
    corrected = pd.read_csv("guesses.csv")
    corrected.loc[0, "label"] = None
    corrected.to_csv("guesses.csv", index=False)
    assert "Accuracy" not in fewshot("predict", "m", "guesses.csv").out
    assert "Accuracy" in fewshot("predict", "m", "guesses.csv", "--labels", "label").out
    assert fewshot("predict", "m", "tickets.csv", "--split", "tset").refused("test, train")


def test_predict_scores_itself_and_gives_every_probability(fewshot):
    x, truth = clusters([20] * 4, noise=5)
    labels, is_known = np.array(["a", "b", "c", "d"])[truth], (np.arange(80) % 20 < 4) & (truth < 3)
    np.savez("few.npz", features=x[is_known], labels=labels[is_known])
    np.savez("new.npz", features=x[~is_known], labels=labels[~is_known])
    fewshot("fit", "few.npz", "-o", "m")
    result = fewshot("predict", "m", "new.npz", "--probabilities", "--format", "json")
    table, model = pd.DataFrame(result.records), load_model("m", together=True)
    probabilities = table[["probability_a", "probability_b", "probability_c"]]
    np.testing.assert_allclose(probabilities, model.predict_proba(x[~is_known]))
    expected = confusion_matrix(labels[~is_known], table["label"])[:, :3]
    lines = result.err[result.err.index("true \\ predicted") :].splitlines()
    assert [[*map(int, line.split()[1:])] for line in lines[2:6]] == expected.tolist()
    assert np.trace(expected) < 48
    assert f"({np.trace(expected)} of 48;" in result.err
    assert "20 items of classes that the model lacks" in " ".join(result.err.split())


def test_no_page_says_where_the_items_lie(fewshot, photos, tmp_path):
    first, second = (Path("data", name).rename(tmp_path / name[::-1]) for name in ("train", "test"))
    fewshot("audit", first, second, *photos, "-o", "audit.html")
    fewshot("fit", first, *photos, "-o", "m.model")
    fewshot("predict", "m.model", second, "-o", "sheet.html")
    for name in "audit.html", "sheet.html":
        content = Path(name).read_text()
        assert str(Path("007/crop.jpg")) in content
        assert tmp_path.name not in content


def test_a_folder_of_tables_asks_for_the_column_of_text(fewshot, tickets):
    Path("data").mkdir()
    for split, own in tickets.groupby("split"):
        own.drop(columns="split").to_csv(f"data/{split}.csv", index=False)
    assert fewshot("audit", "data").refused("--text 'message'")
    assert fewshot("fit", "data", "--split", "train", "-o", "m.model").refused("--text 'message'")


@pytest.mark.parametrize("above", ["# Tickets\n# of May\n", "Tickets\n\n", "Tickets, May\n"])
@pytest.mark.parametrize("separator", ",;")
def test_lines_above_a_table_of_words_are_left_out(tmp_path, above, separator):
    table = pd.DataFrame({"message": ["Help, it's gone; why?", "Rain"], "label": ["card", "sky"]})
    (path := tmp_path / "t.csv").write_text(above + table.to_csv(index=False, sep=separator))
    with warnings.catch_warnings(action="ignore"):
        texts = read_data_set([str(path)], "message").items.texts
    assert [[*texts.texts], [*texts.labels]] == table.T.to_numpy().tolist()


def test_classes_that_pandas_wrote_with_a_decimal_point_are_the_same(fewshot, encoder):
    table = messages(18).assign(label=lambda own: pd.factorize(own["label"])[0])
    table[:12].to_csv("train.csv", index=False)
    table[12:].astype({"label": float}).to_csv("test.csv", index=False)
    assert "in 3 classes" in fewshot("audit", "train.csv", "test.csv", *encoder).out
    fewshot("fit", "train.csv", *encoder, "-o", "m.model")
    assert " of 6; 95% interval" in fewshot("predict", "m.model", "test.csv").out
