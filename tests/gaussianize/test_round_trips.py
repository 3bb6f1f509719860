"""What is not transformed comes out as it went in."""

import bz2
import datetime
import decimal
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from pyarrow import parquet

PRICES = np.random.default_rng(0).lognormal(3, 1, 30).round(2)


@pytest.fixture
def logged(gaussianize):
    def apply(source, target, *options):
        result = gaussianize("apply", source, "-o", target, "--transform", "log", *options)
        assert result.status == 0, result.err
        return result.err

    return apply


@pytest.mark.parametrize("index", ["named", "unnamed", "two levels", "range"])
def test_a_frame_in_parquet(logged, index):
    frame = pd.DataFrame(
        {
            "price": PRICES,
            "count": pd.array([None, *range(10, 300, 10)], "Int64") ** 2,
            "rooms": pd.array([1, None, 3] * 10, "Int8"),
            "sold": pd.array([True, None, False] * 10, "boolean"),
            "kind": pd.Categorical(list("abc") * 10, list("cbad"), ordered=True),
            "when": pd.date_range("2024", periods=30, tz="Europe/Paris"),
            "wait": pd.to_timedelta(range(30), "h"),
        }
    )
    frame.index = {
        "named": pd.Index(PRICES * 3, name="depth"),
        "unnamed": pd.Index((PRICES * 1000).astype(int)),
        "two levels": pd.MultiIndex.from_arrays([PRICES, list("xy") * 15], names=["a", "b"]),
        "range": pd.RangeIndex(5, 65, 2, name="step"),
    }[index]
    frame.to_parquet("in.parquet")
    logged("in.parquet", "out.parquet")
    expected = frame.assign(price=np.log(PRICES), count=np.log(frame["count"]))
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected, check_freq=False)


def test_arrows_own_types(logged):
    others = {
        "big": pa.array([2**63 - 1, None, 5] * 10),
        "money": pa.array([decimal.Decimal("1.10"), None] * 15),
        "tags": pa.array([["a"], [], None] * 10),
        "point": pa.array([{"x": 1.5}, None] * 15),
        "bytes": pa.array([b"\xff\x00"] * 30),
        "nan or null": pa.array([np.nan, None, 1] * 10, pa.float32()),
        "day": pa.array([datetime.date(1066, 10, 14)] * 30),
        "nothing": pa.nulls(30),
    }
    parquet.write_table(pa.table({"price": PRICES, **others}, metadata={"by": "us"}), "in.parquet")
    logged("in.parquet", "out.parquet")
    before, after = (parquet.read_table(f"{name}.parquet") for name in ("in", "out"))
    assert after.schema.equals(before.schema, check_metadata=True)
    assert repr(after.drop(["price"]).to_pylist()) == repr(before.drop(["price"]).to_pylist())
    logged("in.parquet", "out.csv")
    assert pd.read_csv("out.csv", dtype=str)["big"][0] == str(2**63 - 1)


def test_a_folder_of_parquet_files(logged):
    frame = pd.DataFrame({"price": PRICES, "shop": np.repeat(["007", "a b", "c"], 10)})
    frame.to_parquet("sales", partition_cols=["shop"])
    Path("sales/_SUCCESS").touch()
    logged("sales", "out.parquet")
    expected = frame.assign(price=np.log(PRICES))
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)


@pytest.mark.parametrize(("suffix", "sign"), [(".txt", "\t"), (".txt", " "), (".csv", ";")])
def test_text_keeps_its_dialect(logged, suffix, sign):
    def content(values):
        rows = [["é", "price"], *([f"00{n}", value] for n, value in enumerate(values))]
        return "".join(sign.join(map(str, row)) + "\r\n" for row in rows).encode("cp1252")

    Path("in" + suffix).write_bytes(content(PRICES))
    logged("in" + suffix, "out" + suffix)
    assert Path("out" + suffix).read_bytes() == content(np.log(PRICES))


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zip", ".zst"])
def test_compressed_text(logged, gaussianize, suffix):
    def unpacked(path):
        if suffix == ".zip":
            return zipfile.Path(path, "out.csv").read_bytes()
        if suffix == ".zst":
            return pa.input_stream(path).read()
        return {".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].decompress(path.read_bytes())

    pd.DataFrame({"price": PRICES + 2, "town": "é"}).to_csv("in.csv", index=False)
    logged("in.csv", "plain.csv")
    logged("in.csv", packed := Path("out.csv" + suffix))
    assert unpacked(packed) == Path("plain.csv").read_bytes()
    logged(packed, "a.csv")
    logged("plain.csv", "b.csv")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    packed.write_bytes(packed.read_bytes()[:-40])
    assert gaussianize("apply", packed, "-o", "c.csv").refused(packed)


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Sales"])
    sheet.append(["price", "wait", "born", "check", "double"])
    for row, price in enumerate(PRICES, 3):
        wait, born = datetime.timedelta(hours=30, minutes=row), datetime.date(1850, 3, row - 2)
        sheet.append([price, wait, born, "#DIV/0!", f"=2*A{row}"])
    sheet["A3"].font, sheet["A4"] = Font(bold=True), "#N/A"
    sheet.freeze_panes, sheet.column_dimensions["B"].width = "A3", 33
    chart = BarChart()
    chart.add_data(Reference(sheet, 1, 3, 1, 9))
    sheet.add_chart(chart, "H2")
    book.create_sheet("notes").append(["=SUM(Sheet!A5:A9)", "kept"])
    book.save(tmp_path / "in.xlsx")


def test_a_workbook_changes_only_in_the_transformed_cells(logged, workbook):
    logged("in.xlsx", "out.xlsx")
    before, after = (openpyxl.load_workbook(f"{name}.xlsx") for name in ("in", "out"))
    for row in (3, *range(5, 33)):
        before.active.cell(row, 1).value = np.log(PRICES[row - 3])

    def cells(book):
        return [(c.value, c.font.b, c.number_format) for s in book for r in s.rows for c in r]

    assert cells(after) == cells(before)
    assert (after.active.freeze_panes, after.active.column_dimensions["B"].width) == ("A3", 33)
    charts = [zipfile.Path(f"{name}.xlsx", "xl/charts/chart1.xml") for name in ("in", "out")]
    assert charts[0].read_bytes() == charts[1].read_bytes()


def test_a_workbooks_cells_in_other_formats(logged, workbook):
    logged("in.xlsx", "out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert lines[2] == "#N/A,30:04:00,1850-03-02,#DIV/0!,"
    logged("in.xlsx", "out.parquet")
    first = parquet.read_table("out.parquet").to_pylist()[0]
    assert first["wait"] == datetime.timedelta(hours=30, minutes=3)
    assert (first["born"], first["check"]) == (datetime.date(1850, 3, 1), "#DIV/0!")


SURVEY = {
    "column_labels": ["Monthly pay", "Region of birth", None, "Interview"],
    "file_label": "Survey",
}


def survey(code):
    pay = [code, *PRICES[1:].tolist()]
    days = [datetime.date(2024, 1, 1 + n) for n in range(30)]
    return pd.DataFrame({"pay": pay, "region": range(100, 700, 20), "name": "é", "day": days})


def test_spss(logged):
    labels = {"pay": {-9: "Refused"}, "region": {n: f"Region {n}" for n in range(100, 700, 20)}}
    missing = {"pay": [{"lo": -9, "hi": -7}]}
    pyreadstat.write_sav(
        survey(-9), "in.sav", variable_value_labels=labels, missing_ranges=missing, **SURVEY
    )
    assert "'region'" in logged("in.sav", "out.sav")
    (old, before), (new, after) = (
        pyreadstat.read_sav(f"{name}.sav", user_missing=True) for name in ("in", "out")
    )
    pd.testing.assert_frame_equal(new, old.assign(pay=[-9, *np.log(PRICES[1:])]))
    for part in ("column_labels", "file_label", "variable_value_labels", "missing_ranges"):
        assert getattr(after, part) == getattr(before, part)
    assert "Only .sav and .dta keep" in logged("in.sav", "out.csv")
    assert np.isnan(pd.read_csv("out.csv")["pay"][0])
    logged("in.sav", "out.dta")
    other = pd.read_stata("out.dta")
    assert (other["region"][0], other["pay"].count()) == ("Region 100", 29)


def test_stata(logged):
    labels = {"pay": {"a": "Refused"}, "region": {n: f"Region {n}" for n in range(100, 700, 20)}}
    missing = {"pay": ["a"]}
    pyreadstat.write_dta(
        survey("a"), "in.dta", variable_value_labels=labels, missing_user_values=missing, **SURVEY
    )
    logged("in.dta", "out.dta")
    old, new = (
        pd.read_stata(f"{name}.dta", convert_missing=True, convert_categoricals=False)
        for name in ("in", "out")
    )
    assert str(new["pay"][0]) == ".a"
    assert new["pay"][1:].tolist() == pytest.approx(np.log(PRICES[1:]))
    pd.testing.assert_frame_equal(
        new.drop(columns="pay"), old.drop(columns="pay"), check_dtype=False
    )
    before, after = (pyreadstat.read_dta(f"{n}.dta", user_missing=True)[1] for n in ("in", "out"))
    for part in ("column_labels", "file_label", "variable_value_labels"):
        assert getattr(after, part) == getattr(before, part)


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_text_to_spss_and_stata(logged, suffix):
    pd.DataFrame({"unit price": PRICES, "zip": "00501", "n": [1, None] * 15}).to_csv(
        "in.csv", index=False
    )
    logged("in.csv", "out" + suffix)
    table = (pd.read_spss if suffix == ".sav" else pd.read_stata)("out" + suffix)
    assert table["unit_price"].tolist() == pytest.approx(np.log(PRICES))
    assert (table["zip"][0], table["n"].sum()) == ("00501", 15)
