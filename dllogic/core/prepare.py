"""The passes between elaboration and lowering, in order."""

from collections.abc import Iterator
from contextlib import contextmanager

from dllogic.core import build
from dllogic.core.graph import Formula
from dllogic.core.guards import split_guards
from dllogic.core.negation import push_negation
from dllogic.core.packing import pack, share_calls
from dllogic.core.traverse import rename
from dllogic.errors import SpecError
from dllogic.source import Span


def prepare(formula: Formula, keep_implications: bool) -> Formula:
    # With axes of their own, the rows cannot be mistaken for an inner index of the same size.
    rows = build.private_axes(formula.rows)
    body = share_calls(rename(formula.body, formula.rows, rows))
    # Packing comes first so that the later passes see few nodes. Guards are found before
    # negation moves, while `=>` still shows which side the author meant as the premise.
    return Formula(rows, push_negation(split_guards(pack(body)), keep_implications))


@contextmanager
def shallow(name: str, span: Span) -> Iterator[None]:
    """Guards are read by recursion over alternating connectives, which real specs never exhaust."""
    try:
        yield
    except RecursionError:
        hint = "write long chains with `and`, `or` or a list"
        raise SpecError(f"`{name}` nests too deeply", span, hint) from None
