"""A whole claim as queries, and how their answers combine: what another prover needs."""

from collections import defaultdict
from itertools import product
from typing import Any, NamedTuple

from dllogic.api import Property
from dllogic.bounds import Unsupported
from dllogic.core.graph import QUANTIFIERS, Node
from dllogic.core.traverse import postorder
from dllogic.lowering.reals import RealQuantifier
from dllogic.lowering.values import value
from dllogic.verification.decision import check_decidable
from dllogic.verification.prover import AllOf, AnyOf, Query
from dllogic.verification.queries import Indices, QueryBuilder, flat_position, unfold


class Batch(NamedTuple):
    """One query for each row of a piece. Each is satisfiable where its claim fails."""

    variables: dict[str, tuple[int, ...]]
    query: Query


class Answer(NamedTuple):
    """True if this row of this batch is `satisfiable`, or is not, as stated."""

    batch: int
    row: int
    satisfiable: bool


class Obligations(NamedTuple):
    batches: list[Batch]
    rows: list[Any]  # per row of the property: a tree of `AllOf` and `AnyOf` over answers and bools


def obligations(claim: Property) -> Obligations:
    """Raises `Unsupported` for texts and for alternating quantifiers. Use networks in eval mode."""
    batches: list[Batch] = []
    answers: dict[tuple[Node, int], list[Answer]] = defaultdict(list)
    with claim.running(exact=True) as (program, frame):
        (rows, body), scope = program.formula, program.scope
        check_decidable(body)
        for quantifier in program.quantifiers:
            if not isinstance(quantifier, RealQuantifier):
                raise Unsupported("a quantifier over texts cannot be written as a query")
            builder, shapes = (
                QueryBuilder(quantifier),
                {v.name: v.shape for v in quantifier.variables},
            )
            for patch in frame[quantifier.cover].patches:
                cases = range(len(patch.region)) if patch.owner is None else patch.owner.tolist()
                for row, case in enumerate(cases):
                    answers[quantifier.node, case].append(
                        Answer(len(batches), row, not quantifier.universal)
                    )
                batches.append(Batch(shapes, builder(frame, patch)))
        searched = {node for node in postorder(body) if node.op in QUANTIFIERS}
        for node in postorder(body):
            if not searched.isdisjoint(node.args):
                searched.add(node)

        def leaf(node: Node, indices: Indices) -> Any:
            case = flat_position(node.axes, indices)
            if node.op in QUANTIFIERS:
                found = tuple(answers[node, case])
                kind = AllOf if scope.quantifier(node).universal else AnyOf
                return found[0] if len(found) == 1 else kind(found)  # type: ignore[arg-type]
            return (
                None if node in searched else bool(frame[scope.step(value, node)].flatten()[case])
            )

        every_row = product(*(range(axis.size) for axis in rows))
        trees = [unfold(body, dict(zip(rows, row, strict=True)), True, leaf) for row in every_row]
    return Obligations(batches, trees)
