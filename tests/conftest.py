import gc
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from cyclopts import App, ArgumentCollection
from hypothesis import settings
from playwright.sync_api import sync_playwright

from fewshot.backbones.checkpoints import save_checkpoint
from fewshot.backbones.framing import Framing
from fewshot.backbones.networks import build_network

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# The first has no window. The others spend a second on each test's address bar.
CHROMIUMS = "chromium-headless-shell", "chromium", "google-chrome"


def pytest_collection_finish():
    # Otherwise every full collection of garbage walks all that torch and the rest have imported.
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def _later_imports_frozen_too():
    """statsmodels collects all garbage at each correction of p-values."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _each_signature_read_once():
    """cyclopts reads a command's options anew at each call, which a real process does just once."""
    assemble, assembled = App.assemble_argument_collection, {}

    def copied(app, **options):
        if options:
            return assemble(app, **options)
        if app.default_command not in assembled:
            assembled[app.default_command] = assemble(app)
        unused = assembled[app.default_command]
        copies = unused.copy(reset_tokens=True)
        copy_of = dict(zip(map(id, unused), copies, strict=True))
        for each in copies:
            each.children = ArgumentCollection(copy_of[id(child)] for child in each.children)
        return copies

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(App, "assemble_argument_collection", copied)
        yield


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the development data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def shared_cases(shared_data):
    return shared_data.parent / "cases"


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """An untrained Conv-4, which tells colours apart well enough."""
    path = tmp_path_factory.mktemp("backbone") / "conv4.safetensors"
    torch.manual_seed(0)
    framing = Framing(16, 16, squash=True)
    save_checkpoint(path, build_network("conv4"), "conv4", framing, {"base_classes": ["seen"]})
    return path


@pytest.fixture(scope="module")
def browser():
    """Chromium, or the Firefox that `make firefox-check` names."""
    if firefox := os.environ.get("FIREFOX"):
        kind, options = "firefox", {"executable_path": firefox, "channel": "moz-firefox"}
    elif chromium := next(filter(None, map(shutil.which, CHROMIUMS)), None):
        kind, options = "chromium", {"executable_path": chromium}
    else:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright, playwright[kind].launch(**options) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab in a real browser."""
    with browser.new_context() as context:
        yield context.new_page()


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Status 2, no results, and one error that holds all these words."""
        assert (self.status, self.out) == (2, ""), self
        assert len(re.findall("^error: ", self.err, re.M)) == 1
        errors = self.err[self.err.index("error: ") :]
        for word in words:
            assert str(word) in errors
        return True


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command's `main` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def bind(main):
        def call(*arguments):
            status = main([str(argument) for argument in arguments])
            return Result(status, *capsys.readouterr())

        return call

    return bind
