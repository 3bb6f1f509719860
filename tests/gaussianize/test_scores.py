import numpy as np
import pytest
from scipy import special, stats
from statsmodels.stats import diagnostic

from gaussianize import InputError, wasserstein_to_normal
from gaussianize.scores import SCORES, normal_noise

SAMPLE = np.random.default_rng(0).gamma(3, size=150)


@pytest.mark.parametrize("sample", [SAMPLE, SAMPLE.round(), np.array([1.0, 4.0])])
def test_the_distance_is_scipys_to_a_very_fine_normal(sample):
    normal = sample.mean() + sample.std() * special.ndtri((np.arange(300_000) + 0.5) / 300_000)
    expected = stats.wasserstein_distance(sample, normal)
    assert wasserstein_to_normal(sample) == pytest.approx(expected, rel=1e-4)
    assert wasserstein_to_normal(sample, scaled=True) == pytest.approx(
        expected / sample.std(), rel=1e-4
    )


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_the_scaled_distance_ignores_unit_and_gaps(unit):
    ours = wasserstein_to_normal(np.append(SAMPLE * unit, np.nan), scaled=True)
    assert ours == pytest.approx(wasserstein_to_normal(SAMPLE, scaled=True))


@pytest.mark.parametrize("sample", [[], [1, np.inf], np.eye(3)])
def test_what_is_not_a_sample_is_refused(sample):
    with pytest.raises(InputError):
        wasserstein_to_normal(sample)


@pytest.mark.parametrize("size", [10, 30, 150, 1000])
def test_noise_is_the_95th_percentile_of_normal_samples(size):
    samples = np.random.default_rng(size).normal(size=(2000, size))
    distances = [wasserstein_to_normal(sample, scaled=True) for sample in samples]
    assert normal_noise(size) == pytest.approx(np.quantile(distances, 0.95), rel=0.04)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shapiro-wilk", 1 - stats.shapiro(SAMPLE).statistic),
        ("anderson-darling", diagnostic.normal_ad(SAMPLE)[0]),
        ("lilliefors", diagnostic.lilliefors(SAMPLE)[0]),
        ("skewness", np.mean(stats.zscore(SAMPLE) ** 3)),
        ("kurtosis", abs(np.mean(stats.zscore(SAMPLE) ** 4) - 3)),
    ],
)
def test_other_scores_agree_with_their_peers(name, expected):
    assert SCORES[name](-SAMPLE) == pytest.approx(expected)
