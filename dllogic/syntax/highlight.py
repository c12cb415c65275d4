"""A Pygments lexer for specs, on the parser's own scanner."""

from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, Punctuation, Whitespace

from dllogic.syntax import tables
from dllogic.syntax.tokens import scanner

_STYLES = {
    "ANNOTATION": Name.Decorator,
    "COMMENT": Comment,
    "COMPARISON": Operator,
    "FIELD": Name.Attribute,
    "NUMBER": Number,
    "OTHER": Error,
    "SPACE": Whitespace,
    "SYMBOL": Operator,
    "UNCLOSED_COMMENT": Comment,
}
_TYPES = ("Bool", "Index", "List", "Nat", "Rat", "Real", "Tensor", "Text", "Type", "Unit", "Vector")
_WORDS = {
    **dict.fromkeys(_TYPES, Keyword.Type),
    **dict.fromkeys(("True", "False", "infinity", "nil"), Keyword.Constant),
    **dict.fromkeys(("and", "or", "not"), Operator.Word),
    **dict.fromkeys("()[]{},.;", Punctuation),
}


class SpecLexer(Lexer):
    """dllogic and Vehicle specifications."""

    name = "dllogic"
    aliases = ["spec", "vcl"]  # noqa: RUF012
    filenames = ["*.vcl"]  # noqa: RUF012 (Pygments gives *.spec to RPM)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        keywords = tables.load()["literals"]
        for match in scanner().finditer(text):
            word, start = match[0], match.start()
            style = _WORDS.get(word) or _STYLES.get(match.lastgroup or "")
            if not style:
                declares = start == 0 or text[start - 1] == "\n"
                style = Keyword if word in keywords else Name.Function if declares else Name
            yield start, style, word
