"""The table from torch operators, by name, to the primitives of the builder.

A rule takes the builder and then the operator's own arguments. Rules may call torch themselves:
those calls are traced in turn.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dllogic.bounds import curves
from dllogic.bounds.builder import Builder, Operand
from dllogic.bounds.tape import Slot, Unsupported

type Rule = Callable[..., Any]
type Axes = int | Sequence[int] | None

# Operators that only copy elements of their first operand, which may be a list of tensors.
MOVES = frozenset(
    """
    T getitem broadcast_to cat chunk clone column_stack concat concatenate contiguous data
    detach diagonal expand flatten flip gather hstack index_select mT moveaxis movedim narrow
    permute pixel_shuffle pixel_unshuffle positive ravel repeat repeat_interleave reshape roll
    select split split_with_sizes squeeze stack swapaxes swapdims t take take_along_dim
    tensor_split tile transpose unbind unflatten unsqueeze view vstack
    """.split()  # noqa: SIM905
)


def _add(sign: float, b: Builder, x: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return b.add(x, other if alpha == 1 else other * alpha, sign)


def _divide(b: Builder, x: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is not None:
        raise Unsupported("it rounds to whole numbers")
    return b.multiply(x, b.constant(other).reciprocal())


def _power(b: Builder, x: Operand, exponent: Operand) -> Tensor:
    if isinstance(exponent, Tensor):
        meaning = b.meaning(exponent)
        literal = isinstance(meaning, Slot) and meaning.source is not None
        if not literal or exponent.requires_grad or len(exponent.unique()) != 1:
            return (exponent * b.constant(x).log()).exp()
        x, exponent = torch.broadcast_tensors(x, exponent)[0], exponent.flatten()[0].item()
    assert isinstance(x, Tensor)
    if exponent in (0, 1):
        return x if exponent else torch.ones_like(x)
    return b.curve(curves.power(exponent), x, nonnegative=exponent % 2 != 1 or b.nonnegative(x))


def _leaky_relu(b: Builder, x: Tensor, negative_slope: float = 0.01) -> Tensor:
    if negative_slope < 1:
        return b.curve(curves.Kink(negative_slope), x)
    return (
        x if negative_slope == 1 else b.curve(curves.Kink(1 / negative_slope), -x) * -negative_slope
    )


def _clamp(b: Builder, x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if min is not None and (isinstance(min, Tensor) or min != -math.inf):
        x = x.maximum(b.constant(min))
    if max is not None and (isinstance(max, Tensor) or max != math.inf):
        x = x.minimum(b.constant(max))
    return x


def _softplus(b: Builder, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    if math.exp(-threshold) > 1e-8:
        raise Unsupported("its threshold is so low that it jumps there")
    return b.curve(curves.SOFTPLUS, x * beta, nonnegative=True) / beta


def _maximum(b: Builder, x: Operand, other: Operand) -> Tensor:
    return b.merge(torch.maximum, curves.RELU, x, other)


def _gather_axes(x: Tensor, dim: Axes, keepdim: bool) -> tuple[Tensor, list[int]]:
    """A matrix with a row for each group that a reduction combines, and the shape of its result."""
    named = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    axes = sorted(axis % x.ndim for axis in named) if x.ndim else []
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a in kept]
    return x.permute([*kept, *axes]).reshape(math.prod(shape), -1), shape


def _sum(
    b: Builder, x: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    groups, shape = _gather_axes(x, dim, keepdim)
    return b.dense(groups, b.constant(1).expand(1, groups.shape[1])).reshape(shape)


def _mean(b: Builder, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    summed = _sum(b, x, *args, **kwargs)
    return summed / (x.numel() // summed.numel())


def _tournament(
    combine: Callable[[Tensor, Tensor], Tensor],
    b: Builder,
    x: Tensor,
    dim: Axes = None,
    keepdim: bool = False,
) -> Tensor:
    """A reduction as a balanced tree, so that its depth is logarithmic."""
    groups, shape = _gather_axes(x, dim, keepdim)
    while (count := groups.shape[1]) > 1:
        half = count // 2
        winners = combine(groups[:, :half], groups[:, half : 2 * half])
        groups = torch.cat([winners, groups[:, -1:]], 1) if count % 2 else winners
    return groups.reshape(shape)


def _extreme(
    combine: Callable[[Tensor, Tensor], Tensor], b: Builder, x: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """`max` and `min` take either a second tensor or an axis."""
    others = [other for other in (*args, *kwargs.values()) if isinstance(other, Tensor)]
    return combine(x, *others) if others else _tournament(combine, b, x, *args, **kwargs)


def _norm(
    b: Builder, x: Tensor, ord: Any = 2, dim: Axes = None, keepdim: bool = False, **_: Any
) -> Tensor:
    order = 2 if ord in ("fro", None) else ord
    if order == math.inf:
        return _tournament(torch.maximum, b, x.abs(), dim, keepdim)
    if isinstance(order, str) or order < 1:
        raise Unsupported(f"it has order {order}")
    return _sum(b, (x if order == 2 else x.abs()) ** order, dim, keepdim) ** (1 / order)


def _linear(b: Builder, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.ndim == 2 and not b.varies(weight) and not b.varies(bias):
        return b.dense(x, weight, bias)
    return x @ weight.t() if bias is None else x @ weight.t() + bias


def _matmul(b: Builder, x: Tensor, other: Tensor) -> Tensor:
    if other.ndim == 1:
        return (x @ other[:, None]).squeeze(-1)
    if x.ndim == 1:
        return (x[None] @ other).squeeze(-2)
    if other.ndim == 2 and not b.varies(other):
        return b.dense(x, other.t())
    if x.ndim == 2 and not b.varies(x):
        return b.dense(other.mT, x).mT
    return (x.unsqueeze(-2) * other.mT.unsqueeze(-3)).sum(-1)


def _dropout(b: Builder, x: Tensor, p: float = 0.5, training: bool = True, **flags: bool) -> Tensor:
    if p and flags.get("train", training):
        raise Unsupported("it is random in training mode")
    return x


def _cast(b: Builder, x: Tensor, *_: Any, **__: Any) -> Tensor:
    if not b.varies(x):
        return x.to(b.precision)
    exact = x.dtype == torch.bool or torch.promote_types(x.dtype, b.precision) == b.precision
    return x if exact else b.copy(x)


def _where(b: Builder, condition: Tensor, input: Operand, other: Operand) -> Tensor:
    then, otherwise = b.constant(input), b.constant(other)
    if b.varies(condition):
        return otherwise + b.multiply(condition, then - otherwise)
    return b.move(lambda pair: torch.where(condition, *pair), (then, otherwise))  # type: ignore[no-any-return]


def _set_item(b: Builder, x: Tensor, index: Any, value: Operand) -> Any:
    def overwrite(pair: tuple[Tensor, Tensor]) -> Tensor:
        positions = pair[0].clone()
        positions[index] = pair[1]
        return positions

    return b.move(overwrite, (x, b.constant(value)))


def _greater(b: Builder, x: Operand, other: Operand) -> Tensor:
    return b.curve(curves.STEP, b.add(x, other, -1.0))


def _differs(b: Builder, x: Operand, other: Operand) -> Tensor:
    return b.curve(curves.STEP, b.add(x, other, -1.0).abs())


def _swapped(rule: Rule) -> Rule:
    return lambda b, x, other: rule(b, other, x)


def _negated(rule: Rule) -> Rule:
    return lambda b, x, other: 1 - rule(b, x, other)


def _curve(curve: curves.Curve, *, nonnegative: bool = False) -> Rule:
    return lambda b, x: b.curve(curve, x, nonnegative=nonnegative)


_SPELLINGS: dict[str, Rule] = {
    "add radd": partial(_add, 1.0),
    "sub subtract": partial(_add, -1.0),
    "rsub": _swapped(partial(_add, -1.0)),
    "mul multiply rmul and logical_and bitwise_and": lambda b, x, other: b.multiply(x, other),
    "div divide true_divide truediv": _divide,
    "rdiv rtruediv": _swapped(_divide),
    "neg negative": lambda b, x: b.multiply(x, -1.0, exact=True),
    "pow": _power,
    "rpow": _swapped(_power),
    "square": lambda b, x: _power(b, x, 2),
    "sqrt": lambda b, x: _power(b, x, 0.5),
    "rsqrt": lambda b, x: _power(b, x, -0.5),
    "reciprocal": lambda b, x: _power(b, x, -1),
    "relu": _curve(curves.RELU),
    "abs absolute": _curve(curves.ABS),
    "exp": _curve(curves.EXP, nonnegative=True),
    "log": _curve(curves.LOG),
    "erf": _curve(curves.ERF),
    "tanh": _curve(curves.TANH),
    "sigmoid": _curve(curves.SIGMOID, nonnegative=True),
    "softplus": _softplus,
    "leaky_relu": _leaky_relu,
    "clamp clip": _clamp,
    "clamp_min": lambda b, x, min: _clamp(b, x, min),
    "clamp_max": lambda b, x, max: _clamp(b, x, None, max),
    "maximum or logical_or bitwise_or": _maximum,
    "minimum": lambda b, x, other: -_maximum(b, -x, -other),
    "logaddexp": lambda b, x, other: b.merge(torch.logaddexp, curves.SOFTPLUS, x, other),
    "sum": _sum,
    "mean": _mean,
    "prod all": partial(_tournament, torch.mul),
    "amax any": partial(_tournament, torch.maximum),
    "amin": partial(_tournament, torch.minimum),
    "max": partial(_extreme, torch.maximum),
    "min": partial(_extreme, torch.minimum),
    "logsumexp": partial(_tournament, torch.logaddexp),
    "linalg_vector_norm": _norm,
    "norm": lambda b, x, p=2, *args, **kwargs: _norm(b, x, p, *args, **kwargs),
    "linear": _linear,
    "matmul mm bmm mv dot": _matmul,
    "rmatmul": _swapped(_matmul),
    "dropout dropout1d dropout2d dropout3d alpha_dropout": _dropout,
    "to type type_as float double half bfloat16 cpu": _cast,
    "view_as reshape_as": lambda b, x, other: x.reshape(other.shape),
    "expand_as": lambda b, x, other: x.expand(other.shape),
    "broadcast_tensors": lambda b, *tensors: b.broadcast(*tensors),
    "where": _where,
    "masked_fill": lambda b, x, mask, value: _where(b, mask, value, x),
    "setitem": _set_item,
    "gt greater": _greater,
    "lt less": _swapped(_greater),
    "le less_equal": _negated(_greater),
    "ge greater_equal": _negated(_swapped(_greater)),
    "ne not_equal": _differs,
    "eq": _negated(_differs),
    "invert logical_not bitwise_not": lambda b, x: b.add(1.0, x, -1.0),
}

RULES = {name: rule for names, rule in _SPELLINGS.items() for name in names.split()}
