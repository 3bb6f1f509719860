"""The habits of pandas, polars and scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression

from gaussianize import Asinh, BoxCox, Gaussianizer, InputError, Log, Rank, compare, quantiles

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RANDOM.lognormal(size=200), "b": RANDOM.gamma(3, 50, 200)})
KINDS = {"pandas": pd.DataFrame, "polars": pl.DataFrame}


@pytest.mark.parametrize("library", KINDS)
def test_a_frame_keeps_its_kind_and_is_matched_by_name(library):
    frame = KINDS[library](TABLE)
    model = Gaussianizer().set_output(transform=library).fit(frame)
    z = model.transform(frame)
    assert (type(z), list(z.columns)) == (KINDS[library], ["a", "b"])
    no_residuals = KINDS[library]({"b": [0.0], "a": [0.0]})
    for restored in (
        model.inverse_transform(z[["b", "a"]]),
        model.inverse_mean(z[["b", "a"]], no_residuals),
    ):
        assert (type(restored), list(restored.columns)) == (KINDS[library], ["b", "a"])
        np.testing.assert_allclose(restored.to_numpy(), TABLE[["b", "a"]])
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[["b", "a"]])
    with pytest.raises(InputError, match="the fitted ones are a, b"):
        model.inverse_transform(KINDS[library]({"a": [0.0], "c": [0.0]}))


def test_columns_with_numbers_for_names_are_not_matched_by_position():
    frame = TABLE.set_axis([2020, 2021], axis=1)
    with pytest.raises(InputError, match="fitted order: 2020, 2021"):
        BoxCox().fit(frame).transform(frame[[2021, 2020]])


def test_the_functions_take_polars_with_its_gaps():
    gappy = TABLE.mask(TABLE > 300).assign(site=["x", "y"] * 100)
    frame = pl.from_pandas(gappy)
    pd.testing.assert_frame_equal(
        *(compare(e, transforms="log", given="site") for e in (frame, gappy))
    )
    pd.testing.assert_frame_equal(*(quantiles(e, by="site") for e in (frame, gappy)))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1.5", "high"] * 100, "'c' holds text, such as 'high' in row 1"),
        (pd.Series([1.5, pd.NA] * 100, dtype=object), "'c' has pd.NA among objects, in row 1"),
        (pd.date_range("2024", periods=200), "'c' holds dates"),
    ],
)
def test_a_column_that_is_not_numbers_is_named(column, message):
    with pytest.raises(InputError, match=message):
        Gaussianizer().fit(TABLE.assign(c=column))


@pytest.mark.parametrize("kind", [BoxCox, Asinh, Rank, Gaussianizer])
def test_whole_weights_repeat_their_rows(kind):
    weights = np.arange(200) % 4
    repeated = kind().fit(TABLE.loc[TABLE.index.repeat(weights)])
    weighted = kind().fit(TABLE, sample_weight=weights)
    np.testing.assert_allclose(weighted.transform(TABLE), repeated.transform(TABLE), atol=1e-7)


@pytest.mark.parametrize("kind", [BoxCox, Asinh, Rank, lambda: Log(standardize=True)])
def test_other_weights_count_relatively(kind):
    weights = 1 + 4 * (TABLE["a"] > 1).to_numpy()
    whole, parts = (
        kind().fit(TABLE, sample_weight=w).transform(TABLE) for w in (weights, weights / 7)
    )
    np.testing.assert_allclose(parts, whole, atol=2e-3)
    assert np.abs(parts - kind().fit_transform(TABLE)).max() > 0.3


def test_weights_decide_the_choice():
    x = np.linspace(0.02, 30, 3000)
    model = Gaussianizer().fit(x[:, None], sample_weight=stats.lognorm.pdf(x, 0.6, scale=3))
    assert model.chosen_ == ["log"]


@pytest.mark.parametrize("weights", [[-1] * 200, [np.nan] * 200, [1] * 3, [0] * 200])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="sample_weight"):
        BoxCox().fit(TABLE, sample_weight=weights)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", [TABLE["a"], TABLE[["a"]]])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_target_raises_no_warning(target, output):
    model = TransformedTargetRegressor(
        LinearRegression(), transformer=Gaussianizer().set_output(transform=output)
    )
    logs = np.log(TABLE[["a"]])
    np.testing.assert_allclose(np.ravel(model.fit(logs, target).predict(logs)), TABLE["a"])
