"""Recall and precision by class, as `fit` reports them."""

import numpy as np
import pytest
from scipy.stats import beta, binomtest
from sklearn.metrics import precision_recall_fscore_support

from fewshot import FewShotClassifier
from fewshot.labelling.review import share_interval
from tests.fewshot.synthetic import clusters


def test_recall_and_precision_are_those_of_the_held_out_guesses():
    x, truth = clusters([30, 12, 8, 1], noise=3.5)
    held_out = FewShotClassifier().fit(x, truth).held_out()
    table = held_out.by_class(range(len(x))).set_index("class")
    labels, guesses = (
        own[held_out.is_judged] for own in (held_out.columns, held_out.logits.argmax(1))
    )
    precision, recall, _, sizes = precision_recall_fscore_support(labels, guesses, labels=[0, 1, 2])
    assert not np.allclose(precision, recall)
    right = (recall * sizes).round()
    for name, share in {"recall": recall, "precision": precision}.items():
        wrong = (right / share).round() - right
        high = np.nan_to_num(beta.ppf(0.975, right + 1, wrong), nan=1)
        expected = 100 * np.c_[share, beta.ppf(0.025, right, wrong + 1), high]
        columns = table[[name, f"{name}_low", f"{name}_high"]]
        assert columns[:3].to_numpy() == pytest.approx(expected)
        assert columns.loc[3].isna().all()


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (3, 7), (0, 50), (50, 50), (91, 250)])
def test_every_share_has_scipys_exact_interval(count, total):
    assert share_interval(count, total) == pytest.approx(binomtest(count, total).proportion_ci())
