import struct

import pytest

from dllogic.vision import load_images
from dllogic.vision.images import FILES


@pytest.fixture(scope="session")
def small_images(tmp_path_factory):
    """A folder with 200 training and 200 test images."""
    folder = tmp_path_factory.mktemp("images")
    for name, part in zip(FILES, load_images(), strict=True):
        array = (part[:200] * (255 if part.ndim > 1 else 1)).round().byte().numpy()
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (folder / name).write_bytes(header + array.tobytes())
    return folder
