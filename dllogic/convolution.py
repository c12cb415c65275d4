"""The gradient of a convolution with respect to a grey image, which every search step needs.

Torch's CPU kernels spread channels over vector lanes, so with one channel most lanes are idle,
and this gradient can cost as much as the rest of a small network. A matrix product that is folded
back into the image gives the same numbers several times faster.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

type Pair = Sequence[int]


def is_grey(weight: Tensor, groups: int) -> bool:
    """Whether a convolution with this weight is one whose input gradient is worth replacing."""
    return weight.dim() == 4 and weight.shape[1] == groups == 1 and weight.is_cpu


def pulled_back(
    gradient: Tensor, weight: Tensor, size: Pair, stride: Pair, padding: Pair, dilation: Pair
) -> Tensor:
    """The transposed convolution, onto images of this size."""
    windows = weight.flatten(1).T @ gradient.flatten(-2)
    return functional.fold(
        windows, *map(tuple, (size, weight.shape[2:], dilation, padding, stride))
    )


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *window: Any) -> Tensor:
        ctx.save_for_backward(weight)
        ctx.geometry = x.shape[-2:], *window
        # Or autocast in torch 2.9 would cache a cast of `x` that has no gradient.
        return functional.conv2d(x.detach(), weight, bias, *window)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight = ctx.saved_tensors[0].to(gradient.dtype)  # they differ under autocast
        return pulled_back(gradient, weight, *ctx.geometry), *[None] * 5


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    """Torch's own, with the quicker gradient where the image alone needs one."""
    window = tuple(stride), tuple(padding), tuple(dilation)
    learns = weight.requires_grad or (bias is not None and bias.requires_grad)
    searched = torch.is_grad_enabled() and x.requires_grad and not learns
    if searched and is_grey(weight, groups) and not torch.compiler.is_compiling():
        output: Tensor = _Frozen.apply(x, weight, bias, *window)
        return output
    return functional.conv2d(x, weight, bias, *window, groups)


def _forward(layer: Any, input: Tensor) -> Tensor:  # a caller may name `input`
    return conv2d(input, layer.weight, layer.bias, layer.stride, layer.padding, layer.dilation, 1)


def _is_plain_and_grey(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.in_channels == 1
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
        and "forward" not in vars(layer)
    )


@contextmanager
def quick_gradients(layers: Iterable[nn.Module]) -> Iterator[None]:
    """For a while, let the plain convolutions among some layers call `conv2d`."""
    changed = set(filter(_is_plain_and_grey, layers))
    for layer in changed:
        vars(layer)["forward"] = partial(_forward, layer)
    try:
        yield
    finally:
        for layer in changed:
            vars(layer).pop("forward", None)
