"""Walks over the core graph. None uses Python's stack, so a term may be as deep as it likes."""

from collections.abc import Callable, Generator, Hashable, Iterable, Mapping
from typing import Any

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Axis, Binder, Node, Op

#: A recursive rule, written as a generator: `value = yield key` stands for the recursive call.
type Steps[Key, Result] = Generator[Key, Result, Result]


def memoised[Key: Hashable, Result](
    rule: Callable[[Key], Steps[Key, Result]],
) -> Callable[[Key], Result]:
    """The function that a recursive rule defines, with each key worked out once."""
    known: dict[Key, Result] = {}

    def solve(goal: Key) -> Result:
        pending = [] if goal in known else [(goal, rule(goal))]
        answer: Any = None
        while pending:
            key, steps = pending[-1]
            try:
                needed = steps.send(answer)
            except StopIteration as finished:
                answer = known[key] = finished.value
                pending.pop()
                continue
            if needed in known:
                answer = known[needed]
            else:
                answer = None
                pending.append((needed, rule(needed)))
        return known[goal]

    return solve


def each[Key: Hashable](keys: Iterable[Key]) -> Generator[Key, Any, list[Any]]:
    """Several recursive calls: `values = yield from each(keys)`."""
    results = []
    for key in keys:
        results.append((yield key))
    return results


def postorder(*roots: Node, enter: Callable[[Node], bool] = lambda _: True) -> list[Node]:
    """Every node once, operands first. The operands of a node that is not entered are skipped."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, ready = pending.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if enter(node):
                pending.extend((arg, False) for arg in reversed(node.args))
    return order


def rewrite(root: Node, rule: Callable[[Node], Node]) -> Node:
    """Apply a rule to every node, after its operands have been rewritten."""
    new: dict[Node, Node] = {}
    for node in postorder(root):
        rewritten = rule(build.rebuilt(node, [new[arg] for arg in node.args]))
        new[node] = build.located(rewritten, node.span)
    return new[root]


def substitute(root: Node, values: Mapping[Binder, Node]) -> Node:
    """Replace free binders by values. An inner axis that would capture one is renamed."""
    Scoped = tuple[Node, tuple[tuple[Binder, Node], ...]]

    def rule(key: Scoped) -> Steps[Scoped, Node]:
        node, pairs = key
        pairs = tuple((binder, value) for binder, value in pairs if binder in node.free)
        if not pairs:
            return node
        if node.op in (Op.AXIS, Op.VAR):
            return pairs[0][1]
        data, incoming = node.data, [value for _, value in pairs]
        captures = any(binder in value.free for binder in node.binds for value in incoming)
        if captures and node.op not in QUANTIFIERS:
            old: tuple[Axis, ...] = node.data
            data = build.fresh_axes(tuple(axis.size for axis in old), node, *incoming)
            pairs += tuple(zip(old, map(build.bound, data), strict=True))
        args = yield from each((arg, pairs) for arg in node.args)
        return build.rebuilt(node, args, data)

    return memoised(rule)((root, tuple(values.items())))


def rename(root: Node, old: Iterable[Axis], new: Iterable[Axis]) -> Node:
    return substitute(root, dict(zip(old, map(build.bound, new), strict=True)))


def opened(reduction: Node) -> tuple[tuple[Axis, ...], Node]:
    """The axes and body of a reduction, renamed so that they can move out past other binders."""
    axes = build.private_axes(reduction.data)
    return axes, rename(reduction.args[0], reduction.data, axes)
