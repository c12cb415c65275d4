"""The shape of the graph: shared, independent of sizes, and bounded."""

import pytest

from dllogic.core.elaborate import elaborate
from dllogic.core.graph import Op
from dllogic.core.traverse import postorder
from dllogic.errors import SpecError
from dllogic.syntax import read_source
from dllogic.typecheck import check
from tests.elaborate.reading import formula

HEAD = """
@network
f : Tensor Real [2] -> Tensor Real [2]
@dataset
v : Tensor Real [2]
@dataset
xs : List Real
@parameter
n : Nat
"""


def body(expression, definitions="", length=3):
    text = f"{HEAD}{definitions}\n@property\np : Bool\np = {expression}"
    return formula(text, **{"length xs": length, "n": 2}).body


def count(node, op):
    return sum(part.op is op for part in postorder(node))


def test_the_graph_does_not_grow_with_the_data():
    checked = check(read_source("dllogic:robustness"))
    small, large = (elaborate(checked, "robust", {"n": n}) for n in (2, 60_000))
    assert [axis.size for axis in large.rows] == [60_000]
    assert len(postorder(small.body)) == len(postorder(large.body))
    assert count(large.body, Op.CALL) == 1


@pytest.mark.parametrize(
    "expression",
    [
        "forall x in xs . f [x, x] ! 0 > 0",
        "fold max 0 (map (\\x -> f [x, 1] ! 0) xs) > 0",
        "fold (\\x total -> total + x * x) 0 xs > 0",
        "fold (\\x rest -> x > 0 and rest) True xs",
    ],
)
def test_a_list_of_data_is_an_axis(expression):
    assert len(postorder(body(expression, length=10**6))) < 20


def test_terms_that_differ_only_in_names_are_one_node():
    assert body("(forall i . v ! i > 0) or (forall j . v ! j > 0) or v > 0").op is Op.ALL
    nested = body("forall i . f v ! i > reduceAdd (foreach j . f v ! j) + reduceAdd (f v)")
    assert count(nested, Op.SUM) == 1


def test_a_tensor_record_is_one_variable():
    record = "@tensor\nrecord P where { a : Tensor Real [3], b : Tensor Real [3] }"
    (variable,) = body("forall q . q.a <= q.b", record).data.variables
    assert (variable.name, variable.shape) == ("q", (2, 3))


def test_nested_definitions_do_not_blow_up():
    steps = [f"g{k + 1} x = g{k} [x ! 1, x ! 0] + g{k} [x ! 1, x ! 0]" for k in range(200)]
    typed = "".join(f"{step.split()[0]} : Tensor Real [2] -> Real\n{step}\n" for step in steps)
    assert count(body("g200 v > 0", f"g0 x = f x ! 0\n{typed}"), Op.CALL) == 1


def test_long_conjunctions_and_sums_do_not_recurse():
    assert len(body(" and ".join(f"v ! 0 > {k}" for k in range(5_000))).args) == 5_000
    assert count(body(" + ".join(["v ! 0"] * 5_000) + " > 0"), Op.ADD) == 4_999


def test_nodes_remember_where_they_were_written():
    graph = body("forall x . 0 <= x <= 1 => f x ! 0 > 2")
    comparisons = [node.span.text for node in postorder(graph) if node.op is Op.COMPARE]
    assert comparisons == ["0 <= x <= 1", "0 <= x <= 1", "f x ! 0 > 2"]


def chain(first, step, length):
    return "\n".join([first, *(step.format(new=f"a{k + 1}", old=f"a{k}") for k in range(length))])


@pytest.mark.parametrize(
    ("expression", "definitions", "message"),
    [
        ("(foreach (i : Index n) . v ! 0) ! 2 > 0", "", "index 2 is out of range"),
        ("fold (\\x a -> x - a) 0 xs > 0", "", "too many steps"),
        ("reduceAdd a40 > 0", chain("a0 = [1.5, 2.5]", "{new} = [{old}, {old}]", 40), "too many"),
        (
            "a5000 > 0",
            chain("a0 = v ! 0", "{new} = {old} + 1.5", 5_000),
            "nested too deeply",
        ),
        ("a70 > n", chain("a0 : Nat\na0 = 2", "{new} = {old} * {old}", 70), "too large"),
        ("forall x in (if v ! 0 > 0 then xs else [1]) . x > 0", "", "different lengths"),
        ("v ! 0 * c > 0", "@dataset\nc : Nat", "known in advance"),
        ("forall (i : Index k) . v ! 0 > 0", "@parameter\nk : Nat", "size"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_unfolded_is_a_located_error(expression, definitions, message):
    with pytest.raises(SpecError, match=message):
        body(expression, definitions, length=10**7)


def test_every_public_property_elaborates(public_data):
    elaborated = 0
    for path in sorted((public_data / "vehicle-specs" / "accept").glob("*.vcl")):
        checked = check(read_source(path))
        for name in checked.properties:
            rows, graph = elaborate(checked, name, dict.fromkeys(checked.resources, 3))
            assert graph.free <= set(rows), (path.name, name)
            elaborated += 1
    assert elaborated > 100
