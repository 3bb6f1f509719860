"""The page's exports for Label Studio and Hugging Face."""

import json

import pandas as pd
import pytest

from fewshot.data.items import read_items
from fewshot.data.spellings import NO_CLASS
from gaussianize import DataWarning
from tests.page.conftest import KINDS, kind_of


@pytest.mark.filterwarnings("ignore:.*for having no label")
def test_answers_and_guesses_stay_apart_and_come_back(serve, pile):
    served, out = serve(), pile.with_name("out")
    served.teach(), served.label({f"{KINDS[0]}-9.png": ""})
    given = {name: label or NO_CLASS for name, label in served.labels().items()}
    served.ask("export", what="label-studio"), served.ask("export", what="dataset")

    def labels_in(path):
        photos = read_items(pile, out / path).photos()
        return {each.content.name: each.label for each in photos if each.label}

    assert labels_in("label-studio.json") == given
    tasks = json.loads((out / "label-studio.json").read_bytes())
    assert sum("predictions" in task for task in tasks) == 60 - len(given)
    table = pd.read_csv(out / "dataset/metadata.csv")
    assert {*table["file_name"][table["source"] == "given"]} == {*given}
    assert all((out / "dataset" / name).is_file() for name in table["file_name"])
    guessed = table[table["source"] == "guessed"].dropna()
    assert [*guessed["label"]] == [*map(kind_of, guessed["file_name"])]
    with pytest.warns(DataWarning, match="marked as guessed"):
        assert labels_in("dataset/metadata.csv") == given
