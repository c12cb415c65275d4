"""A property as the compiler sees it: its rows, regions, goals and network calls."""

from collections.abc import Iterator, Mapping, Sequence

from dllogic.core import build
from dllogic.core.affine import Form
from dllogic.core.batching import read_row_by_row
from dllogic.core.graph import QUANTIFIERS, Formula, Node, Op, Relation, Variable
from dllogic.core.guards import split_guards
from dllogic.core.negation import push_negation
from dllogic.core.packing import share_calls
from dllogic.core.printer import Printer
from dllogic.core.regions import Linear, Norm, Piece, region
from dllogic.core.traverse import postorder

_MOST_LINES = 24  # of one list


def explanation(formula: Formula, stand_ins: Mapping[str, int]) -> Iterator[str]:
    body = push_negation(split_guards(share_calls(formula.body)), keep_implications=True)
    nodes = postorder(body)
    show = Printer(
        stand_ins, [v.name for n in nodes if n.op in QUANTIFIERS for v in n.data.variables]
    )
    rows = [f"{show.axes([axis], 'k')} < {show.size(axis.size)}" for axis in formula.rows]
    yield f"rows: one for each {', '.join(rows)}" if rows else "rows: one"
    if batched := read_row_by_row(formula, stand_ins):
        yield f"read row by row: {', '.join(batched)}"
    if body.op not in QUANTIFIERS:
        yield f"formula: {show(body)}"
    for node in reversed(nodes):
        if node.op in QUANTIFIERS:
            yield from _quantifier(node, show)
    calls = [node for node in nodes if node.op is Op.CALL]
    yield "network calls:" if calls else "network calls: none"
    yield from _indented([f"{show(call)}    ({_frequency(call)})" for call in calls])


def _frequency(call: Node) -> str:
    names = sorted(binder.name for binder in call.free if isinstance(binder, Variable))
    return f"at every step of the search for {', '.join(names)}" if names else "once"


def _quantifier(node: Node, show: Printer) -> Iterator[str]:
    (variables, neighbourhood), keyword = node.data, node.op.name.lower()
    if neighbourhood:
        yield f"{keyword} {variables[0].name} in {neighbourhood.name} ({show(node.args[1])})"
    else:
        kinds = (f"Tensor Real {show.shape(v.shape)}" if v.shape else "Real" for v in variables)
        typed = (f"({v.name} : {kind})" for v, kind in zip(variables, kinds, strict=True))
        yield f"{keyword} {' '.join(typed)}"
        pieces = region(node.args[1], variables).pieces
        title = "region" if len(pieces) == 1 else f"one of the {len(pieces)} pieces of the region"
        described = [line for piece in pieces for line in _piece(piece, title, show)]
        yield from _indented(described, len(described) if len(pieces) <= _MOST_LINES else 100)
    yield f"  goal: {show(node.args[0])}"


def _piece(piece: Piece, title: str, show: Printer) -> Iterator[str]:
    linear = [c for c in piece.constraints if isinstance(c, Linear) and _is_cut(c.form)]
    balls = [c for c in piece.constraints if isinstance(c, Norm)]
    sides = {ball.source for ball in balls}
    cuts = ["linear constraints"] if any(c.source not in sides for c in linear) else []
    cuts += sorted({f"an L{ball.order} ball" for ball in balls})
    kind = "a box" + (f" cut by {' and '.join(cuts)}" if cuts else "")
    if piece.axes:
        kind += f", for some {show.axes(piece.axes)}"
    yield f"{title}: {kind if piece.constraints else 'unbounded, so it needs `bounds`'}"
    own = [c for c in piece.constraints if isinstance(c, Norm) or c.source not in sides]
    yield from _indented([show(c.source) if isinstance(c, Norm) else _linear(c, show) for c in own])


def _is_cut(form: Form) -> bool:
    return len(form.terms) > 1 or any(term.summed for term in form.terms)


def _linear(constraint: Linear, show: Printer) -> str:
    """A bound is shown solved for its variable, which is what the spec's text may hide."""
    form, relation, source, axes, when = constraint
    prefix = f"forall {show.axes(axes)} . " if axes else ""
    weight = build.literal(form.terms[0].weight) if form.terms and not _is_cut(form) else None
    if not form.terms:
        return prefix + show(source)
    if weight and form.terms[0].element:
        sign, symbol = (1 if weight > 0 else -1), relation.value
        bound = build.arithmetic(Op.DIV, form.offset(-sign), build.real(abs(weight)))
        symbol = symbol if weight > 0 or relation is Relation.equal else symbol.replace("<", ">")
        text = f"{show(form.terms[0].element)} {symbol} {show(bound)}"
    else:
        text = show(source)
    return prefix + (text if when is build.TRUE else f"{show(when)} => {text}")


def _indented(lines: Sequence[str], most: int = _MOST_LINES) -> list[str]:
    rest = [f"... and {len(lines) - most:,} more"] if len(lines) > most else []
    return [f"  {line}" for line in [*lines[:most], *rest]]
