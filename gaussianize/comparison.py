"""Columns by transforms, as one tidy table."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from gaussianize.errors import InputError, counted, unknown_name
from gaussianize.progress import track
from gaussianize.samples import Floats, mean_and_std, present
from gaussianize.scores import SCORES, normal_noise, wasserstein_to_normal
from gaussianize.selection import choose, require_domain
from gaussianize.transforms import named_transforms
from gaussianize.transforms.base import Transform, unstandardized
from gaussianize.transforms.power import PowerTransform
from gaussianize.transforms.power_robust import CUTOFF

TABLE_1_TRANSFORMS = ("none", "tukey", "box-cox", "yeo-johnson", "log-tukey")
_MEASURES = ["mean", "std", "wasserstein", "wasserstein_scaled", "held_out", "normal_noise"]
_LAMBDAS = ["lambda", "lambda_low", "lambda_high"]


def table_1_data(seed: int = 0) -> pd.DataFrame:
    """The three samples of Ganatra's Table 1. The short one is padded with NaN."""
    random = np.random.default_rng(seed)
    samples = {
        "uniform": random.uniform(size=100_000),
        "exponential": random.exponential(0.5, size=100_000),
        "iris": load_iris().data[:, 0],
    }
    return pd.DataFrame({name: pd.Series(values) for name, values in samples.items()})


def compare(
    data: Any = None,
    *,
    columns: Sequence[Hashable] | None = None,
    transforms: Sequence[str] | None = None,
    scores: Sequence[str] = (),
    robust: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """How near to normal each transform brings each numeric column, a row for each pair.

    `data` is whatever makes a DataFrame; without it, the result is Ganatra's Table 1. `mean`, `std`
    and `wasserstein` describe the raw formula. `chosen` marks what `Gaussianizer` would pick. A
    transform that cannot apply keeps its row, with the reason in `note`.
    """
    if data is None:
        data, transforms = table_1_data(seed), transforms or TABLE_1_TRANSFORMS
    candidates = named_transforms(transforms, robust=robust)
    for score in scores:
        if score not in SCORES:
            raise unknown_name("score", score, SCORES)
    frame = numeric_columns(pd.DataFrame(data), columns)
    records = [
        {"column": name, **record}
        for name, column in track(frame.items(), "Comparing columns", frame.shape[1])
        for record in _column_records(np.sort(present(column.to_numpy())), candidates, scores, seed)
    ]
    numbers = [*_MEASURES, *_LAMBDAS, *dict.fromkeys(scores)]
    table = pd.DataFrame(records, columns=["column", "transform", "n", *numbers, "chosen", "note"])
    return table.astype(dict.fromkeys(numbers, float))


def numeric_columns(frame: pd.DataFrame, names: Sequence[Hashable] | None) -> pd.DataFrame:
    """The named columns, or all that hold numbers, as finite floats."""
    names = [names] if isinstance(names, str) else names
    numeric = frame.infer_objects().select_dtypes("number", exclude=["timedelta", "complex"])
    for name in names or ():
        if name not in frame:
            raise unknown_name("column", name, map(str, frame.columns))
        if name not in numeric:
            raise InputError(f"Column {name!r} holds {frame[name].dtype} values, not numbers.")
    chosen = (numeric[list(names)] if names else numeric).astype(np.float64)
    if not chosen.shape[1]:
        raise InputError("The data has no numeric column.")
    for name, column in chosen.items():
        if (infinite := np.isinf(column)).any():
            raise InputError(
                f"Column {name!r} is infinite in row {infinite.idxmax()}. Make that value NaN."
            )
    return chosen


def _column_records(
    ordered: Floats, candidates: Sequence[Transform], scores: Sequence[str], seed: int
) -> Iterator[dict[str, Any]]:
    choice = choose(ordered, candidates, seed)
    for transform in candidates:
        chosen = choice.transform is not None and transform.name == choice.transform.name
        record: dict[str, Any] = {"transform": transform.name, "n": len(ordered), "chosen": chosen}
        notes = [choice.reasons.get(transform.name, "")]
        if len(ordered) and ordered[0] < ordered[-1]:
            record["held_out"] = choice.held_out.get(transform.name)
            record["normal_noise"] = normal_noise(len(ordered))
            try:
                _measure(transform, ordered, scores, record, notes)
            except InputError as error:
                notes.append(str(error))
        if chosen or not choice.held_out:
            notes.append(choice.caution)
        yield record | {"note": "; ".join(filter(None, dict.fromkeys(notes)))}


def _measure(
    transform: Transform,
    ordered: Floats,
    scores: Sequence[str],
    record: dict[str, Any],
    notes: list[str],
) -> None:
    """Fill in `record` as far as the transform allows; an InputError says why it stopped."""
    require_domain(transform, ordered)
    fit = transform._fit_standardized(ordered)
    z = fit.forward(ordered)
    record["wasserstein_scaled"] = wasserstein_to_normal(z, scaled=True)
    record.update({name: SCORES[name](z) for name in scores if len(z) > 2})
    if isinstance(transform, PowerTransform):
        lambdas = (vars(fit.curve)["lmbda"], *transform._interval(ordered))
        record.update(zip(_LAMBDAS, lambdas, strict=True))
        if transform.robust and (outliers := int((np.abs(z) > CUTOFF).sum())):
            notes.append(f"flags {counted(outliers, 'outlier')}")
    record["mean"], record["std"] = mean_and_std(unstandardized(fit).forward(ordered))
    record["wasserstein"] = record["wasserstein_scaled"] * record["std"]


def explain_winners(table: pd.DataFrame) -> str:
    """One sentence on why the two distances of a `compare` table favour different transforms."""
    scored = table.dropna(subset=["wasserstein", "wasserstein_scaled"])
    if scored.empty:
        return ""
    by_column = scored.groupby("column", sort=False)
    raw, scaled = (
        scored.loc[by_column[measure].idxmin(), "transform"].tolist()
        for measure in ("wasserstein", "wasserstein_scaled")
    )
    if raw == scaled:
        return "Both distances pick the same winners here, but only the scaled one ignores spread."
    winners = [f" ({names[0]})" if len(set(names)) == 1 else "" for names in (raw, scaled)]
    return (
        f"The raw distance shrinks with the spread, so its winner{winners[0]} may only have "
        f"squeezed the data, while the scaled distance's winner{winners[1]} has the most normal "
        "shape."
    )
