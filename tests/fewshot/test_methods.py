"""Every method against its plain version, and the promises that all methods keep."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
import torch

from fewshot.methods.registry import METHODS
from gaussianize import InputError
from tests.fewshot import plain
from tests.fewshot.synthetic import make_base, make_episodes, singles

DRAWING = {"gs", "dc", "finetune"}
SHORTER = {"tim-gd": {"steps": 120}, "alpha-tim": {"steps": 120}, "finetune": {"epochs": 25}}
SHORTER |= {"am": {"steps": 12, "stride": 1}, "proto-lp": {"steps": 10}}
SHAPES = {
    "one shot": {"shots": (1, 1, 1, 1)},
    "five shots": {"shots": (5, 5, 5)},
    "uneven shots": {"shots": (1, 4, 2, 3)},
    "more points than dimensions": {"shots": (4, 4, 4), "dim": 10},
}


def built(name, **options):
    return METHODS[name](
        **(SHORTER.get(name, {}) | ({"draws": 40} if name == "dc" else {}) | options)
    )


def scores_of(method, episodes, **base):
    return method.prepare(make_base(episodes.support.shape[2], **base))(episodes)


def assert_same(ours, theirs, tolerance=2e-3):
    """Up to a term for each query, which no prediction can see."""
    ours, theirs = (each.double() - each.double().mean(-1, keepdim=True) for each in (ours, theirs))
    torch.testing.assert_close(ours, theirs, atol=tolerance * float(theirs.std()), rtol=0)


def plain_scores(name, episodes, **options):
    function = getattr(plain, name.replace("-", "_").replace("+", "_plus"))
    wanted = inspect.signature(function).parameters
    base = make_base(episodes.support.shape[2], dtype=torch.float64)
    results = []
    for single, seed, names in zip(singles(episodes), episodes.seeds, episodes.names, strict=True):
        offered = {"base": base, "seed": int(seed), "names": names.double()}
        offered["logit_scale"] = episodes.logit_scale
        extra = {key: value for key, value in offered.items() if key in wanted}
        results.append(function(*single, **extra, **SHORTER.get(name, {}) | options))
    return torch.stack(results)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", sorted(set(METHODS) - {"gs", "dc"}))
def test_agrees_with_the_plain_version(name, shape):
    episodes = make_episodes(**SHAPES[shape], count=2)
    assert_same(scores_of(built(name), episodes), plain_scores(name, episodes))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tp-vae", {"re": 0}),
        ("tp-vae", {"tp": 0}),
        ("tp-vae", {"ce": 0.5, "re": 0.3, "tp": 2, "temperature": 10}),
        ("tp-vae", {"prior": "uniform"}),
        ("tp-vae", {"kl": "sample"}),
        ("tp-vae", {"kl": "sample", "prior": "uniform"}),
        ("tp-vae", {"reading": "entropy", "prior": "uniform"}),
        ("tp-vae", {"reading": "entropy", "kl": "sample", "re": 0.4}),
        ("tip-adapter", {"alpha": 6, "beta": 5}),
        ("gda", {"alpha": 2}),
        ("gda", {"covariance": "spherical"}),
        ("lp++", {"steps": 25, "blend": 15}),
        ("transclip", {"gamma": 0.2, "lambda_": 0.1, "neighbours": 5}),
        ("stata", {"alpha": 3, "lambda_": 0.2, "laplacian": 2}),
        ("finetune", {"head": "cosine"}),
        ("soft-kmeans", {"sparse": True}),
        ("paddle", {"lambda_": 0}),
        ("unem", {"scale": 0.7, "lambdas": (3, 1), "temperatures": (1, 2)}),
        ("am", {"alpha": 1, "marginal": 10}),
        ("am", {"steps": 13, "stride": 4}),
        ("proto-lp", {"balanced": False}),
        ("ease", {"dimensions": 8}),
        ("bavardage", {"balanced": True, "clip": 5, "temperature": 4}),
    ],
)
def test_options_agree_with_the_plain_version(name, options):
    episodes = make_episodes(count=2)
    ours = scores_of(built(name, **options), episodes)
    assert_same(ours, plain_scores(name, episodes, **options))
    with pytest.raises(AssertionError):
        assert_same(ours, scores_of(built(name), episodes))


def test_am_ends_near_where_the_authors_short_steps_do():
    episodes = make_episodes(count=2)
    merged, exact, start = (
        scores_of(built("am", steps=steps, stride=stride), episodes)
        for steps, stride in [(200, None), (200, 1), (1, 1)]
    )
    assert 0 < (merged - exact).abs().mean() < 0.2 * (start - exact).abs().mean()


@pytest.mark.parametrize("name", [name for name, kind in METHODS.items() if kind.needs_names])
def test_agrees_with_the_plain_version_at_zero_shots(name):
    episodes = make_episodes(shots=(0, 0, 0, 0), count=2)
    assert_same(scores_of(built(name), episodes), plain_scores(name, episodes))
    with pytest.raises(InputError, match="names"):
        scores_of(built(name), replace(episodes, names=None))


@pytest.mark.parametrize("name", ["tip-adapter", "transclip", "stata"])
def test_cosines_in_blocks_change_nothing(name, monkeypatch):
    whole = scores_of(built(name), make_episodes())
    monkeypatch.setattr("fewshot.methods.solvers.geometry._COSINES_AT_ONCE", 200)
    assert_same(scores_of(built(name), make_episodes()), whole)


def test_tp_vae_follows_true_shares_only_as_an_oracle():
    shares = torch.tensor([0.6, 0.2, 0.1, 0.1])
    episodes = make_episodes(count=1)
    method = built("tp-vae", prior="oracle")
    ours = scores_of(method, replace(episodes, shares=shares[None]))
    assert_same(ours, plain_scores("tp-vae", episodes, prior="oracle", shares=shares.double()))
    with pytest.raises(InputError, match="true shares"):
        scores_of(method, episodes)


def test_tp_vae_with_latent_draws_agrees_with_the_plain_version():
    episodes = make_episodes(count=1)
    (generator,) = episodes.generators()

    def noise():
        return 0.02 * torch.randn(36, 96, generator=generator).double()

    ours = scores_of(built("tp-vae", variance=0.02**2), episodes)
    assert_same(ours, plain_scores("tp-vae", episodes, noise=noise))


@pytest.mark.parametrize("name", METHODS)
def test_the_order_of_queries_changes_nothing(name):
    episodes, order = (
        make_episodes(),
        torch.randperm(24, generator=torch.Generator().manual_seed(0)),
    )
    shuffled = scores_of(built(name), replace(episodes, query=episodes.query[:, order]))
    assert torch.equal(shuffled.argmax(2), scores_of(built(name), episodes).argmax(2)[:, order])


@pytest.mark.parametrize("name", sorted(set(METHODS) - DRAWING))
def test_the_names_of_classes_change_nothing(name):
    episodes, renaming = make_episodes(), torch.tensor([2, 0, 3, 1])
    labels, names = renaming[episodes.support_labels], episodes.names[:, renaming.argsort()]
    renamed = scores_of(built(name), replace(episodes, support_labels=labels, names=names))
    assert torch.equal(renamed.argmax(2), renaming[scores_of(built(name), episodes).argmax(2)])


@pytest.mark.parametrize("name", METHODS)
def test_an_episode_does_not_depend_on_its_batch_and_is_left_unchanged(name):
    episodes = make_episodes()
    alone = torch.cat([scores_of(built(name), one) for one in episodes.split(1)])
    assert torch.equal(alone.argmax(2), scores_of(built(name), episodes).argmax(2))
    assert torch.equal(episodes.points(), make_episodes().points())


@pytest.mark.parametrize("name", METHODS)
def test_the_form_for_lone_queries_judges_each_alone(name):
    episodes, method = make_episodes(), built(name).for_lone_queries()
    few = scores_of(method, replace(episodes, query=episodes.query[:, :3]))
    assert_same(few, scores_of(method, episodes)[:, :3])
    assert (method == built(name)) != METHODS[name].transductive


@pytest.mark.parametrize("case", ["duplicates", "zeros", "one query", "huge", "tiny"])
@pytest.mark.parametrize("name", METHODS)
def test_degenerate_episodes_give_finite_scores(name, case):
    episodes = make_episodes(count=2, shots=(2, 2))
    episodes = {
        "duplicates": replace(episodes, query=episodes.support.repeat(1, 3, 1)),
        "zeros": episodes.map(torch.zeros_like),
        "one query": replace(episodes, query=episodes.query[:, :1]),
        "huge": episodes.map(lambda points: points * 1e5),
        "tiny": episodes.map(lambda points: points * 1e-8),
    }[case]
    assert scores_of(built(name), episodes).isfinite().all()


@pytest.mark.parametrize("name", ["tp-vae", "tim-adm", "bavardage", "pt-map", "logistic"])
def test_duplicate_points_do_not_upset_the_span(name):
    episodes = make_episodes(count=1)
    episodes.support[0, 1] = episodes.support[0, 0]
    episodes.query[0, :6] = episodes.support[0, :6]
    assert_same(scores_of(built(name), episodes), plain_scores(name, episodes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"temperature": 0}, "above 0"),
        ({"ce": float("nan")}, "0 or more"),
        ({"temperature": "25"}, "above 0"),
        ({"temperature": float("inf")}, "above 0"),
        ({"prior": "flat"}, "predicted or uniform or oracle"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(InputError, match=message):
        METHODS["tp-vae"](**options)


def test_options_may_be_numpys_numbers():
    assert METHODS["tp-vae"](steps=np.int64(3), ce=np.float32(2), temperature=9).steps == 3


@pytest.mark.parametrize("name", METHODS)
def test_every_new_tensor_follows_the_episodes_device(name):
    """A tensor made without a device lands on `meta` here, as it would on the CPU beside a GPU."""
    if name == "am" and torch.__version__ < "2.8":
        pytest.skip("this version's Adam counts its steps on the default device")
    episodes, base = make_episodes(count=1), make_base()
    with torch.device("meta"):
        scores = built(name).prepare(base)(episodes)
    assert torch.equal(scores, built(name).prepare(base)(episodes))
