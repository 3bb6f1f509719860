"""What keeps a column from ever being normal: too few values, or too many ties."""

from gaussianize.samples import Floats, ties

FEWEST_JUDGED = 5
_FEW_DISTINCT = 10
_LARGE_ATOM = 0.2


def hopeless(ordered: Floats) -> str:
    """Why no increasing map can make this sorted column normal; empty if one might."""
    if not len(ordered):
        return "no values to fit"
    if ordered[0] == ordered[-1]:
        return "constant, so no transform can make it normal"
    if len(ordered) < FEWEST_JUDGED:
        return f"only {len(ordered)} values, too few to judge"
    distinct, counts = ties(ordered)
    faults = []
    if has_few_values(len(distinct), len(ordered)):
        faults.append(f"only {len(distinct)} distinct values")
    if counts.max() >= max(_LARGE_ATOM * len(ordered), FEWEST_JUDGED):
        percent, atom = 100 * counts.max() // len(ordered), distinct[counts.argmax()]
        faults.append(f"{percent}% of the values are tied at {atom:g}")
    return f"{' and '.join(faults)}, so no transform can make it normal" if faults else ""


def has_few_values(distinct: int, size: int) -> bool:
    return distinct <= max(min(_FEW_DISTINCT, size // 2), 1)
