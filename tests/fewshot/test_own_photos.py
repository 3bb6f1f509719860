"""Photos as people hold them: in a heap, in a list, twice over, and too many for one sitting."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import NearestCentroid

from fewshot import FewShotClassifier, load_features
from fewshot.backbones import extraction, unfinished
from fewshot.data.spellings import warn_of_spellings
from tests.fewshot.photos import class_folders, picture, save_picture


@pytest.fixture
def fit(fewshot, tmp_path, checkpoint):
    class_folders(tmp_path / "photos", range(3))
    return lambda source: fewshot(
        "fit", source, "--backbone", checkpoint, "-o", "m", "--format", "json"
    )


def test_a_flat_folder_gives_features_to_label(fewshot, fit, checkpoint):
    for kind in range(3):
        save_picture(Path("heap", f"{kind}.png"), picture(kind, 9))
    result = fewshot("extract", "heap", "--backbone", checkpoint, "-o", "heap.safetensors")
    assert "3 images with no labels" in result.err
    assert load_features("heap.safetensors").labels is None
    fit("photos")
    records = fewshot("predict", "m", "heap.safetensors", "--format", "json").records
    assert [(Path(r["item"]).stem, r["label"]) for r in records] == [
        (str(kind), f"kind {kind}") for kind in range(3)
    ]
    assert fewshot("eval", "heap.safetensors").refused("no labels", "a folder for each class")


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("path,label\n", "{path},{label}\n", "utf-8"),
        ("", "{whole},{label}\n", "utf-8"),
        ("Species;File\r\n", "{label};{windows}\r\n", "utf-8-sig"),
        ("id,file,width,height,class\n", "{n},{path},20,20,{label}\n", "utf-16"),
        ("path,label\n", "{mixed},{label}\n", "utf-8"),
    ],
)
def test_a_list_fits_as_its_folders_do(fit, header, row, encoding):
    for n, path in enumerate(sorted(Path("photos").glob("*/*"))):
        ways = {"whole": path.resolve(), "windows": "\\".join(path.parts), "path": path}
        header += row.format(n=n, label=path.parent.name, mixed=[*ways.values()][n % 3], **ways)
    Path("labels.csv").write_text(header, encoding, newline="")
    assert fit("labels.csv").records == fit("photos").records


def test_predicted_labels_can_be_mended_and_fitted(fewshot, fit):
    Path("photos/kind 0").rename("photos/=0")
    fit("photos")
    fewshot("predict", "m", "photos", "-o", "out/labels.csv")
    table = pd.read_csv("out/labels.csv")
    table.loc[11, "label"] = None
    table.to_csv("out/labels.csv", index=False)
    Path(table["item"][4]).unlink()
    result = fit("out/labels.csv")
    sizes = {each["class"]: each["examples"] for each in result.records}
    assert sizes == {"=0": 4, "kind 1": 3, "kind 2": 3}
    assert "left out 1 of 12 rows" in result.err
    assert "Skipped 1 of 11 images" in result.err
    assert len(fewshot("predict", "m", "out/labels.csv", "--format", "json").records) == 11


def test_a_table_of_features_may_name_its_photos(fewshot, fit):
    paths = sorted(Path("photos").glob("*/*"))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3))).add_prefix("f")
    table.assign(file=paths, label=[p.parent.name for p in paths]).to_csv("f.csv", index=False)
    assert "read as the features" in fewshot("fit", "f.csv", "-o", "m").err
    assert fewshot("predict", "m", "photos").refused("no backbone")


def test_one_photo_in_two_classes_is_named(fewshot, fit, checkpoint):
    assert "warning" not in fit("photos").err
    shutil.copy("photos/kind 0/0.png", "photos/kind 0/again.png")
    assert "warning" not in fit("photos").err
    shutil.copy("photos/kind 0/1.png", "photos/kind 1/copy.png")
    Image.open("photos/kind 0/2.png").save("photos/kind 2/resaved.bmp")
    warned = fit("photos").err
    assert "2 photos are in two classes" in warned
    assert (
        f"{Path('photos/kind 0/2.png')} (kind 0) and {Path('photos/kind 2/resaved.bmp')}" in warned
    )
    assert "same features" not in warned
    fewshot("extract", "photos", "--backbone", checkpoint, "-o", "f.safetensors")
    assert "2 examples are in two classes" in fit("f.safetensors").err


def test_labels_that_differ_in_case_or_spacing_are_named(fit, recwarn):
    Path("photos/kind 2").rename("photos/Kind_1")
    result = fit("photos")
    assert "'Kind_1' and 'kind 1'" in result.err
    assert len(result.records) == 3
    warn_of_spellings("", ["1", "-1", "1_11", "11_1", "a", "b"])
    assert not recwarn


def test_a_class_named_minus_one_is_written_so(fewshot, fit):
    Path("photos/kind 0").rename("photos/-1")
    fit("photos")
    fewshot("predict", "m", "photos", "-o", "labels.csv")
    assert list(pd.read_csv("labels.csv", dtype=str)["label"][:4]) == ["-1"] * 4


@pytest.fixture
def counted_extract(fewshot, checkpoint, monkeypatch):
    """Gives how many images reached the network. It is interrupted once it has seen `stop`."""
    class_folders(Path("photos"), range(3), 10)
    forward = extraction._forward

    def run(*flags, stop=None, output="f.safetensors"):
        seen = []

        def watched(network, pixels, precision):
            if len(seen) == stop:
                raise KeyboardInterrupt
            seen.extend(pixels)
            return forward(network, pixels, torch.float32)

        monkeypatch.setattr(extraction, "_forward", watched)
        arguments = "extract", "photos", "--backbone", checkpoint, "-o", output, *flags
        if stop:
            with pytest.raises(SystemExit, match="130"):
                fewshot(*arguments)
        else:
            assert fewshot(*arguments).status == 0
        return len(seen)

    return run


def assert_as_if_unbroken(run):
    run(output="unbroken.safetensors")
    resumed, unbroken = load_features("f.safetensors"), load_features("unbroken.safetensors")
    np.testing.assert_allclose(resumed.features, unbroken.features, atol=1e-6)
    assert (resumed.item_names, resumed.provenance) == (unbroken.item_names, unbroken.provenance)
    assert not list(Path().glob(".*"))


def test_an_interrupted_extraction_resumes(counted_extract):
    assert [counted_extract(stop=8), counted_extract(stop=16), counted_extract()] == [8, 16, 6]
    assert_as_if_unbroken(counted_extract)


def test_a_resume_does_again_what_changed_or_was_damaged(counted_extract, monkeypatch):
    monkeypatch.setattr(unfinished, "_SAVE_SECONDS", 0)
    counted_extract(stop=24)
    first, *others = Path(".f.safetensors.unfinished").iterdir()
    assert len(others) == 2
    first.write_bytes(first.read_bytes()[:-9])
    save_picture(Path("photos/kind 0/00.png"), picture(0, 99))
    assert counted_extract() == 6 + 8 + 1
    assert_as_if_unbroken(counted_extract)

    counted_extract(stop=24)
    save_picture(Path("photos/kind 0/0.png"), picture(0, 98))
    assert counted_extract() == 7 + 1
    assert_as_if_unbroken(counted_extract)
    counted_extract("--framing", "20:16", stop=24)
    assert counted_extract() == 31


@pytest.mark.parametrize(("added", "again"), [(1, 0), (16, 8)])
def test_a_resume_keeps_to_one_pixel_range(counted_extract, added, again):
    grey = np.random.default_rng(0).integers(0, 1024, (2, 16, 16), np.uint16)
    save_picture(Path("photos/kind 0/0.png"), grey[0])
    counted_extract(stop=8)
    save_picture(Path("photos/kind 2/9.png"), grey[1] * added)
    assert counted_extract() == 22 + again
    assert_as_if_unbroken(counted_extract)


def nearest_mean_accuracy(x, y):
    return 100 * cross_val_score(NearestCentroid(), x, y, cv=LeaveOneOut()).mean()


def test_the_short_vectors_case(fewshot, shared_cases):
    result = fewshot("fit", shared_cases / "short-vectors.csv", "-o", "m")
    assert "'ROBIN' and 'robin'" in result.err
    table = pd.read_csv(shared_cases / "short-vectors.csv").replace("ROBIN", "robin")
    table.to_csv("mended.csv", index=False)
    records = fewshot("fit", "mended.csv", "-o", "m", "--format", "json").records
    peer = nearest_mean_accuracy(table.drop(columns="label"), table["label"])
    assert np.mean([each["accuracy"] for each in records]) >= peer - 1e-9
    assert records[0]["accuracy"] > 0


@pytest.mark.parametrize(("dim", "shots"), [(1, 10), (2, 1), (4, 10), (64, 15)])
def test_classes_that_differ_only_in_length(fewshot, dim, shots):
    def drawn(each, seed):
        y = np.repeat([1, 2, 3], each)
        return 4 * y[:, None] + np.random.default_rng(seed).normal(0, 0.5, (len(y), dim)), y

    (x, y), (new, truth) = drawn(shots, 0), drawn(50, 1)
    np.savez("few.npz", features=x, labels=y)
    np.savez("new.npz", features=[*new, 100 * new[0]])
    assert "nearest class mean" in fewshot("fit", "few.npz", "-o", "m").out
    records = fewshot("predict", "m", "new.npz", "--reject", "--format", "json").records
    *labels, stranger = [each["label"] for each in records]
    assert stranger is None
    assert np.mean(np.array(labels) == truth.astype(str)) > 0.9
    assert FewShotClassifier().fit(x, y).score(new, truth) == 1


def test_a_missing_photo_is_not_replaced_by_its_namesake(fit):
    rows = [f"{path},{path.parent.name}\n" for path in sorted(Path("photos").glob("*/[01].png"))]
    Path("labels.csv").write_text("".join(rows))
    for name in ("0.png", "1.png"):
        shutil.copy(f"photos/kind 0/{name}", name)
    Path("photos/kind 1/0.png").unlink()
    assert "Skipped 1 of 6 images" in fit("labels.csv").err
