import pytest
import torch

from fewshot.backbones.checkpoints import save_checkpoint
from fewshot.backbones.framing import Framing
from fewshot.backbones.networks import build_network
from fewshot.cli import main
from tests.fewshot.synthetic import make_features, save_npz


@pytest.fixture
def fewshot(command):
    return command(main)


@pytest.fixture
def splits(tmp_path):
    """Three feature sets, which are also saved as novel.npz and so on in the working folder."""
    made = {
        name: make_features(dim=24, seed=seed, prefix=name)
        for seed, name in enumerate(["novel", "base", "val"])
    }
    for name, features in made.items():
        save_npz(tmp_path / f"{name}.npz", features)
    return made


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """An untrained Conv-4, which tells colours apart well enough."""
    path = tmp_path_factory.mktemp("backbone") / "conv4.safetensors"
    torch.manual_seed(0)
    framing = Framing(16, 16, squash=True)
    save_checkpoint(path, build_network("conv4"), "conv4", framing, {"base_classes": ["seen"]})
    return path
