"""Dispatch to a command, importing that command alone so that start-up stays quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dllogic.errors import InputError, SpecError

# Each command is a module of this package with `configure(parser)` and `run(args) -> int`.
COMMANDS = {
    "check": "parse and type-check specs",
    "explain": "show regions, goals and network calls as the compiler sees them",
    "train": "train networks towards a spec",
    "compare": "train one spec by several methods and compare the results",
    "falsify": "search for counterexamples",
    "verify": "prove or refute a spec or a VNN-LIB query",
    "export": "write VNN-LIB queries with their ONNX networks",
    "lsp": "serve diagnostics, types and definitions to an editor",
}

FINE, VIOLATED, BAD_INPUT, UNKNOWN, INTERRUPTED, UNREAD = 0, 1, 2, 3, 130, 141


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dllogic", description="Train, falsify and prove neural networks from one spec."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:
            module = import_module(f"dllogic.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would complain again as it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return UNREAD
    except (InputError, OSError) as error:
        print(error if isinstance(error, SpecError) else f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
