import gzip
import struct
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pooch
import pytest
import torch

from dllogic.errors import InputError
from dllogic.vision import NETWORKS, build_network, images, load_images

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
LABELS = np.array([3, 1], dtype=np.uint8)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


CONTENTS = dict(zip(images.FILES, map(idx, (PIXELS, LABELS, PIXELS[:1], LABELS[:1])), strict=True))


def write(folder, rename=str, pack=bytes):
    folder.mkdir(exist_ok=True)
    for name, content in CONTENTS.items():
        (folder / rename(name)).write_bytes(pack(content))
    return folder


def test_the_sample_is_the_start_of_mnist(public_data):
    counts = (5000, 5000, 1000, 1000)
    for part, whole, count in zip(
        load_images(), load_images(public_data / "mnist"), counts, strict=True
    ):
        assert torch.equal(part, whole[:count])


def test_the_checksums_are_those_of_mnist(public_data):
    files = (public_data / "mnist" / f"{name}.gz" for name in images.FILES)
    found = tuple(sha256(gzip.decompress(file.read_bytes())).hexdigest() for file in files)
    assert found == images.DOWNLOADS["mnist"].sha256


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (str, bytes),
        ("{}.gz".format, gzip.compress),
        (lambda name: name.replace("-idx", ".idx").upper(), bytes),
    ],
)
def test_a_folder_reads_however_it_was_saved(tmp_path, rename, pack):
    data = load_images(write(tmp_path, rename, pack))
    assert torch.equal(data.train_images, torch.tensor(PIXELS) / 255)
    assert (data.train_labels.tolist(), data.test_labels.tolist()) == ([3, 1], [3])


def test_bad_folders_are_explained(tmp_path):
    with pytest.raises(InputError, match="did you mean `fashion-mnist`"):
        load_images("fashionmnist")
    (write(tmp_path) / images.FILES[1]).write_bytes(idx(LABELS[:1]))
    with pytest.raises(InputError, match=r"training images of shape \[2, 3, 4\]"):
        load_images(tmp_path)
    (tmp_path / images.FILES[3]).unlink()
    with pytest.raises(InputError, match="lacks t10k-labels"):
        load_images(tmp_path)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The folder behind a local server that stands in for MNIST's."""
    served = write(tmp_path / "served", "{}.gz".format, gzip.compress)
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        hashes = tuple(sha256(content).hexdigest() for content in CONTENTS.values())
        download = images.Download(f"http://127.0.0.1:{server.server_port}/", hashes)
        monkeypatch.setitem(images.DOWNLOADS, "mnist", download)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield served
        server.shutdown()


def test_a_download_is_kept(mirror):
    first = load_images("mnist")
    for file in mirror.iterdir():
        file.unlink()
    assert torch.equal(load_images("mnist").train_images, first.train_images)


@pytest.mark.parametrize("content", [gzip.compress(idx(LABELS + 1)), b"<html>", None])
def test_a_wrong_download_is_refused_and_not_kept(mirror, tmp_path, content):
    file = mirror / f"{images.FILES[1]}.gz"
    file.write_bytes(content) if content else file.unlink()
    with pytest.raises(InputError, match="cannot download mnist"):
        load_images("mnist")
    assert [path.name for path in (tmp_path / "cache/dllogic/mnist").iterdir()] == [images.FILES[0]]


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("shape", [(28, 28), (1, 28, 28), (3, 9, 12)])
def test_networks_take_any_image(name, shape):
    assert build_network(name, shape, 4)(torch.zeros(2, *shape)).shape == (2, 4)


def test_reference_sizes():
    sizes = {name: sum(p.numel() for p in build_network(name).parameters()) for name in NETWORKS}
    assert (sizes["mlp32"], sizes["cnn-tiny"], sizes["cnn-small"]) == (25_450, 6_794, 166_406)
