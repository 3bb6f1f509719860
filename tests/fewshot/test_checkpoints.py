"""Published layouts, written out from their description, against the networks that load them."""

from functools import partial
from pathlib import Path

import pytest
import torch
import torchvision
from PIL import Image
from torch.nn import functional
from torchvision import transforms

from fewshot.backbones import networks
from fewshot.backbones.loading import load_backbone
from fewshot.data.images import find_images
from gaussianize import InputError
from tests.fewshot.photos import picture

WIDTHS = (4, 6, 8, 10)


class Weights(dict):
    """Layers that make up their weights on first use, which leaves a checkpoint behind."""

    def conv(self, name, x, width, side=3, stride=1, bias=False):
        weight = self.setdefault(f"{name}.weight", torch.randn(width, x.shape[1], side, side) / 6)
        offset = self.setdefault(f"{name}.bias", torch.randn(width)) if bias else None
        return functional.conv2d(x, weight, offset, stride, side // 2)

    def active(self, name, x):
        return self.normed(name, x).relu()

    def normed(self, name, x):
        parts = ("running_mean", "running_var", "weight", "bias")
        values = [self.setdefault(f"{name}.{part}", torch.rand(x.shape[1]) + 0.5) for part in parts]
        return functional.batch_norm(x, *values)


def tim_wrn(w, x):
    x = w.conv("conv1", x, WIDTHS[0], bias=True)
    for group, width in enumerate(WIDTHS[1:], 1):
        for block in range(4):
            at, stride = f"layer{group}.{block}", 2 if group > 1 and not block else 1
            y = w.conv(f"{at}.conv1", w.active(f"{at}.bn1", x), width, bias=True)
            y = w.conv(f"{at}.conv2", w.active(f"{at}.bn2", y), width, 3, stride, bias=True)
            x = y + (x if block else w.conv(f"{at}.shortcut.0", x, width, 1, stride, bias=True))
    w["linear.weight"] = w["linear.bias"] = torch.zeros(1)
    return w.active("bn1", x).mean((2, 3))


def s2m2_wrn(w, x):
    x = w.conv("conv1", x, WIDTHS[0])
    for group, width in enumerate(WIDTHS[1:], 1):
        for block in range(4):
            at, stride = f"block{group}.layer.{block}", 2 if group > 1 and not block else 1
            active = w.active(f"{at}.bn1", x)
            y = w.conv(f"{at}.conv1", active, width, 3, stride)
            y = w.conv(f"{at}.conv2", w.active(f"{at}.bn2", y), width)
            x = y + (x if block else w.conv(f"{at}.convShortcut", active, width, 1, stride))
    w["linear.L.weight_g"] = w["linear.L.weight_v"] = torch.zeros(1)
    return w.active("bn1", x).mean((2, 3))


def tim_resnet18(w, x):
    model = torchvision.models.resnet18(num_classes=64)
    model.conv1, model.maxpool = torch.nn.Conv2d(3, 64, 3, 1, 1, bias=False), torch.nn.Identity()
    w.update(model.state_dict())
    model.fc = torch.nn.Identity()
    return model.eval()(x)


def closer_look_convnet(w, x, depth=4, channels=3):
    x = x[:, :channels]
    for block in range(depth):
        at = f"feature.trunk.{block}"
        x = w.active(f"{at}.BN", w.conv(f"{at}.C", x, 64, bias=True))
        x = functional.max_pool2d(x, 2) if block < 4 else x
    twice = {n.replace(".C.", ".trunk.0.").replace(".BN.", ".trunk.1."): w[n] for n in w}
    w.update(twice | {"classifier.weight": torch.zeros(1)})
    return x.flatten(1)


def closer_look_resnet10(w, x):
    x = w.active("feature.trunk.1", w.conv("feature.trunk.0", x, 64, 7, 2))
    x = functional.max_pool2d(x, 3, 2, 1)
    for block, width in enumerate((64, 128, 256, 512), 4):
        at, stride = f"feature.trunk.{block}", 1 if width == 64 else 2
        y = w.active(f"{at}.BN1", w.conv(f"{at}.C1", x, width, 3, stride))
        y = w.normed(f"{at}.BN2", w.conv(f"{at}.C2", y, width))
        if stride == 2:
            x = w.normed(f"{at}.BNshortcut", w.conv(f"{at}.shortcut", x, width, 1, 2))
        x = (x + y).relu()
    return functional.avg_pool2d(x, 7).flatten(1)


def test_closer_looks_own_checkpoint_knows_new_characters(fewshot, shared_data):
    network = shared_data / "peers/closerlook-conv4s.tar"
    images = shared_data / "omniglot/val-00000-of-00001.parquet"
    Path("some.txt").write_text("\n".join(find_images(str(images)).classes[::8]))
    fewshot(
        "extract", images, "--classes", "some.txt", "--backbone", network, "-o", "f.safetensors"
    )
    shape = "--methods protonet --shots 5 --episodes 50 --format json"
    assert fewshot("eval", "f.safetensors", *shape.split()).records[0]["accuracy"] > 95


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setattr(networks, "_WIDE_WIDTHS", WIDTHS)
    torch.manual_seed(0)


@pytest.mark.usefixtures("narrow")
@pytest.mark.parametrize(
    ("plain", "key", "framing", "resize", "crop"),
    [
        (tim_resnet18, "state_dict", None, 96, 84),
        (tim_wrn, "state_dict", None, 96, 84),
        (s2m2_wrn, "state", None, (92, 92), 80),
        (s2m2_wrn, "state", "DC", (96, 96), 84),
        (tim_resnet18, "state", "pt-map", (96, 96), 84),
        (tim_wrn, "state_dict", "70:64", 70, 64),
        (closer_look_convnet, "state", None, (96, 96), 84),
        (partial(closer_look_convnet, depth=6), "state", None, (96, 96), 84),
        (partial(closer_look_convnet, channels=1), "state", None, (32, 32), 28),
        (closer_look_resnet10, "state", None, (257, 257), 224),
    ],
)
def test_a_published_layout_gives_its_own_features(
    tmp_path, recwarn, plain, key, framing, resize, crop
):
    image, weights = Image.fromarray(picture(0, 0, (100, 140))), Weights()
    steps = [transforms.Resize(resize), transforms.CenterCrop(crop), transforms.ToTensor()]
    steps.append(transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    expected = plain(weights, transforms.Compose(steps)(image)[None])
    content = {"epoch": 3, key: {f"module.{name}": value for name, value in weights.items()}}
    torch.save(content, tmp_path / "best.tar", _use_new_zipfile_serialization=key == "state")
    backbone = load_backbone(str(tmp_path / "best.tar"), framing)
    is_ambiguous = plain is s2m2_wrn and not framing
    assert any("DC and PT-MAP" in str(each.message) for each in recwarn) == is_ambiguous
    ours = backbone.network(backbone.preprocess(image)[None])
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("narrow")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layer2.1.conv1.bias": None}, "1 missing weight: layer2.1.conv1.bias"),
        ({"extra.weight": torch.zeros(1)}, "1 unexpected weight: extra.weight"),
        ({"conv1.weight": torch.zeros(4, 3, 7, 7)}, r"conv1.weight of shape \(4, 3, 7, 7\)"),
        ({"conv1.bias": torch.full((4,), torch.nan)}, "NaN or infinity in conv1.bias"),
        ({"conv1.bias": print}, "print"),
    ],
)
def test_a_faulty_checkpoint_is_refused_by_name(tmp_path, change, message):
    weights = Weights()
    tim_wrn(weights, torch.zeros(1, 3, 8, 8))
    changed = {name: value for name, value in (weights | change).items() if value is not None}
    torch.save({"state_dict": changed}, tmp_path / "best.tar")
    with pytest.raises(InputError, match=message):
        load_backbone(str(tmp_path / "best.tar"))


@pytest.mark.parametrize(
    ("arch", "millions", "width"),
    [
        ("conv4", 0.1, 1600),
        ("resnet10", 4.9, 512),
        ("resnet12", 12.4, 640),
        ("resnet18", 11.2, 512),
        ("wrn28-10", 36.5, 640),
        ("wrn28-10-s2m2", 36.5, 640),
    ],
)
def test_networks_have_their_published_sizes(arch, millions, width):
    with torch.device("meta"):
        network = networks.build_network(arch)
    assert round(sum(each.numel() for each in network.parameters()) / 1e6, 1) == millions
    assert network.width(84) == width
