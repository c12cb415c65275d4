"""Make a property's many calls of a network look like one forward pass to its DDP wrapper."""

from collections.abc import Callable, Sequence
from functools import partial

from torch import nn
from torch.nn.parallel import DistributedDataParallel


class _Detour(nn.Module):
    """Stands in for the wrapped module, whose parameters and buffers it still shows."""

    def __init__(self, module: nn.Module, compute: Callable[[], object]) -> None:
        super().__init__()
        self.module, self.compute = module, compute

    def forward(self, _: None) -> object:
        return self.compute()


def inside_forward[Result](
    wrappers: Sequence[DistributedDataParallel], compute: Callable[[], Result]
) -> Result:
    """Run `compute`, which calls the bare modules, so that its gradients are synchronised."""
    if not wrappers:
        return compute()
    wrapper, module = wrappers[0], wrappers[0].module
    wrapper.module = _Detour(module, partial(inside_forward, wrappers[1:], compute))
    try:
        result: Result = wrapper(None)
        return result
    finally:
        wrapper.module = module
