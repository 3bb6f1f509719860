"""`fewshot extract` beside a plain float32 DataLoader loop with the same network.

python -m benchmarks.extraction [IMAGES] [--split novel] [--backbone NAME] [--device cuda]

A backbone whose name ends in :int8 runs beside our own extraction with the original instead.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.measuring import DATA, header, race, row
from fewshot import Features, evaluate
from fewshot.backbones.extraction import extract
from fewshot.backbones.loading import load_backbone
from fewshot.backbones.names import INT8
from fewshot.data.images import find_images
from fewshot.data.images.decoding import decode
from fewshot.devices import fast_precision, resolve_device


class Pictures(Dataset):
    def __init__(self, images, preprocess):
        self.contents, self.preprocess = [item.content for item in images.items()], preprocess

    def __len__(self):
        return len(self.contents)

    def __getitem__(self, index):
        return self.preprocess(decode(self.contents[index]))


@torch.no_grad()
def plain(images, backbone, device):
    loader = DataLoader(Pictures(images, backbone.preprocess), batch_size=64, num_workers=2)
    network = backbone.network.to(device)
    return Features(np.concatenate([network(x.to(device)).cpu() for x in loader]), images.labels)


def compare(images, name, device):
    ours, theirs = load_backbone(name), load_backbone(name)
    seconds, results = race(
        lambda: extract(images, ours, device),
        lambda: plain(images, theirs, device),
        rounds=2,
    )
    tables = [evaluate(each, methods="simpleshot", shots=1) for each in results]
    header("Precision", "Ours, images/s", "Plain", "Times faster", "Our accuracy", "Its accuracy")
    row(
        fast_precision(device),
        *(f"{images.count / each:.0f}" for each in seconds),
        f"{seconds[1] / seconds[0]:.2f}",
        *(f"{table['accuracy'][0]:.2f}" for table in tables),
    )


def compare_int8(images, name, device):
    backbones = load_backbone(name), load_backbone(name.removesuffix(INT8))
    runs = (partial(extract, images, each, device) for each in backbones)
    seconds, results = race(*runs, rounds=1)
    cosines = torch.cosine_similarity(*(torch.tensor(each.features) for each in results))
    header("int8, images/s", fast_precision(device), "Times faster", "Mean cosine", "Least")
    speeds = (f"{images.count / each:.1f}" for each in seconds)
    row(*speeds, f"{seconds[1] / seconds[0]:.2f}", f"{cosines.mean():.3f}", f"{cosines.min():.3f}")
    header("Ways", "Shots", "Method", "int8", "Original")
    for (ways, shots), method in product([(5, 1), (20, 1), (20, 5)], ["simpleshot", "auto"]):
        options = {"methods": method, "ways": ways, "shots": shots, "episodes": 400}
        found = (evaluate(each, **options)["accuracy"][0] for each in results)
        row(ways, shots, f"`{method}`", *(f"{each:.2f}" for each in found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", default=str(DATA / "cub200_2010"))
    parser.add_argument("--split")
    parser.add_argument("--backbone", default="timm/resnet18.a1_in1k")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    images = find_images(given.images, given.split, if_several="novel")
    run = compare_int8 if given.backbone.endswith(INT8) else compare
    run(images, given.backbone, resolve_device(given.device))


if __name__ == "__main__":
    main()
