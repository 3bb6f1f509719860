"""Runs the manual's blocks as its reader would, a page at a time, on the files of docs/examples.py.

A `text` block straight after a `bash` block is part of what that prints.
"""

import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
import tomllib
import webbrowser
from contextlib import ExitStack, contextmanager
from importlib import import_module
from itertools import cycle, pairwise
from pathlib import Path
from runpy import run_module
from signal import SIGINT, default_int_handler, raise_signal, signal
from threading import Thread

import pandas as pd
import pytest
import transformers
from matplotlib import pyplot
from tokenizers import Tokenizer
from tokenizers.implementations import BertWordPieceTokenizer

from docs.examples import write_examples
from fewshot.backbones import embedding, names
from fewshot.labelling.page import server
from tests.fewshot.text_models import SMALL, sentence_model, two_towers
from tests.page.conftest import Client

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(bash|python|toml)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
NUMBER = re.compile(r"([-+]?\d+(?:\.\d+)?(?:e-?\d+)?)")
USES_A_NETWORK = {"label", "suggest", "fit", "predict", "audit", "export", "extract", "train"}
SHORTER = {
    "fewshot eval": "--episodes 10",
    "fewshot train": "--epochs 1 --size 16 --batch-size 8",
    "reports.decoder": "--steps 1 --episodes 2 --val-episodes 1",
}
STARTS_PROGRAMS = re.compile(r"^(dask|python -m reports)", re.M)


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    write_examples(folder := tmp_path_factory.mktemp("manual") / "examples")
    return folder


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, checkpoint):
    """A small local network for each of the hub's that the manual names."""
    folder = tmp_path_factory.mktemp("networks")
    _, tokenizer = sentence_model(folder / "sentences")
    pieces = BertWordPieceTokenizer(tokenizer.get_vocab())
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(pieces.to_str()), pad_token="[PAD]"
    )
    tokenizer.save_pretrained(folder / "sentences")
    _, processor, _ = two_towers(folder / "towers")
    config = transformers.Dinov2Config(image_size=32, **SMALL | {"hidden_size": 64})
    for part in (transformers.Dinov2Model(config), processor):
        part.save_pretrained(folder / "vision")
    return {
        names.DEFAULT_BACKBONE + names.INT8: f"{folder / 'vision'}{names.INT8}",
        names.DEFAULT_BACKBONE: str(checkpoint),
        names.NAMES_BACKBONE: str(folder / "towers"),
        names.TEXT_BACKBONE: str(folder / "sentences"),
        "timm/resnet18.a1_in1k": str(checkpoint),
    }


class Reader:
    """Types each line. What would install, or run for hours, is checked as far as it can be."""

    def __init__(self, command, examples, stand_ins, stack):
        self.command, self.stand_ins, self.stack = command, stand_ins, stack
        self.examples, self.port = examples, None

    def type(self, line, shortened):
        """Returns what it prints, or None if a small network makes that another thing."""
        if "localhost:8786" in line or line.startswith("dask"):
            line = line.replace("localhost:8786", f"localhost:{self.free_port()}")
        line = line.replace("--port 8000", "--port 0").replace("~/Pictures", "unsorted")
        words = [self.stand_ins.get(word, word) for word in shlex.split(line, comments=True)]
        for start, options in SHORTER.items():
            if shortened and start in line:
                words += [
                    word
                    for flag, value in zip(*[iter(options.split())] * 2, strict=True)
                    if flag not in words
                    for word in (flag, value)
                ]
        return getattr(self, words[0])(*words[1:])

    def free_port(self):
        if self.port is None:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
        return self.port

    def run(self, package, *words):
        result = self.command(import_module(f"{package}.cli").main)(*words)
        assert result.status == int(words[0] == "check"), (words, result.err)
        return result.err + result.out

    def gaussianize(self, *words):
        return self.run("gaussianize", *words)

    def fewshot(self, *words):
        printed = self.run("fewshot", *words)
        if words[0] == "suggest" and (sheet := dict(pairwise(words)).get("-o", "")).endswith("csv"):
            self.answer(Path(sheet))
        return None if words[0] in USES_A_NETWORK else printed

    def answer(self, path):
        table = pd.read_csv(path, dtype=str)
        intents = pd.read_csv("tickets.csv").set_index("message")["intent"]
        if "message" in table:
            answers = table["message"].map(intents)
        else:
            answers = pd.Series(dict(zip(table.index, cycle(["daisy", "poppy"]))))
        table.assign(label=table["label"].fillna(answers)).to_csv(path, index=False)

    def python(self, flag, target, *words):
        if flag == "-c":
            exec(target, {})
            return
        if [target, *words] == ["docs.examples", "demo"]:  # The manual's first page does run it.
            shutil.copytree(self.examples, "demo")
            return
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [target, *words])
            patch.delitem(sys.modules, target, raising=False)
            run_module(target, run_name="__main__")

    def pip(self, verb, requirement):
        """`make dist-check` does install them."""
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        assert (verb, requirement[0]) == ("install", ".")
        assert {*re.findall(r"[\w-]+", requirement)} <= project["optional-dependencies"].keys()

    def make(self, target, *variables):
        line = ["make", "--dry-run", "--always-make", target, *variables]
        planned = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
        assert planned.returncode == 0, planned.stderr

    def ssh(self, _flag, _ports, _host, program, *words):
        """The command that it would run there."""
        return getattr(self, program)(*words)

    def sqlite3(self, *words):
        if not shutil.which("sqlite3"):
            pytest.skip("needs sqlite3 on the PATH")
        self.fewshot("label", "unsorted", "--labels", "labelled")
        subprocess.run(["sqlite3", *words], check=True)

    def torchrun(self, *words):
        """In this process. test_training.py starts two in the same way."""
        launch = import_module("torch.distributed.run").parse_args(words)
        assert launch.module
        getattr(self, launch.training_script)(*launch.training_script_args)

    def dask(self, role, *words):
        own = ["--port", str(self.port)] if role == "scheduler" else ["--no-nanny"]
        line = [sys.executable, "-m", "dask", role, *words[:-1], *own, "--no-dashboard"]
        local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        self.stack.callback(self.stack.enter_context(subprocess.Popen([*line, *local])).kill)


def visit_and_stop(address):
    while Client(address).fetch("api/screen", {"view": "suggested"})[0] != 200:
        time.sleep(0.1)
    raise_signal(SIGINT)


@pytest.fixture
def reader(command, examples, stand_ins, monkeypatch):
    shutil.copytree(examples, Path.cwd(), dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())
    for default in ("DEFAULT_BACKBONE", "NAMES_BACKBONE", "TEXT_BACKBONE"):
        monkeypatch.setattr(embedding, default, stand_ins[getattr(names, default)])
    serving = server.serving

    @contextmanager
    def serving_one_visit(job, listener):
        with serving(job, listener) as address:
            Thread(target=visit_and_stop, args=[address], daemon=True).start()
            yield address

    monkeypatch.setattr(server, "serving", serving_one_visit)
    monkeypatch.setattr(webbrowser, "open", lambda address: None)
    with ExitStack() as stack:
        # A job in the background would ignore the interrupt.
        stack.callback(signal, SIGINT, signal(SIGINT, default_int_handler))
        yield Reader(command, examples, stand_ins, stack)


def begins_with(printed, shown):
    """The same words and, but for rounding, numbers. The manual may leave out the last columns."""
    ours, theirs = ([NUMBER.split(word) for word in line.split()] for line in (shown, printed))
    return len(ours) <= len(theirs) and all(
        a[::2] == b[::2] and [*map(float, a[1::2])] == pytest.approx([*map(float, b[1::2])], 0.02)
        for a, b in zip(ours, theirs, strict=False)
    )


def named(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(page, marks=[pytest.mark.slow] if STARTS_PROGRAMS.search(text) else [])
        for page in PAGES
        if BLOCK.search(text := page.read_text())
    ],
    ids=named,
)
def test_the_examples_run(path, reader):
    for language, text, shown in BLOCK.findall(path.read_text()):
        if file := re.match(r"# (\w+\.\w+)\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, {})
            pyplot.close("all")
        else:
            lines = text.replace("\\\n", "").splitlines()
            shortened = not shown or "fewshot train" in text
            printed = [reader.type(line, shortened) for line in lines]
            if printed[-1] is not None:
                whole = "".join(filter(None, printed)).splitlines()
                for line in shown.splitlines():
                    assert any(begins_with(each, line) for each in whole), (line, whole)


@pytest.mark.parametrize("path", [*PAGES, ROOT / "CHANGELOG.md"], ids=named)
def test_no_block_escapes(path):
    assert {*re.findall(r"^```(\w*)", path.read_text(), re.M)} <= {
        "",
        "bash",
        "python",
        "toml",
        "text",
        "json",
    }


@pytest.mark.parametrize("package", ["gaussianize", "fewshot"])
def test_the_reference_has_every_public_name(package):
    page = (ROOT / f"docs/reference/{package}-python.md").read_text()
    assert {*re.findall(rf"^::: {package}\.(\w+)", page, re.M)} == {*import_module(package).__all__}
