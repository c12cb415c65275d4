"""Random formulas, and a naive reading of them: one scalar at a time, with no graph and no axes.

A formula is a nested tuple. Its terms read the three outputs `y` of a network or its three inputs
`x`, a label, and the indices that enclosing finite quantifiers bind.
"""

import operator

import torch
from hypothesis import strategies as st

CLASSES = 3
RELATIONS = {
    "<": ("less", operator.lt, ">="),
    "<=": ("less_equal", operator.le, ">"),
    ">": ("greater", operator.gt, "<="),
    ">=": ("greater_equal", operator.ge, "<"),
    "==": ("equal", operator.eq, "!="),
    "!=": ("not_equal", operator.ne, "=="),
}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max}


@st.composite
def formulas(draw, sources=("y",)):
    serial = iter(range(1, 10**6))

    def index(names):
        return draw(st.sampled_from([*names, *names, "label", 0, 1, 2]))

    def term(source, names, depth):
        kind = draw(st.sampled_from(["y", "y", *(["abs", *ARITHMETIC] if depth else [])]))
        if kind == "y":
            return (source, index(names))
        return (kind, *(term(source, names, depth - 1) for _ in range(1 if kind == "abs" else 2)))

    def formula(names, depth):
        kinds = ["compare", "mask"] + 2 * ["not", "and", "or", "=>", "forall", "exists"] * bool(
            depth
        )
        kind = draw(st.sampled_from(kinds))
        if kind == "compare":
            # Each has a constant of its own: a repeated operand would count only once.
            source = draw(st.sampled_from(sources))
            right = ("+", term(source, names, 1), ("number", next(serial) / 64))
            return (
                "compare",
                draw(st.sampled_from(list(RELATIONS))),
                term(source, names, 2),
                right,
            )
        if kind == "mask":
            return ("mask", draw(st.sampled_from(["==", "!=", "<"])), index(names), "label")
        if kind in ("forall", "exists"):
            name = f"i{len(names)}"
            return (kind, name, formula([*names, name], depth - 1))
        count = {"not": 1, "=>": 2}.get(kind) or draw(st.integers(2, 4))
        return (kind, *(formula(names, depth - 1) for _ in range(count)))

    return formula([], 3)


def spelt(tree):
    match tree:
        case ("x" | "y" as source, index):
            return f"({source} ! {index})"
        case ("number", value):
            return str(value)
        case ("abs" | "not" | "min" | "max" as function, *operands):
            return f"({function} {' '.join(map(spelt, operands))})"
        case ("compare", relation, left, right):
            return f"({spelt(left)} {relation} {spelt(right)})"
        case ("mask", relation, left, right):
            return f"({left} {relation} {right})"
        case ("forall" | "exists" as kind, name, body):
            return f"({kind} ({name} : Index {CLASSES}) . {spelt(body)})"
        case (infix, *operands):
            return "(" + f" {infix} ".join(map(spelt, operands)) + ")"


def number(term, y, indices):
    match term:
        case ("y", index):
            return y[indices.get(index, index)]
        case ("x", index):
            return indices["x"][indices.get(index, index)]
        case ("number", value):
            return value
        case ("abs", operand):
            return abs(number(operand, y, indices))
        case (function, left, right):
            return ARITHMETIC[function](number(left, y, indices), number(right, y, indices))


def unrolled(tree, y, indices, asserted=True, implications=False):
    """True, False, ("compare", relation, a, b), ("=>", a, b), or ("and" | "or", operands)."""

    def again(part, sign=asserted, **more):
        return unrolled(part, y, indices | more, sign, implications)

    both, either = ("and", "or") if asserted else ("or", "and")
    match tree:
        case ("compare", relation, left, right):
            relation = relation if asserted else RELATIONS[relation][2]
            return ("compare", relation, number(left, y, indices), number(right, y, indices))
        case ("mask", relation, left, right):
            return RELATIONS[relation][1](indices.get(left, left), indices[right]) == asserted
        case ("not", operand):
            return again(operand, not asserted)
        case ("=>", premise, conclusion):
            parts = again(premise, True), again(conclusion)
            if implications and asserted and not any(isinstance(part, bool) for part in parts):
                return ("=>", *parts)
            return connected(either, [again(premise, not asserted), parts[1]])
        case ("forall" | "exists" as kind, name, body):
            parts = [again(body, **{name: k}) for k in range(CLASSES)]
            return connected(both if kind == "forall" else either, parts)
        case (kind, *operands):
            return connected(both if kind == "and" else either, list(map(again, operands)))


def connected(kind, parts):
    unit = kind == "and"
    if any(part is (not unit) for part in parts):
        return not unit
    parts = [part for part in parts if part is not unit]
    flat = [x for part in parts for x in (part[1] if part[0] == kind else [part])]
    return unit if not flat else flat[0] if len(flat) == 1 else (kind, flat)


def truth(tree):
    match tree:
        case bool():
            return tree
        case ("compare", relation, left, right):
            return RELATIONS[relation][1](left, right)
        case (kind, parts):
            return (all if kind == "and" else any)(map(truth, parts))


def margin(tree):
    match tree:
        case bool():
            return -torch.inf if tree else torch.inf
        case ("compare", relation, left, right):
            gap = left - right
            return {"<": gap, ">": -gap, "=": abs(gap), "!": -abs(gap)}[relation[0]]
        case (kind, parts):
            return (max if kind == "and" else min)(map(margin, parts))


def degree(tree, logic):
    match tree:
        case ("compare", relation, *sides):
            scalars = (torch.tensor(side, dtype=torch.float64) for side in sides)
            return getattr(logic, RELATIONS[relation][0])(*scalars)
        case ("=>", premise, conclusion):
            return logic.implication(degree(premise, logic), degree(conclusion, logic))
        case (kind, parts):
            values = torch.stack([degree(part, logic) for part in parts])
            return logic.conjunction(values) if kind == "and" else logic.disjunction(values)


def has_masks(tree):
    return isinstance(tree, tuple) and (tree[0] == "mask" or any(map(has_masks, tree)))
