"""MNIST and its relatives: the packaged sample, checked downloads, and folders of IDX files."""

import gzip
import os
import re
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dllogic.errors import InputError, did_you_mean

SAMPLE = "mnist-sample"

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


class Download(NamedTuple):
    url: str
    #: Of the unzipped files, since mirrors differ in their gzip headers.
    sha256: tuple[str, ...]


DOWNLOADS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        (
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        (
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
}


class Images(NamedTuple):
    """Images as float32, with bytes scaled to [0, 1], and labels as int64."""

    train_images: Tensor
    train_labels: Tensor
    test_images: Tensor
    test_labels: Tensor


def load_images(source: str | os.PathLike[str] = SAMPLE) -> Images:
    """`mnist-sample`, `mnist`, `fashion-mnist`, or a folder that holds MNIST's four IDX files."""
    name = source.casefold() if isinstance(source, str) else None
    if name == SAMPLE:
        with np.load(Path(__file__).with_name(f"{SAMPLE}.npz")) as sample:
            arrays = [sample[part] for part in Images._fields]
    else:
        from dllogic.formats.data import read_idx

        files = _download(name) if name in DOWNLOADS else _find(Path(source))
        arrays = [np.asarray(read_idx(file)) for file in files]
    train = _pair(arrays[0], arrays[1], f"{source}: training")
    test = _pair(arrays[2], arrays[3], f"{source}: test")
    if train[0].shape[1:] != test[0].shape[1:]:
        raise InputError(f"{source}: the training and test images differ in size")
    return Images(*train, *test)


def _pair(images: Any, labels: Any, place: str) -> tuple[Tensor, Tensor]:
    if images.ndim < 2 or labels.shape != images.shape[:1] or labels.dtype.kind not in "iu":
        raise InputError(
            f"{place} images of shape {list(images.shape)} need one whole number each as labels, "
            f"not {labels.dtype} of shape {list(labels.shape)}"
        )
    pixels = torch.from_numpy(images.astype(np.float32))
    scaled = pixels.div_(255) if images.dtype == np.uint8 else pixels
    return scaled, torch.from_numpy(labels.astype(np.int64))


def _find(folder: Path) -> list[Path]:
    if not folder.is_dir():
        names = [SAMPLE, *DOWNLOADS]
        hint = did_you_mean(str(folder), names) or f"the named data sets are {', '.join(names)}"
        hint = "bind a file with -d NAME:FILE" if folder.is_file() else hint
        raise InputError(f"`{folder}` is neither a data set nor a folder; {hint}")
    # Mirrors and unzippers write `train-images.idx3-ubyte` as often as the original name.
    found = {
        re.sub(r"[._]", "-", path.name.casefold().removesuffix(".gz")): path
        for path in sorted(folder.iterdir(), reverse=True)
        if path.is_file()
    }
    if missing := [name for name in FILES if name not in found]:
        raise InputError(f"{folder} lacks {', '.join(missing)} (gzipped or not)")
    return [found[name] for name in FILES]


def _download(name: str) -> list[Path]:
    import pooch

    def unzipping(url: str, output: str, _: object) -> None:
        packed = BytesIO()
        pooch.HTTPDownloader(timeout=30)(url, packed, None)
        Path(output).write_bytes(gzip.decompress(packed.getvalue()))

    url, hashes = DOWNLOADS[name]
    cache = pooch.os_cache("dllogic") / name
    try:
        return [
            Path(pooch.retrieve(f"{url}{file}.gz", sha256, file, cache, downloader=unzipping))
            for file, sha256 in zip(FILES, hashes, strict=True)
        ]
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"cannot download {name} from {url}: {error}\n"
            "  hint: give a folder that holds its four IDX files instead"
        ) from None
