"""A VNN-LIB query as one property, which is violated exactly where the query is `sat`."""

import os
from collections import defaultdict
from pathlib import Path

from dllogic.api import Property
from dllogic.core import build
from dllogic.core.graph import Formula, Node, Op
from dllogic.errors import did_you_mean
from dllogic.formats.vnnlib.assertions import conjunction
from dllogic.formats.vnnlib.declarations import Declarations
from dllogic.formats.vnnlib.forms import parse, read_text
from dllogic.source import Span

_DECLARATIONS = ("declare-const", "declare-network", "vnnlib-version")
_IGNORED = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")


def read_query(path: str | os.PathLike[str]) -> Property:
    """The property `forall X . not (assertions)`, named after the file.

    Its resources are the query's networks; the one network of format 1 is called `network`.
    Each input and output is a flat tensor, in row-major order.
    """
    source = read_text(Path(path))
    forms = parse(source)
    declared = Declarations(source, forms)
    assertions = []
    for form in forms:
        if form.head == "assert" and len(form.items) == 2:
            assertions.append(form.items[1])
        elif form.head == "assert":
            raise declared.fault(form, "`assert` takes one formula")
        elif form.head == "vnnlib-version" and not str(form.items[-1]).startswith("<2."):
            raise declared.fault(form, "this version is not known: formats 1 and 2 are supported")
        elif form.head not in _DECLARATIONS + _IGNORED:
            hint = did_you_mean(form.head, ("assert", *_DECLARATIONS))
            raise declared.fault(form, "expected a declaration or an assertion", hint)
    if not assertions:
        raise declared.fault(forms[-1], "no assertion follows", "the file may be cut short")
    cases = (build.negation(case) for case in _by_region(conjunction(declared, assertions)))
    body = build.conjunction(build.quantifier(Op.FORALL, declared.variables, c) for c in cases)
    networks = {network.name: network for network in declared.networks.values()}
    formula = Formula((), body)
    name = Path(path).name.removesuffix(".gz").rpartition(".")[0] or "query"
    # Bounds that contradict each other make a query `unsat`, which is an answer and no mistake.
    return Property.from_formula(name, Span(source, 0, 0), networks, formula, allow_vacuous=True)


def _by_region(asserted: Node) -> list[Node]:
    """Split a disjunction whose branches bound the inputs, so that each case has its own region."""
    for part in _conjuncts(asserted):
        goals: dict[Node, list[Node]] = defaultdict(list)
        for branch in part.args if part.op is Op.OR and part.calls else ():
            region = build.conjunction(x for x in _conjuncts(branch) if not x.calls)
            goals[region].append(build.conjunction(x for x in _conjuncts(branch) if x.calls))
        if goals and build.TRUE not in goals:
            others = [other for other in _conjuncts(asserted) if other is not part]
            return [build.conjunction([*others, r, build.disjunction(g)]) for r, g in goals.items()]
    return [asserted]


def _conjuncts(node: Node) -> tuple[Node, ...]:
    return node.args if node.op is Op.AND else (node,)
