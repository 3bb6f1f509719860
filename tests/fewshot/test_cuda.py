"""Each job on a CUDA GPU, beside the same job on the CPU. `make gpu-check` runs these."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file

from fewshot import Features, evaluate, load_features
from fewshot.methods.catalogue import catalogue
from fewshot.methods.registry import METHODS
from fewshot.training import folder, loop
from tests.fewshot.photos import class_folders
from tests.fewshot.synthetic import make_episodes, make_features, named
from tests.fewshot.test_methods import SHAPES, SHORTER, assert_same, built, scores_of
from tests.fewshot.test_training import SMALL, assert_same_run
from tests.fewshot.text_models import messages, sentence_model, two_towers

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

DEVICES = "cpu", "cuda"
NOVEL, BASE, VAL = (
    named(make_features(12, 80, seed=seed, prefix=role))
    for seed, role in enumerate(["novel", "base", "val"])
)
# Each device makes its own draws for dc.
ALIKE = sorted(set(METHODS) - {"dc"})


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ALIKE)
def test_a_method_gives_the_cpus_scores(name, shape):
    here, there = (
        scores_of(built(name), make_episodes(**SHAPES[shape], device=each), device=each)
        for each in DEVICES
    )
    assert there.is_cuda
    assert_same(there.cpu(), here, tolerance=2e-2)


def assert_same_table(novel=NOVEL, points=0.5, **settings):
    here, there = (evaluate(novel, device=each, **settings) for each in DEVICES)
    assert here["accuracy"].notna().any()
    same = ["method", "transform", "note"]
    pd.testing.assert_frame_equal(there[same], here[same])
    figures = here.columns.intersection(["accuracy", "auroc"])
    pd.testing.assert_frame_equal(there[figures], here[figures], rtol=0, atol=points)


@pytest.mark.parametrize(
    "protocol",
    [
        {"shots": 0},
        {"shots": "random:1-4", "queries": "dirichlet:2"},
        {"shots": 2, "present": 2, "unlabelled": 10},
        {"shots": 2, "outliers": 10},
        {"shots": 2, "queries": "1,0,0,0,0"},
        {"shots": 1, "ways": 12, "queries": 30},
    ],
    ids=str,
)
def test_a_protocol_gives_the_cpus_table(protocol):
    episodes = 6 if protocol.get("ways") else 12
    assert_same_table(base=BASE, methods=ALIKE, options=SHORTER, episodes=episodes, **protocol)


def test_the_fixed_split_gives_the_cpus_table():
    names = dict(zip(NOVEL.classes, NOVEL.name_embeddings, strict=True))
    test, train = (
        Features(NOVEL.features[at::2], NOVEL.labels[at::2], name_embeddings=names) for at in (0, 1)
    )
    assert_same_table(test, train=train, shots=[0, 4], episodes=2)


def test_dcs_own_draws_give_the_cpus_accuracy():
    assert_same_table(base=BASE, methods="dc", shots=1, episodes=30, points=2)


def test_transforms_and_tuning_give_the_cpus_table():
    transforms = ["log-tukey", "yeo-johnson", "whiten", "most-normal-within", "best-on-val"]
    methods = ["simpleshot", "laplacianshot", "unem"]
    assert_same_table(
        base=BASE, val=VAL, methods=methods, transforms=transforms, shots=1, episodes=12
    )


def test_a_second_evaluation_repeats_the_first():
    settings = {"base": BASE, "methods": [*METHODS], "options": SHORTER, "shots": 2, "episodes": 8}
    first, second = (evaluate(NOVEL, device="cuda", **settings)["accuracy"] for _ in range(2))
    assert first.tolist() == second.tolist()


@pytest.fixture
def small_gpu():
    """Leaves this process 200 MB more than it holds."""
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 200e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.usefixtures("small_gpu")
def test_episodes_that_do_not_fit_together_run_in_parts():
    failures = torch.cuda.memory_stats().get("num_ooms", 0)
    assert_same_table(methods="protonet", shots=5, episodes=10_000, points=0.01)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "save_figure", lambda figure, path: None)
    class_folders(tmp_path / "data" / "train", range(4), 32)
    class_folders(tmp_path / "data" / "val", range(4, 7))


def saved_backbone(kind, checkpoint):
    if kind in ("CLIP", "Siglip"):
        two_towers("net", kind)
    elif kind == "timm":
        timm.models.save_for_hf(timm.create_model("test_resnet"), "net", safe_serialization=True)
    return checkpoint if kind == "ours" else "./net"


def assert_same_features(fewshot, *arguments):
    for device in DEVICES:
        result = fewshot("extract", *arguments, "--device", device, "-o", f"{device}.safetensors")
        assert result.status == 0, result.err
    here, there = (load_features(f"{device}.safetensors") for device in DEVICES)
    for part in ["features"] + ["name_embeddings"] * (here.name_embeddings is not None):
        ours, theirs = getattr(here, part), getattr(there, part)
        assert np.all(np.linalg.norm(ours - theirs, axis=1) < 0.03 * np.linalg.norm(ours, axis=1))


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("kind", ["ours", "timm", "CLIP", "Siglip"])
def test_photos_get_the_cpus_features(fewshot, checkpoint, kind):
    assert_same_features(fewshot, "data/val", "--backbone", saved_backbone(kind, checkpoint))


def test_texts_get_the_cpus_features(fewshot, monkeypatch):
    monkeypatch.setattr("fewshot.backbones.cache.Cache.get", lambda cache, key: None)
    sentence_model("net")
    messages(30).to_csv("texts.csv", index=False)
    assert_same_features(fewshot, "texts.csv", "--text", "message", "--backbone", "./net")


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("devices", [DEVICES, DEVICES[::-1]], ids="-".join)
def test_a_model_fitted_on_one_device_labels_on_the_other(fewshot, checkpoint, tmp_path, devices):
    class_folders(tmp_path / "known", range(4), 3)
    fewshot("fit", "known", "--backbone", checkpoint, "--device", devices[0], "-o", "m")
    found = fewshot("predict", "m", "data/train", "--device", devices[1], "--format", "json")
    assert np.mean([row["label"] in row["item"] for row in found.records]) > 0.95


def trained(fewshot, *arguments):
    result = fewshot("train", *SMALL, "--device", "cuda", "--epochs", 4, *arguments)
    assert result.status == 0, result.err
    return result


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("recipe", ["tim", "s2m2"])
def test_training_learns(fewshot, monkeypatch, recipe, precision):
    """Older GPUs have only float16."""
    monkeypatch.setattr(loop, "fast_precision", lambda device: precision)
    trained(fewshot, "--recipe", recipe, "--augment", "light", "-o", "run")
    losses = pd.read_csv("run/curves.csv")["loss"]
    assert losses[2] < 0.95 * losses[1]


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("arch", catalogue()["networks"])
def test_every_network_trains_and_extracts(fewshot, arch):
    options = ["--size", 32, "--batch-size", 32, "--epochs", 1, "--device", "cuda", "-o", "run"]
    assert fewshot("train", "data", "--val", "data", "--arch", arch, *options).status == 0
    assert_same_features(fewshot, "data/val", "--backbone", "run")


@pytest.mark.usefixtures("photos")
def test_images_that_do_not_fit_on_the_gpu_train_alike(fewshot, monkeypatch):
    trained(fewshot, "-o", "held")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1, 1))
    trained(fewshot, "-o", "sent")
    assert_same_run("held", "sent")


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("recipe", ["tim", "s2m2"])
def test_a_resumed_run_equals_an_unbroken_one(fewshot, monkeypatch, recipe):
    monkeypatch.setitem(loop._SAVE_SECONDS, "cuda", 0)
    trained(fewshot, "--recipe", recipe, "-o", "whole")
    publish = folder.Folder.publish

    def dying(self, recipe, history):
        publish(self, recipe, history)
        if history[-1].epoch == 2:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(folder.Folder, "publish", dying)
        trained(fewshot, "--recipe", recipe, "-o", "broken")
    assert "after epoch 2" in trained(fewshot, "--recipe", recipe, "-o", "broken").err
    assert_same_run("whole", "broken")


@pytest.mark.usefixtures("photos", "small_gpu")
def test_a_batch_that_does_not_fit_is_explained(fewshot):
    options = ["--arch", "resnet18", "--batch-size", 128, "--device", "cuda", "-o", "run"]
    assert fewshot("train", "data", "--val", "data", *options).refused("Lower --batch-size")


def under_torchrun(processes):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(processes)]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    own = ["-m", "fewshot", "train", *SMALL, "--epochs", "2", "--device", "cuda", "-o", "run"]
    command = [*launch, "--local-addr", "127.0.0.1", *own]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


@pytest.mark.usefixtures("photos")
def test_torchrun_trains_on_every_gpu():
    done = under_torchrun(torch.cuda.device_count())
    assert done.returncode == 0, done.stderr
    assert all(each.isfinite().all() for each in load_file("run/best.safetensors").values())


@pytest.mark.usefixtures("photos")
def test_more_processes_than_gpus_are_refused():
    done = under_torchrun(torch.cuda.device_count() + 1)
    assert done.returncode != 0
    assert "needs a GPU" in done.stderr
