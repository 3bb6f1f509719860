"""Every layout gives the same labelled pictures, and photos are read as people see them."""

import json
import pickle
from io import BytesIO

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from fewshot.data.images import find_images
from fewshot.data.images.decoding import decode
from gaussianize import InputError
from tests.fewshot.photos import class_folders, encoded, picture, save_picture

SPLITS = {"train": (0, 1, 2), "val": (3, 4), "test": (5, 6)}


def members(split):
    return [(kind, number) for kind in SPLITS[split] for number in range(3)]


def in_folders(root, split):
    class_folders(root / split, SPLITS[split], 3)
    for stray in (".DS_Store", "._0.png", "Thumbs.db"):
        (root / split / f"kind {SPLITS[split][0]}" / stray).write_bytes(b"\0")


def in_shards(root, split, indexed=False):
    names = [f"kind {kind}" for kind in range(7)]
    rows = [
        {
            "image": {"bytes": encoded(picture(kind, number)), "path": f"{number}.png"},
            "label": kind if indexed else names[kind],
        }
        for kind, number in members(split)
    ]
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": names}}}})}
    for shard in (0, 1):
        table = pa.Table.from_pylist(rows[shard::2], metadata=metadata)
        parquet.write_table(table, root / f"{split}-0000{shard}-of-00002.parquet")


def in_csv(root, split, header="filename,label\n", row="{name},{label}\n", encoding="utf-8"):
    for kind, number in members(split):
        save_picture(root / "images" / f"{kind}_{number}.png", picture(kind, number))
        header += row.format(name=f"{kind}_{number}.png", label=f"kind {kind}")
    (root / f"{split}.csv").write_text(header, encoding)


def in_json(root, split, elsewhere="/home/someone/CUB/images/{}/{}.png"):
    class_folders(root / "images", SPLITS[split], 3)
    content = {
        "label_names": [f"kind {kind}" for kind in range(7)],
        "image_names": [elsewhere.format(f"kind {k}", number) for k, number in members(split)],
        "image_labels": [kind for kind, _ in members(split)],
    }
    (root / f"{split}.json").write_text(json.dumps(content))


def in_mini_pickle(root, split):
    content = {
        "image_data": np.stack([picture(*each) for each in members(split)]),
        "class_dict": {
            f"kind {k}": [*range(3 * at, 3 * at + 3)] for at, k in enumerate(SPLITS[split])
        },
    }
    (root / f"mini-imagenet-cache-{split}.pkl").write_bytes(pickle.dumps(content, 2))


def in_tiered(root, split, png=False):
    pictures = [picture(*each) for each in members(split)]
    labels = np.repeat(np.arange(len(SPLITS[split])), 3)
    key = "label_specific" if png else "labels"
    (root / f"{split}_labels.pkl").write_bytes(pickle.dumps({key: labels}))
    if png:
        files = [np.frombuffer(encoded(each), np.uint8)[:, None] for each in pictures]
        (root / f"{split}_images_png.pkl").write_bytes(pickle.dumps(files))
    else:
        np.savez_compressed(root / f"{split}_images.npz", images=np.stack(pictures)[..., ::-1])


def grouped(images):
    groups = {}
    for item in images.items():
        groups.setdefault(item.label, set()).add(decode(item.content).tobytes())
    assert sum(map(len, groups.values())) == images.count
    return groups


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (in_folders, {}),
        (in_shards, {}),
        (in_shards, {"indexed": True}),
        (in_csv, {}),
        (in_csv, {"header": ""}),
        (in_csv, {"header": "My list\r\n\r\nLabel;File\r\n", "row": "{label};{name}\r\n\r\n"}),
        (in_csv, {"row": "{name}\t{label}\n", "header": "", "encoding": "utf-16"}),
        (in_json, {}),
        (in_json, {"elsewhere": "C:\\data\\images\\{}\\{}.png"}),
        (in_mini_pickle, {}),
        (in_tiered, {}),
        (in_tiered, {"png": True}),
    ],
)
def test_every_layout_gives_the_same_pictures(tmp_path, write, options):
    for split in SPLITS:
        write(tmp_path, split, **options)
    for asked, split in (("base", "train"), ("VAL", "val"), ("novel", "test")):
        expected = {
            f"{split} {at}" if write is in_tiered else f"kind {kind}": {
                picture(kind, number).tobytes() for number in range(3)
            }
            for at, kind in enumerate(SPLITS[split])
        }
        assert grouped(find_images(str(tmp_path), asked)) == expected
    with pytest.raises(InputError, match="`split`"):
        find_images(str(tmp_path))


def test_a_glob_or_one_file_names_a_split_by_itself(tmp_path):
    for split in SPLITS:
        in_shards(tmp_path, split)
        in_csv(tmp_path, split)
    assert find_images(f"{tmp_path}/val-*.parquet").labels.count("kind 3") == 3
    assert find_images(f"{tmp_path}/test.csv").classes == ["kind 5", "kind 6"]


def test_cub_is_split_by_chens_rule(tmp_path):
    class_folders(tmp_path / "images", range(1, 9), 1, "{:03}.Bird".format)
    (tmp_path / "train_test_split.txt").write_text("1 0")
    numbers = {
        split: [int(name[:3]) for name in find_images(str(tmp_path), split).classes]
        for split in ("base", "val", "novel")
    }
    assert numbers == {"base": [1, 3, 5, 7], "val": [2, 6], "novel": [4, 8]}
    with pytest.raises(InputError, match="`split`"):
        find_images(str(tmp_path))
    assert len(find_images(str(tmp_path / "images")).classes) == 8


def test_chens_rule_gives_the_published_class_lists(tmp_path, shared_data):
    lists = {path.stem: path.read_text().split() for path in (shared_data / "splits/cub").iterdir()}
    for name in (name for names in lists.values() for name in names):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.jpg").touch()
    assert {split: find_images(str(tmp_path), split).classes for split in lists} == lists


def test_a_class_list_picks_classes(tmp_path):
    root, listed = tmp_path / "photos", tmp_path / "classes.txt"
    for split in SPLITS:
        in_folders(root, split)
    listed.write_text("# mine\r\n KIND 2\r\n\r\nkind 0 \r\n", "utf-8-sig")
    assert sorted(grouped(find_images(str(root), classes=listed))) == ["kind 0", "kind 2"]
    for text, message in [("kind 0\nkind 5", "several splits"), ("knd 1", "mean 'kind 1'")]:
        listed.write_text(text)
        with pytest.raises(InputError, match=message):
            find_images(str(root), classes=listed)


def test_a_class_in_both_base_and_novel_is_an_error(tmp_path):
    class_folders(tmp_path / "train", [0, 1])
    class_folders(tmp_path / "test", [1, 2])
    with pytest.raises(InputError, match=r"share 1 class \(kind 1\)"):
        find_images(str(tmp_path), "novel")


def test_a_pickle_of_images_runs_no_code(tmp_path):
    (tmp_path / "test.pkl").write_bytes(pickle.dumps({"image_data": print}))
    with pytest.raises(InputError, match=r"builtins\.print"):
        find_images(str(tmp_path))


def reopened(image, kind="png", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return np.asarray(decode(buffer.getvalue())).astype(int)


def test_a_rotated_photo_is_set_upright():
    upright, exif = picture(0, 0, (8, 12)), Image.Exif()
    exif[0x0112] = 6
    assert (reopened(Image.fromarray(np.rot90(upright)), exif=exif) == upright).all()


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (8, 8), 90), "png", (90, 90, 90)),
        (Image.new("RGB", (8, 8), (204, 0, 51)).convert("P"), "gif", (204, 0, 51)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "jpeg", (255, 0, 0)),
        (Image.new("I;16", (8, 8), 257 * 90), "png", (90, 90, 90)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "png", (255, 255, 255)),
    ],
)
def test_every_mode_keeps_its_colour(image, kind, colour):
    assert abs(reopened(image, kind) - colour).max() <= 2
