"""The passes between elaboration and lowering, in order."""

from dllogic.core.graph import Formula
from dllogic.core.guards import split_guards
from dllogic.core.negation import push_negation
from dllogic.core.packing import pack, share_calls


def prepare(formula: Formula, keep_implications: bool) -> Formula:
    # Packing comes first so that the later passes see few nodes. Guards are found before
    # negation moves, while `=>` still shows which side the author meant as the premise.
    body = split_guards(pack(share_calls(formula.body)))
    return Formula(formula.rows, push_negation(body, keep_implications))
