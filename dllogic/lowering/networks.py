"""A user's callable as the compiled steps see it, and the modes in which it is run."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from dllogic.convolution import quick_gradients
from dllogic.core.graph import Shape
from dllogic.errors import BindingError
from dllogic.samplers.search import points_per_call
from dllogic.typecheck.signatures import Resource


def squeezed(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


@dataclass(frozen=True, eq=False)
class Network:
    declared: Resource
    function: Callable[..., Any]
    module: nn.Module | None  # the one that `function` is, or is a method of
    dtype: torch.dtype
    input_shapes: tuple[Shape, ...]  # of one row, as the callable wants them
    output_shapes: tuple[Shape, ...]  # of one row, as the spec declares them

    @cached_property
    def _most_rows(self) -> int:
        return points_per_call(sum(map(prod, self.input_shapes)))

    @cached_property
    def weights(self) -> list[Tensor]:
        """As they were when first asked for. No value depends on this list being current."""
        return [] if self.module is None else list(self.module.parameters())

    @cached_property
    def convolutions(self) -> list[nn.Module]:
        """Like `weights`, a matter of speed alone."""
        layers = () if self.module is None else self.module.modules()
        return [layer for layer in layers if isinstance(layer, nn.Conv2d)]

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        rows = inputs[0].shape[0]
        if rows > self._most_rows and not torch.is_grad_enabled():
            parts = zip(*(x.split(self._most_rows) for x in inputs), strict=True)
            return [torch.cat(port) for port in zip(*(self(*part) for part in parts), strict=True)]
        return self.outputs(rows, *map(self._taken, inputs, self.input_shapes, strict=True))

    def outputs(self, rows: int, *inputs: Any) -> Sequence[Tensor]:
        """Call the function on inputs as they are, and give the outputs their declared shapes."""
        shaped = zip(self.ports(*inputs), self.output_shapes, strict=True)
        return [
            x if x.shape == (rows, *shape) else self._reshaped(rows, x, shape)
            for x, shape in shaped
        ]

    def parts(self) -> list[object]:
        """The modules and tensors that it consists of, if the function is a module."""
        if self.module is None or self.module is not self.function:
            return []
        return [*self.module.modules(), *self.module.parameters(), *self.module.buffers()]

    def _taken(self, value: Tensor, shape: Shape) -> Tensor:
        value = value if value.shape[1:] == shape else value.reshape(-1, *shape)
        return (value if value.dtype == self.dtype else value.to(self.dtype)).contiguous()

    def ports(self, *inputs: Any) -> tuple[Tensor, ...]:
        try:
            result = self.function(*inputs)
        except (RuntimeError, IndexError, ValueError) as error:
            if isinstance(error, torch.OutOfMemoryError) or not isinstance(inputs[0], Tensor):
                raise
            shapes = " and ".join(str(list(x.shape)) for x in inputs)
            raise self.misfit(f"fails on a batch of shape {shapes}: {error}") from error
        count = len(self.declared.outputs)
        if count == 1 and isinstance(result, Tensor):
            return (result,)
        ports = tuple(result) if isinstance(result, tuple | list) else (result,)
        if len(ports) != count or not all(isinstance(port, Tensor) for port in ports):
            wanted = "a tensor" if count == 1 else f"{count} tensors"
            raise self.misfit(f"returns a {type(result).__name__}, not {wanted}")
        return ports

    def _reshaped(self, rows: int, value: Tensor, shape: Shape) -> Tensor:
        flat = hasattr(self.function, "output_shapes") and value.numel() == rows * prod(shape)
        if not flat and squeezed(value.shape) != squeezed((rows, *shape)):
            raise self.misfit(
                f"returns the shape {list(value.shape[1:])} for each row "
                f"({list(value.shape)} for {rows}), but the spec declares {list(shape)}"
            )
        return value.reshape(-1, *shape)

    def misfit(self, problem: str) -> BindingError:
        hint = "a network takes a batch of rows, and returns one output for each"
        return BindingError(
            f"the network `{self.declared.name}` {problem}", self.declared.span, hint
        )


@contextmanager
def evaluating(networks: Collection[Network]) -> Iterator[None]:
    """Run networks in eval mode and without gradients, and leave them as they were."""
    switched: list[nn.Module] = []
    thread = threading.get_ident()

    def switch(module: nn.Module, *_: Any) -> None:
        if module.training and threading.get_ident() == thread:
            module.training = False
            switched.append(module)

    for network in networks:
        for module in network.module.modules() if network.module is not None else ():
            switch(module)
    # The modules inside a plain function can only be caught as they are called.
    hidden = any(network.module is None for network in networks)
    hook = register_module_forward_pre_hook(switch) if hidden else None
    try:
        with torch.no_grad():
            yield
    finally:
        if hook:
            hook.remove()
        for module in switched:
            module.training = True
        # Weights cast under `no_grad` would otherwise be reused, and get no gradient.
        torch.clear_autocast_cache()


@contextmanager
def frozen(networks: Collection[Network]) -> Iterator[None]:
    """As `evaluating`, and with weights that need no gradient, so that the inputs' is cheaper."""
    weights = [w for network in networks for w in network.weights if w.requires_grad and w.is_leaf]
    for weight in weights:
        weight.requires_grad = False
    try:
        with evaluating(networks), quick_gradients(c for n in networks for c in n.convolutions):
            yield
    finally:
        for weight in weights:
            weight.requires_grad = True
