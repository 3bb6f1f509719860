"""Each layout is built here as its producer's code builds it."""

import os
import pickle
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

from fewshot import Features, evaluate, load_features
from fewshot.data.features import Provenance, write_features
from gaussianize import InputError

pytestmark = pytest.mark.filterwarnings("ignore::gaussianize.DataWarning")
VECTORS = np.random.default_rng(0).uniform(size=(12, 5)).astype(np.float32)
LABELS = np.array([81, 80, 99] * 4)
TABLE = pd.DataFrame(VECTORS.astype(float), columns=list("abcde")).assign(label=LABELS)


def by_label():
    grouped = defaultdict(list)
    for vector, label in zip(VECTORS, LABELS, strict=True):
        grouped[label].append(vector)
    return grouped


def pickled(content, protocol=4):
    return lambda path: path.write_bytes(pickle.dumps(content, protocol))


def closer_look(path):
    with h5py.File(path, "w") as file:
        file["all_feats"], file["all_labels"] = (
            np.pad(VECTORS, [(0, 4), (0, 0)]),
            np.pad(LABELS, (0, 4)),
        )
        file["count"] = [12]


TENSORS = {"concat_features": torch.tensor(VECTORS), "concat_labels": torch.tensor(LABELS)}
LAYOUTS = {
    "plain.npz": lambda path: np.savez_compressed(path, features=VECTORS, labels=LABELS),
    "object labels.npz": lambda path: np.savez(
        path, features=VECTORS, labels=LABELS.astype(str).astype(object)
    ),
    "ours.safetensors": lambda path: write_features(Features(VECTORS, LABELS), path),
    "anyone's.safetensors": lambda path: save_file({"features": VECTORS, "labels": LABELS}, path),
    **{f"dc {protocol}.plk": pickled(by_label(), protocol) for protocol in (2, 3, 4, 5)},
    "numpy 1.plk": lambda path: path.write_bytes(
        pickle.dumps(by_label(), 2).replace(b"numpy._core", b"numpy.core")
    ),
    "tim.plk": pickled(TENSORS),
    "tim.pt": lambda path: torch.save(TENSORS, path),
    "simpleshot.plk": pickled([VECTORS.mean(0), -1, by_label(), by_label()]),
    "output_tune.plk": pickled([VECTORS.mean(0), by_label()]),
    "novel.hdf5": closer_look,
    "easyfsl.parquet.gzip": lambda path: pd.DataFrame(
        {"embedding": list(VECTORS), "class_name": LABELS.astype(str)}
    ).to_parquet(path, compression="gzip"),
    "sheet.parquet": TABLE.to_parquet,
    "sheet.csv": lambda path: TABLE.to_csv(path, index=False),
    "with row numbers.csv": TABLE.to_csv,
    "european.CSV": lambda path: TABLE.rename(columns={"label": "Class"}).to_csv(
        path, sep=";", decimal=",", index=False
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_features(name, tmp_path):
    LAYOUTS[name](tmp_path / name)
    loaded = load_features(tmp_path / name)
    for label, members in by_label().items():
        np.testing.assert_array_equal(loaded.features[loaded.labels.astype(int) == label], members)
    assert len(loaded.features) == 12


@pytest.mark.parametrize("name", [name for name in LAYOUTS if not name.lower().endswith(".csv")])
def test_a_truncated_file_is_refused_by_name(name, tmp_path):
    path = tmp_path / name
    LAYOUTS[name](path)
    whole = path.read_bytes()
    for length in (0, 5, 40, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=name):
            load_features(path)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    "save",
    [
        pickled({0: [Trap()]}),
        lambda path: torch.save({"concat_features": Trap()}, path),
        lambda path: np.savez(path, features=VECTORS, labels=np.array([Trap()] * 12)),
    ],
)
def test_a_pickle_that_names_code_is_refused_and_nothing_runs(fewshot, save):
    save(Path("features.npz"))
    assert fewshot("eval", "features.npz").refused("mkdir", "refused")
    assert not Path("sprung").exists()


def with_value(value):
    changed = VECTORS.copy()
    changed[7, 2] = value
    return changed


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"features": with_value(np.nan), "labels": LABELS}, ["NaN in row 7, dimension 2"]),
        ({"features": with_value(-np.inf), "labels": LABELS}, ["-inf in row 7"]),
        ({"features": VECTORS, "labels": LABELS[1:]}, ["12 rows", "(11,)"]),
        ({"features": VECTORS}, ["no labels"]),
        ({"features": VECTORS[:0], "labels": LABELS[:0]}, ["empty"]),
        ({"features": VECTORS.astype(str), "labels": LABELS}, ["must be numbers"]),
        ({0: [VECTORS[0], VECTORS[1, :3]]}, ["ragged"]),
        ([1, 2], ["holds a list"]),
    ],
)
def test_bad_data_is_refused_with_its_cause(fewshot, content, words):
    pickled(content)(Path("bad.plk"))
    assert fewshot("eval", "bad.plk").refused("bad.plk", *words)


@pytest.mark.parametrize(
    ("cell", "words"), [("", "'c' is empty or NaN in row 9"), ("oops", "'oops' in row 9")]
)
def test_a_bad_cell_is_located(fewshot, cell, words):
    table = TABLE.astype(object)
    table.loc[7, "c"] = cell
    table.to_csv("bad.csv", index=False)
    assert fewshot("eval", "bad.csv").refused(words)


def test_our_file_keeps_its_provenance_and_a_newer_one_is_refused(tmp_path):
    path, provenance = (
        tmp_path / "a.safetensors",
        Provenance("net", {"size": 8}, "unknown", "birds"),
    )
    write_features(Features(VECTORS, ["é", "b"] * 6, provenance=provenance), path)
    assert (load_features(path).provenance, load_features(path).classes) == (provenance, ["é", "b"])
    path.write_bytes(path.read_bytes().replace(b'"version":"1"', b'"version":"9"'))
    with pytest.raises(InputError, match="version 9"):
        load_features(path)


def test_labels_that_look_alike_are_one_class(tmp_path):
    labels = ["red fox", "red\xa0fox", " red  fox", "\xe9lan", "e\u0301lan"]
    table = pd.DataFrame({"label": labels, "width": [0.5, 0.1, 0.7, 0.2, 0.9]})
    table.to_csv(tmp_path / "typed.csv", index=False)
    assert load_features(tmp_path / "typed.csv").classes == ["red fox", "\xe9lan"]


@pytest.mark.parametrize(
    ("sizes", "archive"), [((64, 16, 20), True), ((100, 50, 50), False), ((351, 97, 160), True)]
)
def test_easys_tensor_gives_each_split_without_its_padding(tmp_path, sizes, archive):
    stack = torch.rand(sum(sizes), 6, 8, generator=torch.Generator().manual_seed(0))
    stack[-1, 4:] = stack[-1, 3]
    torch.save(stack, tmp_path / "f.pt11", _use_new_zipfile_serialization=archive)
    base, val, novel = (each.flatten(0, 1) for each in stack.split(sizes))
    for split, expected in {"base": base, "val": val, None: novel[:-2]}.items():
        loaded = load_features(tmp_path / "f.pt11", split)
        np.testing.assert_array_equal(loaded.features, expected)
    assert len(loaded.classes) == sizes[2]


def test_easys_tensor_serves_as_all_three_splits_and_an_unknown_one_as_one(tmp_path):
    torch.save(torch.rand(100, 20, 8), path := tmp_path / "f.pt11")
    with pytest.warns(UserWarning, match="taken to be") as caught:
        evaluate(path, base=path, val=path, methods="simpleshot", episodes=2)
    ends = [str(each.message).partition("taken to be ")[2] for each in caught]
    assert ends == ["80 to 99.", "0 to 63.", "64 to 79."]
    torch.save(torch.rand(7, 20, 8), path)
    with pytest.warns(UserWarning, match="no known benchmark"):
        assert len(load_features(path).classes) == 7
