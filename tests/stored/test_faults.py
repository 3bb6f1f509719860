"""Whatever stops a command that writes, earlier output survives and nothing partial is left."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.stored.test_formats import TRAIN

resource = pytest.importorskip("resource", reason="needs POSIX's limits on a process")
WRITERS = {
    "gaussianize apply table.csv --transform log --save fit.json -o {}.csv": "out.csv",
    "gaussianize apply table.csv --transform log -o {}.xlsx": "out.xlsx",
    "gaussianize apply table.csv --transform log -o {}.parquet": "out.parquet",
    "gaussianize plot table.csv --transforms log --columns price -o {}.png": "out.png",
    "gaussianize report table.csv --transforms log --columns price -o {}.html": "out.html",
    "fewshot extract images/val --backbone training -o {}.safetensors": "out.safetensors",
    "fewshot eval novel.npz --methods protonet --episodes 2 -o {}": "out/results.json",
    "fewshot run experiment.toml -o {}": "out/results.json",
    "fewshot report ran -o {}": "out/results.png",
    "fewshot fit features.safetensors -o {}": "out",
    "fewshot predict model features.safetensors -o {}.csv": "out.csv",
    TRAIN.replace("-o training", "-o {}"): "out/curves.csv",
}


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_an_interrupt_and_an_unwritable_folder(shell, line, monkeypatch):
    Path(WRITERS[line]).parent.mkdir(exist_ok=True)
    Path(WRITERS[line]).write_text("earlier")
    before = snapshot()

    with full_disk():
        result = shell(line.format("out"))
    assert result.status == 2
    assert "too large" in result.err
    assert shell(line.format("table.csv/out")).refused("Cannot write")
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(SystemExit, match="130"):
        shell(line.format("out"))
    assert snapshot() == before


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    code = "from gaussianize.cli import main; exit(main(['compare', '--columns', 'iris']))"
    done = subprocess.run([sys.executable, "-c", code], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
