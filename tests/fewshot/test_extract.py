from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from timm.models import save_for_hf

from fewshot import load_features
from fewshot.backbones import extraction, pretrained
from fewshot.backbones.loading import load_backbone
from fewshot.data.images import find_images
from gaussianize import InputError
from tests.fewshot.photos import class_folders


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", range(3), name="n0000000{}".format)


def pictures(photos):
    return [Image.open(path) for path in sorted(photos.glob("*/*.png"))]


def assert_alike(ours, theirs):
    """A CPU with bfloat16 uses it, which leaves two digits."""
    errors = np.linalg.norm(ours - theirs.detach().numpy(), axis=1) / np.linalg.norm(ours, axis=1)
    assert errors.max() < 0.05


def test_timm_features_match_a_plain_loop_and_carry_the_leak_warning(fewshot, photos, tmp_path):
    model = timm.create_model("test_resnet").eval()
    save_for_hf(model, tmp_path / "model", safe_serialization=True)
    assert "Leak" in fewshot("extract", photos, "--backbone", "model", "-o", "f.safetensors").err
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model.reset_classifier(0)
    saved = load_features("f.safetensors")
    assert_alike(saved.features, model(torch.stack([prepare(each) for each in pictures(photos)])))
    assert saved.labels.tolist() == [f"n0000000{kind}" for kind in range(3) for _ in range(4)]
    assert saved.provenance.preprocessing["input_size"] == [3, 160, 160]
    shape = ["--ways", 2, "--shots", 1, "--queries", 2, "--episodes", 3, "--methods", "simpleshot"]
    assert "Leak" in fewshot("eval", "f.safetensors", *shape, "--format", "latex").out


def test_transformers_features_are_the_pooled_output(fewshot, photos, tmp_path):
    model, processor = save_small_dino(tmp_path / "model")
    assert fewshot("extract", photos, "--backbone", "model", "-o", "f.safetensors").status == 0
    plain = model(**processor(pictures(photos), return_tensors="pt")).pooler_output
    assert_alike(load_features("f.safetensors").features, plain)


def test_a_hub_model_loads_by_name():
    name = "timm/resnet18.a1_in1k"
    try:
        hf_hub_download(name, "model.safetensors", local_files_only=True)
    except OSError:
        pytest.skip(f"needs {name} in the Hugging Face cache")
    backbone = load_backbone(name)
    assert backbone.pretrained_on == "ImageNet"
    assert backbone.network(backbone.preprocess(Image.new("RGB", (9, 9)))[None]).shape == (1, 512)


def save_small_dino(folder):
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=28
    )
    model = transformers.Dinov2Model(config).eval()
    processor = transformers.BitImageProcessor(size={"shortest_edge": 28}, crop_size=28)
    for part in (model, processor):
        part.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize(("owner", "loader"), [("timm", "_timm"), ("other", "_transformers")])
def test_the_hub_is_asked_only_for_what_is_not_cached(owner, loader, tmp_path, monkeypatch):
    name, repository, commit = f"{owner}/small", tmp_path / f"models--{owner}--small", "0" * 40
    (folder := repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    if owner == "timm":
        save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    else:
        save_small_dino(folder)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    load = Mock(wraps=getattr(pretrained, loader))
    monkeypatch.setattr(pretrained, loader, load)

    assert load_backbone(name).name == name
    assert [call.args[1].removeprefix("local-dir:") for call in load.call_args_list] == [
        str(folder)
    ]
    for path in sorted({*folder.iterdir()} - {folder / "config.json"}):
        path.unlink()
        with pytest.raises(InputError, match="network"):
            load_backbone(name)
        assert load.call_args.args[1].removeprefix("hf-hub:") == name


def test_bfloat16_keeps_the_features(photos, checkpoint, monkeypatch):
    results = []
    for precision in (torch.bfloat16, torch.float32):
        monkeypatch.setattr(extraction, "fast_precision", lambda device, kind=precision: kind)
        found, backbone = find_images(str(photos)), load_backbone(str(checkpoint))
        results.append(extraction.extract(found, backbone, torch.device("cpu")).features)
    assert (results[0] != results[1]).any()
    assert_alike(results[0], torch.tensor(results[1]))


def test_an_unreadable_image_is_named_skipped_and_counted(fewshot, photos, checkpoint):
    (photos / "n00000001" / "broken.JPG").write_bytes(b"not a picture")
    result = fewshot("extract", photos, "--backbone", checkpoint, "-o", "f.safetensors")
    assert "broken.JPG" in result.err
    assert "Skipped 1 unreadable image" in result.err
    assert len(load_features("f.safetensors").features) == 12


def test_classes_that_the_checkpoint_was_trained_on_are_not_novel(fewshot, checkpoint, tmp_path):
    class_folders(tmp_path / "data" / "test", [0, 1], name=["seen", "new"].__getitem__)
    rest = ["--backbone", checkpoint, "-o", "f.safetensors"]
    assert fewshot("extract", "data", "--split", "novel", *rest).refused("share 1 class (seen)")
    assert "trained on these classes" in fewshot("extract", "data/test", *rest).err


def test_mistakes_are_refused_and_write_nothing(fewshot, photos, checkpoint, tmp_path):
    def extract(images, backbone=checkpoint, output="f.safetensors"):
        return fewshot("extract", images, "--backbone", backbone, "-o", output)

    assert extract("nowhere").refused("nowhere")
    assert fewshot("fit", photos / "n00000000", "-o", "m").refused("class folders")
    assert extract(photos, "resnet19000").refused("resnet19000")
    assert extract(photos, "lost.safetensors").refused("no such checkpoint")
    assert extract(photos, output="f.npz").refused(".safetensors")
    assert extract(photos, output=checkpoint).refused("overwrite")
    assert list(tmp_path.iterdir()) == [photos]
