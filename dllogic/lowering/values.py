"""The exact reading: the value of a term, and the truth of a formula."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod

import torch
from torch import Tensor

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Node, Op, Relation
from dllogic.core.traverse import each
from dllogic.lowering.layout import Squeeze, arranging, gathering, same_cases
from dllogic.lowering.scopes import POINT, Frame, Operands, Reading, Rule, Scope, Step
from dllogic.samplers.neighbours import is_isolated
from dllogic.typecheck.signatures import Sort

_ELEMENTWISE: dict[Op, Callable[..., Tensor]] = {
    Op.NEG: torch.neg,
    Op.ABS: torch.abs,
    Op.EXP: torch.exp,
    Op.LOG: torch.log,
    Op.SQRT: torch.sqrt,
    Op.ADD: torch.add,
    Op.SUB: torch.sub,
    Op.MUL: torch.mul,
    Op.DIV: torch.div,
    Op.POW: torch.pow,
    Op.MIN: torch.minimum,
    Op.MAX: torch.maximum,
    Op.WHERE: torch.where,
    Op.NOT: torch.logical_not,
    Op.AND: lambda *operands: reduce(torch.logical_and, operands),
    Op.OR: lambda *operands: reduce(torch.logical_or, operands),
    Op.IMPLIES: lambda premise, conclusion: ~premise | conclusion,
}
_SINGULAR = {Op.LOG, Op.SQRT, Op.DIV, Op.POW, Op.EXP}
# No comparison holds of NaN, not even `!=`.
_COMPARISONS = build.HOLDS | {Relation.not_equal: lambda a, b: (a < b) | (a > b)}
_REDUCTIONS: dict[Op, Callable[..., Tensor]] = {
    Op.SUM: torch.sum,
    Op.PRODUCT: torch.prod,
    Op.LEAST: torch.amin,
    Op.GREATEST: torch.amax,
    Op.LOGSUMEXP: torch.logsumexp,
    Op.ALL: torch.all,
    Op.ANY: torch.any,
}


def value(scope: Scope, node: Node) -> Rule:
    return (yield from _RULES[node.op](scope, node))


def operands(scope: Scope, node: Node, reading: Reading = value) -> Operands:
    """The steps of a node's operands, ready to broadcast against each other."""
    steps = yield from each((reading, arg) for arg in node.args)
    axes, rank = scope.axes(node), len(node.shape)
    return [scope.aligned(s, arg, axes, rank) for s, arg in zip(steps, node.args, strict=True)]


def reduction(scope: Scope, node: Node, body: Step, function: Callable[..., Tensor]) -> Step:
    """Reduce a step of the node's body over the axes that the node binds."""
    axes = scope.axes(node)
    first, last = 1 + len(axes), len(axes) + len(node.data)
    body = scope.spread(body, node.args[0], axes + node.data)
    if first == last:
        return scope.apply(lambda x: function(x, first), body)
    return scope.apply(lambda x: function(x.flatten(first, last), first), body)


def _leaf(rule: Callable[[Scope, Node], Step]) -> Reading:
    def reading(scope: Scope, node: Node) -> Rule:
        yield from ()
        return rule(scope, node)

    return reading


def _constant(scope: Scope, node: Node) -> Step:
    dtype = {Sort.REAL: scope.target.dtype, Sort.BOOL: torch.bool}.get(node.sort, torch.long)
    elements = torch.tensor(node.data, dtype=dtype, device=scope.target.device)
    return scope.constant(elements.view(1, *node.shape))


def _input(scope: Scope, node: Node) -> Step:
    name, port = node.data[0].name, node.data[1]
    return scope.apply_in_frame(lambda frame: frame.context.inputs[name][port].unsqueeze(0))


def _axis(scope: Scope, node: Node) -> Step:
    return scope.constant(torch.arange(node.data.size, device=scope.target.device)[None])


def _variable(scope: Scope, node: Node) -> Step:
    if node.sort is Sort.TEXT:
        return POINT
    before = scope.variables[: scope.variables.index(node.data)]
    start, size = sum(prod(variable.shape) for variable in before), prod(node.shape)
    own = POINT
    if len(scope.variables) > 1:
        own = scope.apply(lambda x: x[:, start : start + size], POINT)
    return own if len(node.shape) == 1 else scope.apply(lambda x: x.reshape(-1, *node.shape), own)


def _elementwise(scope: Scope, node: Node) -> Rule:
    function, steps = _ELEMENTWISE[node.op], (yield from operands(scope, node))
    if node.op is Op.POW and (exponent := build.literal(node.args[1])) is not None:
        function, steps = partial(torch.pow, exponent=exponent), steps[:1]
    if node.op in _SINGULAR and not node.args[-1 if node.op is Op.DIV else 0].exact:
        steps = [
            step if step.function is None else scope.apply_in_frame(_tamed, step) for step in steps
        ]
    return scope.apply(function, *steps)


def _tamed(frame: Frame, operand: Tensor) -> Tensor:
    """Drop the infinite slope at a singular point, which would turn every gradient to NaN."""
    if frame.context.tracing or not (operand.requires_grad and torch.is_grad_enabled()):
        return operand
    alias = operand.view_as(operand)
    alias.register_hook(lambda gradient: None if gradient is None else gradient.nan_to_num(0, 0, 0))
    return alias


def _compare(scope: Scope, node: Node) -> Rule:
    return scope.apply(_COMPARISONS[node.data], *(yield from operands(scope, node)))


def _at(scope: Scope, node: Node) -> Rule:
    tensor, index = node.args
    step, axes = (yield value, tensor), scope.axes(tensor)
    if (position := build.literal(index)) is not None:
        dim = 1 + len(axes)
        if tensor.shape[0] == 1:
            return scope.apply(Squeeze(dim), step)
        return scope.apply(Squeeze(dim), scope.apply(lambda x: x.narrow(dim, position, 1), step))
    if index.op is Op.AXIS and index.data in scope.axes(index) and index.data not in axes:
        return scope.apply(arranging((*axes, index.data), scope.axes(node)), step)
    prepare, gather, finish = gathering(axes, scope.axes(index), node.shape)
    return scope.apply(
        finish, scope.apply(gather, step, scope.apply(prepare, (yield value, index)))
    )


def _foreach(scope: Scope, node: Node) -> Rule:
    return scope.spread((yield value, node.args[0]), node.args[0], scope.axes(node) + node.data)


def _stack(scope: Scope, node: Node) -> Rule:
    axes, steps = scope.axes(node), (yield from each((value, arg) for arg in node.args))
    items = (scope.spread(step, arg, axes) for step, arg in zip(steps, node.args, strict=True))
    return scope.apply(lambda *xs: torch.stack(same_cases(xs), 1 + len(axes)), *items)


def _fill(scope: Scope, node: Node) -> Rule:
    (scalar,) = yield from operands(scope, node)
    sizes = (*[-1] * (1 + len(scope.axes(node))), *node.shape)
    return scope.apply(lambda x: x.expand(sizes), scalar)


def _reduce(scope: Scope, node: Node) -> Rule:
    return reduction(scope, node, (yield value, node.args[0]), _REDUCTIONS[node.op])


def _call(scope: Scope, node: Node) -> Rule:
    """All the outputs, with the free axes still folded into the batch."""
    name, axes = node.data[0].name, scope.axes(node)
    steps = yield from each((value, arg) for arg in node.args)
    inputs = [scope.spread(step, arg, axes) for step, arg in zip(steps, node.args, strict=True)]

    def call(frame: Frame, *ports: Tensor) -> Sequence[Tensor]:
        if axes or len(ports) > 1:
            ports = tuple(x.flatten(0, len(axes)) for x in same_cases(ports))
        return frame.context.networks[name](*ports)

    def call_on_texts(frame: Frame, numbers: Tensor) -> Sequence[Tensor]:
        distinct, places = numbers.flatten(0, len(axes)).unique(dim=0, return_inverse=True)
        items = frame.context.texts.decode(distinct)
        outputs = frame.context.networks[name].outputs(len(items), items)
        return [output.to(places.device)[places] for output in outputs]

    return scope.apply_in_frame(call_on_texts if node.args[0].sort is Sort.TEXT else call, *inputs)


def _output(scope: Scope, node: Node) -> Rule:
    sizes, dtype = [axis.size for axis in scope.axes(node)], scope.target.dtype

    def port(outputs: Sequence[Tensor]) -> Tensor:
        output: Tensor = outputs[node.data]
        output = output if output.dtype == dtype else output.to(dtype)
        return output.unflatten(0, (-1, *sizes)) if sizes else output

    return scope.apply(port, (yield value, node.args[0]))


def _isolated(scope: Scope, node: Node) -> Rule:
    lead = 1 + len(scope.axes(node))

    def isolated(frame: Frame, numbers: Tensor) -> Tensor:
        neighbourhood = frame.context.neighbourhoods[node.data.name]
        items = frame.context.texts.decode(numbers.flatten(0, lead - 1))
        answers = {item: is_isolated(neighbourhood, item) for item in dict.fromkeys(items)}
        flags = numbers.new_tensor([answers[item] for item in items], dtype=torch.bool)
        return flags.view(numbers.shape[:lead])

    return scope.apply_in_frame(isolated, (yield value, node.args[0]))


_RULES: dict[Op, Reading] = {
    Op.CONST: _leaf(_constant),
    Op.INPUT: _leaf(_input),
    Op.AXIS: _leaf(_axis),
    Op.VAR: _leaf(_variable),
    Op.COMPARE: _compare,
    Op.AT: _at,
    Op.FOREACH: _foreach,
    Op.STACK: _stack,
    Op.FILL: _fill,
    Op.CALL: _call,
    Op.OUTPUT: _output,
    Op.ISOLATED: _isolated,
    Op.EMPTY: _leaf(lambda scope, node: scope.quantifier(node.args[0]).emptiness()),
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(QUANTIFIERS, _leaf(lambda scope, node: scope.quantifier(node).truth())),
}
