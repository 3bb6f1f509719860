"""version-1.zip holds a file of every stored format, made from synthetic data. Never remake it.

Beside them are their inputs, and what the commands gave for them. The network's weights were
rounded so that they pack small.
"""

import zipfile
from pathlib import Path

import pytest

import fewshot.cli
import gaussianize.cli


@pytest.fixture
def shell(command, tmp_path):
    """Runs either command, from a line as typed, in a folder of the samples."""
    with zipfile.ZipFile(Path(__file__).with_name("version-1.zip")) as archive:
        archive.extractall(tmp_path)
    mains = {"fewshot": fewshot.cli.main, "gaussianize": gaussianize.cli.main}
    return lambda line: command(mains[line.split()[0]])(*line.split()[1:])
