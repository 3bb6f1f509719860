"""What Gaussianizer chooses, and that `compare` tells the same story."""

import numpy as np
import pandas as pd
import pytest

from gaussianize import DataWarning, Gaussianizer, InputError, compare, wasserstein_to_normal

# Uniform, exponential and iris: the paper's distances (Ganatra 2023, Table 1), and the scaled ones
# of an independent prototype.
TABLE_1 = {
    "none": [(0.0458, 0.1482, 0.0827), (0.153, 0.315, 0.1025)],
    "tukey": [(0.0402, 0.0338, 0.0153), (0.169, 0.113, 0.0914)],
    "box-cox": [(0.0579, 0.0227, 0.0100), (0.148, 0.022, 0.0875)],
    "yeo-johnson": [(0.0405, 0.0169, 0.0057), (0.153, 0.123, 0.0877)],
    "log-tukey": [(0.0308, 0.0080, 0.0042), (0.208, 0.044, 0.0878)],
}


def varied_columns(size=400):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "normal": random.normal(10, 2, size),
            "lognormal": random.lognormal(size=size),
            "signed": random.gamma(1.5, size=size) - 1,
            "heavy": random.standard_t(2, size),
            "two humps": random.normal(size=size) + 8 * random.integers(2, size=size),
        }
    )


def test_table_1():
    table = compare()
    assert list(table["column"].unique()) == ["uniform", "exponential", "iris"]
    for name, (published, scaled) in TABLE_1.items():
        rows = table[table["transform"] == name]
        np.testing.assert_allclose(rows["wasserstein"], published, rtol=0.2)
        np.testing.assert_allclose(rows["wasserstein_scaled"], scaled, atol=0.003)
    for measure, winner in [("wasserstein", "log-tukey"), ("wasserstein_scaled", "box-cox")]:
        assert set(table["transform"][table.groupby("column")[measure].idxmin()]) == {winner}


@pytest.mark.parametrize("size", [30, 200, 2000])
def test_normal_columns_are_left_alone_nine_times_in_ten(size):
    model = Gaussianizer().fit(np.random.default_rng(size).normal(20, 3, (size, 40)))
    assert model.chosen_.count("none") >= 36


@pytest.mark.parametrize("size", [100, 2000, 50_000])
def test_lognormal_columns_get_a_log_or_box_cox(size):
    model = Gaussianizer().fit(np.random.default_rng(size).lognormal(size=(size, 12)))
    assert set(model.chosen_) <= {"log", "box-cox"}


def test_every_kind_of_column_is_normal_on_new_data():
    data = varied_columns(4000)
    model = Gaussianizer().fit(data[:2000])
    assert model.chosen_[:2] == ["none", "log"]
    assert model.chosen_[-1] == "rank"
    for column in model.transform(data[2000:]).T:
        assert wasserstein_to_normal(column, scaled=True) < 0.07


def test_neither_unit_nor_row_order_changes_the_choice():
    data = varied_columns()
    model, other = Gaussianizer().fit(data), Gaussianizer().fit(data[::-1] * 1e-7)
    assert model.chosen_ == other.chosen_
    np.testing.assert_allclose(model.transform(data), other.transform(data * 1e-7), atol=1e-5)


def test_compare_marks_the_same_choice_and_exposes_overfitting():
    data = varied_columns()
    table = compare(data, seed=3)
    assert list(table[table["chosen"]]["transform"]) == Gaussianizer(seed=3).fit(data).chosen_
    rank = table[table["transform"] == "rank"]
    assert (rank["held_out"] > 2 * rank["wasserstein_scaled"]).all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([4.0] * 50, "constant"),
        ([1, 2, 3, 4, 5, 6] * 20, "only 6 distinct values"),
        ([0] * 40 + list(range(1, 61)), "40% of the values are tied at 0"),
        ([1, 5, 9], "too few to judge"),
    ],
)
def test_it_says_when_nothing_can_work(values, message):
    frame = pd.DataFrame({"x": values})
    with pytest.warns(DataWarning, match=f"'x': .*{message}"):
        Gaussianizer().fit(frame)
    assert compare(frame)["note"].str.contains(message).any()


def test_a_raw_formula_that_overflows_leaves_only_the_scaled_distance():
    years = [2011, 2014, 1962, 2008, 2013, 2015, 1999, 2012, 2006, 2015, 1988, 2010]
    (row,) = compare({"year": years}, transforms=["box-cox"]).to_dict("records")
    assert np.isnan([row["mean"], row["std"], row["wasserstein"]]).all()
    assert row["wasserstein_scaled"] < 0.3
    assert "overflows" in row["note"]


def test_candidates_that_cannot_apply_are_an_error():
    with pytest.raises(InputError, match=r"'signed': no candidate applies \(log needs x > 0"):
        Gaussianizer(["log"]).fit(varied_columns()[["signed"]])
