"""What to tell a user whose variable has no usable region."""

from math import prod

import torch
from torch import Tensor

from dllogic.core.graph import Node, Op, Variable
from dllogic.core.traverse import postorder
from dllogic.errors import RegionError
from dllogic.geometry.settling import clashes
from dllogic.lowering.context import Context
from dllogic.lowering.scopes import Scope
from dllogic.typecheck.signatures import Sort


def unbounded_error(quantifier: Node, lower: Tensor, upper: Tensor) -> RegionError:
    position = int((upper - lower).isposinf().nonzero()[0])
    variable, element = _element(quantifier, position)
    sides = (("lower", lower), ("upper", upper))
    missing = " or ".join(name for name, side in sides if side[position].isinf())
    name = variable.name
    where = f" (at `{element}`)" if variable.shape else ""
    keyword, joint = ("forall", "=>") if quantifier.op is Op.FORALL else ("exists", "and")
    slip = f"only what stands before `{joint}` bounds it; " if _bounds_in_goal(quantifier) else ""
    return RegionError(
        f"the variable `{name}` is unbounded: it has no {missing} bound{where}",
        variable.span,
        f"{slip}bound it in the spec, as in `{keyword} {name} . 0 <= {name} <= 1 {joint} ...`, "
        f'or pass `bounds={{"{name}": (0, 1)}}` (on the command line, `--bounds {name}:0,1`)',
    )


def _bounds_in_goal(quantifier: Node) -> bool:
    """`forall x . box and goal`, or `exists x . box => goal`: each has the other's connective."""
    body = quantifier.args[0]
    swapped = (Op.AND,) if quantifier.op is Op.FORALL else (Op.OR, Op.IMPLIES)
    return body.op in swapped and any(not operand.calls for operand in body.args)


def misshapen_bounds_error(variable: Variable) -> RegionError:
    return RegionError(
        f"the bounds given for `{variable.name}` do not fit its shape, {list(variable.shape)}",
        variable.span,
        "give a pair (lower, upper) of numbers, or of tensors of that shape",
    )


def empty_error(
    scope: Scope, quantifier: Node, context: Context, case: int, box: tuple[Tensor, Tensor]
) -> RegionError:
    lower, upper = box
    worst = (lower - upper).nan_to_num(torch.inf).masked_fill(clashes(lower, upper), torch.inf)
    position = int(worst.argmax())
    variable, element = _element(quantifier, position)
    reason = "no point meets all of its guard"
    if not lower[position] < upper[position]:
        low, high = float(lower[position]), float(upper[position])
        reason = f"`{element}` has the lower bound {low:.7g} and the upper bound {high:.7g}"
    row = _row(scope, quantifier, case)
    hints = [
        *_ranges(quantifier.args[1], context),
        "if this is meant, pass `allow_vacuous=True` (`--allow-vacuous`)",
    ]
    return RegionError(
        f"the region of `{variable.name}` is empty{row}: {reason}", variable.span, "; ".join(hints)
    )


def nan_error(scope: Scope, quantifier: Node, case: int) -> RegionError:
    variable = quantifier.data.variables[0]
    message = f"a bound of `{variable.name}` is NaN{_row(scope, quantifier, case)}"
    return RegionError(message, variable.span, "look for a missing value in the data of its guard")


def _row(scope: Scope, quantifier: Node, case: int) -> str:
    sizes = [axis.size for axis in scope.axes(quantifier)]
    return f" in row {case // prod(sizes[1:])}" if sizes and scope.parent is None else ""


def _ranges(guard: Node, context: Context) -> list[str]:
    """The range of each real input of the guard, since wrong units are the usual cause."""
    ranges = []
    for node in postorder(guard):
        if node.op is Op.INPUT and node.sort is Sort.REAL:
            name = node.data[0].name
            low, high = map(float, context.inputs[name][node.data[1]].detach().aminmax())
            seen = f"ranges from {low:.7g} to {high:.7g}" if node.shape else f"is {low:.7g}"
            ranges.append(f"`{name}` {seen}")
    return [", ".join(ranges) + ": check the units"] if ranges else []


def _element(quantifier: Node, position: int) -> tuple[Variable, str]:
    for variable in quantifier.data.variables:
        if position < prod(variable.shape):
            break
        position -= prod(variable.shape)
    strides = [prod(variable.shape[k + 1 :]) for k in range(len(variable.shape))]
    indices = (
        position // stride % size for stride, size in zip(strides, variable.shape, strict=True)
    )
    return variable, " ! ".join([variable.name, *map(str, indices)])
