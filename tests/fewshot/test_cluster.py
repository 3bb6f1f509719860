"""A real Dask cluster, of processes that this test starts on the loopback interface."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

# The first worker to get one of its cells is killed in the middle of it.
FATAL = """
import os, signal, sys
from fewshot.methods import METHODS

class Fatal:
    def prepare(self, base):
        if "worker" in sys.argv and not os.path.exists("killed"):
            os.mkdir("killed")
            os.kill(os.getpid(), signal.SIGKILL)
        return METHODS["protonet"]().prepare(base)
"""
EXPERIMENT = """
methods = ["simpleshot", "gs", "fatal:Fatal", "tp-vae", "auto"]
shots = [1, 2, 5]
episodes = 20
[features.toy]
novel = "novel.npz"
base = "base.npz"
"""


@pytest.fixture
def cluster(fewshot, tmp_path):
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
            command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command += ["--scheduler-file", "scheduler.json"]
            paths = os.pathsep.join([".", str(Path(__file__).parents[2])])
            process = stack.enter_context(
                subprocess.Popen(command, env=os.environ | {"PYTHONPATH": paths})
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        deadline = time.monotonic() + 60
        while not (tmp_path / "scheduler.json").exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        with Client(scheduler_file="scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, 60)
            address = client.scheduler.address
        yield address, workers


def test_a_cluster_that_loses_a_worker_gives_the_same_results_and_tells_of_the_last(
    fewshot, splits, cluster, monkeypatch
):
    address, workers = cluster
    Path("fatal.py").write_text(FATAL)
    Path("e.toml").write_text(EXPERIMENT)
    result = fewshot("run", "e.toml", "-o", "there", "--scheduler", address)
    assert "15 cells computed" in result.err
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    fewshot("run", "e.toml", "-o", "here")
    here, there = (
        [
            row | {"seconds": 0, "tuning_seconds": 0}
            for row in json.loads(Path(place, "results.json").read_text())["rows"]
        ]
        for place in ("here", "there")
    )
    assert here == there

    # The worker that is left has imported the method, and would go on with its old code.
    Path("fatal.py").write_text(FATAL.replace("protonet", "matching"))
    result = fewshot("run", "e.toml", "-o", "there", "--scheduler", address)
    assert "0 cells computed, 12 kept, 3 failed" in result.err
    assert "restart them" in result.err

    monkeypatch.setattr("fewshot.experiments.cluster._WORKER_SECONDS", 1)
    monkeypatch.setattr("fewshot.experiments.cluster._CHECK_SECONDS", 0.5)
    Path("fatal.py").write_text(FATAL)
    Path("killed").rmdir()
    result = fewshot("run", "e.toml", "-o", "alone", "--scheduler", address)
    assert "has no worker. Waiting" in result.err
    assert result.refused("no worker", "still to compute", f"dask worker {address}")
    assert fewshot("run", "e.toml", "-o", "alone").status == 0
