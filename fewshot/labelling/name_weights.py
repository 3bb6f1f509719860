"""From a pile's signs to the weight of each kind of evidence, by a network of one hidden layer.

`make constants` fits it, through the whole estimator, on piles of many kinds.
"""

import json
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from fewshot.labelling.name_signs import Signs

FILE = Path(__file__).with_suffix(".json")
_FITTED = json.loads(FILE.read_bytes())
SIGNS, WEIGHTS = [*_FITTED["signs"]], [*_FITTED["weights"]]
LAYERS = [torch.tensor([*_FITTED[layer].values()]) for layer in ("signs", "weights")]
"""[sign, unit], and [weight, unit + 1] with the biases first."""
_OF_EACH_WAY = {"worth", "fit", "offset", "final_offset", "unseen"}
_SHARES = {"centring", "fit", "trust", "labels_share", "nearest_share"}
_SIGNED = {"offset", "final_offset", *(name for name in WEIGHTS if name.startswith("novel"))}


def sign_table(signs: Signs, ways: int) -> Float[Tensor, "way sign"]:
    """The signs that need labels are 0 without them."""
    return torch.stack([torch.as_tensor(signs.get(name, 0.0)).expand(ways) for name in SIGNS], 1)


def weights_for(table: Float[Tensor, "way sign"]) -> dict[str, Tensor]:
    """Shares lie between 0 and 1, and all else but the signed weights is positive."""
    first, second = LAYERS
    of_ways = (table @ first).tanh() @ second[:, 1:].T + second[:, 0]
    weights = {}
    for name, each, mean in zip(WEIGHTS, of_ways.T, of_ways.mean(0), strict=True):
        raw = each if name in _OF_EACH_WAY else mean
        weights[name] = raw.sigmoid() if name in _SHARES else raw if name in _SIGNED else raw.exp()
    return weights
