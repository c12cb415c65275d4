"""`dllogic train`: every option of `dllogic.training.Options` as a flag."""

import tomllib
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from dllogic.cli.resources import add_resource_arguments, split_binding
from dllogic.errors import InputError
from dllogic.formats.resources import parse_real
from dllogic.jobs import job_for
from dllogic.syntax import read_source
from dllogic.training import Options, run_job
from dllogic.training.options import options_from
from dllogic.typecheck import check
from dllogic.typecheck.signatures import Resource

_BINDINGS = {"network": "-n", "dataset": "-d", "parameter": "-p", "test": "-d"}
_SHARED = ("spec", "network", "dataset", "parameter", "property", "bounds", "allow_vacuous")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("spec", nargs="?", help="the specification (default: dllogic:robustness)")
    parser.add_argument("--config", metavar="FILE.toml", help="options, which the flags override")
    add_resource_arguments(parser)
    group = parser.add_argument_group("training", conflict_handler="resolve")
    hints = get_type_hints(Options)
    for option in fields(Options):
        if option.metadata and option.name not in _SHARED:
            summary = option.metadata["help"]
            if option.default not in (None, MISSING, False):
                summary += f" (default: {option.default})"
            flag = f"--{option.name.replace('_', '-')}"
            group.add_argument(flag, help=summary, default=SUPPRESS, **_reading(hints[option.name]))


def run(args: Namespace) -> int:
    run_job(job_for(options_of(args)))
    return 0


def options_of(args: Namespace) -> Options:
    hints = get_type_hints(Options)
    values = {k: v for k, v in vars(args).items() if k in hints and v is not None and v != []}
    if not values.get("allow_vacuous"):
        values.pop("allow_vacuous", None)
    bindings = {name: values.pop(name) for name in _BINDINGS if name in values}
    for name, value in values.items():
        if get_origin(hints[name]) is dict:
            values[name] = dict(value if name == "bounds" else map(_entry, value))
    options = options_from(args.config, values)
    declared = check(read_source(options.spec)).resources
    for name, texts in bindings.items():
        table: dict[str, str] = {}
        for text in texts:
            key, _, reference = text.replace("=", ":", 1).partition(":")
            # The task may read data sets that the spec does not declare.
            if _BINDINGS[name] != "-d" or key not in (options.inputs, options.targets):
                key, reference = _split(declared, _BINDINGS[name], text)
            if key in table:
                raise InputError(f"`{key}` is bound twice")
            table[key] = text[len(text) - len(reference) :]
        options = options.updated({name: table})
    return options


def _split(declared: Mapping[str, Resource], flag: str, text: str) -> tuple[str, str]:
    try:
        return split_binding(declared, flag, text)
    except InputError as error:
        if flag != "-d":
            raise
        raise InputError(
            f"{error}; if it is the task's, name it with --targets or --inputs"
        ) from None


def _reading(kind: Any) -> dict[str, Any]:
    """How argparse reads an option of this type."""
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    origin = get_origin(kind)
    if kind is bool:
        return {"action": BooleanOptionalAction}
    if origin is Literal:
        return {"choices": get_args(kind), "type": str.casefold}
    if origin in (dict, list):
        return {"action": "append", "metavar": "NAME:VALUE" if origin is dict else "NAME"}
    metavar, read = {int: ("N", int), float: ("X", number), str: ("TEXT", str)}.get(
        kind, ("LIST", _value)
    )
    return {"metavar": metavar, "type": read}


def number(text: str) -> float:
    """argparse names this function in its message."""
    return parse_real(text)


def _entry(text: str) -> tuple[str, Any]:
    name, colon, _ = text.replace("=", ":", 1).partition(":")
    if not colon:
        raise InputError(f"write `{text}` as NAME:VALUE")
    return name, _value(text[len(name) + 1 :])


def _value(text: str) -> Any:
    """As TOML would read it, except that a string needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        return text
