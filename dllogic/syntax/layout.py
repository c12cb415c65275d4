"""The one rule of layout: a token in column 1 starts a declaration."""

from collections.abc import Iterator

from dllogic.syntax.tokens import Token

BRACKETS = {"(": ")", "[": "]", "{": "}"}
_ALWAYS_START = ("ANNOTATION", "TYPE", "RECORD")


def declarations(tokens: list[Token]) -> Iterator[list[Token]]:
    """The tokens of each declaration, with its annotations.

    A line continues the declaration above if it is inside brackets, or if it opens with something
    that cannot start one, such as `and`. A bracket that never closes encloses nothing, so that
    one slip does not hide the rest of the file.
    """
    closers = match_brackets(tokens)
    start, enclosed_until, only_annotations = 0, -1, True
    for at, token in enumerate(tokens):
        if at <= enclosed_until:
            continue
        if token.text == ";" or (not only_annotations and _starts_declaration(token)):
            if at > start:
                yield tokens[start:at]
            start, only_annotations = at + (token.text == ";"), True
        if at in closers:
            enclosed_until = closers[at]
        elif token.kind != "ANNOTATION" and token.text != ";":
            only_annotations = False
    if start < len(tokens):
        yield tokens[start:]


def match_brackets(tokens: list[Token]) -> dict[int, int]:
    """For each opening bracket that is closed, the position of its partner."""
    closers, opened = {}, []
    for at, token in enumerate(tokens):
        if token.text in BRACKETS:
            opened.append(at)
        elif token.kind in _ALWAYS_START:
            opened.clear()
        elif opened and token.text == BRACKETS[tokens[opened[-1]].text]:
            closers[opened.pop()] = at
    return closers


def _starts_declaration(token: Token) -> bool:
    source, start, _ = token.span
    return token.kind in _ALWAYS_START or (token.kind == "NAME" and source.text[start - 1] == "\n")
