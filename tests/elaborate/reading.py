"""A naive reading of the core graph, on nested lists, to say what an elaborated spec means."""

import math
import operator
from itertools import product

from dllogic.core.build import HOLDS
from dllogic.core.elaborate import elaborate
from dllogic.core.graph import Op
from dllogic.source import Source
from dllogic.typecheck import check

ELEMENTWISE = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.EXP: math.exp,
    Op.LOG: math.log,
    Op.SQRT: math.sqrt,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.POW: math.pow,
    Op.MIN: min,
    Op.MAX: max,
    Op.WHERE: lambda c, a, b: a if c else b,
    Op.NOT: operator.not_,
    Op.AND: lambda *xs: all(xs),
    Op.OR: lambda *xs: any(xs),
    Op.IMPLIES: lambda a, b: not a or b,
}
REDUCTIONS = {
    Op.SUM: sum,
    Op.PRODUCT: math.prod,
    Op.LEAST: min,
    Op.GREATEST: max,
    Op.LOGSUMEXP: lambda xs: math.log(sum(map(math.exp, xs))),
    Op.ALL: all,
    Op.ANY: any,
}


def formula(text, name="p", **sizes):
    return elaborate(check(Source("test.spec", text)), name, sizes)


def broadcast(function, *values):
    size = next((len(value) for value in values if isinstance(value, list)), None)
    if size is None:
        return function(*values)
    rows = ([v[k] if isinstance(v, list) else v for v in values] for k in range(size))
    return [broadcast(function, *row) for row in rows]


def nested(elements, shape):
    return [nested(elements, shape[1:]) for _ in range(shape[0])] if shape else next(elements)


def read(node, given, bound=None):
    """`given` holds each resource: a list of ports, or a function from ports to ports."""
    bound, op = bound or {}, node.op
    if op in (Op.AXIS, Op.VAR):
        return bound[node.data]
    if op in REDUCTIONS or op is Op.FOREACH:
        assert not {a.level for a in node.data} & {b.level for b in node.free}
        points = product(*(range(axis.size) for axis in node.data))
        scopes = (bound | dict(zip(node.data, point, strict=True)) for point in points)
        values = [read(node.args[0], given, scope) for scope in scopes]
        return values if op is Op.FOREACH else broadcast(lambda *xs: REDUCTIONS[op](xs), *values)
    if op in (Op.FORALL, Op.EXISTS):
        texts = given[node.data.neighbourhood.name](read(node.args[1], given, bound))
        values = [read(node.args[0], given, bound | {node.data.variables[0]: x}) for x in texts]
        return all(values) if op is Op.FORALL else any(values)
    args = [read(arg, given, bound) for arg in node.args]
    if op in ELEMENTWISE:
        return broadcast(ELEMENTWISE[op], *args)
    return {
        Op.CONST: lambda: nested(iter(node.data), node.shape),
        Op.INPUT: lambda: given[node.data[0].name][node.data[1]],
        Op.AT: lambda: args[0][args[1]],
        Op.STACK: lambda: args,
        Op.FILL: lambda: nested(iter(lambda: args[0], None), node.shape),
        Op.CALL: lambda: given[node.data[0].name](*args),
        Op.OUTPUT: lambda: args[0][node.data],
        Op.COMPARE: lambda: HOLDS[node.data](*args),
        Op.ISOLATED: lambda: not given[node.data.name](args[0]),
    }[op]()
