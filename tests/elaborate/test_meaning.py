"""Each form of the language has the value that one works out by hand."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dllogic.core import build
from dllogic.core.elaborate import apply_logic
from dllogic.source import Source
from dllogic.typecheck import check
from dllogic.typecheck.library import LOGIC
from tests.elaborate.reading import formula, read

# Values come from data sets, so that they are not folded away.
PRELUDE = """
@parameter
n : Nat
@parameter
s : Real
@parameter
flag : Bool
@parameter
label : Index 3
@dataset
v : Tensor Real [3]
@dataset
m : Tensor Real [2, 3]
@dataset
xs : List Real
@dataset
counts : Vector Nat 2
@network
double : Tensor Real [3] -> Tensor Real [3]

@tensor
record Point where { x : Real, y : Real } supports Addition, Multiplication
record Box where { low : Point, weights : Tensor Real [3], id : Index 3 }
record Pair a b where { first : a, second : b }
record Span where { start : Real, ends : Vector Point 2 }
@dataset
points : Vector Point 2
@dataset
boxes : List Box
@network
flip : Span -> Span

record Texts where { premise : Text, hypothesis : Text }
@dataset
text : Text
@dataset
pair : Texts
@network
size : Text -> Real
@neighbourhood
longer : Text -> List Text
@neighbourhood
none : Text -> List Text
@neighbourhood
swaps : Texts -> List Texts

k = 1
twice f z = f (f z)
ones = [1, 1, 1]
shape = [2, 3]
lift : Tensor Real ds -> Tensor Real ds
lift {ds} t = t + const 1 ds
peak : Tensor Real [d] -> Index d -> Bool
peak t best = forall other . t ! other <= t ! best
mean : Vector Real d -> Real
mean {d} t = reduceAdd t / d
total t = reduceAdd (foreach i . t ! i)
relift : Tensor Real (d :: ds) -> Tensor Real (d :: ds)
relift t = foreach i . lift (t ! i)
"""
GIVEN = {
    "s": [2.0],
    "flag": [True],
    "label": [2],
    "v": [[1.0, -2.0, 3.0]],
    "m": [[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]],
    "xs": [[3.0, 1.0, 2.0, 4.0]],
    "counts": [[5, 7]],
    "double": lambda t: [[2 * element for element in t]],
    "points": [[[1.0, 2.0], [3.0, 4.0]]],
    "boxes": [[[0.0, 1.0], [2.0, 3.0]], [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], [2, 0]],
    "flip": lambda start, ends: [-start, ends[::-1]],
    "text": ["ab"],
    "pair": [["a", "bcd"]],
    "size": lambda text: [float(len(text))],
    "longer": lambda text: [text + "x", text + "xx"],
    "none": lambda text: [],
    "swaps": lambda pair: [pair[::-1]],
}
SIZES = {"n": 4, "length xs": 4, "length boxes": 2}

REALS = {
    "1 + 2 * s - 6 / s / 3": 4,
    "s - 1 - 1": 0,
    "-s ^ 2": 4,
    "s ^ 3 ^ 2": 64,
    "s ^ -1": 0.5,
    "1 / 4": 0.25,
    "1e-3 * s + 2E2": 200.002,
    "1e-999999999": 0,
    "v ! k + k": -1,
    "v ! label": 3,
    "m ! 1 ! label": 6,
    "double v ! 0": 2,
    "twice double v ! 2": 12,
    "twice (\\z -> z * s) 3": 12,
    "twice (max 5) s": 5,
    "let a = s, a = a * a in a + 1": 5,
    "(let a = 1 in \\b -> a + b) s": 3,
    "if s > 2 then 1 else if s > 1 then 2 else 3": 2,
    "1 + if flag then s else 0": 3,
    "(if s > 1 then v else ones) ! 1": -2,
    "v ! (if s > 1 then 2 else 0)": 3,
    "(if s > 5 then exp else abs) (v ! 1)": 2,
    "(if double v ! 0 > 1 then points ! 0 else points ! 1).y": 2,
    "reduceAdd m": 21,
    "reduceMul v": -6,
    "reduceMin v + reduceMax m": 4,
    "reduceAdd 10 v": 12,
    "reduceMean m": 3.5,
    "reduceAdd (2 * v - 1)": 1,
    "reduceAdd (1 / m ! 0)": 11 / 6,
    "reduceAdd (max v 0)": 4,
    "reduceAdd (min v ones)": 0,
    "reduceAdd (const s shape * m)": 42,
    "reduceAdd (const 1 [n, 2 * n + 1])": 36,
    "reduceAdd (const v [2])": 4,
    "reduceAdd (foreach i j . if i == j then m ! i ! j else 0)": 6,
    "(foreach i . foreach j . m ! j ! i) ! 2 ! 1": 6,
    "transpose m ! 2 ! 0": 3,
    "transpose [m, 10 * m] ! 2 ! 0 ! 1": 30,
    "(foreach i . [v, ones] ! i) ! 0 ! 1": -2,
    "normL1 v + normLInf v": 9,
    "normL2 v": math.sqrt(14),
    "dot v (m ! 0)": 6,
    "cosineDistance v (m ! 0)": 1 - 6 / 14,
    "cosineSimilarity v (0 * v)": 0,
    "softmax v ! 0": math.e / (math.e + math.exp(-2) + math.exp(3)),
    "logSoftmax v ! 2 + logSumExp v": 3,
    "log (exp s) + sqrt (s * 8)": 6,
    "reduceAdd (lift m) + lift s": 30,
    "reduceAdd (relift m)": 27,
    "mean v + mean {2} [s, 4]": 2 / 3 + 3,
    "total v + total [s, s]": 6,
    "s / n + (n - 1) + 1 / n": 3.75,
    "fold min infinity xs": 1,
    "fold (\\a b -> b + a * a + 1) 5 xs": 39,
    "fold (\\a b -> a - b) 0 xs": 0,
    "fold (\\a b -> a + b / 2) 0 xs": 4.5,
    "fold (\\a b -> if a > b then a else b) 0 xs": 4,
    "fold (\\a b -> a) 9 xs": 3,
    "fold (\\a b -> b) 9 xs": 9,
    "fold addTC (const 0 [3]) m ! 1": 7,
    "fold addTC 0 (map (\\a -> a * s) xs)": 20,
    "fold subTC 0 (s :: append [1, 5] nil)": 6,
    "fold addTC 0 (append xs xs)": 20,
    "(fold addTC { x = 0, y = 0 } points).y": 6,
    "zipWith (\\a b -> a * b) v (m ! 1) ! 2": 18,
    "map (\\i -> v ! i) (indices 3) ! 1": -2,
    "(points ! 1 - points ! 0 * { y = 2, x = 1 }).x": 2,
    "y ((points + points) ! 1)": 8,
    "{ first = s, second = v }.second ! 0": 1,
    "fold (\\box a -> box.weights ! box.id + box.low.y + a) 0 boxes": 11,
    "((flip { start = s, ends = points }).ends ! 0).x": 3,
    "(flip { start = s, ends = [points ! 1, { x = 0, y = 0 }] }).start": -2,
    "size pair.hypothesis": 3,
    "reduceAdd (foreach row in m . row ! 0 * s)": 10,
    "((s + 1) * 2 - 1) / 5": 1,
    "typeAnn Real s + (1 : Real)": 3,
}
TRUTHS = {
    "0.1 + 0.2 == 0.3": True,
    "False and False or flag": False,
    "flag or flag and False": True,
    "not flag => not flag => False": True,
    "not s > 2 and flag": True,
    "1 < s <= 2 < 3": True,
    "(1 < s) < 2": False,
    "-2 <= v <= 3": True,
    "v <= ones": False,
    "v > ones": False,
    "v != ones": True,
    "v != v": False,
    "m == m": True,
    "reduceOr (v >. ones)": True,
    "reduceAnd (v >. 0 or v <. -1)": True,
    "reduceAnd (not (v .== 2))": True,
    "(0 <. m <=. 5) ! 1 ! 2": False,
    "reduceAnd (transpose (m >. 3) ! 0 => const flag [2])": True,
    "reduceAnd (if s > 1 then v >. 0 else v <. 9)": False,
    "[flag, s > 5, True] ! label": True,
    "forall i . [flag, s > 5, True] ! i": False,
    "bigOr [s > 5, flag]": True,
    "peak v label and not (peak (m ! 0) 0)": True,
    "forall i . exists j . i != j and v ! i < v ! j": False,
    "forall i . i != label => exists j . v ! i < v ! j": True,
    "forall (i : Index 2) (j : Index 3) . i < j => m ! i ! j > 1": True,
    "forall (i : Index 0) . False": True,
    "existsIndex (\\i -> v ! i < 0)": True,
    "label < 3 and label < n and counts ! 0 + 2 == counts ! 1": True,
    "n > 9 => (foreach (i : Index n) . s) ! 9 > 0": True,
    "forall a in xs . exists b in xs . a + b == 5": True,
    "exists a in v . a < 0": True,
    "forall a in [] . a > s": True,
    "forall i in [0, 2] . double v ! i > 0": True,
    "forall group in [[0, 2], [1]] . exists i in group . v ! i > 0": False,
    "forall f in [abs, exp] . f (v ! 1) > 0": True,
    "fold (\\a b -> a > 1 and b) True xs": False,
    "fold (\\a b -> b or a > 3) False xs": True,
    "existsInList (\\a -> a == 2) xs": True,
    "points ! 0 < points ! 1 and points ! 0 != points ! 1": True,
    "exists box in boxes . box.id == label and box.low.x == 0": True,
    "forall other in longer text . size other > size text": True,
    "forall a in longer text . exists b in longer a . size b == 6": False,
    "exists a in map size (longer text) . a == 4": True,
    "forall other in none text . False": True,
    "exists other in none text . True": False,
    "forall other in swaps pair . size other.premise == 3": True,
}


def meaning(expression):
    body = formula(f"{PRELUDE}\n@property\np : Bool\np = {expression}", **SIZES).body
    assert not body.free
    return read(body, GIVEN)


@pytest.mark.parametrize("expression", REALS)
def test_reals(expression):
    value = REALS[expression]
    assert meaning(f"{value - 1e-9:.12f} < ({expression}) < {value + 1e-9:.12f}")


@pytest.mark.parametrize("expression", TRUTHS)
def test_truths(expression):
    assert meaning(expression) is TRUTHS[expression]


def test_a_table_of_properties_has_a_row_for_each_entry():
    rows, body = formula(f"{PRELUDE}\n@property\np = foreach i j . m ! i ! j > v ! j", **SIZES)
    assert [axis.size for axis in rows] == [2, 3]
    table = [[read(body, GIVEN, {rows[0]: i, rows[1]: j}) for j in range(3)] for i in range(2)]
    assert table == [[False, True, False], [True, True, True]]


def test_a_declared_logic_sees_its_operands_shape_and_the_parameters():
    fields = dict.fromkeys(LOGIC.fields, "max") | {
        "trueElement": "0",
        "falseElement": "infinity",
        "pointwiseNegation": "lift",
        "pointwiseLessThan": "\\{dims} a b -> max (a - b) (const s dims)",
        "reduceConjunction": "\\{dims} t -> reduceAdd t + reduceAdd (const 100 dims)",
        "reduceDisjunction": "\\start t -> reduceMin start t",
    }
    entries = ", ".join(f"{name} = {value}" for name, value in fields.items())
    checked = check(Source("logic.spec", f"{PRELUDE}\nMine = {{ {entries} }}"))
    assert checked.logics["Mine"].resources == {"s"}
    v = build.resource(checked.resources["v"], 0, (3,))

    def field(name, *operands):
        return read(apply_logic(checked, "Mine", name, operands, SIZES), GIVEN)

    assert field("falseElement") == math.inf
    assert field("pointwiseNegation", v) == [2, -1, 4]
    assert field("pointwiseLessThan", v, build.real(0)) == [2, 2, 3]
    assert field("reduceConjunction", v) == 302
    assert field("reduceDisjunction", v) == -2


@st.composite
def terms(draw, indices=(), depth=4):
    """A real expression with nested binders, as a spec and as Python."""
    form = draw(st.sampled_from(["leaf", "sum", "table", "plus", "call"] if depth else ["leaf"]))
    position = st.sampled_from([*indices, *indices, "0", "2"])
    if form == "leaf":
        i, j = draw(position), draw(position)
        return f"(v ! {i} * m ! 1 ! {j})", f"(v[{i}] * m[1][{j}])"
    if form == "plus":
        (a, python_a), (b, python_b) = (draw(terms(indices, depth - 1)) for _ in range(2))
        return f"({a} - {b})", f"({python_a} - {python_b})"
    name, at = draw(st.sampled_from("ijl")), draw(position)
    body, python = draw(terms((*indices, name), depth - 1))
    table = f"(foreach ({name} : Index 3) . {body})"
    if form == "sum":
        return f"(reduceAdd {table})", f"sum({python} for {name} in range(3))"
    spec = f"({table} ! {at})" if form == "table" else f"((\\{name} -> {body}) ({at} : Index 3))"
    return spec, f"(lambda {name}: {python})({at})"


@given(terms())
def test_binders_never_capture_one_another(term):
    spec, python = term
    assert meaning(f"{spec} == {eval(python, {'v': GIVEN['v'][0], 'm': GIVEN['m'][0]})}")
