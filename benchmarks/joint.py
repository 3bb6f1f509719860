"""The joint fit beside its peers: density, odd rows, synthetic rows and speed.

python -m benchmarks.joint [density] [outliers] [synthetic] [speed] [--seed N]

It needs PyOD and copulas. The second asks for an older pandas, but runs on ours:
pip install pyod plotly && pip install --no-deps copulas
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from benchmarks.measuring import DATA, header, row
from gaussianize import JointGaussianizer, synthesize

MOST_ROWS, MOST_OUTLIERS = 4000, 1000
LEVELS = (0.05, 0.01, 0.001)


def outlier_tables(seed):
    """Each table, with half of its ordinary rows to fit, the other half, and some outliers."""
    for path in sorted((DATA / "outliers").glob("*.npz"), key=lambda path: path.name.lower()):
        stored, random = np.load(path), np.random.default_rng(seed)
        x, is_odd = stored["X"].astype(float), stored["y"] == 1
        ordinary = random.permutation(np.flatnonzero(~is_odd))
        fitted, held_out = np.split(ordinary, [min(len(ordinary) // 2, MOST_ROWS)])
        odd = random.permutation(np.flatnonzero(is_odd))[:MOST_OUTLIERS]
        yield path.stem, x, is_odd, fitted, held_out, odd


def standardised(x, rows):
    return (x - x[rows].mean(0)) / np.where(x[rows].std(0), x[rows].std(0), 1)


def summarised(results, spec):
    table = pd.DataFrame(results).T
    header("Table", *table)
    for name, figures in [*table.iterrows(), ("Mean", table.mean())]:
        row(name, *(format(figure, spec) for figure in figures))
    return table


def tuned_mixture(x, seed):
    """Size and ridge by held-out likelihood, as ours are, and then the best of four starts."""
    cut, scores = len(x) * 4 // 5, {}
    for ridge in (1e-6, 1e-4, 1e-2, 1e-1):
        own = []
        for size in (2**power for power in range(7) if 2**power <= len(x) // 12):
            model = GaussianMixture(size, reg_covar=ridge, random_state=seed).fit(x[:cut])
            own.append(model.score(x[cut:]))
            scores[size, ridge] = own[-1]
            if len(own) > 2 and max(own[-2:]) < max(own):
                break
    size, ridge = max(scores, key=scores.get)
    return GaussianMixture(size, reg_covar=ridge, n_init=4, random_state=seed).fit(x)


def kernel_margin(fitted, x, width):
    """The log density and the normal score of x. One row's worth of a wide kernel covers tails."""
    centres, widths = np.append(fitted, 0), np.append(np.full(len(fitted), width), 5)
    grid = np.unique(np.quantile(x, np.linspace(0, 1, 1500), method="nearest"))
    logs = [
        np.log(
            np.mean(np.exp(-0.5 * ((part[:, None] - centres) / widths) ** 2) / widths, 1) + 1e-300
        )
        for part in np.array_split(x, 1 + len(x) // 500)
    ]
    levels = special.ndtr((grid[:, None] - centres) / widths).mean(1).clip(1e-12, 1 - 1e-12)
    scores = np.interp(x, grid, special.ndtri(levels))
    return np.concatenate(logs) - 0.5 * np.log(2 * np.pi), scores


def copula_log_density(fitted, held_out):
    """Kernel margins, each with its width by held-out likelihood, and a Ledoit-Wolf correlation."""
    cut, margins, scores = len(fitted) * 4 // 5, 0, []
    for own, new in zip(fitted.T, held_out.T, strict=True):
        widths = np.geomspace(0.001, 0.6, 8)
        fits = [kernel_margin(own[:cut], own[cut:], width)[0].mean() for width in widths]
        logs, z = kernel_margin(own, np.append(own, new), widths[np.argmax(fits)])
        margins = margins + logs[len(own) :]
        scores.append(z)
    old, new = np.split(np.transpose(scores), [len(fitted)])
    covariance = LedoitWolf().fit(old).covariance_
    correlation = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
    copula = stats.multivariate_normal(cov=correlation).logpdf(new) - stats.norm.logpdf(new).sum(1)
    return np.mean(margins + copula)


def density(seed):
    results = {}
    for name, x, _, fitted, held_out, _ in outlier_tables(seed):
        steps = np.array([np.median(np.diff(np.unique(column))) for column in x.T])
        x = standardised(
            x + steps * np.random.default_rng(seed).uniform(-0.5, 0.5, x.shape), fitted
        )
        old, new = x[fitted], x[held_out]
        results[name] = {
            "Ours": JointGaussianizer(seed=seed).fit(old).score(new),
            "GaussianMixture": tuned_mixture(old, seed).score(new),
            "Gaussian copula": copula_log_density(old, new),
        }
    table = summarised(results, ".2f")
    wins = table.iloc[:, 1:].lt(table["Ours"], axis=0)
    print(f"\nOurs beats each on {wins.sum().to_dict()}, and both on {wins.all(axis=1).sum()}.")


def detectors(old, new, seed):
    """The scores of the new rows, or of the old ones if there are no others; and our p-values."""
    from pyod.models.ecod import ECOD

    rows = old if new is None else new
    # The scores do not depend on the size of the density's mixture.
    ours = JointGaussianizer(max_components=1, seed=seed).fit(old).outliers(rows).sort_values("row")
    factor, ecod = LocalOutlierFactor(novelty=new is not None).fit(old), ECOD().fit(old)
    scores = {
        "Ours": ours["score"],
        "IsolationForest": -IsolationForest(random_state=seed).fit(old).score_samples(rows),
        "LOF": -(factor.negative_outlier_factor_ if new is None else factor.score_samples(new)),
        "5th neighbour": NearestNeighbors().fit(old).kneighbors(new)[0][:, -1],
        "ECOD": ecod.decision_scores_ if new is None else ecod.decision_function(new),
    }
    return scores, ours["p_value"].to_numpy()


def outliers(seed):
    clean, dirty, alarms = {}, {}, {}
    for name, x, is_odd, fitted, held_out, odd in outlier_tables(seed):
        x, rows = standardised(x, fitted), np.append(held_out, odd)
        scores, p_values = detectors(x[fitted], x[rows], seed)
        clean[name] = {key: 100 * roc_auc_score(is_odd[rows], own) for key, own in scores.items()}
        alarms[name] = {f"p < {at}": np.mean(p_values[: len(held_out)] < at) for at in LEVELS}
        scores, _ = detectors(standardised(x, slice(None)), None, seed)
        dirty[name] = {key: 100 * roc_auc_score(is_odd, own) for key, own in scores.items()}
    print("\nAUROC, fitted to ordinary rows")
    summarised(clean, ".1f")
    print("\nAUROC, fitted to the whole table")
    summarised(dirty, ".1f")
    print("\nShare of held-out ordinary rows")
    summarised(alarms, ".4f")


def told_apart(real, synthetic, seed):
    """The AUROC of gradient boosting, cross-validated. 50 is a coin."""
    both = pd.concat([real, synthetic[real.columns]], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    is_real = np.arange(len(both)) < len(real)
    model = HistGradientBoostingClassifier(random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    chances = cross_val_predict(model, both, is_real, cv=folds, method="predict_proba")[:, 1]
    return 100 * roc_auc_score(is_real, chances)


def copulas_samples(fitted, count, seed):
    """As it comes, and given the table's rounding, range and share of gaps. It takes no gaps."""
    from copulas.multivariate import GaussianMultivariate

    random, model = np.random.default_rng(seed), GaussianMultivariate(random_state=seed)
    filled = {
        name: np.where(own.isna(), random.choice(own.dropna(), len(own)), own)
        for name, own in fitted.items()
    }
    model.fit(pd.DataFrame(filled))
    plain = model.sample(count)
    helped = plain.clip(fitted.min(), fitted.max(), axis=1)
    for name, own in fitted.items():
        decimals = next((n for n in range(9) if own.round(n).equals(own)), 9)
        helped[name] = helped[name].round(decimals).mask(random.random(count) < own.isna().mean())
    return plain, helped


def synthetic(seed):
    header("Table", "Ours", "copulas", "copulas, tidied", "Ours, with the text columns")
    for name in ("ames", "taxis", "planets"):
        table = pd.read_csv(DATA / "tables" / f"{name}.csv").sample(frac=1, random_state=seed)
        table = table.drop(columns=["Order", "PID"], errors="ignore")
        fitted, held_out = table.iloc[: len(table) // 2], table.iloc[len(table) // 2 :]
        ours, numeric = synthesize(fitted, len(held_out), seed=seed), table.select_dtypes("number")
        rivals = copulas_samples(fitted[numeric.columns], len(held_out), seed)
        figures = [told_apart(held_out[numeric.columns], each, seed) for each in (ours, *rivals)]
        figures.append(told_apart(held_out[ours.columns], ours, seed))
        row(name, *(f"{figure:.1f}" for figure in figures))


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def speed(seed):
    """In seconds of processor time. Twelve skewed clusters, some columns rounded."""
    random = np.random.default_rng(seed)
    centres, mixings = random.normal(size=(12, 20)), random.normal(0, 0.2, (12, 20, 20))
    header("Rows x 20", "Gaps", "Size", "Fit", "Transform", "Inverse", "GaussianMixture", "Ratio")
    for rows, gaps in [(10_000, 0), (100_000, 0), (1_000_000, 0), (100_000, 0.05)]:
        parts = [
            c + random.normal(size=(rows // 12 + 1, 20)) @ m
            for c, m in zip(centres, mixings, strict=True)
        ]
        x = random.permutation(np.exp(np.vstack(parts) / 2))[:rows]
        x[:, :5] = x[:, :5].round(2)
        peer = (
            timed(GaussianMixture(16, random_state=seed).fit, x)[0]
            if rows < 1e6 and not gaps
            else np.nan
        )
        x[random.random(x.shape) < gaps] = np.nan
        fit, model = timed(JointGaussianizer(seed=seed).fit, x)
        there, z = timed(model.transform, x[:10_000])
        back, _ = timed(model.inverse_transform, z)
        figures = (
            f"{each:.1f}".replace("nan", "") for each in (fit, there, back, peer, fit / peer)
        )
        row(f"{rows:,}", f"{gaps:.0%}", model.n_components_, *figures)
    print("\nTransform and inverse are of 10,000 rows. The peer is one fit of 16 components.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (density, outliers, synthetic, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts:
        parts[name](options.seed)
