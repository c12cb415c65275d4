import gzip
import operator
import random
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dllogic import compile_spec
from dllogic.errors import InputError, SpecError
from dllogic.formats.vnnlib.read import read_query
from dllogic.samplers import PGD

HEADER = "".join(f"(declare-const {name} Real)\n" for name in ("X_0", "X_1", "Y_0", "Y_1"))
BOX = "(assert (<= -4 X_0 4))\n(assert (and (>= X_1 (- 4)) (>= 4.0e0 X_1)))\n"
CLEAN = HEADER + BOX + "; unsafe\n(assert (>= Y_0 Y_1))\n"
FORMAT_2 = """(vnnlib-version <2.0>)
(declare-network f (declare-input A float32 [1, 2]) (declare-output B float32 [2, 1]))
(declare-network g (equal-to f) (declare-input C real [1,2]) (declare-output D real [2,1]))
(assert (and (<= 0 A[0,0] 1) (<= 0 A[0,1] 1) (<= 0 C[0,0] 1) (<= 0 C[0, 1] 1)))
(assert (> (- B[1,0] D[1,0]) 1.5))
"""


def network(x):
    return torch.stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 1]], 1)


def read(folder, text, name="q.vnnlib"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_query(folder / name)


def is_model(claim, **point):
    """Whether the point satisfies the query's assertions."""
    starts = {name: torch.tensor([values], dtype=torch.float32) for name, values in point.items()}
    starts = starts.get("X", starts)
    return not claim.evaluate(starts=starts, samplers=PGD(steps=0)).satisfied.item()


def fold(function):
    return lambda first, *rest: (
        fold(function)(function(first, rest[0]), *rest[1:]) if rest else first
    )


MEANINGS = {
    "+": fold(operator.add),
    "*": fold(operator.mul),
    "-": lambda first, *rest: first - sum(rest) if rest else -first,
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
    "=": operator.eq,
    "!=": operator.ne,
    "and": lambda *operands: all(operands),
    "or": lambda *operands: any(operands),
    "not": operator.not_,
    "=>": lambda premise, conclusion: conclusion or not premise,
}


def applied(heads, operands, least, most):
    lists = st.lists(operands, min_size=least, max_size=most)
    return st.builds(lambda head, rest: (head, *rest), st.sampled_from(heads), lists)


outputs = st.sampled_from(["Y_0", "Y_1"])
terms = st.recursive(
    outputs | st.sampled_from(["X_0", "X_1", -1, 0, 2]),
    lambda inner: applied("+-*", inner, 1, 3),
    max_leaves=4,
)
formulas = st.recursive(
    st.tuples(st.sampled_from(["<=", "<", ">=", ">", "=", "!="]), outputs, terms),
    lambda inner: (
        applied(["and", "or"], inner, 1, 3)
        | applied(["not"], inner, 1, 1)
        | applied(["=>"], inner, 2, 2)
    ),
    max_leaves=5,
)


def written(tree):
    return f"({' '.join(map(written, tree))})" if isinstance(tree, tuple) else str(tree)


def meaning(tree, values):
    if isinstance(tree, tuple):
        return MEANINGS[tree[0]](*(meaning(operand, values) for operand in tree[1:]))
    return values.get(tree, tree)


@given(st.lists(formulas, min_size=1, max_size=3))
def test_the_property_fails_exactly_at_the_models_of_the_query(tmp_path, assertions):
    text = HEADER + BOX + "".join(f"(assert {written(tree)})" for tree in assertions)
    claim = read(tmp_path, text).bind(network=network)
    for a, b in ((0, 0), (1, -1), (-2, 1), (2, 0)):
        values = {"X_0": a, "X_1": b, "Y_0": a + b, "Y_1": a - b}
        assert is_model(claim, X=[a, b]) == all(meaning(tree, values) for tree in assertions)


def test_an_assertion_after_a_disjunction_applies_to_every_branch(tmp_path):
    text = HEADER + BOX + "(assert (or (>= Y_0 3) (<= Y_0 -3))) (assert (>= Y_1 1))"
    claim = read(tmp_path, text).bind(network=network)
    points = {(4, 0): True, (0, -4): True, (0, 4): False, (-4, 0): False, (1, 0): False}
    assert {x: is_model(claim, X=list(x)) for x in points} == points


def boxes(claim):
    return sorted(
        [patch.region.lower.flatten().tolist(), patch.region.upper.flatten().tolist()]
        for patch in claim.regions()
    )


def test_the_tightest_bound_wins_and_an_equality_fixes_an_input(tmp_path):
    text = CLEAN + "(assert (<= X_0 1)) (assert (<= X_0 2)) (assert (= 0.5 X_1))"
    assert boxes(read(tmp_path, text).bind(network=network)) == [[[-4, 0.5], [1, 0.5]]]


def test_branches_that_mix_inputs_and_outputs(tmp_path):
    branches = (
        "(and (<= 0 X_0 1) (<= 0 X_1 1) (>= Y_0 3)) (and (<= 2 X_0 3) (<= 0 X_1 1) (>= Y_0 9))"
    )
    claim = read(tmp_path, f"{HEADER}(assert (or {branches}))").bind(network=network)
    assert boxes(claim) == [[[0, 0], [1, 1]], [[2, 0], [3, 1]]]
    assert claim.evaluate().satisfied.item()  # the second box reaches 3, but its branch needs 9


def test_format_2_with_two_copies_of_a_network(tmp_path):
    query = read(tmp_path, FORMAT_2)
    assert list(query.resources) == ["f"]
    assert is_model(query.bind(f=network), A=[1, 0], C=[0, 1])
    assert not is_model(query.bind(f=network), A=[0, 1], C=[1, 0])


def test_inputs_that_are_asserted_equal_share_their_bounds(tmp_path):
    text = FORMAT_2.replace("(equal-to f)", "(isomorphic-to f)").replace(
        "(<= 0 C[0,0] 1) (<= 0 C[0, 1] 1)", "(== A[0,0] C[0,0]) (== C[0,1] A[0,1])"
    )
    query = read(tmp_path, text)
    assert query.bind(f=network, g=network).evaluate().satisfied.item()
    assert not query.bind(f=network, g=lambda x: -network(x)).evaluate().satisfied.item()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.vnnlib", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("q.vnnlib", CLEAN.replace("\n", "\r").replace(" ", "\t")),
        ("q.vnnlib", f"(set-logic QF_LRA) ; café\n{CLEAN}(check-sat)"),
        ("q.vnnlib.gz", gzip.compress(CLEAN.encode())),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    claim = read(tmp_path, content, name).bind(network=network)
    assert (claim.name, boxes(claim)) == ("q", [[[-4, -4], [4, 4]]])
    assert (is_model(claim, X=[0, 1]), is_model(claim, X=[0, -1])) == (True, False)


BAD = [
    (CLEAN[:-3], "8:1: error: this bracket is never closed"),
    (CLEAN + ")", "9:1: error: unexpected '\\)'"),
    (HEADER, "no assertion follows"),
    ("; nothing\n", "declares no inputs"),
    ("age,dose\n1,2\n", "1:1: error: unexpected 'age'"),
    (CLEAN + "(assert (<= Y_2 0))", "9:13: error: `Y_2` is not declared"),
    (CLEAN + "(asert true)", "did you mean `assert`"),
    (CLEAN + "(assert (<= Y_0 1e999))", "finite"),
    (CLEAN + "(assert (<= Y_0 (/ 1 0)))", "finite"),
    (CLEAN + "(assert (<= Y_0))", "cannot take 1"),
    (CLEAN + "(assert Y_0)", "expected a comparison"),
    (CLEAN + "(declare-const X_999999999 Real)", "`X_2` is not declared"),
    (CLEAN + "(declare-const Z Real)", "inputs are X_0"),
    (CLEAN.replace("X_0 Real", "X_0 Int"), "type `Int`"),
    ("(assert " + "(not " * 10**5, "nested deeper"),
    (FORMAT_2.replace("B[1,0]", "B[2,0]"), r"shape \[2, 1\]"),
    (FORMAT_2.replace("[1, 2]", "[99999999, 99999]"), "elements"),
    (FORMAT_2.replace("(equal-to f)", '(declare-hidden H real [1] "h")'), "hidden nodes"),
    (FORMAT_2.replace("<2.0>", "<3.0>"), "version"),
]


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message for _, message in BAD])
def test_faults_are_located(tmp_path, text, message):
    with pytest.raises(SpecError, match=message):
        read(tmp_path, text)


def test_a_compressed_bomb_is_refused(tmp_path):
    with pytest.raises(InputError, match="unpacks to more"):
        read(tmp_path, gzip.compress(b" " * 2**20) * 1000, "q.vnnlib.gz")


def test_nesting_at_the_limit_and_long_sums_work(tmp_path):
    nested = "(or (< Y_1 -9) (and (< Y_1 9) " * 48 + "(> Y_0 1)" + "))" * 48
    text = f"{CLEAN}(assert {nested})(assert (>= (+ {'Y_0 X_1 ' * 1500}) 0))"
    assert is_model(read(tmp_path, text).bind(network=network), X=[1, 1])


@pytest.mark.parametrize("text", [CLEAN, FORMAT_2], ids=["format 1", "format 2"])
def test_mutated_queries_are_refused_or_run(tmp_path, text):
    rng, refused = random.Random(0), 0
    tokens = re.findall(r"[][(),\n]|[^][(),\s]+", text)
    for _ in range(400):
        mutated, at = tokens.copy(), rng.randrange(len(tokens))
        mutated[at : at + rng.randrange(3)] = rng.choices(
            [*tokens, "()", "[]", '"', "not"], k=rng.randrange(3)
        )
        try:
            query = read(tmp_path, " ".join(mutated))
            query.bind(**dict.fromkeys(query.resources, network)).regions()
        except SpecError:
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize("number", range(1, 11))
def test_the_shipped_acas_xu_spec_is_the_competitions(public_data, number):
    query = read_query(public_data / "vnncomp" / "acasxu" / "vnnlib" / f"prop_{number}.vnnlib")
    ours = compile_spec("dllogic:acasxu")[f"property{number}"]
    regions = boxes(ours.bind(acasXu=torch.neg)), boxes(query.bind(network=torch.neg))
    torch.testing.assert_close(*map(torch.tensor, regions), rtol=0, atol=1e-7)
    scores = torch.randint(3, 6, (25, 5), generator=torch.manual_seed(number)).float()  # with ties
    for row in [*scores, *(4 - torch.eye(5))]:

        def fixed(x, row=row):
            return x * 0 + row

        truths = ours.bind(acasXu=fixed).evaluate(), query.bind(network=fixed).evaluate()
        assert truths[0].satisfied.item() == truths[1].satisfied.item(), row
