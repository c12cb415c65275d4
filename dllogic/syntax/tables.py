"""Lark's LALR tables for grammars/spec.lark, kept beside it as plain JSON.

Importing Lark takes longer than checking a spec, so it runs only when the grammar has changed.
`python -m dllogic.syntax` rewrites the JSON.
"""

import json
from binascii import crc32
from functools import cache
from typing import Any, TypedDict

from dllogic.source import shipped

START = "declaration"


class Tables(TypedDict):
    checksum: int  # of the grammar that the tables were made from
    literals: dict[str, str]  # the terminal of each keyword and symbol
    patterns: dict[str, str]  # the regular expression of each other terminal
    ignored: list[str]
    rules: list[tuple[str, int, str | None]]  # symbol, length and alias
    states: list[dict[str, int]]  # n >= 0 moves to state n, and ~n reduces by rule n
    accepting: int


@cache
def load() -> Tables:
    stored: Tables = json.loads((shipped("grammars") / "spec.json").read_bytes())
    return stored if stored["checksum"] == crc32(_grammar().encode()) else generate()


def _grammar() -> str:
    return (shipped("grammars") / "spec.lark").read_text("utf-8")


def generate() -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    grammar = _grammar()
    lark = Lark(grammar, parser="lalr", lexer="basic", start=START, keep_all_tokens=True)
    table: Any = lark.parse_interactive().parser_state.parse_conf.parse_table

    # Lark's own numbers differ between runs, so number states and rules as they are met.
    queue = [table.start_states[START]]
    rules: dict[tuple[str, int, str | None], int] = {}
    states = []
    for state in queue:
        row = {}
        for symbol, (action, target) in sorted(table.states[state].items()):
            if action is Shift:
                queue += [target] * (target not in queue)
                row[str(symbol)] = queue.index(target)
            else:
                rule = (str(target.origin.name), len(target.expansion), target.alias)
                row[str(symbol)] = ~rules.setdefault(rule, len(rules))
        states.append(row)

    terminals = sorted(lark.terminals, key=lambda terminal: terminal.name)
    return Tables(
        checksum=crc32(grammar.encode()),
        literals={t.pattern.value: t.name for t in terminals if t.pattern.type == "str"},
        patterns={t.name: t.pattern.value for t in terminals if t.pattern.type == "re"},
        ignored=list(lark.ignore_tokens),
        rules=list(rules),
        states=states,
        accepting=queue.index(table.end_states[START]),
    )
