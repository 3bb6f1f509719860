"""Answers that come before torch loads. Run this as a module to write fewshot/catalogue.json."""

import json
import subprocess
import sys

import pytest

from fewshot import evaluate
from fewshot.catalogue import PATH, catalogue
from fewshot.contenders import gather_contenders
from fewshot.feature_transforms import TRANSFORM_NAMES
from fewshot.methods import METHODS
from gaussianize import InputError

TRAITS = ["paper", "transductive", "assumes_balance", "needs_base", "transform"]
SLIPS = {
    "eval --methods simpleshit": {"methods": "simpleshit"},
    "eval --baseline gz": {"baseline": "gz"},
    "eval --transforms boxcox": {"transforms": "boxcox"},
    "eval --set gs.drawz=1": {"options": {"gs": {"drawz": 1}}},
    "eval --shots 0": {"shots": 0},
    "eval --queries dirichlet:x": {"queries": "dirichlet:x"},
    "eval --episodes 0": {"episodes": 0},
}
ABSENT = [
    *["fit absent -o model", "predict absent .", "suggest absent"],
    *["eval absent", "run absent -o out", "report absent -o out"],
    *[
        "extract absent --backbone x -o x.safetensors",
        "train absent --val . --arch conv4 -o out",
    ],
]
PROGRAM = """
import sys
from fewshot.cli import main
print([main(command.split()) for command in sys.argv[1:]], "torch" in sys.modules)
"""


def from_the_classes():
    def typed(value):
        return "null" if value is None else str(value).lower()

    methods = [
        {
            "method": each.name,
            **{trait: each.trait(trait) for trait in TRAITS},
            "options": " ".join(f"{name}={typed(value)}" for name, value in each.options().items()),
            "tuned_on_val": " ".join(each.tunable()),
        }
        for each in gather_contenders(list(METHODS), {})
    ]
    return {"methods": methods, "transforms": TRANSFORM_NAMES}


def test_the_catalogue_is_that_of_the_classes():
    assert catalogue() == from_the_classes(), f"Run `python -m {__name__}`."


def test_slips_are_answered_without_torch_as_python_answers_them():
    commands = ["methods", *SLIPS, *ABSENT]
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *commands], capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith(f"{[0] + [2] * (len(commands) - 1)} False\n")
    messages = done.stderr.splitlines()
    for message, settings in zip(messages, SLIPS.values(), strict=False):
        with pytest.raises(InputError) as raised:
            evaluate(**settings)
        assert message.startswith(f"error: {raised.value.cause}")
    assert all("absent: no such" in message.lower() for message in messages[len(SLIPS) :])


if __name__ == "__main__":
    PATH.write_text(json.dumps(from_the_classes(), indent=1) + "\n")
