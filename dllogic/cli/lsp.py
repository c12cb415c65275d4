"""`dllogic lsp`: a language server on standard input and output."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from dllogic.cli.main import FINE
from dllogic.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="the default; some editors pass it")


def run(_: Namespace) -> int:
    if not find_spec("pygls"):
        raise InputError("the language server needs pygls: pip install 'dllogic[lsp]'")
    from dllogic.editor.server import create_server

    create_server().start_io()
    return FINE
