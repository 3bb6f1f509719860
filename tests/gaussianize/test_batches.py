from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gaussianize import Gaussianizer, Log, PerBatch, load_fit


@pytest.fixture
def plates(tmp_path):
    z = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"plate": [1, 2] * 150})
    table["signal"] = np.where(table["plate"] == 1, 50 + 5 * z, np.exp(z)).round(4)
    table.to_csv(tmp_path / "plates.csv", index=False)
    return table


def test_each_batch_gets_its_own_fit_and_comes_back(gaussianize, plates):
    gaussianize("apply", "plates.csv", "--by", "plate", "-o", "z.csv", "--save", "fit.json")
    z, fit = pd.read_csv("z.csv"), load_fit("fit.json")
    assert {batch: e.chosen_ for batch, e in fit.estimators_.items()} == {
        "1": ["none"],
        "2": ["log"],
    }
    for _, rows in plates.groupby("plate"):
        expected = Gaussianizer().fit_transform(rows[["signal"]])[:, 0]
        np.testing.assert_allclose(z.loc[rows.index, "signal"], expected)
    gaussianize("apply", "z.csv", "--using", "fit.json", "--inverse", "-o", "x.csv")
    pd.testing.assert_frame_equal(pd.read_csv("x.csv"), plates)
    rows = gaussianize("compare", "plates.csv", "--by", "plate", "--format", "json").records
    assert [(r["batch"], r["transform"]) for r in rows if r["chosen"]] == [
        ("1", "none"),
        ("2", "log"),
    ]


def test_a_batch_is_the_same_as_text_or_as_a_number(gaussianize, plates):
    gaussianize("apply", "plates.csv", "--by", "plate", "-o", "z.csv", "--save", "fit.json")
    for kind in (int, float, str):
        z = load_fit("fit.json").transform(plates.astype({"plate": kind}))
        np.testing.assert_allclose(z["signal"], pd.read_csv("z.csv")["signal"])
    plates.astype({"plate": float}).to_csv("floats.csv", index=False)
    gaussianize("apply", "floats.csv", "--using", "fit.json", "-o", "again.csv")
    pd.testing.assert_series_equal(
        *(pd.read_csv(name)["signal"] for name in ("again.csv", "z.csv"))
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("plate,signal\n1,50\n3,2\n", ["not seen the batch '3'", "row 3", "'1', '2'"]),
        ("plate,signal\n1,50\n,2\n", ["names no batch in row 3"]),
        ("well,signal\n1,50\n2,2\n", ["Unknown column 'plate'"]),
        ("plate,signal\n1,50\n2,-2\n", ["Batch '2'", "outside the domain", "row 3"]),
    ],
)
def test_new_rows_that_no_fit_suits_are_refused(gaussianize, plates, text, words):
    gaussianize("apply", "plates.csv", "--by", "plate", "-o", "z.csv", "--save", "fit.json")
    Path("new.csv").write_text(text)
    assert gaussianize("apply", "new.csv", "--using", "fit.json", "-o", "out.csv").refused(*words)
    assert not Path("out.csv").exists()


def test_a_batch_of_one_row_is_refused(gaussianize, plates):
    plates.loc[7, "plate"] = 9
    plates.to_csv("plates.csv", index=False)
    result = gaussianize("apply", "plates.csv", "--by", "plate", "-o", "z.csv")
    assert result.refused("only one row: '9'", "Merge")


def test_a_polars_frame_stays_one(plates):
    frame = pl.from_pandas(plates)
    model = PerBatch(Log(), "plate").fit(frame)
    z = model.transform(frame.select("signal", "plate"))
    assert z.schema == {"signal": pl.Float64, "plate": pl.Int64}
    np.testing.assert_allclose(model.inverse_transform(z)["signal"], plates["signal"])
