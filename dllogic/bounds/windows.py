"""Rules for the operators that slide a window over an image: padding, convolution and pooling."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dllogic.bounds.builder import Builder
from dllogic.bounds.tape import Unsupported

type Sizes = int | Sequence[int]


def _each(sizes: Sizes, axes: int) -> tuple[int, ...]:
    given = (sizes,) if isinstance(sizes, int) else tuple(sizes)
    return given * axes if len(given) == 1 else given


def _last_axis_first(pairs: Sequence[tuple[int, int]]) -> list[int]:
    return [amount for pair in reversed(pairs) for amount in pair]


def _pad(
    b: Builder, x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Any:
    if mode != "constant":
        return b.move(lambda positions: functional.pad(positions.double(), pad, mode).long(), x)
    filler = x.numel()  # the position that follows those of x
    return b.move(
        lambda both: functional.pad(both[0], pad, value=filler), (x, b.constant(value or 0))
    )


def _convolve(
    axes: int,
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    strides, dilations = _each(stride, axes), _each(dilation, axes)
    spans = [d * (k - 1) for d, k in zip(dilations, weight.shape[2:], strict=True)]
    if padding == "same":
        x = functional.pad(x, _last_axis_first([(span // 2, span - span // 2) for span in spans]))
    paddings = _each(0 if isinstance(padding, str) else padding, axes)
    sizes = zip(x.shape[-axes:], paddings, spans, strides, strict=True)
    image = [(n + 2 * p - span - 1) // s + 1 for n, p, span, s in sizes]
    shape = *x.shape[: -axes - 1], len(weight), *image
    return b.convolve(x, weight, bias, shape, strides, paddings, dilations, groups)


def _max_pool(
    axes: int,
    b: Builder,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    if return_indices:
        raise Unsupported("it returns indices")
    options = [
        _each(sizes, axes) for sizes in (kernel_size, stride or kernel_size, padding, dilation)
    ]
    pool = getattr(functional, f"max_pool{axes}d")
    counts = pool(torch.zeros(x.shape), *options, ceil_mode=ceil_mode).shape[-axes:]

    def windows(positions: Tensor) -> Tensor:
        margins = [(p, p + s) for s, p in zip(*options[1:3], strict=True)]
        positions = functional.pad(positions, _last_axis_first(margins), value=-1)
        for axis, count, k, s, _, d in zip(
            range(x.ndim - axes, x.ndim), counts, *options, strict=True
        ):
            positions = positions.unfold(axis, d * (k - 1) + 1, s).narrow(axis, 0, count)[..., ::d]
        positions = positions.flatten(x.ndim)
        # Padding repeats an element of its window, which leaves the maximum as it is.
        return torch.where(positions < 0, positions.amax(-1, keepdim=True), positions)

    return b.move(windows, x).amax(-1)


def _adaptive_max_pool(
    axes: int, b: Builder, x: Tensor, output_size: Sizes, return_indices: bool = False
) -> Any:
    sizes = list(zip(x.shape[-axes:], _each(output_size, axes), strict=True))
    if any(size % count for size, count in sizes):
        raise Unsupported("its windows differ in size")
    kernel = [size // count for size, count in sizes]
    return _max_pool(axes, b, x, kernel, return_indices=return_indices)


def _separable(
    operator: Callable[..., Tensor], axes: int, b: Builder, x: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """An operator that is one matrix along each spatial axis. Unit images reveal the matrices."""
    image = x.shape[-axes:]
    ones = torch.ones(1, 1, *image, dtype=torch.float64)
    gain = operator(ones, *args, **kwargs).flatten()[0]
    for axis, size in enumerate(image):
        units = torch.eye(size, dtype=ones.dtype).view(
            size, 1, *[1] * axis, size, *[1] * (axes - axis - 1)
        )
        responses = operator(units * ones, *args, **kwargs).movedim(2 + axis, 1)
        # Each response also carries the other axes' gain at the corner. It must count only once.
        matrix = responses.flatten(2)[..., 0].t() / (gain if axis else 1)
        x = b.dense(x.movedim(axis - axes, -1), matrix).movedim(-1, axis - axes)
    return x


def _interpolate(b: Builder, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _separable(functional.interpolate, x.ndim - 2, b, x, *args, **kwargs)


def _pools_and_convolutions(axes: int) -> dict[str, Callable[..., Any]]:
    averages = f"avg_pool{axes}d", f"adaptive_avg_pool{axes}d"
    return {
        f"conv{axes}d": partial(_convolve, axes),
        f"max_pool{axes}d": partial(_max_pool, axes),
        f"adaptive_max_pool{axes}d": partial(_adaptive_max_pool, axes),
        **{name: partial(_separable, getattr(functional, name), axes) for name in averages},
    }


RULES: dict[str, Callable[..., Any]] = {
    "pad": _pad,
    "interpolate": _interpolate,
    **{name: rule for axes in (1, 2, 3) for name, rule in _pools_and_convolutions(axes).items()},
}
