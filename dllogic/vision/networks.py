"""The reference networks, for any input shape and number of outputs."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from torch import nn

from dllogic.errors import InputError, did_you_mean


class Architecture(NamedTuple):
    """Convolutions of stride 2, then dense layers, with a ReLU after each hidden layer."""

    widths: tuple[int, ...]
    channels: tuple[int, ...] = ()
    kernel: int = 4
    relu_before_dense: bool = True


NETWORKS = {
    "mlp32": Architecture((32,)),
    "mlp256x2": Architecture((256, 256)),
    "cnn-tiny": Architecture((16,), (4, 8), kernel=3, relu_before_dense=False),
    "cnn-small": Architecture((100,), (16, 32)),
    "cnn-medium": Architecture((256,), (32, 64)),
}


def build_network(name: str, shape: Sequence[int] = (28, 28), outputs: int = 10) -> nn.Sequential:
    """A new network from `[N, *shape]` to `[N, outputs]`. Images are `[H, W]` or `[C, H, W]`."""
    if name not in NETWORKS:
        hint = did_you_mean(name, NETWORKS) or f"the built-in networks are {', '.join(NETWORKS)}"
        raise InputError(f"unknown network `{name}`; {hint}")
    widths, channels, kernel, relu_before_dense = NETWORKS[name]
    layers: list[nn.Module] = []
    if channels:
        if len(shape) not in (2, 3) or min(shape[-2:]) < 2 ** len(channels):
            raise InputError(
                f"`{name}` takes images of [height, width] or [channels, height, width], "
                f"not {list(shape)}; `mlp32` and `mlp256x2` take any shape"
            )
        if len(shape) == 2:
            shape = (1, *shape)
            layers += [nn.Flatten(), nn.Unflatten(1, shape)]
        for count in channels:
            layers += [nn.Conv2d(shape[0], count, kernel, stride=2, padding=1), nn.ReLU()]
            shape = (count, *((side + 2 - kernel) // 2 + 1 for side in shape[1:]))
        if not relu_before_dense:
            layers.pop()
    layers.append(nn.Flatten() if shape else nn.Unflatten(0, (-1, 1)))
    features = prod(shape)
    for width in widths:
        layers += [nn.Linear(features, width), nn.ReLU()]
        features = width
    return nn.Sequential(*layers, nn.Linear(features, outputs))
