"""What `fewshot label` refuses, and how it starts and stops."""

import errno
import os
import subprocess
import sys
import webbrowser
from pathlib import Path
from queue import Queue

import pytest

from fewshot.cli import main
from fewshot.labelling.page import watching
from fewshot.labelling.page.server import listen
from tests.page.conftest import Client


@pytest.fixture
def label(command):
    """With a backbone that cannot load, so any other error came before a model was loaded."""
    Path("damaged.pt").write_text("text")
    return lambda *arguments: command(main)("label", *arguments, "--backbone", "damaged.pt")


def test_what_is_no_pile(label, pile):
    Path("empty").mkdir()
    assert label("empty").refused("holds no images")
    assert label("absent").refused("is not a folder")
    Path("empty/broken.jpg").write_text("text")
    assert label("empty").refused("can be read")
    assert [path.name for path in Path("empty").iterdir()] == ["broken.jpg"]


def test_a_busy_port(label, pile):
    with listen(0) as busy:
        port = busy.getsockname()[1]
        assert label(pile, "--port", port).refused(f"port {port}", "in use", "--port")
    assert label(pile, "--port", 70_000).refused("65535")


WHEN_TORCH_LOADS = """
import os, sys
from fewshot.cli import main

def watch(event, details):
    if event == "import" and details[0] == "torch":
        print(os.environ.get("OMP_WAIT_POLICY"), flush=True)
        os._exit(0)

sys.addaudithook(watch)
main(["label", sys.argv[1], "--classes", "robin,wren"])
"""


def test_threads_are_told_not_to_spin_before_torch_reads_that(pile):
    plain = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    printed = subprocess.check_output([sys.executable, "-c", WHEN_TORCH_LOADS, pile], env=plain)
    assert printed.split() == [b"PASSIVE"]


def test_a_read_only_pile(label, pile, monkeypatch):
    touch = Path.touch

    def refuse(path):  # Permissions do not bind root.
        if path.parent == pile:
            raise OSError(errno.EROFS, "Read-only file system")
        touch(path)

    monkeypatch.setattr(Path, "touch", refuse)
    assert label(pile).refused("Read-only", "--store")
    assert "damaged.pt" in label(pile, "--store", "labels.sqlite", "--no-browser").err
    assert Path("labels.sqlite").is_file()


def test_exports_that_could_not_be_written(label, pile):
    Path("pile-labelled").write_text("in the way")
    assert label(pile).refused("pile-labelled", "--output")


def test_files_that_would_get_in_the_way(label, pile):
    assert label(pile, "-o", pile / "sorted").refused("inside")
    assert label(pile, "--store", pile / "labels.sqlite").refused("inside the pile")
    Path("labels.csv").write_text("path,label\npile/robin-0.png,robin\n")
    assert label(pile, "--labels", "labels.csv", "-o", ".").refused("would overwrite")
    assert label(pile, "--labels", "absent.csv").refused("absent.csv")


def test_labels_that_the_user_may_be_expecting(label, pile):
    Path("labels.csv").write_text("path,label\npile/robin-0.png,\n")
    assert "holds no label yet" in label(pile, "--labels", "labels.csv", "--no-browser").err
    assert "start again with --labels" not in label(pile, "--no-browser").err
    (pile / "robin").mkdir()
    (pile / "robin-0.png").rename(pile / "robin/0.png")
    assert "start again with --labels" not in label(pile, "--no-browser").err
    for path in [*pile.glob("*.png")]:
        (folder := pile / path.name.partition("-")[0]).mkdir(exist_ok=True)
        path.rename(folder / path.name)
    assert "start again with --labels" in label(pile, "--no-browser").err


def test_too_many_photos(label, pile, monkeypatch):
    monkeypatch.setattr(watching, "MOST_PHOTOS", 59)
    assert label(pile).refused("60 photos", "the limit is 59")


def test_unreadable_photos_are_named_before_the_backbone_loads(label, pile):
    (pile / "broken.jpg").write_text("text")
    result = label(pile, "--no-browser")
    assert result.status == 2
    assert result.err.index("broken.jpg") < result.err.index("damaged.pt")


def test_without_its_extra(label, pile, monkeypatch):
    monkeypatch.delitem(sys.modules, "fewshot.labelling.page.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert label(pile).refused('pip install ".[label]"')


def test_it_opens_the_browser_and_stops_at_an_interrupt(command, pile, checkpoint, monkeypatch):
    opened, seen = Queue(), {}

    def look_and_interrupt(watcher):
        seen["address"] = opened.get()
        seen["photos"] = Client(seen["address"]).overview()["photos"]
        raise KeyboardInterrupt

    monkeypatch.setattr(webbrowser, "open", opened.put)
    monkeypatch.setattr(watching.Watcher, "run", look_and_interrupt)
    result = command(main)("label", pile, "--backbone", checkpoint)
    assert (result.status, result.out, seen["photos"]) == (0, f"{seen['address']}\n", 60)
    assert "the same command carries on" in result.err
