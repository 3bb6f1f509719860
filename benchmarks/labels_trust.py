"""Whether "Mislabelled?" is right, and whether a kind with no example comes out as a group.

python -m benchmarks.labels_trust FEATURES [FEATURES ...] [--piles 20]

Each pile has 12 classes, of 30 down to 10 items.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

from benchmarks.labels_piles import by_class, long_tailed, rounds
from benchmarks.measuring import header, row
from fewshot import Features, load_features
from fewshot.labelling.guide import Guide
from fewshot.labelling.model import Model
from fewshot.labelling.suspects import find_suspects

WAYS, LABELS, PLANTED = 12, 60, 3


def alarms(guide, rows, given):
    """The rows that `fit` suspects, and those that the page does."""
    model = Model.fit(Features(guide.features[rows], given))
    of_fit = find_suspects(model.left_out[0], model.examples.codes, model.examples.classes)
    of_page = guide.advise(dict(zip(rows, given, strict=True))).suspects()
    return {rows[each.row] for each in of_fit}, {each.row for each in of_page}


def mislabelled(data, count):
    """The loop chooses the labels. Then a few are changed, each to another class at random."""
    tallies = np.zeros((2, 2))
    for seed in range(count):
        random = np.random.default_rng(seed)
        features, truth = long_tailed(data, random, WAYS, 3)
        *_, (rows, _) = rounds(guide := Guide(features), truth, WAYS, LABELS)
        given, places = truth[rows], random.choice(LABELS, PLANTED, replace=False)
        for place in places:
            given[place] = random.choice(np.setdiff1d(truth, given[place]))
        planted = set(rows[places])
        tallies += [[len(own & planted), len(own)] for own in alarms(guide, rows, given)]
    for right, raised in tallies:
        yield f"{right:.0f} of {raised:.0f}"
        yield f"{100 * right / (PLANTED * count):.0f}"


def unseen(data, count):
    """Every class but one has five examples. Then every class has, so that any group is false."""
    found = []
    for seed in range(count):
        random = np.random.default_rng(seed)
        features, truth = long_tailed(data, random, WAYS, 3)
        rows, forgotten = (
            by_class(truth, np.unique(truth), 5, random),
            random.choice(np.unique(truth)),
        )
        lacking, whole = (
            Model.fit(Features(features[own], truth[own])).label(
                Features(features), coverage=0.9, reject=False, together=True
            )
            for own in (rows[truth[rows] != forgotten], rows)
        )
        is_new, groups = truth == forgotten, lacking["group"].fillna(0).to_numpy()
        members = [is_new[groups == number] for number in range(1, groups.max() + 1)]
        surfaced = any(own.mean() > 0.5 and own.sum() > is_new.sum() / 2 for own in members)
        stated = lacking["probability"][is_new].mean()
        found.append([surfaced, stated, whole["group"].notna().any()])
    return (f"{100 * value:.0f}" for value in np.mean(found, 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="+", type=Path)
    parser.add_argument("--piles", type=int, default=20)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    sets = {path.stem: load_features(path) for path in given.features}
    header("Features", "Right alarms, `fit`", "Errors found", "Right alarms, page", "Errors found")
    for name, data in sets.items():
        row(name, *mislabelled(data, given.piles))
    header("Features", "The kind is a group", "Its items' probability", "Piles with a false group")
    for name, data in sets.items():
        row(name, *unseen(data, given.piles))


if __name__ == "__main__":
    main()
