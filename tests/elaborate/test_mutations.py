"""A damaged spec compiles or gives a `SpecError`, never anything else."""

from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st

from dllogic.core.elaborate import elaborate
from dllogic.editor.document import Document
from dllogic.errors import SpecError
from dllogic.source import shipped
from dllogic.syntax.tokens import scanner
from dllogic.typecheck.library import LIBRARY

SPECS = [
    [match[0] for match in scanner().finditer(path.read_text()) if match.lastgroup != "COMMENT"]
    for path in sorted(shipped("specs").rglob("*.spec"))
]
WORDS = sorted({word for spec in SPECS for word in spec} | {*LIBRARY, "", "{", "}", "::", "\\"})


@st.composite
def mutants(draw):
    words = list(draw(st.sampled_from(SPECS)))
    places = st.sampled_from([at for at, word in enumerate(words) if not word.isspace()])
    for _ in range(draw(st.integers(1, 2))):
        words[draw(places)] = draw(st.sampled_from(WORDS) | places.map(words.__getitem__))
    return "".join(words)


@settings(max_examples=400)
@given(mutants())
@example("e : i Real [5]\ne = foreach i . 0.1")
@example("type T = Real -> U\ng x = x\nh = g Real")
@example("@property\np = forall a b in [[0, 2], [1]] . exists i in a . [1, 2, 3] ! i > 0")
@example("@property\np = reduceAdd [[] + 1] > 0")
def test_mutants(text):
    document = Document("mutant.spec", text)
    checked = document.checked
    for _, fault in checked.diagnostics:
        assert 0 <= fault.span.start <= fault.span.end <= len(text)
        assert "^" in str(fault)
    for use in checked.facts.uses.values():
        assert use.symbol.name in document.describe(use)
    for name in () if checked.errors else checked.properties:
        with suppress(SpecError):
            rows, body = elaborate(checked, name, dict.fromkeys(checked.resources, 3))
            assert body.free <= set(rows)
