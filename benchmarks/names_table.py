"""Names on a labelled set as it stands, with its own shares of the classes.

python -m benchmarks.names_table FEATURES [--classes CLASSES ...] [--labels 10 40] [--draws 20]

FEATURES is from `fewshot extract`, of a table or a folder. Each CLASSES describes its classes, as
for `fewshot fit`. The labels are drawn at random.
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.names_piles import fitted
from fewshot import load_features
from fewshot.backbones.text import load_text_encoder
from fewshot.data.class_names import read_class_names
from fewshot.labelling.pool import Pool


def outcome(data, pool, rows, vectors=()):
    """In per cent of the unlabelled items: right, the mean probability, and rejected."""
    classifier = fitted(pool, data.codes, rows, vectors)
    found = classifier.pool_predictions()
    can_reject = classifier.way_count > 1
    is_rejected = classifier.rejects(data.features).numpy() if can_reject else 0 * data.codes
    columns = [found.labels == data.codes, found.probability, is_rejected]
    return 100 * np.delete(columns, rows, 1).mean(1)


def measured(data, vectors, counts, draws):
    pool, is_nearest = Pool(data.features), (data.features @ vectors.T).argmax(1) == data.codes
    for count in [0, *counts]:
        for seed in range(draws if count else 1):
            rows = np.random.default_rng(seed).permutation(len(data.codes))[:count]
            row = {"labels": count, "nearest name": 100 * np.delete(is_nearest, rows).mean()}
            if count:
                row["no names"], row["its probability"], _ = outcome(data, pool, rows)
            row["ours"], row["probability"], row["rejected"] = outcome(data, pool, rows, vectors)
            yield row


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=load_features)
    parser.add_argument("--classes", type=read_class_names, action="append", default=[])
    parser.add_argument("--labels", type=int, nargs="*", default=[10, 40])
    parser.add_argument("--draws", type=int, default=20)
    given = parser.parse_args(arguments)
    data, encoder = given.features, load_text_encoder(given.features.provenance.backbone)
    for described in [{}, *given.classes]:
        if others := described.keys() - {*data.classes}:
            parser.error(f"the set has no class {min(others)!r}")
        vectors = encoder.name_vectors({name: described.get(name, "") for name in data.classes})
        table = pd.DataFrame(measured(data, vectors, given.labels, given.draws))
        print(described or "Bare names")
        print(table.groupby("labels").mean().round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
