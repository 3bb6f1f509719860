"""Columns by transforms, as one tidy table."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from gaussianize.plumbing.errors import InputError, counted, unknown_name
from gaussianize.plumbing.progress import track
from gaussianize.samples import Floats, mean_and_std, obstacle, present
from gaussianize.scores import SCORES, normal_noise, score_fields, wasserstein_to_normal
from gaussianize.selection import Choice, choose
from gaussianize.transforms import TABLE_1_TRANSFORMS, Candidates, candidates_of
from gaussianize.transforms.base import NotApplicableError, Transform, fit_column, textbook
from gaussianize.transforms.curve import ColumnFit
from gaussianize.transforms.power import PowerTransform, lambda_interval
from gaussianize.transforms.power_likelihood import CUTOFF

Row = dict[str, Any]
_MEASURES = ["mean", "std", "wasserstein", "wasserstein_scaled", "held_out", "normal_noise"]
_LAMBDAS = ["lambda", "lambda_low", "lambda_high"]


@dataclass(frozen=True, eq=False)
class ComparedColumn:
    name: Hashable
    ordered: Floats
    """Its values, sorted and without the gaps."""
    choice: Choice
    rows: list[Row]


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
    transforms: Candidates | None = None,
    scores: Sequence[str] = (),
    robust: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """How near to normal each transform brings each numeric column, a row for each pair.

    A row describes the fit that `Gaussianizer` would apply if that transform won.

    Parameters
    ----------
    data : DataFrame or whatever makes one, optional
        Without it, the result is Ganatra's Table 1, whose formulas take x in its own unit.
    columns : list, optional
        By default, every numeric one.
    transforms, robust, seed
        As for `Gaussianizer`.
    scores : list of str
        More fields, from "skewness", "kurtosis" (the excess), "shapiro-wilk", "anderson-darling"
        and "lilliefors". Each test brings its p-value too, such as `shapiro-wilk_p`.

    Returns
    -------
    DataFrame
        `chosen` marks what `Gaussianizer` picks, and `formula` is what it would apply. `mean`,
        `std` and `wasserstein` describe the unstandardised textbook formula of x / `unit`. A
        transform that cannot apply keeps its row, with the reason in `note`.

    Examples
    --------
    >>> prices = np.random.default_rng(0).lognormal(size=300)
    >>> compare({"price": prices}, transforms=["none", "log"])[["transform", "chosen"]]
      transform  chosen
    0      none   False
    1       log    True
    """
    as_in_paper = data is None
    if as_in_paper:
        data, transforms = table_1_data(seed), transforms or TABLE_1_TRANSFORMS
    candidates, fields = candidates_of(transforms, robust=robust), score_fields(scores)
    frame = numeric_columns(pd.DataFrame(data), columns)
    compared = compare_columns(frame, candidates, seed, scores, unit_free=not as_in_paper)
    records = [{"column": column.name, **row} for column in compared for row in column.rows]
    numbers = [*_MEASURES, *_LAMBDAS, *fields]
    order = ["column", "transform", "n", *numbers, "chosen", "note", "unit", "formula"]
    return pd.DataFrame(records, columns=order).astype(dict.fromkeys([*numbers, "unit"], float))


def compare_columns(
    frame: pd.DataFrame,
    candidates: Mapping[str, Transform],
    seed: int,
    scores: Sequence[str] = (),
    *,
    unit_free: bool = True,
) -> Iterator[ComparedColumn]:
    for name, column in track(frame.items(), "Comparing columns", frame.shape[1]):
        ordered = np.sort(present(column.to_numpy()))
        choice = choose(ordered, candidates, seed)
        rows = [_row(*each, ordered, choice, scores, unit_free) for each in candidates.items()]
        yield ComparedColumn(name, ordered, choice, rows)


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
                f"Column {name!r} is infinite in row {infinite.idxmax()}.", "Make that value NaN."
            )
    return chosen


def _row(
    name: str,
    transform: Transform,
    ordered: Floats,
    choice: Choice,
    scores: Sequence[str],
    unit_free: bool,
) -> Row:
    chosen = name == choice.winner
    row: Row = {"transform": name, "n": len(ordered), "chosen": chosen}
    notes = [choice.fit.note if chosen and choice.fit else choice.reasons.get(name, "")]
    if len(ordered) and ordered[0] < ordered[-1]:
        row |= {"held_out": choice.held_out.get(name), "normal_noise": normal_noise(len(ordered))}
        try:
            applied = choice.fit if chosen and unit_free else None
            fit = applied or fit_column(transform, ordered, unit_free=unit_free)
            z = fit.forward(ordered)
            row |= _shape(transform, fit, ordered, z, scores)
            notes.append(fit.note)
            if getattr(transform, "robust", False) and (flagged := (np.abs(z) > CUTOFF).sum()):
                notes.append(f"flags {counted(int(flagged), 'outlier')}")
            row["mean"], row["std"] = mean_and_std(textbook(fit).forward(ordered))
            row["wasserstein"] = row["wasserstein_scaled"] * row["std"]
        except NotApplicableError as error:
            notes.append(error.reason)
    if not choice.held_out:
        notes.append(obstacle(ordered))
    return row | {"note": "; ".join(filter(None, dict.fromkeys(notes)))}


def _shape(
    transform: Transform, fit: ColumnFit, ordered: Floats, z: Floats, scores: Sequence[str]
) -> Row:
    row: Row = {"unit": fit.unit, "formula": fit.formula()}
    row["wasserstein_scaled"] = wasserstein_to_normal(z, scaled=True)
    for score in scores:
        row.update(zip(score_fields([score]), SCORES[score](z), strict=True))
    if isinstance(transform, PowerTransform):
        interval = lambda_interval(transform, ordered / fit.unit)
        row.update(zip(_LAMBDAS, (vars(fit.curve)["lmbda"], *interval), strict=True))
    return row


def lambda_text(row: Mapping[str, Any]) -> str:
    if pd.isna(row.get("lambda")):
        return ""
    return f"{row['lambda']:.3g} ({row['lambda_low']:.3g}, {row['lambda_high']:.3g})"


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
