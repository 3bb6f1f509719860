import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from scipy import stats
from torchvision.transforms import RandomResizedCrop

from fewshot.backbones.networks import build_network
from fewshot.training import folder, loop
from fewshot.training.augmentation import augmented, crop_extents
from fewshot.training.loop import batch_loss
from fewshot.training.recipes import RECIPES, S2m2, Tim
from fewshot.training.settings import Settings
from fewshot.training.validation import Validation
from tests.fewshot.photos import class_folders

SMALL = ["data", "--val", "data", "--arch", "conv4", "--size", "16", "--batch-size", "16"]


@pytest.fixture
def train(fewshot, tmp_path, monkeypatch):
    class_folders(tmp_path / "data" / "train", range(4), 8)
    class_folders(tmp_path / "data" / "val", range(4, 7))
    return lambda *arguments: fewshot("train", *SMALL, *arguments)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing the curves takes longer than these epochs do."""
    monkeypatch.setattr(folder, "save_figure", lambda figure, path: None)


def assert_same_run(first, second):
    for name in ("best.safetensors", "last.safetensors"):
        ours, theirs = load_file(f"{first}/{name}"), load_file(f"{second}/{name}")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    curves = (pd.read_csv(f"{run}/curves.csv").drop(columns="seconds") for run in (first, second))
    pd.testing.assert_frame_equal(*curves)


def test_it_learns_and_its_checkpoint_extracts(train, fewshot, tmp_path):
    result = train("--epochs", 4, "--augment", "light", "-o", "run")
    assert "left" in result.err
    curves = pd.read_csv("run/curves.csv")
    assert curves["loss"].iloc[-1] < 0.7 * curves["loss"][1]
    assert curves["learning_rate"][1:].round(5).tolist() == [0.1, 0.1, 0.01, 0.001]
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")
    extracted = fewshot("extract", "data/val", "--backbone", "run", "-o", "f.safetensors")
    assert "12 images in 3 classes, 64 dimensions" in extracted.err


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(("recipe", "fatal_epoch"), [("tim", 1), ("s2m2", 2), ("s2m2", 3)])
def test_a_run_killed_between_two_files_resumes_to_the_same_result(
    train, monkeypatch, recipe, fatal_epoch
):
    arguments = ["--epochs", 4, "--recipe", recipe, "-o"]
    train(*arguments, "whole")
    publish = folder.Folder.publish

    def dying(self, recipe, history):
        if history[-1].epoch == fatal_epoch:
            raise SystemExit
        publish(self, recipe, history)

    with monkeypatch.context() as patch:
        patch.setattr(folder.Folder, "publish", dying)
        with pytest.raises(SystemExit):
            train(*arguments, "broken")
    assert f"after epoch {fatal_epoch}" in train(*arguments, "broken").err
    assert_same_run("whole", "broken")


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(("seconds", "saves"), [(0, [0, 1, 2, 3, 4]), (1000, [0, 1, 2, 4])])
def test_the_best_epoch_is_kept_and_patience_stops_the_run(train, monkeypatch, seconds, saves):
    """However seldom the state is saved, as on a GPU."""
    monkeypatch.setitem(loop._SAVE_SECONDS, "cpu", seconds)
    saved = []
    monkeypatch.setattr(folder.Folder, "_drawn", lambda _, rows, best: saved.append(len(rows) - 1))
    accuracies, weights = iter([90, 40, 60, 50, 55]), []

    def scripted(self, network, *where):
        weights.append(network.state_dict()["block1.0.weight"].clone())
        return next(accuracies)

    monkeypatch.setattr(Validation, "accuracy", scripted)
    assert "Stopped early after epoch 4" in train("--patience", 2, "-o", "run").err
    assert torch.equal(load_file("run/best.safetensors")["block1.0.weight"], weights[2])
    assert saved == saves


@pytest.mark.usefixtures("undrawn")
def test_after_running_out_of_memory_a_smaller_batch_trains_in_the_same_folder(
    train, fewshot, monkeypatch
):
    def small_gpu(model, batch, *rest):
        if len(batch[0]) > 8:
            raise torch.OutOfMemoryError
        return batch_loss(model, batch, *rest)

    monkeypatch.setattr(loop, "batch_loss", small_gpu)
    assert train("--epochs", 1, "-o", "run").refused("batches of 16", "Lower --batch-size")
    assert "epoch 1," in fewshot("train", *SMALL[:-1], 8, "--epochs", 1, "-o", "run").err
    assert not torch.backends.cudnn.deterministic


@pytest.mark.usefixtures("undrawn")
def test_mistakes_are_refused(train, fewshot, tmp_path):
    train("--epochs", 0, "-o", "run")
    assert train("--epochs", 2, "-o", "run").refused("--epochs 0", "another folder")
    class_folders(tmp_path / "data" / "train", [9])
    assert train("--epochs", 0, "-o", "run").refused("other images")
    rest = ["--val", "data/train", "-o", "other"]
    assert fewshot("train", "data", "--arch", "conv4", *rest).refused("share 5 classes")
    assert fewshot("train", "data", "--arch", "resnet-18", *rest).refused("'resnet18'")
    assert fewshot("train", "data", "--arch", "conv4", "--size", 8, *rest).refused("--size")


@pytest.mark.usefixtures("train")
@pytest.mark.slow
def test_two_processes_train_under_torchrun():
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    own = ["--recipe", "s2m2", "--epochs", "4", "--device", "cpu", "-o", "run"]
    done = subprocess.run(
        [*launch, "-m", "fewshot", "train", *SMALL, *own],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Wrote run") == 1
    losses = pd.read_csv("run/curves.csv")["loss"]
    assert losses[2] < losses[1]


def test_a_process_without_a_gpu_of_its_own_is_refused_not_moved_to_the_cpu(train, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "1", "LOCAL_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert train("-o", "run").refused("2 processes", "at most 1")


def test_tim_smooths_labels_as_its_authors_do():
    recipe = Tim(build_network("conv4"), 16, classes=4, epochs=90)
    images, labels = torch.randn(6, 3, 16, 16), torch.tensor([0, 1, 2, 3, 0, 1])
    targets = torch.full((6, 4), 0.1 / 3).scatter(1, labels[:, None], 0.9)
    plain = -(targets * recipe.head(recipe.network(images)).log_softmax(1)).sum(1).mean()
    torch.testing.assert_close(recipe(images, labels, 0), plain)
    optimiser, rates = recipe.optimiser(), []
    for epoch in range(90):
        recipe.begin(epoch, optimiser)
        rates.append(optimiser.param_groups[0]["lr"])
    assert rates == pytest.approx([0.1] * 45 + [0.01] * 22 + [0.001] * 23)


def test_s2m2_agrees_with_a_plain_version():
    recipe = S2m2(build_network("conv4"), 16, classes=4, epochs=2)
    images, labels = torch.randn(8, 3, 16, 16), torch.arange(8) % 4
    loss = torch.nn.functional.cross_entropy

    def rotation(count):
        total = 0
        for turn in range(4):
            features = recipe.network(images[:count].rot90(turn, (2, 3)))
            total += loss(recipe.head(features), labels[:count])
            total += loss(recipe.rotation_head(features), torch.full((count,), turn))
        return total / 8

    torch.testing.assert_close(recipe(images, labels, 0), rotation(8))
    for seed in range(6):
        torch.manual_seed(seed)
        share, site, partners = torch.rand(3).median(), torch.randint(4, ()), torch.randperm(8)
        x = images
        for at, layer in enumerate(recipe.network):
            x = layer(share * x + (1 - share) * x[partners] if at == site else x)
        mixed = share * loss(recipe.head(x), labels)
        mixed += (1 - share) * loss(recipe.head(x), labels[partners])
        torch.manual_seed(seed)
        torch.testing.assert_close(recipe(images, labels, 1), mixed + rotation(2))


def test_crops_follow_torchvisions():
    torch.manual_seed(0)
    image = torch.empty(3, 300, 450)
    theirs = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    ours = crop_extents(torch.full((1500,), 1.5))
    assert stats.ks_2samp(ours[:, 0] * 450, [crop[3] for crop in theirs]).pvalue > 0.01
    assert stats.ks_2samp(ours[:, 1] * 300, [crop[2] for crop in theirs]).pvalue > 0.01


def test_light_augmentation_only_shifts():
    images = torch.zeros(200, 3, 28, 28)
    images[:, :, 10, 5] = 1
    views = augmented(images, torch.ones(200), "light", 28)[:, 0]
    places = {divmod(int(view.argmax()), 28) for view in views}
    assert places == {(row, column) for row in range(8, 13) for column in range(3, 8)}
    assert views.amax((1, 2)).min() > 0.999


@pytest.mark.parametrize("augment", ["standard", "light"])
@pytest.mark.parametrize(("recipe", "epoch"), [("tim", 0), ("s2m2", 0), ("s2m2", 1)])
def test_a_step_leaves_no_tensor_on_the_cpu(recipe, epoch, augment):
    """The meta device refuses CPU tensors as a GPU does, and anything that would wait on it."""
    if recipe == "s2m2" and torch.__version__ < "2.14":
        pytest.skip("older torch may have no meta kernel for weight normalisation's gradient")
    settings = Settings.with_defaults("conv4", recipe, size=16, augment=augment)
    model = RECIPES[recipe](build_network("conv4"), 16, 4, 2).to("meta").train()
    batch = torch.zeros(8, 3, 18, 18), torch.ones(8), torch.zeros(8, dtype=torch.long)
    on_meta = tuple(tensor.to("meta") for tensor in batch)
    batch_loss(model, on_meta, settings, epoch, torch.float32).backward()
    assert all(weight.grad.is_meta for weight in model.parameters())
