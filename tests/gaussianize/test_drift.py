import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gaussianize import Gaussianizer, Identity, Log, check_drift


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
    np.testing.assert_allclose(table["median_before"], month(0, 60).median())


def test_the_distance_is_kolmogorovs():
    table = check_drift(Log().fit(month(0, 90)), month(1, 70))
    assert list(table["distance"]) == pytest.approx(
        stats.ks_2samp(month(0, 90), month(1, 70)).statistic
    )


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
