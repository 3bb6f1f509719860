"""torchvision's downloader, pointed at small local copies of the real archives."""

import hashlib
import pickle
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
from scipy.io import savemat
from torchvision.datasets import CIFAR100, Flowers102, Omniglot

from fewshot.data.images import find_images
from fewshot.data.images.decoding import decode
from gaussianize import InputError
from tests.fewshot.photos import class_folders, picture, save_picture


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    (tmp_path / "server").mkdir()
    return tmp_path / "server"


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=server)
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def packed(folder, kind):
    return folder.parent / shutil.make_archive(folder, kind, folder.parent, folder.name)


def classes_of(name):
    return [find_images(f"torchvision:{name}", each).classes for each in ("base", "val", "novel")]


def test_omniglot_is_split_by_alphabet(server, url, monkeypatch):
    sums = {}
    for part, alphabets in {"images_background": "ABCDEFG", "images_evaluation": "XY"}.items():
        for alphabet in alphabets:
            class_folders(server / part / alphabet, [1], 2, "character{:02}".format)
        sums[part] = md5(packed(server / part, "zip"))
    monkeypatch.setattr(Omniglot, "zips_md5", sums)
    monkeypatch.setattr(Omniglot, "download_url_prefix", url)
    expected = [[f"{letter}/character01" for letter in own] for own in ("AB", "CDEFG", "XY")]
    assert classes_of("omniglot") == expected


def test_cifar_is_pooled_and_split_by_class(server, url, monkeypatch):
    folder = server / "cifar-100-python"
    folder.mkdir()
    data = np.stack([picture(kind, 0, (32, 32)).transpose(2, 0, 1).ravel() for kind in range(4)])
    for part in ("train", "test"):
        (folder / part).write_bytes(pickle.dumps({"data": data, "fine_labels": [0, 1, 2, 3]}))
        monkeypatch.setattr(CIFAR100, f"{part}_list", [[part, md5(folder / part)]])
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": list("abcd")}))
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(folder / "meta"))
    archive = packed(folder, "gztar")
    monkeypatch.setattr(CIFAR100, "url", f"{url}/{archive.name}")
    monkeypatch.setattr(CIFAR100, "tgz_md5", md5(archive))
    assert classes_of("CIFAR-100") == [["a", "c"], ["b"], ["d"]]
    items = list(find_images("torchvision:cifar100", "novel").items())
    assert [decode(item.content).tobytes() for item in items] == [
        picture(3, 0, (32, 32)).tobytes()
    ] * 2


def test_flowers_are_pooled_and_split_by_class(server, url, monkeypatch):
    for number in range(1, 9):
        save_picture(server / "jpg" / f"image_{number:05}.jpg", picture(number, 0))
    savemat(server / "imagelabels.mat", {"labels": [1, 2, 3, 4] * 2})
    savemat(server / "setid.mat", {"trnid": [1, 2], "valid": [3, 4], "tstid": [5, 6, 7, 8]})
    names = {"image": packed(server / "jpg", "gztar").name}
    names |= {"label": "imagelabels.mat", "setid": "setid.mat"}
    files = {key: (name, md5(server / name)) for key, name in names.items()}
    monkeypatch.setattr(Flowers102, "_file_dict", files)
    monkeypatch.setattr(Flowers102, "_download_url_prefix", f"{url}/")
    assert classes_of("flowers102")[2] == ["sweet pea"]
    assert find_images("torchvision:flowers102", "base").count == 4


def test_a_failed_download_is_explained(url, monkeypatch):
    monkeypatch.setattr(Omniglot, "download_url_prefix", url)
    with pytest.raises(InputError, match="network connection"):
        find_images("torchvision:omniglot", "base")
    with pytest.raises(InputError, match="mean 'omniglot'"):
        find_images("torchvision:omniglott", "base")
