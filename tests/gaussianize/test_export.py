"""Each export is run by its own language, against our numbers."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import special

from gaussianize import (
    BoxCox,
    Gaussianizer,
    Identity,
    InputError,
    Log,
    PerBatch,
    Tukey,
    YeoJohnson,
    export_fit,
    save_fit,
)
from gaussianize.transforms import TRANSFORMS
from tests.gaussianize.families import family
from tests.gaussianize.test_column_fit import ShiftedLog

pytestmark = pytest.mark.filterwarnings("ignore::gaussianize.DataWarning")
Z = np.random.default_rng(0).normal(size=150)
SKEWED = 40 * np.exp(0.7 * Z)
AWKWARD = """=a "b" 'c' `d` \\e; -- {f} $é%"""
CASES = {
    **{name: (family(name, (0, 400)), SKEWED) for name in TRANSFORMS},
    "negative rung": (Tukey(-0.5), SKEWED),
    "nearly log": (BoxCox(1e-8), SKEWED),
    "negative power": (BoxCox(-0.6), SKEWED),
    "both signs": (YeoJohnson(), SKEWED - 30),
    "mostly negative": (YeoJohnson(), 30 - SKEWED),
    "heavy tails": (family("lambert-w"), np.sinh(2 * Z)),
    "bounded johnson": (family("johnson"), 20 + 10 * special.expit(2 * Z)),
    "zeros": (family("tukey"), (SKEWED - 30).clip(0)),
    "tied ranks": (family("rank"), (SKEWED / 20).round()),
    AWKWARD: (family("log"), SKEWED),
}
DATA = pd.DataFrame({name: x for name, (_, x) in CASES.items()})


def every_curve():
    """One fit in which each column has another curve."""
    model = Identity(out_of_range="nan").fit(DATA)
    model.fits_ = [Gaussianizer([each]).fit(x[:, None]).fits_[0] for each, x in CASES.values()]
    return model


@pytest.fixture(scope="module", params=["forward", "inverse", "batches"])
def job(request):
    """A fit, whether to invert it, an input with values out of range, and the right output."""
    if request.param == "batches":
        table = pd.DataFrame({AWKWARD: [AWKWARD, "B", "b"] * 50, "x": SKEWED})
        model = PerBatch(BoxCox(), AWKWARD).fit(table)
        unseen = pd.DataFrame({AWKWARD: ["c"], "x": [1.0]}, index=[150])
        expected = model.transform(table)[["x"]].reindex(range(151))
        return model, False, pd.concat([table, unseen]), expected
    model, inverse = every_curve(), request.param == "inverse"
    given = pd.concat([DATA[:30], DATA[:30] * 3 - 70, DATA[:1] * 0, DATA[:1] * 0 + 400])
    if inverse:
        given = pd.DataFrame(dict.fromkeys(DATA, np.linspace(-7, 7, 57)))
    given = pd.concat([given[:1] * np.nan, given], ignore_index=True)
    step = {
        name: fit.inverse if inverse else fit.forward
        for name, fit in zip(DATA, model.fits_, strict=True)
    }
    return model, inverse, given, pd.DataFrame({name: step[name](given[name]) for name in DATA})


def assert_same(found, expected):
    found = pd.DataFrame(found).astype(float)
    assert found.shape == expected.shape
    pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-9, check_column_type=False)


def program(name):
    if not shutil.which(name):
        pytest.skip(f"needs {name} on the PATH")
    return name


@pytest.mark.parametrize("language", ["sql", "spark"])
def test_in_sqlite(job, language):
    model, inverse, given, expected = job
    if language == "spark" and isinstance(model, PerBatch):
        pytest.skip("Spark escapes text in its own way")
    with closing(sqlite3.connect(":memory:")) as database:
        given.to_sql(AWKWARD, database, index=False)
        query = export_fit(model, language, inverse=inverse, table=AWKWARD)
        assert_same(pd.read_sql(query, database), expected)


def test_in_duckdb(job):
    model, inverse, given, expected = job
    with duckdb.connect() as database:
        database.register("data", given)
        assert_same(database.sql(export_fit(model, "sql", inverse=inverse)).df(), expected)


def test_whole_numbers_are_not_divided_as_such_and_absent_columns_are_errors():
    model = Gaussianizer(["log-tukey"]).fit(pd.DataFrame({"n": range(1, 12)}))
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("CREATE TABLE data AS SELECT 5 AS n; CREATE TABLE other (m)")
        ((z,),) = database.execute(export_fit(model, "sql"))
        assert z == pytest.approx(model.fits_[0].forward(5).item())
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(export_fit(model, "sql", table="other"))


def test_in_numpy(job):
    model, inverse, given, expected = job
    code, names = export_fit(model, "python", inverse=inverse), {}
    assert re.findall("^(?:import|from) .*", code, re.M) == ["import numpy as np"]
    exec(code, names)
    assert_same(names["inverse_" * inverse + "transform"](given), expected)


def test_in_r(job, tmp_path):
    model, inverse, given, expected = job
    given.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "run.R").write_text(
        export_fit(model, "r", inverse=inverse)
        + '\ndata <- read.csv("in.csv", check.names = FALSE, encoding = "UTF-8")\n'
        + f"data <- {'un' * inverse}gaussianize(data)\n"
        + 'write.table(data, "out.csv", sep = ",", row.names = F, col.names = F, qmethod = "d")'
    )
    subprocess.run([program("Rscript"), "run.R"], cwd=tmp_path, check=True)
    assert_same(pd.read_csv(tmp_path / "out.csv", names=list(given))[list(expected)], expected)


def test_in_libreoffice(job, gaussianize, tmp_path):
    from openpyxl.formula.translate import Translator

    office, (model, inverse, given, expected) = program("soffice"), job
    save_fit(model, "fit.json")
    gaussianize("export", "fit.json", "--to", "excel", "-o", "f.xlsx", *["--inverse"] * inverse)
    sheet = openpyxl.load_workbook("f.xlsx").active
    header, formulas = (row[: given.shape[1] + expected.shape[1]] for row in sheet["1:2"])
    assert {cell.data_type for cell in header} == {"s"}
    inputs = given[[cell.value for cell in header[: given.shape[1]]]]
    for row, values in enumerate(inputs.itertuples(index=False), 2):
        for column, value in enumerate(values, 1):
            cell = sheet.cell(row, column, None if pd.isna(value) else value)
            cell.data_type = "s" if isinstance(value, str) else "n"
        for first in formulas[len(values) :]:
            cell = sheet.cell(row, first.column)
            cell.value = Translator(first.value, first.coordinate).translate_formula(
                cell.coordinate
            )
    sheet.parent.save("filled.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        [office, profile, "--headless", "--convert-to", "csv", "filled.xlsx"], check=True
    )
    found = pd.read_csv("filled.csv", encoding="latin1").iloc[
        : len(given), given.shape[1] : len(header)
    ]
    assert_same(found.set_axis(expected.columns, axis=1), expected)


@pytest.mark.parametrize("inverse", [False, True])
def test_latex_compiles(inverse, tmp_path):
    text = export_fit(every_curve(), "latex", inverse=inverse)
    document = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{text}\end{{document}}"
    )
    (tmp_path / "fit.tex").write_text(document, encoding="utf-8")
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", "fit.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "Overfull" not in (tmp_path / "fit.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("x", "formula"),
    [
        ([1, 5], "(1 - (1 + x)^(-0.5)) / 0.5, for x >= 0"),
        ([-1, 5], "(1 - (1 + x)^(-0.5)) / 0.5 if x >= 0, else (1 - (1 - x)^2.5) / 2.5"),
        ([-5, -1], "(1 - (1 - x)^2.5) / 2.5, for x <= 0"),
    ],
)
def test_yeo_johnson_is_printed_as_in_its_paper(x, formula):
    assert YeoJohnson(-0.5, standardize=False).fit(np.c_[x]).formulas_ == [formula]


@pytest.mark.parametrize("name", sorted(set(CASES) - {"rank", "tied ranks"}))
def test_a_printed_formula_gives_the_numbers(name):
    transform, x = CASES[name]
    (fit,) = Gaussianizer([transform]).fit(x[:, None]).fits_
    outer, _, inner = (
        fit.formula().replace("^", "**").partition(", for")[0].partition(", where y = ")
    )
    names = vars(np) | {
        "asin": np.arcsin,
        "asinh": np.arcsinh,
        "W": lambda a: special.lambertw(a).real,
    }
    y = [eval(inner.replace(", else", " else") or "0", names, {"x": each}) for each in x]
    np.testing.assert_allclose(
        eval(outer, names, {"x": x, "y": np.array(y)}), fit.forward(x), atol=1e-3
    )


def test_the_command_prints_the_same_text(gaussianize):
    model = Log().fit(DATA[[AWKWARD]])
    save_fit(model, "fit.json")
    assert (
        gaussianize("export", "fit.json", "--to", "sql", "--table", "t").out
        == export_fit(model, "sql", table="t") + "\n"
    )
    assert gaussianize("export", "fit.json", "--to", "excel").out.startswith("\"'=a")
    assert gaussianize("export", "fit.json", "--to", "r", "-o", "fit.json").refused("overwrite")
    assert Path("fit.json").read_text().startswith("{")


def test_what_has_no_formula_is_refused():
    with pytest.raises(InputError, match="no formula to export"):
        export_fit(ShiftedLog().fit(DATA[["log"]]), "sql")
    with pytest.raises(InputError, match="without column names"):
        export_fit(Log().fit([[1], [2]]), "sql")
