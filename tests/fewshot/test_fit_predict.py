import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

from fewshot import FewShotClassifier, load_features, load_model
from fewshot.backbones.checkpoints import save_checkpoint
from fewshot.backbones.framing import Framing
from fewshot.backbones.networks import build_network
from fewshot.labelling import contact_sheet
from tests.fewshot.photos import class_folders, picture, save_picture

ODD_NAMES = ["=1+1", "<img src=x onerror=alert(1)>", "007"]


@pytest.fixture
def photos(fewshot, tmp_path, checkpoint):
    """A model of three kinds, and new photos of each in folders whose names mislead."""
    class_folders(tmp_path / "known", range(3), 5, ODD_NAMES.__getitem__)
    for kind in range(3):
        for number in (10, 11):
            save_picture(tmp_path / "new" / "007" / f"{kind}-{number}.png", picture(kind, number))
    shutil.copy(checkpoint, "net.safetensors")
    assert fewshot("fit", "known", "--backbone", "net.safetensors", "-o", "m").status == 0


@pytest.fixture
def few(splits):
    """Five examples of each novel class, saved as few.npz."""
    rows = np.arange(320) % 40 < 5
    x, y = splits["novel"].features[rows], splits["novel"].labels[rows]
    np.savez("few.npz", features=x, labels=y)
    return x, y


@pytest.mark.usefixtures("photos")
def test_photos_get_their_own_kind_and_are_only_read(fewshot, tmp_path, monkeypatch):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.png")}
    monkeypatch.chdir("new")
    records = fewshot("predict", "../m", ".", "--format", "json").records
    assert [r["label"] for r in records] == [
        ODD_NAMES[int(Path(r["item"]).name[0])] for r in records
    ]
    assert len(records) == 6
    (one,) = fewshot("predict", "../m", "007/1-10.png", "--format", "json").records
    assert (one["item"], one["label"]) == ("007/1-10.png", ODD_NAMES[1])
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.png")}


@pytest.mark.usefixtures("photos")
def test_names_stay_text_in_a_csv_file(fewshot):
    assert fewshot("predict", "m", "new", "-o", "labels.csv").out == ""
    labels = pd.read_csv("labels.csv", dtype=str)["label"]
    assert set(labels) == {"'=1+1", *ODD_NAMES[1:]}


@pytest.mark.usefixtures("photos")
def test_the_contact_sheet_in_a_browser(fewshot, page, tmp_path, monkeypatch):
    save_picture(tmp_path / "new/blend.png", picture(0, 0) // 2 + picture(1, 0) // 2)
    monkeypatch.setattr(contact_sheet, "_MOST_SHOWN", 4)
    records = fewshot("predict", "m", "new", "--format", "json").records
    second_lowest = sorted(record["probability"] for record in records)[1]
    monkeypatch.setattr(contact_sheet, "_SURE", second_lowest)
    fewshot("predict", "m", "new", "-o", "sheet.html")
    page.goto((tmp_path / "sheet.html").as_uri())
    assert page.locator("h2").all_inner_texts() == ["Doubtful 1", "By label", *sorted(ODD_NAMES)]
    assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [160] * 4
    sure = pd.DataFrame(records).query("item != 'new/blend.png'").sort_values("probability")
    least_sure = sure.groupby("label")["item"].first()
    assert page.locator("figure .aside").all_inner_texts() == ["new/blend.png", *least_sure]
    assert page.get_by_text("1 more").count() == 3


@pytest.mark.usefixtures("photos")
def test_a_mislabelled_photo_is_pointed_out(fewshot, tmp_path):
    save_picture(tmp_path / "known/007/stray.png", picture(0, 99))
    result = fewshot("fit", "known", "--backbone", "net.safetensors", "-o", "m")
    assert "Leave-one-out accuracy: 93.8% (15 of 16)" in result.out
    assert result.out.count("Mislabelled?") == 1
    assert "known/007/stray.png looks like =1+1" in result.out
    assert "=1+1 (1)" in result.out


@pytest.mark.usefixtures("photos")
def test_a_backbone_that_moved_or_changed_is_not_used_silently(fewshot):
    Path("net.safetensors").rename("moved.safetensors")
    assert fewshot("predict", "m", "new").refused("net.safetensors", "--backbone")
    assert fewshot("predict", "m", "new", "--backbone", "moved.safetensors").status == 0
    save_checkpoint(
        Path("net.safetensors"), build_network("conv4"), "conv4", Framing(16, 16, True), {}
    )
    assert fewshot("predict", "m", "new").refused("conv4 checkpoint", "fit again")


@pytest.mark.parametrize("base", [None, "base.npz"])
def test_the_commands_and_the_estimator_agree(fewshot, splits, few, base):
    assert fewshot("fit", "few.npz", "-o", "m", *(["--base", base] if base else [])).status == 0
    records = fewshot("predict", "m", "novel.npz", "--reject", "--format", "json").records
    expected = FewShotClassifier(base=base).fit(*few).label(splits["novel"].features, reject=True)
    assert [record["item"] for record in records] == list(range(320))
    assert [record["candidates"] for record in records] == list(expected["candidates"])
    with safe_open("m", "np") as file:
        assert file.metadata()["format"] == "fewshot-model"


def test_leave_one_out_accuracy_is_that_of_refitting(fewshot, few):
    x, y = few
    refitted = [
        FewShotClassifier(together=False)
        .fit(np.delete(x, n, 0), np.delete(y, n))
        .predict(x[[n]])[0]
        for n in range(10)
    ]
    records = fewshot("fit", "few.npz", "-o", "m", "--format", "json").records
    expected = 100 * (np.array(refitted) == y[:10]).reshape(2, 5).mean(1)
    assert [record["accuracy"] for record in records[:2]] == pytest.approx(expected)


@pytest.mark.usefixtures("photos")
def test_a_loaded_model_pickles_after_reading_a_photo():
    model, photo = load_model("m"), "new/007/1-10.png"
    expected = model.predict_proba(photo)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(photo), expected)


def test_labels_in_the_input_are_ignored_even_where_blank(fewshot, few):
    fewshot("fit", "few.npz", "-o", "m")
    np.savez("bare.npz", features=few[0])
    np.savez("blank.npz", features=few[0], labels=np.full(40, np.nan))
    frame = pd.DataFrame(few[0].astype(float)).add_prefix("f").assign(label=["wrong", None] * 20)
    frame.to_csv("blank.csv", index=False)
    frame.to_parquet("blank.parquet")
    names = "bare.npz", "blank.npz", "blank.csv", "blank.parquet"
    first, *others = (fewshot("predict", "m", name, "--format", "json").records for name in names)
    assert others == [first] * 3


def test_mistakes(fewshot, few, tmp_path, monkeypatch):
    fewshot("fit", "few.npz", "-o", "m")
    np.savez("narrow.npz", features=few[0][:, :5], labels=["one"] * 40)
    save_picture(tmp_path / "photo.png", picture(0, 0))
    assert fewshot("fit", "narrow.npz", "-o", "n").refused("1 class", "at least two")
    assert fewshot("fit", "few.npz", "-o", "few.npz").refused("overwrite")
    assert fewshot("predict", "m", "narrow.npz").refused("5 dimensions", "24")
    assert fewshot("predict", "m", "photo.png").refused("no backbone", "--backbone")
    assert fewshot("predict", "m", "few.npz", "--coverage", 90).refused("0.9", "90")
    assert fewshot("predict", "m", "few.npz", "-o", "photo.png").refused(".csv, .json or .html")
    assert fewshot("predict", "few.npz", "m").refused("not a model")
    assert fewshot("predict", "m", "absent").refused("absent")
    monkeypatch.setattr("fewshot.labelling.limits.MOST_EXAMPLES", 39)
    assert fewshot("fit", "few.npz", "-o", "n").refused("40 examples", "39")


@pytest.mark.parametrize("longest", [10**6, 10])
@pytest.mark.usefixtures("photos")
def test_a_feature_file_keeps_the_names_of_its_photos(fewshot, monkeypatch, longest):
    monkeypatch.setattr("fewshot.data.features._LONGEST_METADATA", longest)
    fewshot("extract", "new", "--backbone", "net.safetensors", "-o", "new.safetensors")
    names = sorted(str(path) for path in Path("new").rglob("*.png"))
    assert load_features("new.safetensors").item_names == names
    from_photos, from_features = (
        fewshot("predict", "m", source, "--format", "json").records
        for source in ("new", "new.safetensors")
    )
    assert from_features == from_photos


@pytest.mark.parametrize("flags", [[], ["--independent"]])
def test_a_saved_model_gives_the_estimators_probabilities(fewshot, few, flags):
    fewshot("fit", "few.npz", "-o", "m")
    items = few[0] + np.random.default_rng(0).normal(0, 0.2, few[0].shape)
    np.savez("new.npz", features=items)
    expected = FewShotClassifier(together=not flags).fit(*few).label(items)["probability"]
    records = fewshot("predict", "m", "new.npz", "--format", "json", *flags).records
    assert expected.max() < 1
    assert [record["probability"] for record in records] == pytest.approx(list(expected))


def test_known_shares_shape_the_labels(fewshot):
    """The items are noise, so that nothing else does."""
    random = np.random.default_rng(0)
    np.savez("few.npz", features=random.normal(size=(22, 30)), labels=["a"] * 20 + ["b"] * 2)
    np.savez("new.npz", features=random.normal(size=(100, 30)), labels=["?"] * 100)
    fewshot("fit", "few.npz", "-o", "m")

    def common(shares):
        records = fewshot("predict", "m", "new.npz", "--shares", shares, "--format", "json").records
        return sum(each["label"] == "a" for each in records)

    assert 40 <= common("even") <= 60
    assert common("like-examples") >= 75


@pytest.mark.usefixtures("photos")
def test_predict_replaces_only_its_own_untouched_table(fewshot):
    for source in ("known", "new"):
        assert fewshot("predict", "m", source, "-o", "labels.csv").status == 0
    corrected = Path("labels.csv").read_text().replace(",007,", ",008,", 1)
    for name in ("labels.csv", "mine.csv"):
        Path(name).write_text(corrected)
        assert fewshot("predict", "m", "new", "-o", name).refused(name, "your own work")
        assert Path(name).read_text() == corrected


@pytest.mark.usefixtures("photos")
def test_fit_keeps_its_backbone_under_any_name(fewshot, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("run").mkdir()
    best = Path(shutil.copy("net.safetensors", "run/best.safetensors"))
    for name in ("run", "run:int8", "~/run/best.safetensors"):
        assert fewshot("fit", "known", "--backbone", name, "-o", best).refused("overwrite")
    for _ in range(2):
        result = fewshot("extract", "known", "--backbone", "run", "-o", "run/known.safetensors")
        assert result.status == 0
    assert best.read_bytes() == Path("net.safetensors").read_bytes()
