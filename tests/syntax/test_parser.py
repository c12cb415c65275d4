import json

import pytest

from dllogic.errors import InputError
from dllogic.source import Source, shipped
from dllogic.syntax import ast, parse, read_source, tables
from dllogic.syntax.highlight import SpecLexer
from dllogic.syntax.limits import MAX_BYTES


def module(text):
    return parse(Source("test.spec", text))


def tree(node):
    """A node without its spans."""
    if hasattr(node, "_fields"):
        return [type(node).__name__, *(tree(x) for x in node[1:])]
    return [tree(x) for x in node] if isinstance(node, tuple | list) else node


def declarations(text):
    parsed = module(text)
    assert not parsed.errors
    return tree(parsed.declarations)


def test_the_stored_tables_are_those_of_the_grammar():
    stored = json.loads((shipped("grammars") / "spec.json").read_text())
    assert stored == json.loads(json.dumps(tables.generate())), "run `python -m dllogic.syntax`"


@pytest.mark.parametrize(
    ("plain", "bracketed"),
    [
        ("a and b or c", "a and (b or c)"),
        ("a or b and c", "a or (b and c)"),
        ("a and b and c and d", "((a and b) and (c and d))"),
        ("a => b => c or d", "a => (b => (c or d))"),
        ("a - b - c * d / e", "(a - b) - ((c * d) / e)"),
        ("-a ^ b ^ c * d", "(((-a) ^ b) ^ c) * d"),
        ("-f x ! g i ! j", "-(((f x) ! (g i)) ! j)"),
        ("f x -1", "(f x) - 1"),
        ("f r.a.b x", "f ((r.a).b) x"),
        ("not a > b and c", "(not (a > b)) and c"),
        ("a < b <= c", "(a < b) <= c"),
        ("a .<= b", "a <=. b"),
        ("a => forall i . b and c => d", "a => (forall i . ((b and c) => d))"),
        ("1 + if a then b else c + d", "1 + (if a then b else (c + d))"),
        ("forall i j.i < j", "forall i . forall j . (i < j)"),
        ("forall x.not x", "forall x . not x"),
        ("a :: b :: c", "a :: (b :: c)"),
        ("T a -> T b -> c", "(T a) -> ((T b) -> c)"),
        ("[a, b,]", "[a, b]"),
        ("1 --2", "1"),
        ("a {- {- -} + b", "a + b"),
    ],
)
def test_precedence(plain, bracketed):
    assert declarations(f"x = {plain}") == declarations(f"x = {bracketed}")


@pytest.mark.parametrize(
    "text",
    [
        "@property\np : Bool\np = f [1, 2] and y\nq = 1",
        "@property p : Bool; p = f [1, 2] and y; q = 1;",
        "\n\n  @property\np\n  : Bool\n-- note\n\np =\n\tf [1, 2]\nand y\nq = 1\n",
        "@property\r\np : Bool\r\np = f [1,\r\n2\r\n] and (\r\ny)\r\nq = 1\r\n",
        "\ufeff@property\np : Bool\np = f [1, 2]\u00a0and y\nq = 1",
    ],
)
def test_layout(text):
    assert declarations(text) == declarations("@property\np : Bool\np = f [1, 2] and y\nq = 1")
    assert [d.name for d in module(text).declarations] == ["p", "q"]


def test_a_keyword_may_begin_a_name():
    (declaration,) = module("order = notable île' in_2").declarations
    assert isinstance(declaration.body, ast.Apply)
    assert [name.text for name in declaration.body.arguments] == ["île'", "in_2"]


@pytest.mark.parametrize(
    ("text", "place", "message", "hint"),
    [
        ("p = x > 0)", (1, 10), "closes nothing", "remove it"),
        ("p =\n  (x > 0\nq = 1", (2, 3), "never closed", "`)`"),
        ("p = [x > 0)", (1, 5), "never closed", "`]`"),
        ("p = a && b", (1, 7), "unexpected `&`", "`and`"),
        ("p = a ≤ b", (1, 7), "unexpected `≤`", "`<=`"),
        ("p = a =< b", (1, 7), "unexpected `=`", "`<=`"),
        ("p = a ** b", (1, 8), "unexpected `*`", "`a ^ b`"),
        ("p = forall x: x > 0", (1, 13), "unexpected `:`", "`forall x . ...`"),
        ("p = a = b", (1, 7), "unexpected `=`", "`==`"),
        ("p = max(a, b)", (1, 10), "unexpected `,`", "spaces"),
        ("p = a \0", (1, 7), "unexpected `\\x00`", None),
        ("p = if a then b", (1, 15), "ends too soon", "`else`"),
        ("p = a +", (1, 7), "ends too soon", "an expression"),
        ("p = 1 < 2 > 3", (1, 11), "chain", "`and`"),
        ("p = 1 != 2 != 3", (1, 12), "chain", "`and`"),
        ("p = 1e999", (1, 5), "too large", "infinity"),
        ("p = " + "1" * 5_000, (1, 5), "digits", None),
        ("p = 1 {- note", (1, 7), "never closed", "`-}`"),
        ("q = 1\n@property", (2, 1), "no declaration", "signature"),
        ("p = " + "(" * 10**5, (1, 20_002), "nested", "parts"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_syntax_errors(text, place, message, hint):
    (error,) = module(text).errors
    assert (error.line, error.column) == place
    assert message in error.message
    assert hint is None or hint in error.hint


def test_an_error_spares_the_other_declarations():
    parsed = module("a = (1\nb = 2\nc = * 3\n@parameter(infer=)\nd : Nat\ne = 4")
    assert [error.line for error in parsed.errors] == [1, 3, 4]
    assert [d.name for d in parsed.declarations if d.broken] == ["a", "c", "d"]
    assert [d.name for d in parsed.declarations if not d.broken] == ["b", "e"]


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        ("a and b or c", ["or"]),
        ("(a and b) or c", []),
        ("a and (b or c)", []),
        ("a or b and c", []),
        ("-a ^ 2", ["-a"]),
        ("(-a) ^ 2", []),
    ],
)
def test_warnings(text, warned):
    assert [warning.span.text for warning in module(f"x = {text}").warnings] == warned


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    text = "-- café\na = 1\nb = 2\n"
    (tmp_path / "a.spec").write_bytes(text.replace("\n", newline).encode(encoding))
    assert declarations(read_source(tmp_path / "a.spec").text) == declarations(text)


def test_unreadable_specs(tmp_path):
    with (tmp_path / "huge.spec").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    (tmp_path / "net.onnx").write_bytes(b"\x08\n\x12\x07pytorch\0\xff")
    faults = {
        tmp_path / "net.onnx": "binary data",
        tmp_path / "huge.spec": "larger than 16 MB",
        tmp_path / "absent.spec": "cannot read",
        tmp_path: "cannot read",
        "dllogic:robustnes": "did you mean `robustness`",
        "dllogic:../specs/robustness": "no shipped spec",
    }
    for reference, message in faults.items():
        with pytest.raises(InputError, match=message):
            read_source(reference)


def test_highlighting_keeps_the_text_and_tells_its_parts_apart():
    text = "@property\np : Bool -- note\np = forall i . r.x <= 1.5 and $\n"
    tokens = list(SpecLexer().get_tokens(text))
    assert "".join(word for _, word in tokens) == text
    styles = {word: str(style).removeprefix("Token.") for style, word in tokens}
    expected = {"@property": "Name.Decorator", "p": "Name.Function", "Bool": "Keyword.Type"}
    expected |= {"-- note": "Comment", "forall": "Keyword", "i": "Name", "$": "Error"}
    assert styles.items() >= expected.items()
