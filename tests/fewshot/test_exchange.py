"""Labels to and from Label Studio's JSON and Hugging Face's metadata.csv."""

import json
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from fewshot.data import images
from fewshot.data.images import lists
from fewshot.data.items import read_items
from gaussianize import DataWarning, InputError
from tests.fewshot import text_models
from tests.fewshot.photos import class_folders, picture, save_picture

NAMES = ["=blue & <é>", "red, dark"]
FILES = ["a b+c#1%.png", "deep/é 2.png", "deep/x.png", "x.png"]
TRUTH = {f"pile/{name}": NAMES[place % 2] for place, name in enumerate(FILES)}


@pytest.fixture
def pile(fewshot):
    for place, name in enumerate(TRUTH):
        save_picture(Path(name), picture(place % 2, 50 + place))


@pytest.fixture
def model(fewshot, pile, checkpoint):
    class_folders(Path("photos"), range(2), name=NAMES.__getitem__)
    fewshot("fit", "photos", "--backbone", checkpoint, "-o", "m.model")


def labels_in(source, labels=None, **options):
    items = read_items(source, labels and Path(labels), own_labels=not labels, **options)
    here = Path.cwd().resolve()
    named = ((Path(each.name).resolve().relative_to(here), each.label) for each in items.photos())
    return {path.as_posix(): label for path, label in named if label}


def annotation(*choices, question="choice", **more):
    result = {"from_name": question, "to_name": "image", "type": "choices"}
    return {"id": 1, "result": [result | {"value": {"choices": choices}}], **more}


def save_tasks(*tasks, key="image"):
    listed = [{"id": 7, "data": {key: data}, "annotations": own} for data, *own in tasks]
    Path("tasks.json").write_text(json.dumps(listed))
    return "tasks.json"


def check_guesses(path):
    """As a person who agrees with every one."""
    Path(path).write_bytes(Path(path).read_bytes().replace(b",guessed", b",given"))


def accept_predictions(path):
    tasks = json.loads(Path(path).read_bytes())
    for task in tasks:
        task.setdefault("annotations", task.get("predictions"))
    Path("back.json").write_text(json.dumps(tasks))
    return tasks


def test_guesses_are_predictions_and_count_only_once_they_are_annotations(fewshot, model):
    assert fewshot("predict", "m.model", "pile", "-o", "tasks.json").status == 0
    with pytest.warns(UserWarning, match="predictions but no annotations"):
        assert labels_in("pile", "tasks.json") == {}
    tasks = accept_predictions("tasks.json")
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=pile/a%20b%2Bc%231%25.png"
    assert labels_in("pile", "back.json") == labels_in("back.json") == TRUTH
    for task in tasks:
        del task["data"]["item"]
    Path("back.json").write_text(json.dumps(tasks))
    assert labels_in("pile", "back.json") == labels_in("back.json") == TRUTH
    Path("tasks.json").write_text("[]")
    assert fewshot("predict", "m.model", "pile", "-o", "tasks.json").refused("your own work")


def test_a_round_of_suggestions_keeps_the_labels_so_far(fewshot, model, checkpoint):
    flags = ["--backbone", checkpoint, "--count", 2, "-o", "round.json"]
    assert fewshot("suggest", "pile", "--labels", "photos", *flags).status == 0
    assert labels_in("pile", "round.json") == labels_in("photos")
    accept_predictions("round.json")
    assert len(labels_in("pile", "back.json").items() & TRUTH.items()) == 2


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-é_2.png",
        "s3://bucket/pile/deep/é 2.png",
        "https://example.org/of/deep/%C3%A9%202.png?signature=a.b",
        "http://localhost:8080/data/local-files/?d=data/pile/deep/%C3%A9%202.png",
    ],
)
def test_a_photo_is_found_by_any_of_label_studios_addresses(pile, address):
    tasks = save_tasks([address, annotation("cat")])
    assert labels_in("pile", tasks) == {"pile/deep/é 2.png": "cat"}


def test_the_ground_truth_or_the_majority_decides_and_a_tie_does_not(pile):
    cat, dog = annotation("cat"), annotation("dog")
    tasks = save_tasks(
        [FILES[0], dog, cat, cat],
        [FILES[1], cat, cat, annotation("dog", ground_truth=True)],
        [FILES[2], cat, dog],
        [FILES[3], annotation("cat", was_cancelled=True)],
    )
    with pytest.warns(DataWarning, match="evenly split, such as task 3"):
        assert labels_in("pile", tasks) == {f"pile/{FILES[0]}": "cat", f"pile/{FILES[1]}": "dog"}


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (["/data/upload/1/0a1b2c3d-x.png", annotation("cat")], "may be"),
        (["x.png", annotation("cat", "dog")], "several labels"),
        (["x.png", annotation("cat"), annotation("sharp", question="focus")], "several questions"),
        (["x.png", {"result": [{"value": {"rectanglelabels": ["cat"]}}]}], "none chooses"),
        (["x.png", 3], "not a list of Label Studio's tasks"),
        (["x.wav", annotation("cat")], "names no image"),
    ],
)
def test_tasks_that_do_not_give_one_photo_one_class_are_refused(pile, task, cause):
    with pytest.raises(InputError, match=cause):
        labels_in("pile", save_tasks(task))


def test_texts_and_rows_of_features_go_out_and_come_back(fewshot):
    text_models.sentence_model("words")
    (table := text_models.messages(12)).to_csv("t.csv", index=False)
    fewshot("fit", "t.csv", "--text", "message", "--backbone", "words", "-o", "t.model")
    np.savez("f.npz", features=np.eye(12), labels=table["label"].to_numpy(str))
    fewshot("fit", "f.npz", "-o", "f.model")
    for source, text in ("f.npz", None), ("t.csv", "message"):
        for output in f"{source[0]}.json", f"{source[0]}/metadata.csv":
            assert fewshot("predict", f"{source[0]}.model", source, "-o", output).status == 0
        accept_predictions(f"{source[0]}.json")
        check_guesses(output)
        for back in "back.json", output:
            assert read_items(source, Path(back), text=text).labelled == table["label"].to_dict()
    assert read_items("back.json", own_labels=True, text="text").texts.texts == [*table["message"]]


def test_metadata_lists_photos_in_place_or_brings_copies(fewshot, model):
    for folder in "pile", "set":
        assert fewshot("predict", "m.model", "pile", "-o", f"{folder}/metadata.csv").status == 0
        table = pd.read_csv(f"{folder}/metadata.csv")
        assert dict(zip("pile/" + table["file_name"], table["label"], strict=True)) == TRUTH
    Path("set/x.png").write_bytes(b"mine")
    assert fewshot("predict", "m.model", "pile", "-o", "set/metadata.csv").refused("exists")
    assert fewshot("predict", "m.model", "pile", "-o", "pile/in/metadata.csv").refused("inside")
    for folder in "pile", "set":
        check_guesses(f"{folder}/metadata.csv")
        assert labels_in(folder) == {name.replace("pile", folder): TRUTH[name] for name in TRUTH}
        assert labels_in("pile", f"{folder}/metadata.csv") == TRUTH


def test_guesses_are_never_learnt_from(fewshot, model):
    fewshot("predict", "m.model", "pile", "-o", "set/metadata.csv")
    assert fewshot("fit", "set", "-o", "again.model").refused("only guesses")
    table = pd.read_csv("set/metadata.csv")
    checked = table.drop_duplicates("label").index
    table.loc[checked, "source"] = "given"
    table.rename(columns=str.title).to_csv("set/metadata.csv", index=False)
    given = {f"set/{table['file_name'][row]}": table["label"][row] for row in checked}
    for arguments in [["set"], ["set", "set/metadata.csv"], ["set/metadata.csv"]]:
        with pytest.warns(DataWarning) as said:
            found = labels_in(*arguments)
        assert found == given
        assert f"left out {len(table) - len(given)} labels marked as" in str(said[0].message)


@pytest.mark.parametrize("prefix", ["", "predicted_"])
def test_guesses_in_a_table_of_text_are_no_labels_but_its_other_columns_are(tmp_path, prefix):
    ours = pd.DataFrame({"label": ["a", "b", ""], "source": ["given", "guessed", "given"]})
    table = ours.add_prefix(prefix).assign(text=["x", "y", "z"], team=["c", "d", ""])
    table.rename(columns=str.title).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.warns(DataWarning, match="left out 1 label marked as guessed"):
        found = read_items(path, Path(f"{prefix}label"), text="text").labelled
    assert found == {0: "a", 2: "None of these"}
    assert read_items(path, Path("team"), text="text").labelled == {0: "c", 1: "d"}


@pytest.mark.parametrize("options", [[], ["--probabilities"]])
def test_the_table_of_predict_teaches_only_once_it_is_corrected(fewshot, model, options):
    fewshot("predict", "m.model", "pile", *options, "-o", "labels.csv")
    table = pd.read_csv("labels.csv")
    table[::-1].to_csv("labels.csv", sep=";", index=False)
    assert fewshot("fit", "labels.csv", "-o", "again.model").refused("only guesses", "Correct")
    with pytest.warns(DataWarning, match="left out 4 labels that nobody has corrected"):
        assert labels_in("pile", "labels.csv") == {}
    table[["item", "label", "probability"]].to_csv("accepted.csv", index=False)
    assert labels_in("accepted.csv") == TRUTH
    table.loc[0, "label"] = NAMES[1]
    table.to_csv("labels.csv", index=False)
    with pytest.warns(DataWarning, match="3 guesses that you left unchanged"):
        assert labels_in("labels.csv") == TRUTH | {table["item"][0]: NAMES[1]}
    assert "Accuracy" not in fewshot("predict", "m.model", "labels.csv").out


@pytest.mark.parametrize("prefix", ["", "predicted_"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["a", "=b", ""], None),
        (["\uff41 ", "=b", ""], None),
        (["=b", "=b", ""], {0: "=b", 1: "=b"}),
        (["", "=b", ""], {1: "=b"}),
        (["a", "=b", "c"], {0: "a", 1: "=b", 2: "c"}),
    ],
)
def test_a_label_changed_emptied_or_filled_in_is_a_correction(tmp_path, prefix, labels, expected):
    ours = pd.DataFrame({"label": labels, "probability": 0.5, "candidates": ["a; =b", "'=b", ""]})
    ours.add_prefix(prefix).assign(text=[*"xyz"]).to_csv(path := tmp_path / "t.csv", index=False)
    refusal = nullcontext() if expected else pytest.raises(InputError, match="only guesses")
    with pytest.warns(DataWarning, match="unchanged" if expected else "nobody"), refusal:
        assert read_items(path, Path(f"{prefix}label"), text="text").labelled == expected


def full_width(text):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in text)


@pytest.mark.parametrize("kind", ["photos", "tasks", "closer look", "text", "features"])
def test_a_label_in_two_widths_is_one_class_and_others_stay_as_typed(pile, kind):
    lone, rows = full_width("A") + "級", range(8)
    typed = [full_width("cat"), "cat", "ｶﾞﾑ", "ガム", lone, lone, "m²", "m2"]
    names = [f"{row}.png" for row in rows]
    for row in rows:
        save_picture(Path(names[row]), picture(0, row))
    columns = {"photos": {"path": names}, "text": {"text": [*"abcdefgh"]}}
    table = pd.DataFrame(columns.get(kind, {"x": np.sqrt(rows), "y": np.cos(rows)}))
    table.assign(label=typed).to_csv(path := "t.csv", index=False)
    if kind == "tasks":
        path = save_tasks(*zip(names, map(annotation, typed), strict=True))
    elif kind == "closer look":
        listed = {"label_names": typed, "image_names": names, "image_labels": [*rows]}
        Path(path := "t.json").write_text(json.dumps(listed))
    with pytest.warns(DataWarning, match="one class|kept apart"):
        items = read_items(path, own_labels=True, text="text" if kind == "text" else None)
    assert [*items.labelled.values()] == ["cat", "cat", "ガム", "ガム", lone, lone, "m²", "m2"]


def test_a_column_of_splits_is_not_one_of_labels(pile):
    Path("t.csv").write_text("path,Split\npile/x.png,train\npile/deep/x.png,test\n")
    for split in None, "train":
        with pytest.raises(InputError, match="no column of labels"):
            labels_in("t.csv", split=split)
    assert [Path(name).parent.name for name in read_items("t.csv", split="test").names] == ["deep"]


def test_a_guess_marked_in_full_width_letters_is_a_guess(pile):
    rows = ["path,label,source", "pile/x.png,a,given", f"pile/deep/x.png,b,{full_width('guessed')}"]
    Path("t.csv").write_text("\n".join(rows), encoding="utf-8")
    with pytest.warns(DataWarning, match="marked as guessed"):
        assert labels_in("t.csv") == {"pile/x.png": "a"}


@pytest.mark.parametrize("source", ["sorted", "pile", "pile/metadata.csv"])
def test_predict_scores_from_one_reading_of_its_photos(fewshot, model, source, monkeypatch):
    table = pd.DataFrame({"file_name": FILES, "label": TRUTH.values()})
    table.to_csv("pile/metadata.csv", index=False)
    Path("photos").rename("sorted")  # Or it would be read for copies of the examples.
    spies = [(images, "files_under"), (lists, "ListTable"), (lists, "text_rows")]
    for module, name in spies:
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    assert "Accuracy: 100.0%" in fewshot("predict", "m.model", source).out
    assert images.files_under.call_count == Path(source).is_dir()
    assert lists.ListTable.call_count == (source != "sorted")
    # The first rows of a lone list also show that it holds no features.
    assert lists.text_rows.call_count == lists.ListTable.call_count + Path(source).is_file()


def test_each_split_may_have_its_list_and_captions_leave_the_folders_their_say(fewshot):
    for split, label in ("train", "cat"), ("test", "dog"):
        save_picture(Path(f"set/{split}/1.png"), picture(0, 0))
        Path(f"set/{split}/metadata.csv").write_text(f"sep=,\nFile Name,Label\n1.png,{label}\n")
    assert labels_in("set", split="test") == {"set/test/1.png": "dog"}
    class_folders(Path("photos"), range(2), 1)
    Path("photos/metadata.csv").write_text("file_name,text\nkind 0/0.png,A caption\n")
    assert [*labels_in("photos").values()] == ["kind 0", "kind 1"]
    Path("photos/metadata.csv").write_text("file_name,label,source\nkind 0/0.png,kind 1,guessed\n")
    assert [*labels_in("photos").values()] == ["kind 0", "kind 1"]
    Path("photos/metadata.csv").write_text("file_name,label\nkind 0/0.png,kind 1\n")
    with pytest.warns(DataWarning, match="The list counts|Left out 1 file") as said:
        assert labels_in("photos") == {"photos/kind 0/0.png": "kind 1"}
    assert len(said) == 2


def test_label_studios_own_reader_accepts_the_tasks(fewshot, model):
    sdk = pytest.importorskip("label_studio_sdk.label_interface")
    fewshot("predict", "m.model", "pile", "-o", "tasks.json")
    interface = sdk.LabelInterface(Path("tasks.xml").read_text())
    interface.validate()
    for task in accept_predictions("tasks.json"):
        assert interface.validate_task({"data": task["data"]})
        assert interface.validate_prediction(task["predictions"][0], return_errors=True) == []
        assert interface.validate_annotation(task["annotations"][0])
    made = interface.get_control("label").label(NAMES[1])._dict()
    tasks = save_tasks(["x.png", {"result": [made]}])
    assert labels_in("pile", tasks) == {"pile/x.png": NAMES[1]}


def test_hugging_faces_own_reader_loads_the_folder(fewshot, model, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    fewshot("predict", "m.model", "pile", "-o", "set/metadata.csv")
    loaded = datasets.load_dataset("imagefolder", data_dir="set", cache_dir="cache")["train"]
    wanted = {picture(place % 2, 50 + place).tobytes(): NAMES[place % 2] for place in range(4)}
    assert {row["image"].tobytes(): row["label"] for row in loaded} == wanted
