"""Core terms in the syntax of specs, with the spec's own names."""

from collections.abc import Mapping, Sequence
from itertools import chain, count

from dllogic.core import build
from dllogic.core.graph import QUANTIFIERS, Axis, Node, Op
from dllogic.core.traverse import Steps, each, memoised

_LONGEST_TERM, _LONGEST_LIST = 600, 8
_BINDER, _COMPARISON, _INDEXING, _APPLICATION, _ATOM = 0, 3, 7, 8, 9
_INFIX = {
    Op.IMPLIES: ("=>", 1),
    Op.AND: ("and", 2),
    Op.OR: ("or", 2),
    Op.ADD: ("+", 4),
    Op.SUB: ("-", 4),
    Op.MUL: ("*", 5),
    Op.DIV: ("/", 5),
    Op.POW: ("^", 6),
    Op.AT: ("!", _INDEXING),
}
_BINDERS = {Op.ALL: "forall", Op.ANY: "exists", Op.FOREACH: "foreach"}
_REDUCERS = {
    Op.SUM: "reduceAdd",
    Op.PRODUCT: "reduceMul",
    Op.LEAST: "reduceMin",
    Op.GREATEST: "reduceMax",
    Op.LOGSUMEXP: "logSumExp",
}
_Printed = tuple[str, int]  # the text, and how tightly it binds


class Printer:
    """Axes are named as they are first met. `sizes` gives stand-in sizes their names back."""

    def __init__(self, sizes: Mapping[str, int], taken: Sequence[str] = ()) -> None:
        self._sizes = {value: name for name, value in sizes.items()}
        letters = chain("ijlmpqrstuvw", (f"i{number}" for number in count(1)))
        self._fresh = (name for name in letters if name not in taken)
        self._axes: dict[Axis, str] = {}
        self._print = memoised(self._rule)

    def __call__(self, node: Node) -> str:
        return self._print(node)[0]

    def axes(self, axes: Sequence[Axis], preferred: str = "") -> str:
        for axis in axes:
            if axis not in self._axes:
                free = preferred and preferred not in self._axes.values()
                self._axes[axis] = preferred if free else next(self._fresh)
        return " ".join(self._axes[axis] for axis in axes)

    def size(self, size: int) -> str:
        return self._sizes.get(size, str(size))

    def shape(self, shape: Sequence[int]) -> str:
        return f"[{', '.join(map(self.size, shape))}]"

    def _rule(self, node: Node) -> Steps[Node, _Printed]:
        binders = self.axes(node.data) if node.op in _BINDERS or node.op in _REDUCERS else ""
        text, level = self._compose(node, binders, (yield from each(node.args)))
        return text if len(text) <= _LONGEST_TERM else f"{text[:_LONGEST_TERM]}...", level

    def _compose(self, node: Node, binders: str, parts: Sequence[_Printed]) -> _Printed:
        def within(level: int, *chosen: _Printed) -> list[str]:
            return [text if own >= level else f"({text})" for text, own in chosen or parts]

        op, data = node.op, node.data
        if op in _INFIX:
            symbol, level = _INFIX[op]
            first = within(level + (level <= _COMPARISON), parts[0])
            return f" {symbol} ".join(first + within(level + 1, *parts[1:])), level
        if op in _BINDERS:
            return f"{_BINDERS[op]} {binders} . {parts[0][0]}", _BINDER
        if op in _REDUCERS:
            return f"{_REDUCERS[op]} (foreach {binders} . {parts[0][0]})", _APPLICATION
        if op in QUANTIFIERS:
            names = " ".join(variable.name for variable in data.variables)
            return f"{op.name.lower()} {names} . ...", _BINDER
        match op:
            case Op.CONST:
                text = self._constant(node)
                return text, _INDEXING - 1 if text.startswith("-") else _ATOM
            case Op.INPUT:
                return ".".join([data[0].name, *data[0].outputs[data[1]].path]), _ATOM
            case Op.AXIS:
                return self.axes([data]), _ATOM
            case Op.VAR:
                return data.name, _ATOM
            case Op.COMPARE:
                return f" {data.value} ".join(within(_COMPARISON + 1)), _COMPARISON
            case Op.NEG:
                return f"-{within(_INDEXING)[0]}", _INDEXING - 1
            case Op.WHERE:
                return "if {} then {} else {}".format(*within(_BINDER + 1)), _BINDER
            case Op.STACK:
                return _listed([text for text, _ in parts]), _ATOM
            case Op.FILL:
                return f"const {within(_ATOM)[0]} {self.shape(node.shape)}", _APPLICATION
            case Op.OUTPUT:
                path = node.args[0].data[0].outputs[data].path
                return (".".join([*within(_ATOM), *path]), _ATOM) if path else parts[0]
            case Op.ISOLATED:
                return f"forall t in {data.name} {within(_ATOM)[0]} . False", _BINDER
        function = data[0].name if op is Op.CALL else op.name.lower()
        return " ".join([function, *within(_ATOM)]), _APPLICATION

    def _constant(self, node: Node) -> str:
        if node.shape:
            shown = range(min(node.shape[0], _LONGEST_LIST + 1))
            return _listed([self._constant(build.at(node, build.index(k))) for k in shown])
        (number,) = node.data
        return f"{number:.7g}" if isinstance(number, float) else self.size(number)


def _listed(items: Sequence[str]) -> str:
    return f"[{', '.join([*items[:_LONGEST_LIST], *['...'] * (len(items) > _LONGEST_LIST)])}]"
