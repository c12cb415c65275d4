"""Checkpoints: one safetensors file each, with the rest of the state as JSON in its header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dllogic.errors import InputError
from dllogic.formats.atomic import write_atomically

VERSION = 1
_KEPT = 2


class Checkpoint(NamedTuple):
    tensors: dict[str, Tensor]
    notes: dict[str, Any]


def checkpoints_in(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted((folder / "checkpoints").glob("step-*.safetensors"))


def write_checkpoint(folder: Path, step: int, checkpoint: Checkpoint) -> None:
    """Older checkpoints go only once the new one is safely on disk."""
    header = {"version": str(VERSION), "notes": json.dumps(checkpoint.notes)}
    path = folder / "checkpoints" / f"step-{step:09}.safetensors"
    write_atomically(path, serialise(checkpoint.tensors, header))
    for old in checkpoints_in(folder)[:-_KEPT]:
        old.unlink()


def read_checkpoint(folder: Path) -> Checkpoint:
    """The latest checkpoint."""
    *earlier, path = checkpoints_in(folder)
    try:
        with safe_open(path, "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
            header = file.metadata() or {}
            if header.get("version") != str(VERSION):
                found = header.get("version", "unknown")
                raise InputError(f"{path} has format {found}, but this release reads {VERSION}")
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            return Checkpoint(tensors, json.loads(header["notes"]))
    except (SafetensorError, ValueError, KeyError) as error:
        way_out = f"resume from {earlier[-1].name}" if earlier else "start again"
        raise InputError(f"{path} is damaged ({error}); delete it to {way_out}") from None


def serialise(tensors: Mapping[str, Tensor], header: dict[str, str] | None = None) -> bytes:
    """Tied weights are stored twice, since the format has no sharing."""
    seen: set[int] = set()
    separate = {}
    for key, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        separate[key] = tensor.clone() if storage in seen else tensor
        seen.add(storage)
    return save(separate, header)


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{key}": tensor for key, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}/"
    return {key.removeprefix(start): t for key, t in tensors.items() if key.startswith(start)}
