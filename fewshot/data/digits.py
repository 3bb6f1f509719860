"""Features that need no download, for a demonstration."""

from sklearn.datasets import load_digits

from fewshot.data.features import Features

DEMONSTRATION = (
    "This is a demonstration on the raw pixels of scikit-learn's digits, with 0-4 as base classes "
    "and 5-9 as novel ones. It says nothing about the papers' claims."
)


def base_and_novel() -> tuple[Features, Features]:
    digits = load_digits()
    pixels, is_base = digits.data / 16, digits.target < 5
    return (
        Features(pixels[is_base], digits.target[is_base], name="digits 0-4"),
        Features(pixels[~is_base], digits.target[~is_base], name="digits 5-9"),
    )
