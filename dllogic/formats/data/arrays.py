"""Files that hold whole arrays: IDX, .npy and .npz."""

import gzip
import os
import struct
import zipfile
from math import prod
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from dllogic.errors import InputError, did_you_mean
from dllogic.formats.limits import MAX_ARRAY_BYTES, reading, require_size

Array = NDArray[Any]

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK_BYTES = 1 << 24


def read_idx(path: str | os.PathLike[str]) -> Array:
    """The array of an IDX file in its own element type. A name ending in `.gz` is unpacked."""
    path = Path(path)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path, "IDX"), opener(path, "rb") as opened:
        file = cast(IO[bytes], opened)
        zeros, code, rank = struct.unpack(">HBB", _read_exactly(file, 4))
        if zeros or code not in _IDX_TYPES:
            raise ValueError("it does not start with two zero bytes and a type code")
        shape = struct.unpack(f">{rank}I", _read_exactly(file, 4 * rank))
        return _read_elements(file, shape, np.dtype(_IDX_TYPES[code]))


def read_npy(path: Path) -> Array:
    with reading(path, "a NumPy array"), path.open("rb") as file:
        return _read_npy(file)


def read_npz(path: Path, key: str | None) -> Array:
    """One array of an archive. The key may be left out where there is only one."""
    with reading(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if not keys:
            raise ValueError("it holds no arrays")
        if key is None and len(keys) == 1:
            key = keys[0]
        if key not in keys:
            hint = did_you_mean(key or "", keys) or f"pick one, as in {path.name}#{keys[0]}"
            raise InputError(f"{path} holds the arrays {', '.join(keys[:20])}: {hint}")
        with archive.open(f"{key}.npy") as file:
            return _read_npy(file)


def _read_npy(file: IO[bytes]) -> Array:
    # `np.load` would allocate whatever the header claims, before it sees that the data are missing.
    npy = np.lib.format
    short = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(
        file
    )
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds elements of type {dtype}, not numbers")
    elements = _read_elements(file, shape[::-1] if fortran else shape, dtype)
    return elements.T.copy() if fortran else elements


def _read_elements(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    require_size(shape, MAX_ARRAY_BYTES, dtype.itemsize)
    content = _read_exactly(file, prod(shape) * dtype.itemsize)
    if file.read(1):
        raise ValueError(f"it holds more data than the declared shape {list(shape)}")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _read_exactly(file: IO[bytes], count: int) -> bytearray:
    """Memory grows with the bytes that are there, not with the count that a header claims."""
    content = bytearray()
    while len(content) < count:
        chunk = file.read(min(_CHUNK_BYTES, count - len(content)))
        if not chunk:
            raise ValueError(f"it is cut short: {len(content):,} bytes where {count:,} should be")
        content += chunk
    return content
