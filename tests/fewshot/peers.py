"""easyfsl's classifiers, set up as nearly like ours as their options allow."""

import torch
from easyfsl import methods
from torch.nn.functional import normalize

SHARED = [
    *["protonet", "simpleshot", "matching", "finetune", "ent-min"],
    *["bd-cspn", "laplacianshot", "tim-gd", "pt-map"],
]
OUR_OPTIONS = {"finetune": {"head": "cosine"}}


class _HeadOnlyMatching(methods.MatchingNetworks):
    """Its LSTMs would need training, so they are left out, as ours are."""

    def encode_support_features(self, features):
        return features

    def encode_query_features(self, features):
        return 100 * normalize(features)


class _WholePTMap(methods.PTMAP):
    """With the authors' centring and normalising, which easyfsl leaves to its user.

    The square root has been taken already, for both sides.
    """

    def compute_features(self, features):
        return normalize(normalize(features) - normalize(features).mean(0))


def peer(name, base_mean, ways, shots):
    """At our default steps, weights and temperatures."""
    unit = {"feature_normalization": 2}
    centred = {"feature_centering": base_mean, **unit}
    return {
        "protonet": lambda: methods.PrototypicalNetworks(),
        "simpleshot": lambda: methods.SimpleShot(**centred),
        "matching": lambda: _HeadOnlyMatching(feature_dimension=len(base_mean)),
        "finetune": lambda: methods.Finetune(fine_tuning_steps=100 * -(-ways * shots // 4), **unit),
        "ent-min": lambda: methods.TransductiveFinetuning(temperature=15, **unit),
        "bd-cspn": lambda: methods.BDCSPN(**centred),
        "laplacianshot": lambda: methods.LaplacianShot(
            lambda_regularization=0.7 if shots == 1 else 0.3, **centred
        ),
        "tim-gd": lambda: methods.TIM(
            fine_tuning_steps=1000, cross_entropy_weight=0.1, temperature=15, **unit
        ),
        "pt-map": lambda: _WholePTMap(fine_tuning_steps=20),
    }[name]()


def peer_scores(classifier, episodes):
    scores = []
    with torch.no_grad():
        for support, labels, query in zip(
            episodes.support, episodes.support_labels, episodes.query, strict=True
        ):
            classifier.process_support_set(support, labels)
            scores.append(classifier(query))
    return torch.stack(scores)
