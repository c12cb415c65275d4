"""Rules for the operators that are plain formulas in other operators."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dllogic.bounds.builder import Builder
from dllogic.bounds.operators import Rule
from dllogic.bounds.tape import Unsupported


def _prelu(b: Builder, x: Tensor, weight: Tensor) -> Tensor:
    leak = weight.view(-1, *[1] * max(x.ndim - 2, 0))
    return leak * x + (1 - leak) * x.relu()


def _gelu(b: Builder, x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return x * (0.5 + 0.5 * (x / math.sqrt(2)).erf())
    return x * (0.5 + 0.5 * (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())


def _log_softmax(b: Builder, x: Tensor, dim: int | None = None, *_: Any, **__: Any) -> Tensor:
    """Through differences of scores, each of which occurs once, so that intervals are tight."""
    if dim is None:  # torch's rule for modules that name no axis
        dim = 0 if x.ndim in (0, 1, 3) else 1
    scores = x.movedim(dim, -1)
    differences = scores.unsqueeze(-2) - scores.unsqueeze(-1)
    return -differences.logsumexp(-1).movedim(-1, dim)


def _batch_norm(
    b: Builder,
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training or running_mean is None or running_var is None:
        raise Unsupported("it uses the statistics of the batch, which mixes rows")
    scale = (running_var + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - running_mean * scale
    channels = -1, *[1] * (x.ndim - 2)
    return x * scale.view(channels) + shift.view(channels)


def _layer_norm(
    b: Builder,
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    axes = list(range(-len(normalized_shape), 0))
    centred = x - x.mean(axes, keepdim=True)
    y = centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _normalize(
    b: Builder, x: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None
) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(x, p, dim, keepdim=True)
    return x / norm.clamp(min=eps)


def _cosine(b: Builder, x: Tensor, other: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    left, right = (functional.normalize(v, 2, dim, eps) for v in b.broadcast(x, other))
    return (left * right).sum(dim)


def _cumsum(b: Builder, x: Tensor, dim: int) -> Tensor:
    triangle = b.constant(1).expand(x.shape[dim], x.shape[dim]).tril()
    return b.dense(x.movedim(dim, -1), triangle).movedim(-1, dim)


RULES: dict[str, Rule] = {
    "addmm": lambda b, bias, x, other, *, beta=1, alpha=1: beta * bias + alpha * (x @ other),
    "batch_norm": _batch_norm,
    "cosine_similarity": _cosine,
    "cumsum": _cumsum,
    "elu": lambda b, x, alpha=1.0: x.relu() + alpha * ((-(-x).relu()).exp() - 1),
    "gelu": _gelu,
    "hardsigmoid": lambda b, x: (x / 6 + 0.5).clamp(0, 1),
    "hardswish": lambda b, x: x * functional.hardsigmoid(x),
    "hardtanh": lambda b, x, min_val=-1.0, max_val=1.0: x.clamp(min_val, max_val),
    "layer_norm": _layer_norm,
    "log1p": lambda b, x: (x + 1).log(),
    "log_sigmoid": lambda b, x: -functional.softplus(-x),
    "log_softmax": _log_softmax,
    "normalize": _normalize,
    "prelu": _prelu,
    "relu6": lambda b, x: x.clamp(0, 6),
    "sign": lambda b, x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "silu": lambda b, x: x * x.sigmoid(),
    "softmax": lambda b, *args, **kwargs: _log_softmax(b, *args, **kwargs).exp(),
}
