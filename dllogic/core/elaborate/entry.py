"""The two things that can be elaborated: a property, and a field of a declared logic."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from dllogic.core import build
from dllogic.core.elaborate import sequences, work
from dllogic.core.elaborate.evaluation import Evaluator
from dllogic.core.elaborate.instances import Instance
from dllogic.core.elaborate.values import Unsupported, apply, node
from dllogic.core.graph import Axis, Formula, Node
from dllogic.errors import SpecError
from dllogic.syntax.limits import headroom
from dllogic.typecheck import CheckedSpec, Declared
from dllogic.typecheck import types as t
from dllogic.typecheck.library import OPERAND_SHAPE


def elaborate(checked: CheckedSpec, name: str, sizes: Mapping[str, int]) -> Formula:
    """A property's graph. `sizes` holds its `Nat` parameters and the lengths of its lists."""
    with _limited(checked.properties[name]):
        root = Instance(sizes, {})
        value = Evaluator(checked, root).definition(checked.symbols[name], root)
        rows: list[Axis] = []
        while sequences.is_sequence(value):
            rows.append(Axis(len(rows), sequences.length(value)))
            value = sequences.at(value, build.bound(rows[-1])) if rows[-1].size else build.TRUE
        return Formula(tuple(rows), node(value))


def apply_logic(
    checked: CheckedSpec, logic: str, field: str, operands: Sequence[Node], sizes: Mapping[str, int]
) -> Node:
    """One field of a declared logic, such as `pointwiseConjunction`, on real operands.

    `trueElement` and `falseElement` take none. A reduction runs over its operand's whole shape.
    """
    shape = max((operand.shape for operand in operands), key=len, default=())
    dimensions = t.dimensions([t.Con(size) for size in shape])
    with _limited(checked.logics[logic]):
        root = Instance(sizes, {OPERAND_SHAPE.meaning.head: dimensions})
        fields = Evaluator(checked, root).definition(checked.symbols[logic], root)
        function = sequences.field(fields, field)
        return node(apply(function, *[build.fill(operand, shape) for operand in operands]))


@contextmanager
def _limited(declared: Declared) -> Iterator[None]:
    name, span = declared.name, declared.span
    try:
        with headroom, work.allowance(len(span.source.text)):
            yield
    except Unsupported as fault:
        raise SpecError(fault.message, span, fault.hint) from None
    except RecursionError:
        raise SpecError(f"the definitions behind `{name}` are nested too deeply", span) from None
    except work.Exhausted:
        hint = (
            "a `fold` over a data set stays small if it adds, multiplies, or takes `min` or `max`"
        )
        raise SpecError(f"`{name}` takes too many steps to unfold", span, hint) from None
