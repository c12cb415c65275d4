"""The reading through a logic: a formula's degree of truth, and its loss.

Where masks decide a formula its degree is meaningless, and whatever encloses it leaves it out.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Node, Op
from dllogic.core.traverse import each
from dllogic.logics import Logic
from dllogic.lowering.connectives import CONJUNCTIONS, Operand, flattened, side_by_side
from dllogic.lowering.margins import compared
from dllogic.lowering.scopes import Frame, Reading, Rule, Scope, Step
from dllogic.lowering.values import operands, value


def degree(scope: Scope, node: Node) -> Rule:
    if node.op in QUANTIFIERS:
        return scope.quantifier(node).through_logic(degree)
    if node.exact or node.op in (Op.NOT, Op.ISOLATED):
        truth = yield value, node
        return scope.apply_in_frame(
            lambda frame, holds: crisp(frame.context.logic, holds, scope), truth
        )
    if node.op is Op.COMPARE:
        method = node.data.name
        sides = yield from compared(scope, node)
        return scope.apply_in_frame(lambda f, a, b: getattr(f.context.logic, method)(a, b), *sides)
    if node.op is Op.IMPLIES:
        return (yield from _implication(scope, node))
    return (yield from _connective(scope, node))


def loss(scope: Scope, node: Node) -> Rule:
    """The logic's loss, taken inside an outermost quantifier so that a mean is one of losses."""
    if node.op in QUANTIFIERS:
        return scope.quantifier(node).through_logic(loss)
    if node.op in (Op.AND, Op.OR) and sum(not arg.exact for arg in node.args) == 1:
        (only,) = (arg for arg in node.args if not arg.exact)
        return scope.spread((yield loss, only), only, scope.axes(node))
    return scope.apply_in_frame(lambda frame, x: frame.context.logic.loss(x), (yield degree, node))


def crisp(logic: Logic, holds: Tensor, scope: Scope) -> Tensor:
    """A finite degree for what masks decide: that of a comparison which holds or fails by 1."""
    excess = 1 - 2 * holds.to(scope.target.dtype)
    return logic.less_equal(excess, torch.zeros_like(excess))


def settled(scope: Scope, node: Node, reading: Reading, step: Step) -> Step:
    """Replace a reading where masks decide the formula. A true row then has the loss 0."""
    true, false = scope.target.masks(node)
    for condition, holds in ((true, True), (false, False)):
        # Inside a quantifier, a mask that all its samples share is left to the enclosing formula.
        if condition is build.FALSE or (scope.parent and not condition.mentions(scope.variables)):
            continue

        def replace(frame: Frame, decided: Tensor, rest: Tensor, holds: bool = holds) -> Tensor:
            logic = frame.context.logic
            if reading is loss and holds:
                return torch.where(decided, 0, rest)
            stand_in = crisp(logic, decided.new_tensor([holds]), scope)
            return torch.where(decided, logic.loss(stand_in) if reading is loss else stand_in, rest)

        decided = scope.aligned(scope.step(value, condition), condition, scope.axes(node))
        step = scope.apply_in_frame(replace, decided, step)
    return step


def _implication(scope: Scope, node: Node) -> Rule:
    premise, conclusion = yield from operands(scope, node, degree)
    step = scope.apply_in_frame(
        lambda f, a, b: f.context.logic.implication(a, b), premise, conclusion
    )
    given = scope.target.masks(node.args[0]).true
    if given is build.FALSE:
        return step
    mask = scope.aligned((yield value, given), given, scope.axes(node))
    return scope.apply(torch.where, mask, conclusion, step)


def _connective(scope: Scope, node: Node) -> Rule:
    conjunctive = node.op in CONJUNCTIONS
    found = [operand for operand in flattened(scope, node) if not operand.formula.exact]
    steps = yield from each((degree, operand.formula) for operand in found)
    if len(found) == 1 and not found[0].axes:
        return scope.spread(steps[0], found[0].formula, scope.axes(node))
    degrees = side_by_side(scope, node, found, steps)
    # An operand is left out where it is the connective's unit. Its opposite decides the whole.
    decided = [scope.target.masks(operand.formula) for operand in found]
    units = [
        Operand(mask.true if conjunctive else mask.false, operand.axes)
        for mask, operand in zip(decided, found, strict=True)
    ]

    def combine(frame: Frame, degrees: Tensor, left_out: Tensor | None = None) -> Tensor:
        logic = frame.context.logic
        function = logic.conjunction if conjunctive else logic.disjunction
        if left_out is None:
            return _reduced(function, degrees)
        return _reduced_without(function, *torch.broadcast_tensors(degrees, left_out))

    if all(unit.formula is build.FALSE for unit in units):
        return scope.apply_in_frame(combine, degrees)
    flags = yield from each((value, unit.formula) for unit in units)
    return scope.apply_in_frame(combine, degrees, side_by_side(scope, node, units, flags))


def _reduced(function: Callable[[Tensor], Tensor], degrees: Tensor) -> Tensor:
    return function(degrees) if degrees.shape[-1] > 1 else degrees[..., 0]


def _reduced_without(
    function: Callable[[Tensor], Tensor], degrees: Tensor, left_out: Tensor
) -> Tensor:
    """Logics know nothing of masks, so hand them the remaining operands, grouped by their count."""
    shape, width = degrees.shape[:-1], degrees.shape[-1]
    order, dropped = left_out.argsort(dim=-1, stable=True), left_out.sum(-1)
    fewest, most = map(int, dropped.aminmax())
    if fewest == most:
        return _reduced(function, degrees.gather(-1, order[..., : max(1, width - most)]))
    degrees, order = degrees.reshape(-1, width), order.reshape(-1, width)
    counts = (width - dropped.flatten()).clamp_min(1)
    result = degrees.new_zeros(len(degrees))
    for count in counts.unique().tolist():
        rows = (counts == count).nonzero()[:, 0]
        reduced = _reduced(function, degrees[rows].gather(1, order[rows, :count]))
        result = result.index_put((rows,), reduced.to(result.dtype))
    return result.view(shape)
