import numpy as np
import pytest
from scipy import stats

from fewshot import Features, evaluate
from fewshot.feature_transforms import FeatureTransform
from gaussianize.transforms import USUAL_TRANSFORMS
from tests.fewshot.synthetic import make_features

BASE, NOVEL = make_features(dim=12, seed=1, prefix="base"), make_features(dim=12)
SIGNED = [make_features(dim=12, seed=seed, prefix=str(seed), signed=True) for seed in (0, 1)]


def test_zeros_are_shifted_by_a_hundredth_of_the_base_mean():
    ours = FeatureTransform.fit("log", BASE, 0)(NOVEL.features)
    np.testing.assert_allclose(ours, np.log(NOVEL.features + BASE.features.mean() / 100), atol=1e-5)


def test_negative_values_keep_their_sign():
    x = SIGNED[0].features
    ours = FeatureTransform.fit("log-tukey", None, x.min())(x)
    np.testing.assert_allclose(ours, np.sign(x) * np.log(np.sqrt(abs(x)) + 1.0001), atol=1e-6)


def test_a_fitted_family_is_fitted_on_the_base_and_zeroes_a_constant_dimension():
    ours = FeatureTransform.fit("yeo-johnson", BASE, 0)(NOVEL.features + 0.1)
    on_base, lmbda = stats.yeojohnson(BASE.features[:, 0].astype(float))
    expected = stats.zmap(stats.yeojohnson(NOVEL.features[:, 0] + 0.1, lmbda), on_base)
    np.testing.assert_allclose(ours[:, 0], expected, atol=1e-4)
    assert not ours[:, 3].any()


@pytest.mark.parametrize(
    ("novel", "base", "refused"), [(NOVEL, BASE, []), (*SIGNED, ["box-cox", "inverse", "log"])]
)
def test_every_transform_works_with_every_method_or_says_why_not(novel, base, refused):
    brief = {name: {"steps": 5} for name in ("tim-gd", "alpha-tim", "tim-adm", "tp-vae")}
    brief |= {"dc": {"draws": 20}, "finetune": {"epochs": 2}}
    table = evaluate(
        novel,
        base=base,
        methods="all",
        transforms=list(USUAL_TRANSFORMS),
        shots=2,
        episodes=2,
        options=brief,
    )
    failed = table[table["accuracy"].isna()]
    assert sorted(set(failed["transform"])) == refused
    assert failed["note"].str.contains("negative values").all()
    said = table[table["transform"] == "tukey"]["note"].str.contains("sign(x)", regex=False)
    assert (said == bool(refused)).all()


@pytest.mark.parametrize(("bend", "winner"), [(np.exp, "box-cox"), (lambda z: z * abs(z), "tukey")])
def test_most_normal_names_the_winner_on_the_base(bend, winner):
    values = bend(np.random.default_rng(0).normal(1, 1, size=(2000, 12)))
    base = Features(values, np.arange(2000) % 4)
    settings = {"base": base, "methods": "protonet", "shots": 1, "episodes": 20}
    (row,) = evaluate(NOVEL, transforms="most-normal", **settings).to_dict("records")
    assert row["transform"] == winner
    assert row["transform_chosen_by"] == "most-normal"
    assert (
        row["accuracy"] == evaluate(NOVEL, transforms=row["transform"], **settings)["accuracy"][0]
    )
