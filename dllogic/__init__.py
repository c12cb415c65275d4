"""A compiler for differentiable logic: one spec trains, falsifies and proves a network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dllogic.errors import InputError, SpecError

if TYPE_CHECKING:
    from dllogic.api import compile_spec
    from dllogic.jobs import train
    from dllogic.verification import falsify, verify

__all__ = ["InputError", "SpecError", "compile_spec", "falsify", "train", "verify"]

# Imported on first use, so that `dllogic check` never loads torch.
_HOMES = {
    "compile_spec": "api",
    "falsify": "verification",
    "verify": "verification",
    "train": "jobs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
