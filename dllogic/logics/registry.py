"""Logics by name. Every module of this package is searched, so a new logic is one new file."""

import ast
import inspect
import pkgutil
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path

from dllogic.errors import InputError, did_you_mean
from dllogic.logics.base import Logic

_LONGEST_NAME = 200


@cache
def built_in() -> dict[str, type[Logic]]:
    """The class of each built-in logic, by name."""
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [import_module(f"{__package__}.{file.name}") for file in files]
    classes = (cls for module in modules for _, cls in inspect.getmembers(module, inspect.isclass))
    found = {cls.name: cls for cls in classes if issubclass(cls, Logic) and vars(cls).get("name")}
    return dict(sorted(found.items()))


def named(text: str) -> Logic:
    """The built-in logic that `text` names, with any options: `dl2`, `qll(p=2, margin=1)`."""
    if len(text) > _LONGEST_NAME:
        raise InputError(f"the name of a logic has at most {_LONGEST_NAME} characters")
    name, bracket, rest = text.partition("(")
    name = name.strip().casefold()
    if name not in built_in():
        hint = did_you_mean(name, built_in()) or f"the logics are {', '.join(built_in())}"
        raise InputError(f"unknown logic `{name}`; {hint}")
    cls = built_in()[name]
    options = _options(text, bracket + rest) if bracket else {}
    known = [field.name for field in fields(cls) if field.init]
    for option in options:
        if option not in known:
            hint = did_you_mean(option, known) or f"its options are {', '.join(known)}"
            raise InputError(f"the logic `{name}` has no option `{option}`; {hint}")
    return cls(**options)


def _options(text: str, arguments: str) -> dict[str, float]:
    try:
        match ast.parse(f"logic{arguments}", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                return {str(k.arg): float(ast.literal_eval(k.value)) for k in keywords}
    except SyntaxError, ValueError, TypeError:
        pass
    raise InputError(f"cannot read the logic `{text}`; options are numbers, as in `dl2(margin=1)`")
