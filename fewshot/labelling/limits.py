"""How many examples and classes the estimator takes."""

from gaussianize._user_io.errors import InputError, counted

MOST_EXAMPLES = 20_000
MOST_CLASSES = 1000


def require_learnable(name: str, examples: int, classes: int) -> None:
    if classes < 2:
        raise InputError(
            f"{name} has {counted(classes, 'class')}.", "Give at least two, by examples or names."
        )
    if examples > MOST_EXAMPLES or classes > MOST_CLASSES:
        raise InputError(
            f"{name} has {counted(examples, 'example')} in {counted(classes, 'class')}, and the "
            f"limits are {MOST_EXAMPLES:,} and {MOST_CLASSES:,}.",
            "Use fewer; with that many, an ordinary classifier will do well.",
        )
