"""Records a function by running it on one row, and checks the record against the function."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dllogic.bounds import composites, operators, windows
from dllogic.bounds.builder import Builder
from dllogic.bounds.graph import Graph, Program, ancestry
from dllogic.bounds.kernels import product_error
from dllogic.bounds.tape import Call, Slot, Tape, Unsupported, instances, substitute

RULES = operators.RULES | composites.RULES | windows.RULES

# Operators that hand a tensor's values to Python, where the tracer cannot follow them.
_READS = frozenset(
    {"allclose", "array", "contains", "equal", "is_nonzero", "item", "numpy", "tolist"}
)
_RENAMED = {
    **dict.fromkeys(("__bool__", "__float__", "__index__", "__int__"), ("item", False)),
    "__setitem__": ("setitem", True),
    **{
        f"__i{op}__": (op, True)
        for op in ("add", "sub", "mul", "div", "truediv", "pow", "and", "or")
    },
}
_SHAPED_LIKE = frozenset(
    {"empty_like", "full_like", "ones_like", "zeros_like"}
    | {"new_empty", "new_full", "new_ones", "new_tensor", "new_zeros"}
)
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def trace(function: Callable[..., Tensor], point: Tensor, data: Sequence[Tensor] = ()) -> Graph:
    """The graph of `function(point, *data)`, which maps points [B, D] to values [B, K].

    Each data tensor leads with B rows or with one. What does not depend on the point may use any
    operator. Modules are recorded in their current mode. Raises `Unsupported` for an operator
    without a rule, for control flow on the point or the data, and for rows that affect each other.
    """
    with torch.inference_mode(False), torch.autocast(point.device.type, enabled=False):
        with torch.enable_grad():
            graph = _record(function, point, data)
        with torch.no_grad():
            _check(graph, function, point, data)
    return graph


def _record(function: Callable[..., Tensor], point: Tensor, data: Sequence[Tensor]) -> Graph:
    origin, *row = (tensor[:1].detach().clone() for tensor in (point, *data))
    start = origin.requires_grad_().clone()
    tracer = _Tracer(start, row)
    builder = tracer.builder
    with tracer:
        result = function(start, *row)
        output = builder.node(result if builder.varies(result) else builder.tether(result))
    # Compiled code runs unseen, and its result would pass for a parameter. Autograd saw it.
    for tensor in builder.outsiders:
        if (
            tensor.grad_fn
            and torch.autograd.grad(tensor.sum(), origin, allow_unused=True)[0] is not None
        ):
            raise Unsupported("a part runs where it cannot be traced, as compiled code does")
    nodes = dict(enumerate(builder.nodes))
    nodes = {name: nodes[name] for name in sorted(ancestry([output], nodes))}
    slots = (slot for node in nodes.values() for slot in node.constants if slot)
    return Graph(nodes, tracer.tape.computing(slots))


def _identify(func: Any, kwargs: dict[str, Any]) -> tuple[str, bool]:
    """An operator's name without underscores around it, and whether it writes its first operand."""
    spelling = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
    if spelling in _RENAMED:
        return _RENAMED[spelling]
    name = spelling.strip("_")
    return name, spelling == f"{name}_" or bool(kwargs.get("inplace"))


class _Tracer(TorchFunctionMode):
    def __init__(self, point: Tensor, data: Sequence[Tensor]) -> None:
        super().__init__()
        self.builder = Builder(point)
        self.tape = Tape(tuple(Slot(per_row=True) for _ in data))
        self.decomposing = False
        for tensor, slot in zip(data, self.tape.data, strict=True):
            self.builder.define(tensor, slot)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if not args and (first := kwargs.keys() & {"input", "tensors"}):
            args = (kwargs.pop(first.pop()),)
        name, in_place = _identify(func, kwargs)
        self._refuse_early(name, args, kwargs)
        result = func(*args, **kwargs)
        results = [args[0]] if in_place else list(instances(result, Tensor))
        if not results:
            return result
        if name in _SHAPED_LIKE:
            args = torch.zeros_like(args[0]), *args[1:]
            self.builder.define(args[0], Slot(args[0], fixed=True))
        meanings = [self.builder.meaning(x) for x in instances((args, kwargs), Tensor)]
        slots = [meaning for meaning in meanings if isinstance(meaning, Slot)]
        defined: Sequence[int | Slot | None]
        if len(slots) < len(meanings):
            defined = self._decompose(name, func, args, kwargs, results, in_place)
        elif all(slot.fixed for slot in slots):
            defined = [Slot(tensor.clone(), fixed=True) for tensor in results]
        else:
            per_row = any(slot.per_row for slot in slots)
            defined = made = tuple(Slot(per_row=per_row) for _ in results)
            arguments = substitute((args, kwargs), Tensor, self.builder.meaning)
            self.tape.calls.append(Call(func, arguments, made, in_place))
        if in_place:
            self._outdate_views(args[0])
        for tensor, meaning in zip(results, defined, strict=True):
            self.builder.define(tensor, meaning)
        return result

    def _refuse_early(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Refuses the calls that would fail on one row or have effects, before they run."""
        if name == "batch_norm" and kwargs.get("training"):
            raise Unsupported("`batch_norm` in training mode mixes rows; call `eval()` first")
        if kwargs.get("out") is not None:
            raise Unsupported(f"`{name}` cannot be bounded: it is called with `out=`")
        if name in _READS:
            meanings = map(self.builder.meaning, instances((args, kwargs), Tensor))
            if any(isinstance(meaning, int) or meaning.per_row for meaning in meanings):
                raise Unsupported(f"control flow depends on the point or the data (`{name}`)")

    def _decompose(
        self,
        name: str,
        func: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        results: Sequence[Tensor],
        in_place: bool,
    ) -> list[int | Slot | None]:
        builder, nested = self.builder, self.decomposing
        if name not in RULES and (name not in operators.MOVES or in_place):
            raise Unsupported(f"`{name}` has no rule for bounds")
        if func is torch.batch_norm:  # which takes the statistics after the weights
            args = args[0], *args[3:5], *args[1:3], *args[5:8]
        if name == "where" and func is Tensor.where:
            args = args[1], args[0], *args[2:]
        dtype = results[0].dtype
        if not dtype.is_floating_point and (
            dtype != torch.bool or name in ("to", "type", "type_as")
        ):
            raise Unsupported(f"`{name}` turns values that depend on the point into {dtype}")
        if not nested:
            dtypes = (x.dtype for x in instances((results, args), Tensor) if x.is_floating_point())
            builder.precision = next(dtypes, builder.precision)
        options = {_KEYWORDS.get(key, key): v for key, v in kwargs.items() if key != "inplace"}
        self.decomposing = True
        try:
            with self:
                if name in RULES:
                    made = RULES[name](builder, *args, **options)
                else:
                    for other in instances((args[1:], kwargs), Tensor):
                        builder.slot(other)
                    made = builder.move(lambda x: func(x, *args[1:], **kwargs), args[0])
        except (Unsupported, TypeError, IndexError) as error:
            if nested:
                raise
            raise Unsupported(f"`{name}` cannot be bounded: {error}") from error
        finally:
            self.decomposing = nested
        meanings = [builder.meaning(tensor) for tensor in instances(made, Tensor)]
        # What is left over are the indices of `max` and `min`.
        return [*meanings, *[None] * (len(results) - len(meanings))]

    def _outdate_views(self, written: Tensor) -> None:
        storage = written.untyped_storage().data_ptr()
        for tensor, _ in list(self.builder.meanings.values()):
            if tensor.untyped_storage().data_ptr() == storage:
                self.builder.define(tensor, None)


def _check(
    graph: Graph, function: Callable[..., Tensor], point: Tensor, data: Sequence[Tensor]
) -> None:
    """Compares the graph with the function on a few different rows at once."""
    rows = torch.arange(3, device=point.device)
    count = len(point)
    points, *data = (x[rows % count] if len(x) == count else x for x in (point, *data))
    jitter = torch.rand(points.shape, generator=torch.Generator().manual_seed(0)).to(points)
    points = points + jitter * (points.abs() + 0.1) * (rows[:, None] + 0.01) / 4
    try:
        expected = function(points.clone(), *(tensor.clone() for tensor in data))
        program = graph.bind(data, points)
        values = program.values(points[:, None])
    except RuntimeError as error:
        raise Unsupported(f"the function cannot be run row by row: {error}") from error
    actual = values[graph.output][:, 0]
    scale = max(float(v.nan_to_num(0, 0, 0).abs().max()) for v in values.values() if v.numel())
    expected = torch.atleast_1d(expected)
    expected = expected.reshape(len(expected), expected[0].numel())
    fits = len(expected) in (1, len(actual)) and expected.shape[1] == actual.shape[1]
    if not fits or ((actual - expected).abs() > _tolerance(program, points) * scale).any():
        raise Unsupported("the function mixes its rows, is random, or leaves torch for a part")


def _tolerance(program: Program, points: Tensor) -> float:
    """How far rounding alone may part two runs, as a share of the largest value in them."""
    nodes = program.graph.nodes
    precisions = [node.precision for node in nodes.values() if node.precision]
    unit = max(torch.finfo(dtype).eps for dtype in (torch.float32, points.dtype, *precisions))
    written = (pair for run in program.origins.values() for pair in run.items())
    cuts = [product_error(layer, nodes[name].precision, points.device) for name, layer in written]
    return float(unit**0.6 + 2 * max(cuts, default=0.0))
