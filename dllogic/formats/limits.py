"""The stated limits on users' files, and the one way in which a bad file is reported."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path

from dllogic.errors import InputError

MAX_ARRAY_BYTES = 8 << 30  # one data set, unpacked
MAX_TABLE_BYTES = 1 << 30  # one CSV file
MAX_ONNX_BYTES = 2 << 30  # protobuf's own limit
MAX_TENSOR_ELEMENTS = 1 << 27  # one row of an activation, or a constant that a network computes
MAX_NETWORK_ELEMENTS = 1 << 28  # all such tensors together
MAX_QUERY_BYTES = 64 << 20
MAX_QUERY_DEPTH = 100

_SIGNATURES = {
    b"\x93NUMPY": "a NumPy .npy file",
    b"PK\x03\x04": "a zip archive (.npz, .xlsx or a PyTorch checkpoint)",
    b"PAR1": "a Parquet file",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "gzip data",
    b"version https://git-lfs": "a Git LFS pointer (run `git lfs pull`)",
    b"<!DOCTYPE html": "a web page",
}


@contextmanager
def reading(path: Path, kind: str, limit: int = MAX_ARRAY_BYTES) -> Iterator[None]:
    """Refuse a missing, empty or huge file, and turn a decoder's failure into an `InputError`."""
    if not path.is_file():
        problem = "it is not a file" if path.exists() else "no such file"
        raise InputError(f"cannot read {path}: {problem}")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"cannot read {path} as {kind}: the file is empty")
    if size > limit:
        raise InputError(f"cannot read {path} as {kind}: it is over the limit of {limit:,} bytes")
    try:
        yield
    except InputError, PermissionError:
        raise
    except Exception as error:  # decoders of foreign bytes document no narrower family
        cause = " ".join(str(error).split())[:600].rstrip(".") or type(error).__name__
        with path.open("rb") as file:
            head = file.read(32)
        looks = [name for magic, name in _SIGNATURES.items() if head.startswith(magic)]
        clue = f" It starts like {looks[0]}." if looks else ""
        raise InputError(f"cannot read {path} as {kind}: {cause}.{clue}") from error


def require_size(shape: Sequence[int], limit: int, item_size: int = 1) -> None:
    """Refuse a declared shape before anything is allocated for it."""
    if prod(shape) * item_size > limit:
        raise ValueError(f"the shape {list(shape)} is over the size limit of {limit:,}")
