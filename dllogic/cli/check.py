"""`dllogic check`: parse and type-check specs."""

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from dllogic.cli.main import BAD_INPUT, FINE
from dllogic.errors import InputError, SpecError, render
from dllogic.syntax import read_source
from dllogic.typecheck import CheckedSpec, analyse
from dllogic.typecheck.types import show


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("specs", nargs="+", metavar="SPEC", help="a file, or dllogic:NAME")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> int:
    results = {reference: _analyse(reference) for reference in args.specs}
    if args.json:
        print(json.dumps({"specs": {name: _as_json(r) for name, r in results.items()}}, indent=2))
    else:
        for reference, result in results.items():
            _print(reference, result)
    failed = any(isinstance(result, InputError) or result.errors for result in results.values())
    return BAD_INPUT if failed else FINE


def _analyse(reference: str) -> CheckedSpec | InputError:
    try:
        return analyse(read_source(reference))
    except InputError as error:
        return error


def _print(reference: str, result: CheckedSpec | InputError) -> None:
    if isinstance(result, InputError):
        print(f"error: {result}", file=sys.stderr)
        return
    for severity, fault in result.diagnostics:
        print(render(severity, fault.message, fault.span, fault.hint), end="\n\n", file=sys.stderr)
    if result.errors:
        print(f"{reference}: {_count(len(result.errors), 'error', 'errors')}", file=sys.stderr)
    else:
        print(f"{reference}: ok, {_count(len(result.properties), 'property', 'properties')}")


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def _as_json(result: CheckedSpec | InputError) -> dict[str, Any]:
    if isinstance(result, InputError):
        fault = {"severity": "error", "message": str(result)}
        return {"ok": False, "diagnostics": [fault], "resources": {}, "properties": {}}
    return {
        "ok": not result.errors,
        "diagnostics": [_diagnostic(*pair) for pair in result.diagnostics],
        "resources": {
            name: {"kind": r.kind, "type": show(result.symbols[name].type), "inferred": r.inferred}
            for name, r in result.resources.items()
        },
        "properties": {
            name: {"type": show(result.symbols[name].type), "resources": sorted(p.resources)}
            for name, p in result.properties.items()
        },
    }


def _diagnostic(severity: str, fault: SpecError) -> dict[str, Any]:
    end = fault.span._replace(start=fault.span.end)
    return {
        "severity": severity,
        "message": fault.message,
        "hint": fault.hint,
        "line": fault.line,
        "column": fault.column,
        "end_line": end.line,
        "end_column": end.column,
    }
