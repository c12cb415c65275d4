"""Neighbourhoods and samplers by name, as flags and configuration files give them."""

import ast
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from dllogic.errors import InputError, did_you_mean
from dllogic.samplers.neighbours import NeighbourSampler
from dllogic.samplers.text import Draw, Enumerate, GradientRanked, Greedy
from dllogic.text.neighbourhood import Neighbourhood
from dllogic.text.tables import is_table
from dllogic.text.typos import Noise, Typos
from dllogic.text.words import Antonyms, Redrawn, Synonyms, WordTable

#: `typos(edits=2)`, a word table as `FILE#rate=1`, or a mapping of `name` and options.
Description = str | Mapping[str, Any]

NEIGHBOURHOODS = {
    kind.name: kind for kind in (Noise, Typos, Synonyms, Antonyms, Redrawn, WordTable)
}
_SAMPLERS = {"draw": Draw, "enumerate": Enumerate, "greedy": Greedy, "gradient": GradientRanked}
_LONGEST_DESCRIPTION = 2000


def named_neighbourhood(description: Description, base: Path = Path()) -> Neighbourhood:
    name, options = _split(description)
    if isinstance(options.get("table"), str):
        options["table"] = base / Path(options["table"]).expanduser()
    if "swaps" in options:
        options["swaps"] = named_neighbourhood(options["swaps"], base)
    built: Neighbourhood = _build("neighbourhood", NEIGHBOURHOODS, name, options)
    return built


def named_sampler(description: Description) -> NeighbourSampler:
    built: NeighbourSampler = _build("sampler", _SAMPLERS, *_split(description))
    return built


def _build(kind: str, known: Mapping[str, Any], name: str, options: Mapping[str, Any]) -> Any:
    if (name := name.casefold()) not in known:
        hint = did_you_mean(name, known) or f"the {kind}s are {', '.join(known)}"
        raise InputError(f"unknown {kind} `{name}`; {hint}")
    allowed = [field.name for field in fields(known[name]) if field.init]
    for option in options:
        if option not in allowed:
            hint = did_you_mean(option, allowed) or f"its options are {', '.join(allowed)}"
            raise InputError(f"the {kind} `{name}` has no option `{option}`; {hint}")
    try:
        return known[name](**options)
    except (TypeError, AttributeError) as error:
        raise InputError(f"the options {options} do not fit the {kind} `{name}`: {error}") from None


def _split(description: object) -> tuple[str, dict[str, Any]]:
    if isinstance(description, Mapping) and "name" in description:
        return str(description["name"]), {k: v for k, v in description.items() if k != "name"}
    if isinstance(description, str) and len(description) <= _LONGEST_DESCRIPTION:
        file, *options = description.split("#")
        try:
            if is_table(file):
                return "table", {"table": file} | _split(f"table({','.join(options)})")[1]
            call = _value(ast.parse(description.strip(), mode="eval").body)
            if isinstance(call, dict):
                return _split(call)
            if isinstance(call, str):
                return call, {}
        except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
            pass
    raise InputError(
        f"cannot read {description!r:.100}; write a name with any options, as in "
        "`typos(edits=2)`, or a word table, as in `words.csv#rate=0.5`"
    )


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            return {"name": name} | {str(k.arg): _value(k.value) for k in keywords}
        case ast.Name(id=word):
            return {"true": True, "false": False}.get(word, word)
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            return tuple(map(_value, elements))
    return ast.literal_eval(node)
