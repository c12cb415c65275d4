"""The `--device` flag. A property runs where its networks are, and takes its data there."""

from collections.abc import Iterable

from dllogic.errors import InputError


def move_networks(resources: Iterable[object], device: str) -> None:
    if device == "cpu":
        return
    import torch

    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if (f"{device}:0" if device == "cuda" else device) not in gpus:
        raise InputError(f"--device {device}: torch finds only {', '.join(['cpu', *gpus])}")
    # A verdict is about the network in the file, whose convolutions are not cut down to TF32.
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    for resource in resources:
        if isinstance(resource, torch.nn.Module):
            resource.to(device)
