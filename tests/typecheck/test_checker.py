import gc
import re
import sys

import pytest

from dllogic.errors import SpecError
from dllogic.source import Source
from dllogic.syntax import read_source
from dllogic.syntax.limits import MAX_ERRORS
from dllogic.typecheck import analyse, check
from dllogic.typecheck.library import LIBRARY
from dllogic.typecheck.types import show

HEAD = """type Input = Tensor Real [2]
@network
f : Input -> Tensor Real [3]
@dataset
v : Input
@dataset
xs : List Real
@parameter
n : Nat
@parameter
label : Index 3
record Pair where { a : Real, b : Real }
"""


def checked(text):
    return check(Source("test.spec", text))


@pytest.mark.parametrize(
    ("body", "type"),
    [
        ("f x ! 0 > 0", "Tensor Real [2]"),
        ("0 <= x <= 1 => f x > 0", "Tensor Real [2]"),
        ("-1 <= x <= 1 => f (v - 2 * x) > 0", "Tensor Real [2]"),
        ("normL2 (x - v) <= 1", "Tensor Real [2]"),
        ("f [x, 0] > 0", "Real"),
        ("x > 0", "Real"),
        ("v ! 0 + x > 0", "Real"),
        ("x != label", "Index 3"),
        ("x != label => v ! x > 0", "Index 2"),
        ("(foreach (i : Index (2 * n)) . 1) ! x > 0", "Index (2 * n)"),
        ("x ! label == v", "Tensor Real [3, 2]"),
        ("transpose x == [v, v, v]", "Tensor Real [2, 3]"),
    ],
)
def test_a_variable_takes_its_type_from_its_uses(body, type):
    spec = checked(f"{HEAD}@property\np = forall x . {body}")
    assert {show(u.type) for u in spec.facts.uses.values() if u.symbol.name == "x"} == {type}
    assert not spec.warnings


@pytest.mark.parametrize(
    "text",
    [
        "k = 1\ng : Vector Real k\ng = [v ! k + k]",
        "w = [1, 0]\np = f w > 0 and (forall i in w . v ! i > 0) and reduceAdd (const 1 w) == 0",
        "Frame = Tensor Rat [4]\ntype Square k = Tensor Real [k, k]\ng : Square 1\ng = [[1]]",
        "g : Vector (Vector Real 2) 3 -> Tensor Real [3, 2]\ng x = x",
        "g : Vector Real (n + n) -> Vector Real (2 * n)\ng x = x",
        "g : Vector Real (k + 1) -> Index k -> Real\ng x i = 0\nh : Real\nh = g (f v) 1",
        "g : forallT {t : Type} . t -> t\ng x = x\nh = g (g v ! 0 > 0)",
        "g : Tensor Real (3 :: ds) -> Tensor Real ds\ng x = x ! 2\nh : Real\nh = g (f v)",
        "g x = x ! 0\nh = g v + g (f v)",
        "g = abs 1\nabs = True\nh = not abs",
        "@noinline\ng = \\v -> v and True",
        "@parameter(implicit=True)\nm : Nat",
        "@neighborhood\ng : Text -> List Text",
        "",
    ],
)
def test_accepted(text):
    assert not checked(HEAD + text).warnings


@pytest.mark.parametrize("name", sorted(LIBRARY.keys() - {"()"}))
def test_a_spec_may_reuse_any_library_name(name):
    assert checked(f"{name} = 1.5\n@property\np = {name} > 1").properties.keys() == {"p"}


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("p = v ! 5", "5", "out of range for size 2 .* the last is 1"),
        ("k = 2\np = v ! k", "k", "out of range"),
        ("p = labl > 0", "labl", "did you mean `label`"),
        ("p : Inptu -> Bool\np x = x ! 0 > 0", "Inptu", "did you mean `Input`"),
        ("p : real -> Bool\np x = True", "real", "did you mean `Real`"),
        ("p : t Real\np = 1", "t", "takes no arguments"),
        ("p = q\nq = 1", "q", "before it is declared"),
        ("p x = p x", "p", "by itself"),
        ("v = 1", "v", "declared already, on line 5"),
        ("p = f v v", "v", "one argument too many"),
        ("p = f ! 0", "f", "an argument is missing"),
        ("p = f v <= v", "f v <= v", r"`Tensor Real \[3\]` with `Tensor Real \[2\]`"),
        ("p = f [1, 2, 3]", "[1, 2, 3]", "expected 2 elements, but found 3"),
        ("p = f 1", "1", "const"),
        ("p = v ! 0 and True", "v ! 0", "expected `Bool`"),
        ("p = v > 0 -> True", "v > 0", "`=>`"),
        ("p = True == False", "True == False", "does not apply to `Bool`"),
        ("p = forall i . v ! (i + 1) > v ! i", "+", "indices have no arithmetic"),
        ("p = forall i . v ! i > f v ! i", "i", "exactly the size"),
        ("p = label > 0.5", "label > 0.5", "cannot combine"),
        ("p = [{ a = 1, b = 2 }] < n", "[{ a = 1, b = 2 }] < n", "expected `Tensor Real"),
        ("p = xs ! 0", "xs", "not a `List`"),
        ("p = xs + 1", "+", "not a `List`"),
        ("p : Bool\np = forall x . True", "x", "cannot infer the type"),
        ("p : Bool\np = forall x . x ! 0 > 0", "x", "cannot infer the size"),
        ("p = forall (x : Pair) . True", "x", "cannot quantify"),
        ("p = forall (x : Text) . True", "x", "neighbours"),
        ("p x = x x", "x", "expected"),
        ("p : t -> t\np x = x + x", "+", "does not apply to `t`"),
        ("p : Real -> Real\np x y = x", "y", "one parameter too many"),
        ("p : Vector Real n -> Vector Real (n + 1)\np x = x", "x", "differ"),
        ("p k = const 0 [k]", "k", "known in advance"),
        ("p = const 0", "const", "must be given its arguments"),
        ("p = { a = 1 }", "{ a = 1 }", "lacks `b`"),
        ("p = { a = 1, a = 2 }", "a", "twice"),
        ("p = { a = 1, b = 2 } + { a = 1, b = 2 }", "+", "supports"),
        ("p = v.aa", ".aa", "did you mean `a`"),
        ("record Q where { a : Real }", "a", "already"),
        ("@tensor\nrecord Q where { c : Real, d : Input }", "Input", "one shape"),
        ("@netwrk\np : Real -> Real", "@netwrk", "did you mean `network`"),
        ("@network\np : Real -> Real -> Real", "Real -> Real -> Real", "one argument"),
        ("@network\np : Real -> Text", "Real -> Text", "cannot have type"),
        ("@dataset\np : Vector Bool 2", "Vector Bool 2", "cannot have type"),
        ("@dataset\np : Vector Real m", "m", "unknown name"),
        ("@parameter\np : Input", "Input", "@dataset"),
        ("@neighbourhood\np : Text -> Text", "Text -> Text", "List Text"),
        ("@property\np = map (\\x -> x > 0) xs", "p", "`List Bool`"),
        ("p : Real", "p", "no definition"),
        ("type T = Index (2000000 * 2000000)", "T", "beyond"),
        ("p = " + "not " * 2_000 + "True", "not " * 1_000 + "True", "nested more than 1,000"),
    ],
    ids=lambda value: value[:30],
)
def test_rejected(text, place, words):
    with pytest.raises(SpecError) as caught:
        checked(HEAD + text)
    assert caught.value.span.text == place
    assert not caught.value.others
    assert re.search(words, f"{caught.value.message} / {caught.value.hint}")


def test_a_factor_that_could_be_a_scalar_draws_a_warning():
    text = HEAD + "@property\np = forall {} . 0 <= t <= 1 => f (t * v) > 0"
    assert [warning.span.text for warning in checked(text.replace("{}", "t")).warnings] == ["*"]
    assert not checked(text.replace("{}", "(t : Real)")).warnings


def test_each_fault_is_reported_once():
    text = (
        "type T = Tensor Reel [2]\ng : T -> Bool\ng x = x > 0\n"
        "h : Real\nh = (1\ni = h + 1\n"
        "j : Real\nj = True\nk = j and True\n"
        "l = one + two\n"
    )
    with pytest.raises(SpecError) as caught:
        checked(text)
    faults = [caught.value, *caught.value.others]
    assert [fault.span.text for fault in faults] == ["Reel", "(", "True", "j", "one", "two"]


def test_the_errors_of_one_run_are_limited():
    spec = analyse(Source("test.spec", "".join(f"a{k} = b\n" for k in range(1_000))))
    assert len(spec.errors) == MAX_ERRORS


def test_a_type_that_doubles_at_each_line_is_refused():
    lines = ["record P s t where { l : s, r : t }", "a0 x = { l = x, r = x }"]
    with pytest.raises(SpecError, match="too complex"):
        checked("\n".join(lines + [f"a{k + 1} x = a{k} (a{k} x)" for k in range(40)]))


def test_a_fully_bracketed_conjunction_or_sum_is_not_deep():
    conjunction = "(" * 5_000 + "True" + " and True)" * 5_000
    total = "(" * 5_000 + "1.0" + " + 1.0)" * 5_000
    assert checked(f"@property\np = {conjunction} and {total} > 0").properties


def test_checking_restores_the_interpreter():
    before = sys.getrecursionlimit(), gc.isenabled()
    with pytest.raises(SpecError):
        checked("p = q")
    assert (sys.getrecursionlimit(), gc.isenabled()) == before


def test_a_property_knows_its_resources_through_definitions_and_types():
    spec = checked(HEAD + "type I = Index n\ng x = f x > 0\n@property\np = foreach (i : I) . g v")
    assert spec.properties["p"].resources == {"f", "v", "n"}


def test_ports():
    spec = checked("""
@parameter(infer=True)
n : Nat
@tensor
record Point where { x : Tensor Real [3], y : Tensor Real [3] }
record Texts where { premise : Text, hypothesis : Text }
record Row where { point : Point, texts : Texts, label : Index (2 * n + 1) }
@dataset
rows : List Row
@neighbourhood
typos : Texts -> List Texts
""")

    def layout(ports):
        return [(p.path, p.sort.value, list(map(str, p.dims)), str(p.limit)) for p in ports]

    assert spec.resources["n"].inferred
    assert layout(spec.resources["rows"].outputs) == [
        (("point",), "Real", ["length rows", "2", "3"], "None"),
        (("texts",), "Text", ["length rows", "2"], "None"),
        (("label",), "Index", ["length rows"], "2 * n + 1"),
    ]
    typos = spec.resources["typos"]
    assert layout(typos.inputs) == layout(typos.outputs) == [((), "Text", ["2"], "None")]


@pytest.mark.parametrize(("folder", "count"), [("accept", 104), ("reject", 24)])
def test_public_specs(public_data, folder, count):
    paths = sorted((public_data / "vehicle-specs" / folder).glob("*.vcl"))
    assert len(paths) == count
    failing = [path for path in paths if analyse(read_source(path)).errors]
    assert failing == (paths if folder == "reject" else [])


@pytest.mark.parametrize("body", ["x[0] > 0 => f x > 0", "f x > 0 => x[0] > 0", "f(x)[0] > 0"])
def test_a_subscript_is_blamed_where_it_stands(body):
    text = f"{HEAD}@property\np = forall x . {body}"
    (error,) = analyse(Source("test.spec", text)).errors
    assert text[error.span.start : error.span.end] == "[0]"
    assert "`!`" in error.hint


def test_a_function_may_still_touch_its_vector():
    assert checked("at g = g[1]\n@property\np = at reduceAdd > 0").properties
