"""Every benchmark, by its command line, at a tiny size on made-up data. No time is judged."""

import contextlib
import copy
import io
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks import measuring
from fewshot import Features
from fewshot.backbones.text import load_text_encoder
from fewshot.cli import main
from fewshot.data.features import Provenance, write_features
from fewshot.labelling import constants, name_weights
from tests.fewshot.photos import class_folders, save_picture
from tests.fewshot.synthetic import clusters, make_features, save_npz
from tests.fewshot.text_models import TOPICS, messages, sentence_model

pytestmark = pytest.mark.slow
FOLDER = Path(measuring.__file__).parent
OVERLAPPING = "features/mini-small-novel.npz"


def test_every_benchmark_is_run_here():
    runnable = {path.stem for path in FOLDER.glob("*.py") if "__main__" in path.read_text()}
    assert runnable == set(re.findall(r'\brun\(\s*f?"([a-z_]+)', Path(__file__).read_text()))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """It stands in for the development data, and has its layout."""
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for name in ("features", "outliers", "tables", "textbook", "centiles"):
        (folder / name).mkdir()
    for seed, name in enumerate(["mini-small-novel", "mini-small-base", "clinc-minilm-novel"]):
        save_npz(folder / f"features/{name}.npz", make_features(12, 80, 64, seed, name))
    save_npz(folder / "distinct.npz", Features(*clusters([40] * 12)))
    class_folders(folder / "photos/novel", range(12), 16)
    class_folders(folder / "photos/base", [12], 1)

    near_a_line = random.normal(size=(160, 1)) + 0.3 * random.normal(size=(160, 3))
    near_a_line[:10, 0] += random.uniform(4, 12, 10)
    np.savez(folder / "outliers/line.npz", X=near_a_line, y=np.arange(160) < 10)
    for name in (
        "tables/rivers",
        "tables/ames",
        "tables/taxis",
        "tables/planets",
        "textbook/nhanes",
    ):
        skewed = pd.DataFrame(random.lognormal(size=(141, 2)), columns=["length", "width"])
        skewed.to_csv(folder / f"{name}.csv", index=False)
    for name in ("bmi", "rent", "abdomen", "cd4"):
        age = random.uniform(1, 20, 150)
        people = {"age": age, "y": random.normal(20 + age, 1), "test": np.arange(150) < 50}
        pd.DataFrame(people).to_csv(folder / f"centiles/{name}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def _named(data):
    """named.safetensors has items that lie about the names of their classes."""
    sentence_model(data / "english")
    classes = " ".join(TOPICS.values()).split()
    names = load_text_encoder(str(data / "english")).embed_names(classes)
    noise = np.random.default_rng(0).normal(0, 0.5 * names.std(0), (40, *names.shape))
    features = Features(
        np.concatenate(names + noise),
        classes * 40,
        provenance=Provenance(str(data / "english")),
        name_embeddings=dict(zip(classes, names, strict=True)),
    )
    write_features(features, data / "named.safetensors")


class Printed:
    """A benchmark's output. In its `tables`, a cell is the first number that it holds, if any."""

    def __init__(self, out, err, by_programs):
        self.out, self.err, self.by_programs = out, err, by_programs
        self.tables = []
        for block in re.split(r"^(?=\|.*\n\|---)", out, flags=re.M)[1:]:
            names, *rows = (line[2:-2].split(" | ") for line in re.findall(r"^\| .*", block, re.M))
            cells = [[*map(self._number, row[1:])] for row in rows]
            self.tables.append(pd.DataFrame(cells, [row[0] for row in rows], names[1:]))

    @staticmethod
    def _number(cell):
        found = re.match(r"[-+]?\d[\d,]*(\.\d+)?(e[-+]\d+)?", cell)
        return float(found[0].replace(",", "")) if found else cell


@pytest.fixture
def run(data, monkeypatch, capsys):
    """The programs that a benchmark would start run in this process, which has imported all."""
    by_programs = []

    def in_this_process(code):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()) as printed, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin := io.StringIO())
            try:
                exec(code, {"exit": sys.exit})
            except SystemExit as ending:
                if ending.code:
                    raise
            finally:
                if sys.stdin is not stdin:
                    sys.stdin.close()
        by_programs.append(printed.getvalue())
        return time.perf_counter() - start, np.nan, printed.getvalue()

    def start(line):
        name, *arguments = shlex.split(line)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        with joblib.parallel_config("sequential"):
            runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        return Printed(*capsys.readouterr(), by_programs)

    race = measuring.race
    monkeypatch.chdir(data)
    monkeypatch.setattr(measuring, "DATA", data)
    monkeypatch.setattr(measuring, "in_own_process", in_this_process)
    monkeypatch.setattr(measuring, "race", lambda *each, rounds=1: race(*each, rounds=1))
    yield start
    # A benchmark that another has imported would keep these stand-ins.
    for name in [name for name in sys.modules if name.startswith("benchmarks.")]:
        if name != measuring.__name__:
            vars(sys.modules["benchmarks"]).pop(name.partition(".")[2], None)
            del sys.modules[name]


@pytest.fixture
def moved_constants(tmp_path, monkeypatch):
    """Gives the tables that a fit has changed. The package's own are put back."""
    before = copy.deepcopy(constants.FITTED)
    monkeypatch.setattr(constants, "FILE", tmp_path / "constants.json")

    def moved():
        after = json.loads(constants.FILE.read_bytes())
        assert [[*table] for table in after.values()] == [[*table] for table in before.values()]
        assert np.isfinite([value for table in after.values() for value in table.values()]).all()
        return {name for name in before if after[name] != before[name]}

    yield moved
    for name, table in before.items():
        constants.FITTED[name].update(table)


def test_a_programs_peak_memory_is_its_own_and_its_failure_is_an_error():
    """This process holds torch, and so far more than either program."""
    _, idle, _ = measuring.in_own_process("pass")
    _, busy, printed = measuring.in_own_process("print(len(b'x' * 10**8))")
    assert idle < 0.05
    assert (busy - idle, printed) == (pytest.approx(0.1, abs=0.01), "100000000\n")
    with pytest.raises(RuntimeError, match="nonsense"):
        measuring.in_own_process(measuring.command_code("fewshot", "nonsense"))


def test_audit(run, tmp_path):
    (labels,) = run("audit labels distinct.npz --ways 3 --each 20 --trials 1").tables
    clean, *planted = labels.to_dict("records")
    assert clean["Listed, %"] == 0
    assert min(own[name] for own in planted for name in ("Ours", "cleanlab")) > 80

    for number, blots in enumerate(np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), "u1")):
        pixels = np.asarray(Image.fromarray(blots).resize((96, 96)))
        save_picture(tmp_path / f"photos/novel/{number % 2}/{number}.png", pixels)
    (photos,) = run(f"audit photos {tmp_path / 'photos'}").tables
    assert list(photos.iloc[0][["Count", "Resized", "Recompressed", "Not planted"]]) == [
        40,
        100,
        100,
        0,
    ]
    (times,) = run(f"audit time {tmp_path / 'photos'} --counts 20").tables
    assert times["Copies found, %"].to_dict() == {"22": 100}

    messages(30).to_csv(table := tmp_path / "messages.csv", index=False)
    (texts,) = run(f"audit text {table} --column message --label label --count 30").tables
    assert list(texts["Case and punctuation"]) == [100, 100]


def test_capability(run):
    (indices,) = run("capability indices --samples 3 --only 'lognormal, sigma 0.35'").tables
    assert 0.75 < indices["Upper limit"].item() < 1.3 < 1.6 < indices["Usual"].item()
    (verdicts,) = run("capability verdicts --samples 3 --only '6 sd'").tables
    assert verdicts.to_numpy().tolist() == [[100, 100]]


def test_centiles(run):
    bands, scale = run("centiles bands scale --rounds 1 --shapes 300x2").tables
    assert bands.shape == (8, 4)
    assert 80 < bands.filter(like="covered").mean(axis=None) < 100
    assert scale["Columns"].to_dict() == {"300": 2}
    with pytest.raises(SystemExit, match="needs R's gamlss"):
        run("centiles tables --rscript absent")


def test_centiles_beside_gamlss(run):
    loading = ["Rscript", "-e", "library(gamlss)"]
    if not shutil.which("Rscript") or subprocess.run(loading, capture_output=True).returncode:
        pytest.skip("needs R with gamlss")
    (table,) = run("centiles tables").tables
    of_a_standard_normal = -np.log(2 * np.pi * np.e) / 2
    assert table["Log density"].mean() == pytest.approx(of_a_standard_normal, abs=0.15)
    assert table["Less gamlss's (SE)"].mean() == pytest.approx(0, abs=0.15)


def test_drift(run):
    alarms = run("drift 1").tables[0]["Ours, %"]
    assert list(alarms["None"]) == [0] * 4
    assert alarms.drop("None").mean() > 50


def test_episodes(run):
    times, starts = run("episodes --methods protonet --episodes 4").tables
    assert 60 < times.loc["`protonet`", "Accuracy"] < 90
    assert list(starts.index[[0, -1]]) == ["`fewshot methods`", "`import torch`"]


def test_extraction(run, checkpoint):
    (table,) = run(f"extraction photos --backbone {checkpoint}").tables
    assert 80 < table["Our accuracy"].item() == pytest.approx(table["Its accuracy"].item(), abs=1)


def test_gpu(run, monkeypatch):
    monkeypatch.setattr("fewshot.training.folder.save_figure", lambda figure, path: None)
    printed = run("gpu --device cpu --small")
    assert printed.tables[0]["On cpu"].median() > 30
    assert re.search(r"All \d+ checks passed on cpu", printed.out)


def test_group_means(run):
    (table,) = run("group_means --samples 2 --sizes 15").tables
    assert table[["Mean", "Median", "Difference"]].mean().min() > 75
    assert list(table["Welch's"]).count("") == 2


def test_joint(run):
    density, speed = run("joint density speed --largest 1600x1").tables
    assert np.ptp(density.loc["line"]) < 0.5
    # Independent columns would have -4.3.
    assert density.loc["line", "Ours"] > -3
    assert [*speed["Gaps"].items()] == [("16", 0), ("160", 0), ("1,600", 0), ("160", 5)]


def test_joint_beside_copulas(run):
    pytest.importorskip("copulas", reason="needs copulas")
    (told_apart,) = run("joint synthetic").tables
    assert 35 < told_apart["Ours"].mean() < 65


def test_labelling(run):
    calibration, rejection = run(f"labelling {OVERLAPPING} --tasks 3").tables
    assert 30 < calibration["Accuracy"].iloc[0] < calibration["Accuracy"].iloc[1]
    assert (calibration["Coverage at 90%"] > 85).all()
    assert (rejection.iloc[0, :3] > 55).all()


def test_labels_batches(run):
    (table,) = run(f"labels_batches {OVERLAPPING} --draws 2").tables
    accuracies = table.drop(columns="Mean probability").mean()
    assert list(table["Batch"]) == [1, 3, 8]
    assert 40 < accuracies["Logistic regression"] < accuracies["Together"] > accuracies["Alone"]


def test_labels_fit(run, moved_constants):
    run(f"labels_fit {OVERLAPPING} --piles 1 --steps 8")
    assert moved_constants() == {"space", "spreading", "novelty", "confidence"}


def test_labels_needed(run):
    pytest.importorskip("skactiveml", reason="needs the active-peer extra")
    pile, rest, _ = run("labels_needed distinct.npz --val distinct.npz --ways 6 --piles 2").tables
    assert list(pile.columns) == ["3", "6", "12", "24"]
    assert rest.loc["Ours", "3"] < pile.loc["Ours", "3"] < pile.loc["Ours", "24"] == 100


def test_labels_photos(run, checkpoint):
    tables = run(f"labels_photos photos --backbone {checkpoint} --shrink 10").tables
    assert tables[0]["Other photos"].item() > 70
    assert list(tables[1].loc["The examples"])[1:] == [0, 60]
    assert list(tables[2]["Unlabelled"]) == [0, 0, 0, 990]


def test_labels_trust(run):
    alarms, groups = run("labels_trust distinct.npz --piles 2").tables
    assert alarms["Errors found"].item() > 60
    assert list(groups.iloc[0, [0, 2]]) == [100, 0]


def test_means(run):
    by_law, by_censoring = run("means --samples 2 --sizes 20 --only Normal").tables
    assert (by_law.iloc[0] > 80).all()
    assert list(by_censoring["Censored"]) == ["None", "A quarter", "Half"]


def test_methods(run):
    plain, easyfsl = run("methods --episodes 1 --methods protonet,gs,dc,tp-vae").tables
    assert list(plain["Same label"][["`protonet`", "`tp-vae`"]]) == [100, 100]
    assert (plain["Same label"] > 80).all()
    assert easyfsl["Same label"].to_dict() == {"`protonet`": 100}


def test_models(run):
    (factors,) = run("models factors --rows 300").tables
    assert list(factors.index) == ["apply"] * 4 + ["compare"] * 4
    (series,) = run("models series --draws 1").tables
    assert series["Ours, %"].mean() > 75 > 25 < series["Guerrero's, rounded, %"].mean()


@pytest.mark.usefixtures("_named")
def test_names(run):
    """Five labels cannot cover 15 classes. The names can, unless they are blank or wrong."""
    out = run("names named.safetensors --piles 1 --loops 1").out
    names, none, blank, wrong = map(float, re.search(r"^5 (.*)", out, re.M)[1].split()[:4])
    assert names > 90 > 60 > max(none, blank, wrong)
    assert float(re.search(r"^true +\S+ +\S+ +(\S+)", out, re.M)[1]) > 90


@pytest.mark.usefixtures("_named")
def test_names_fit(run, tmp_path, monkeypatch):
    before = json.loads(name_weights.FILE.read_bytes())
    monkeypatch.setattr(name_weights, "FILE", tmp_path / "weights.json")
    monkeypatch.setattr(name_weights, "LAYERS", [own.clone() for own in name_weights.LAYERS])
    run("names_fit named.safetensors --piles 2 --steps 3")
    after = json.loads(name_weights.FILE.read_bytes())
    for layer, rows in before.items():
        assert [*after[layer]] == [*rows]
        assert 0 < np.abs(np.subtract([*after[layer].values()], [*rows.values()])).max() < 0.1


@pytest.mark.usefixtures("_named")
def test_names_table(run):
    """15 random labels cannot cover 15 classes, and the names can."""
    out = run("names_table named.safetensors --shots 1 --draws 2").out
    without, ours = map(float, re.search(r"(\S+), (\S+)", out).groups())
    assert ours > 90 > 80 > without


@pytest.mark.usefixtures("_named")
def test_names_rivals(run):
    out = run("names_rivals --set named.safetensors named.safetensors english --shots 1").out
    accuracies = [*map(float, re.findall(r"\d+\.\d", out.partition("Labels a class")[0]))]
    assert len(accuracies) >= 14
    assert min(accuracies) > 90


def test_normality(run):
    distances = run("normality").tables[0].loc["All"]
    assert distances["Columns"] == 8
    assert distances["`Gaussianizer`"] < 0.15 < 0.3 < distances["Untransformed"]


def test_odd_rows(run):
    sizes = "--rounds 0.05 --shapes 60x2 --only Normal"
    clean, dirty, alarms, gross, residuals = run(
        f"odd_rows gross residuals --adbench outliers {sizes}"
    ).tables
    assert min(clean.loc["line", "Ours"], dirty.loc["line", "Ours"]) > 95
    assert alarms.loc["line", "p < 0.05"] < 0.15
    assert list(gross.loc["Mean", ["Clean: alarmed", "10% wrong: found"]]) == [0, 100]
    found = residuals[residuals["Wrong"] > 0].mean()
    assert found["Ours"] > 80 > found.iloc[-1]


def test_page(run):
    coverage, kinds = run("page coverage new-kinds --trials 20 --piles 1").tables
    assert coverage["Right guesses"].between(50, 95).all()
    assert coverage[["12", "24", "48", "96"]].mean(axis=None) > 85
    assert kinds["Of the two others: no label"].mean() > kinds["Of the three: no label"].mean()


def test_page_in_a_browser(run):
    """Its script ends only when the page has taken each key and shown what follows."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium on the PATH")
    (times,) = run("page speed --photos 400 --rounds 1").tables
    assert times.loc["A label is on disk"].item() <= times.loc["The guesses have followed"].item()


def test_quantiles(run):
    (table,) = run("quantiles --samples 1 --sizes 40").tables
    ours, order_statistics, _ = table.to_dict("records")
    assert ours["Error in z"] < order_statistics["Error in z"]
    assert ours["Coverage"] > 80 > order_statistics["Coverage"]


def test_rare_classes(run):
    sizes = "distinct.npz --size 200 --share 0.05 --piles 1"
    rival = "--val distinct.npz --labels 10 --tuning-piles 1 --others 2"
    (found,) = run(f"rare_classes search {sizes} {rival}").tables
    (recalls,) = run(f"rare_classes loop {sizes} {rival}").tables
    for table in (found, recalls):
        ours, theirs, lead = table.to_numpy()
        assert min(ours) > 80
        assert ours - theirs == pytest.approx(lead, abs=0.11)
    (estimates,) = run(f"rare_classes recall {sizes}").tables
    assert list(estimates.iloc[0][["at the stop", "Recall"]]) == [100] * 3
    (weights,) = run(f"rare_classes fit {OVERLAPPING} --size 200 --piles 1").tables
    assert 0 < weights["Weight"].abs().max() < 50


def test_scale(run):
    printed = run("scale --episodes 1 --rows 3200")
    *evaluations, made, large = printed.by_programs
    assert (len(printed.tables[0]), len(evaluations), made) == (7, 6, "")
    assert "tp-vae" in large
    assert ["dc" in each.split() for each in evaluations] == [0, 0, 0, 1, 1, 0]
    assert "bavardage" in evaluations[-1]


def test_shipping(run, checkpoint, tmp_path):
    (accuracies,) = run("shipping accuracy distinct.npz --piles 1 --ways 3 --labels 9").tables
    assert (accuracies[["Exported", "Logistic regression"]] > 90).all(axis=None)
    photos, model = class_folders(tmp_path / "photos", range(3)), tmp_path / "model"
    main(["fit", str(photos), "--backbone", str(checkpoint), "-o", str(model)])
    later = class_folders(tmp_path / "later", [1], 6)
    (cost,) = run(f"shipping cost {model} {later}").tables
    assert cost["Same label"].item() == 6


def test_table_jobs(run):
    printed = run("table_jobs --rounds 1 --joint 60x2 --report 60x2")
    assert [job.split()[-3:] for job in printed.tables[0].index[[0, 2]]] == [
        ["141", "x", "2"],
        ["60", "x", "2"],
    ]
    _, forest, _, summary = printed.by_programs
    assert len(forest.splitlines()) == 21
    assert "<table" in summary


def test_tables(run):
    printed = run("tables 0.001 --timed 0.001")
    assert [len(table) for table in printed.tables] == [2, 3]
    assert printed.err.count("'x0': log,") == printed.err.count("Wrote ") == 5


def test_transforms(run):
    tall, growth, wide, _, starts = run("transforms --tall 300x2 --wide 50x2").tables
    assert tall["Largest gap in lambda"][:3].max() < 1e-5
    assert list(growth["Rows of 2 columns"]) == [30, 300] * 2
    assert (len(wide), len(starts)) == (8, 3)


@pytest.mark.usefixtures("_named")
def test_waiting(run, checkpoint):
    backbones = f"--backbone {checkpoint} --text-backbone english --names-backbone ''"
    sizes = "--photos 8 --piles 20 --guessed 400 --episodes 2 --steps 3 --rounds 1"
    cached, first_screen, guesses, am = run(f"waiting --images photos {backbones} {sizes}").tables
    assert sum(name.endswith(("photos", "texts")) for name in cached.index) == 6
    assert first_screen["Photos then"].to_dict() == {"20": 20}
    assert list(guesses.index) == ["400", "400"]
    assert 30 < am["Accuracy"]["1"].max() < am["Accuracy"]["5"].min()
