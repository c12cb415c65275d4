"""Turn repetition into axes, so that the size of a graph does not follow the length of its spec."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Axis, Node, Op
from dllogic.core.traverse import Steps, each, memoised, postorder, rename, rewrite
from dllogic.typecheck.signatures import Sort

# Fewer look-alikes than this are cheaper one by one than gathered.
_SMALLEST_GROUP = 3


def pack(root: Node) -> Node:
    """Fold operands that differ only in their numbers into one operand with an axis.

    `x ! 0 <= 1 and x ! 1 <= 5 and ...` becomes `forall k . x ! ([0, 1, ...] ! k) <= ...`.
    """
    numbering: dict[Hashable, int] = {}

    def outline(node: Node) -> Steps[Node, int]:
        key: Hashable = node
        if _is_number(node):
            key = (node.sort, node.shape)
        elif node.args and node.op is not Op.CALL and node.op not in QUANTIFIERS:
            key = (node.op, node.data, node.shape, *(yield from each(node.args)))
        return numbering.setdefault(key, len(numbering))

    outline_of = memoised(outline)

    def rule(node: Node) -> Node:
        if node.op not in (Op.AND, Op.OR, Op.STACK):
            return node
        groups: dict[int, list[Node]] = defaultdict(list)
        for operand in node.args:
            groups[outline_of(operand)].append(operand)
        if node.op is Op.STACK:
            alike = len(groups) == 1 and len(node.args) >= _SMALLEST_GROUP
            return build.foreach(*_generalise(node.args)) if alike else node
        operands = []
        for group in groups.values():
            if len(group) < _SMALLEST_GROUP:
                operands += group
            else:
                axis, body = _generalise(group)
                operands.append(build.reduce(Op.ALL if node.op is Op.AND else Op.ANY, [axis], body))
        return build.connective(node.op, operands)

    return rewrite(root, rule)


def _is_number(node: Node) -> bool:
    parameter = node.op is Op.INPUT and not node.shape and node.sort is Sort.REAL
    return parameter or node.op is Op.CONST


def _generalise(group: Sequence[Node]) -> tuple[Axis, Node]:
    """An axis, and the term that is the k-th of the group at its k-th value."""
    (axis,) = build.fresh_axes((len(group),), *group)

    def rule(nodes: tuple[Node, ...]) -> Steps[tuple[Node, ...], Node]:
        if all(node is nodes[0] for node in nodes):
            return nodes[0]
        if _is_number(nodes[0]):
            return build.at(build.stack(nodes), build.bound(axis))
        operands = yield from each(zip(*(node.args for node in nodes), strict=True))
        return build.rebuilt(nodes[0], operands)

    return axis, memoised(rule)(tuple(group))


def share_calls(root: Node) -> Node:
    """Make one call of calls that differ only in the names of their axes.

    `f (xs ! i)` and `f (xs ! j)`, in a property of all pairs, are one table read twice.
    """
    tables: dict[tuple[int, ...], tuple[Axis, ...]] = {}

    def canonical(output: Node) -> tuple[tuple[Axis, ...], Node]:
        sizes = tuple(axis.size for axis in output.axes)
        axes = tables.setdefault(sizes, build.private_axes(output.axes))
        return axes, rename(output, output.axes, axes)

    def shareable(node: Node) -> bool:
        return node.op is Op.OUTPUT and 0 < len(node.axes) == len(node.free)

    calls = [node for node in postorder(root) if shareable(node)]
    if len({canonical(node)[1].args[0] for node in calls}) == len({n.args[0] for n in calls}):
        return root

    def rule(node: Node) -> Node:
        if not shareable(node):
            return node
        return build.at(build.tabulate(*canonical(node)), *map(build.bound, node.axes))

    return rewrite(root, rule)
