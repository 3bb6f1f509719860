import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gaussianize import Gaussianizer, Identity, Log, PerBatch, check_drift, load_fit, save_fit
from gaussianize.inference.shares import share_test
from gaussianize.stats.reference import Reference


def month(seed, size=400):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {"price": random.lognormal(3, 0.7, size), "weight": random.normal(50, 5, size)}
    )


@pytest.mark.parametrize(
    ("change", "direction", "shift", "spread"),
    [
        (lambda x: x, "", 0, 1),
        (lambda x: x + 3, "up", 0.6, 1),
        (lambda x: x - 15, "down", -3, 1),
        (lambda x: 2 * x - 50, "wider", 0, 2),
        (lambda x: x / 2 + 25, "narrower", 0, 0.5),
        (lambda x: x.where(x.index % 4 > 0), "more gaps", 0, 1),
        (lambda x: 50 + 5 * np.sign(x - 50), "shape", 0, 1),
    ],
)
def test_it_says_which_way_and_how_far(change, direction, shift, spread):
    new = month(1, 2000)
    table = check_drift(
        Gaussianizer(["none", "log"]).fit(month(0, 2000)), new.assign(weight=change(new["weight"]))
    )
    assert list(table["drifted"]) == [False, bool(direction)]
    assert table["direction"][1] == direction
    assert list(table.loc[1, ["shift", "spread"]]) == pytest.approx([shift, spread], abs=0.12)


def test_the_fitted_data_itself_has_not_moved_at_all():
    table = check_drift(Gaussianizer().fit(month(0, 60)), month(0, 60))
    np.testing.assert_allclose(table[["shift", "spread", "distance"]], [[0, 1, 0]] * 2, atol=1e-9)
    np.testing.assert_allclose(table["median_before"], month(0, 60).median(), rtol=0.05)


def test_the_distance_is_kolmogorovs_at_the_knots():
    table = check_drift(Log().fit(month(0, 90)), month(1, 70))
    shortfall = stats.ks_2samp(month(0, 90), month(1, 70)).statistic - table["distance"]
    assert shortfall.between(-1e-9, 5 / 90).all()
    old, new = (np.ceil(pd.concat([month(seed, 90)] * 5)) for seed in (0, 1))
    table = check_drift(Log().fit(old), new)
    assert list(table["distance"]) == pytest.approx(stats.ks_2samp(old, new).statistic)


def test_false_alarms_are_few_over_many_awkward_columns():
    random = np.random.default_rng(0)

    def table(size):
        laws = [stats.lognorm(2), stats.poisson(0.4), stats.t(1), stats.uniform()]
        columns = np.hstack([law.rvs((size, 10), random) for law in laws])
        return pd.DataFrame(columns).add_prefix("x")

    alarms = [
        check_drift(Identity().fit(table(100)), table(300))["drifted"].any() for _ in range(20)
    ]
    assert sum(alarms) <= 1


@pytest.mark.parametrize("version", [1, 2])
def test_tripled_prices_are_found_and_warned_of(gaussianize, version):
    month(0).to_csv("old.csv", index=False)
    month(1).to_csv("same.csv", index=False)
    (month(1) * [3, 1]).rename(columns=str.upper).to_csv("tripled.csv", index=False)
    gaussianize("apply", "old.csv", "-o", "z.csv", "--save", "fit.json")
    document = json.loads(Path("fit.json").read_bytes()) | {"version": version}
    for column in document["columns"] if version == 1 else ():
        del column["reference"]
    Path("fit.json").write_text(json.dumps(document))

    assert gaussianize("check", "same.csv", "--using", "fit.json").status == 0
    result = gaussianize("check", "tripled.csv", "--using", "fit.json", "--format", "json")
    price, weight = json.loads(result.out)
    assert (result.status, price["direction"], weight["drifted"]) == (1, "up", False)
    assert price["shift"] == pytest.approx(np.log(3) / 0.7, abs=0.2)
    apply = ["-o", "z.csv", "--using", "fit.json"]
    assert (
        "drifted far from what was fitted: 'PRICE' (up)"
        in gaussianize("apply", "tripled.csv", *apply).err
    )
    assert "warning" not in gaussianize("apply", "same.csv", *apply).err


def test_too_few_rows_are_not_passed_as_sound(gaussianize):
    month(0).to_csv("old.csv", index=False)
    month(1, 3).to_csv("new.csv", index=False)
    gaussianize("apply", "old.csv", "-o", "z.csv", "--save", "fit.json")
    assert gaussianize("check", "new.csv", "--using", "fit.json").refused("only 3 values")


def test_none_among_words_is_a_category(gaussianize):
    old = month(0).assign(veneer=lambda own: np.resize(["None", "Brick", "Stone"], len(own)))
    old.to_csv("old.csv", index=False)
    gaussianize("apply", "old.csv", "-o", "z.csv", "--save", "fit.json")
    for before, now, said in [
        ("Brick", "None", "% to 0%"),
        (["Brick", "Stone"], "None", "to 100%"),
        ("None", "", "missing values went from 0% to 33"),
    ]:
        old.replace(before, now).to_csv("new.csv", index=False)
        out = gaussianize("check", "new.csv", "--using", "fit.json").out
        assert said in out
        assert ("gaps" in out) == (not now)


def orders(seed, size=1000):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": seed * size + np.arange(size),
            "day": f"2024-0{seed + 1}-01",
            "price": random.lognormal(3, 0.7, size),
            "weight": random.normal(50, 5, size).round(1),
            "late": (random.random(size) < 0.01).astype(int),
            "gift": random.random(size) < 0.3,
            "channel": random.choice(["web", "shop", None], size, p=[0.6, 0.39, 0.01]),
            "town": [f"town {k}" for k in random.zipf(1.5, size)],
            "note": [f"note {k}" for k in random.random(size)],
        }
    )


def every(step, value):
    return lambda column: column.mask(column.index % step == 0, value)


@pytest.mark.parametrize(
    ("name", "change", "direction"),
    [
        ("late", lambda x: x.astype(np.float32), ""),
        ("gift", lambda x: x.astype(str).str.lower(), ""),
        ("channel", lambda x: x.fillna("NA").astype("category"), ""),
        ("late", every(22, 1), "up"),
        ("gift", every(4, True), "mix"),
        ("channel", every(40, "app"), "new categories"),
        ("channel", every(23, None), "more gaps"),
        ("town", every(25, "Newtown"), "new categories"),
        ("weight", lambda x: x + 2, "up"),
        ("price", every(35, 1e6), "tail"),
    ],
)
def test_columns_that_were_not_fitted_are_checked_too(tmp_path, name, change, direction):
    old, new = orders(0), orders(1)
    new[name] = change(new[name])
    table = check_drift(fit := Log().fit(old[["price"]]), new, fitted_on=old)
    assert set(table["column"][table["drifted"]]) == ({name} if direction else set())
    assert direction == "tail" or table.set_index("column")["direction"][name] == direction
    assert list(table.attrs["unchecked"]) == ["id", "day", "note"]
    save_fit(fit, tmp_path / "fit.json", fitted_on=old)
    pd.testing.assert_frame_equal(check_drift(load_fit(tmp_path / "fit.json"), new[::-1]), table)


@pytest.mark.parametrize(
    ("before", "now", "way"), [(54, 432, "up"), (432, 54, "down"), (54, 60, "")]
)
@pytest.mark.parametrize("size", [10_000, 300_000])
def test_a_rare_event_drifts_by_its_ratio(before, now, way, size):
    old, new = (pd.DataFrame({"x": np.arange(k - size, k).clip(-1) + 1.0}) for k in (before, now))
    new["x"] *= before / now
    assert check_drift(Identity().fit(old), new)["direction"].item().split(",")[0] == way


def test_a_trifle_in_very_many_rows_is_no_drift():
    old, new = month(0, 300_000), month(1, 300_000)
    table = check_drift(Identity().fit(old), new.add([0, 0.25])).iloc[1]
    assert (table["drifted"], table["note"]) == (False, "a change too small to matter")


def test_the_test_of_a_share_is_fishers():
    one_sided = stats.fisher_exact([[3, 397], [21, 479]], alternative="less").pvalue
    assert share_test(3, 400, 21, 500)[0].p_value == pytest.approx(2 * one_sided)
    assert share_test(21, 500, 3, 400)[0].p_value == pytest.approx(2 * one_sided)


@pytest.mark.parametrize(("first", "second"), [(float, np.float32), (np.float32, float)])
def test_the_same_rows_in_another_precision_have_not_moved(first, second):
    rows = pd.DataFrame(np.random.default_rng(0).normal(7.4, 0.1, (600, 3))).add_prefix("x")
    rows = rows.round({"x0": 1, "x1": 1, "x2": 2})
    old = rows.astype(first)
    table = check_drift(Identity().fit(old[["x0"]]), rows.astype(second), fitted_on=old)
    np.testing.assert_allclose(table["distance"], [0, 0, 0], atol=1e-12)


def test_a_shift_below_float32s_precision_is_still_found():
    old = month(0) + 1e10
    assert check_drift(Identity().fit(old), month(1) + 1e10 + 10)["drifted"].all()


def test_a_saved_fit_holds_nothing_rare_of_the_other_columns(tmp_path):
    old = orders(0).assign(visits=np.random.default_rng(0).zipf(1.3, 1000))
    save_fit(Log().fit(old[["price"]]), tmp_path / "fit.json", fitted_on=old)
    others = json.loads((tmp_path / "fit.json").read_bytes())["others"]
    assert len(others) == 6
    for other in others:
        sketch, counts = other["sketch"], old[other["column"]].value_counts()
        rare = set(counts.index[counts < 5])
        assert rare.isdisjoint(sketch.get("knots", sketch["counts"]))
        assert "knots" in sketch or min(sketch["counts"].values()) >= 5


def test_each_batch_is_set_against_its_own_categories():
    old = orders(0)[["price", "channel"]].dropna()
    old["clerk"] = old["channel"] + " clerk"
    fit = PerBatch(Log(), "channel").fit(old[["price", "channel"]])
    table = check_drift(fit, old[old["channel"] == "web"], fitted_on=old)
    assert (list(table["column"]), table["drifted"].any()) == (["price", "clerk"], False)


def test_the_command_checks_or_names_every_column(gaussianize):
    orders(0).to_csv("old.csv", index=False)
    new = orders(1).assign(late=lambda t: every(3, 1)(t["late"]), extra=1).drop(columns="gift")
    new.rename(columns=str.upper).to_parquet("new.parquet")
    gaussianize("apply", "old.csv", "-o", "z.csv", "--transform", "log", "--save", "fit.json")
    check = ["check", "new.parquet", "--using", "fit.json", "--format", "json"]
    result = gaussianize(*check)
    found = {each["column"]: each["direction"] for each in json.loads(result.out)}
    assert found == {"PRICE": "", "WEIGHT": "", "LATE": "up", "CHANNEL": "", "TOWN": ""}
    assert result.status == 1
    assert all(repr(name) in result.err for name in ("ID", "DAY", "NOTE", "EXTRA", "gift"))
    assert len(gaussianize(*check, "--columns", "town").records) == 1
    assert gaussianize(*check, "--columns", "day").refused("'DAY' (dates)")


def test_medians_are_exact_for_programs_and_short_for_people(gaussianize):
    random = np.random.default_rng(0)
    old = pd.DataFrame(
        {
            "heat": np.append(random.uniform(30, 38, 99), [38.2] * 101),
            "step": np.repeat([37.1, 38.3], 100),
            "price": random.lognormal(15, 0.5, 200),
            "longitude": random.normal(-73.98, 0.001, 200),
        }
    )
    old.to_csv("old.csv", index=False)
    old.assign(longitude=old["longitude"] + 0.002).to_csv("new.csv", index=False)
    gaussianize("apply", "old.csv", "--columns", ",".join(old), "-o", "z.csv", "--save", "fit.json")
    arguments = "check", "new.csv", "--using", "fit.json"
    found = {r["column"]: r for r in json.loads(gaussianize(*arguments, "--format", "json").out)}
    assert found["heat"]["median_before"] == 38.2
    assert found["step"]["median_before"] == (37.1 + 38.3) / 2
    assert found["price"]["median_now"] == pytest.approx(old["price"].median(), rel=1e-15)
    printed = gaussianize(*arguments).out
    assert re.search(r"^price +200 +3\d{3}000 +3\d{3}000 +\+0\.00 ", printed, re.M)
    assert re.search(r"^longitude +up +200 +-73\.9[78]\d{,2} +-73\.97\d{,2} ", printed, re.M)


def test_a_quantile_at_the_edge_of_a_tie_is_its_value():
    sketch = Reference(np.array([30.0, 38.2, 45.0]), np.array([0, 0, 50, 10, 40, 0, 0]), 100, 0)
    assert sketch.quantiles(np.array([0.5, 0.55, 0.6])).tolist() == [38.2] * 3
    assert sketch.quantiles(np.array([0, 0.25, 0.8, 1])) == pytest.approx([30, 34.1, 41.6, 45])
