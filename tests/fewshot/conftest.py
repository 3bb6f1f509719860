import pytest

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
