"""`dllogic export`: VNN-LIB queries with their ONNX networks, for other verifiers."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from dllogic.cli.main import FINE
from dllogic.cli.resources import add_resource_arguments, bind, open_spec, resources_from_arguments


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("spec", help="a spec, dllogic:NAME for a shipped one, or a .vnnlib query")
    add_resource_arguments(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("queries"), metavar="DIR", help="(default: queries)"
    )
    parser.add_argument(
        "--format", type=int, choices=(1, 2), default=1, help="of VNN-LIB (default: 1)"
    )


def run(args: Namespace) -> int:
    from dllogic.formats.vnnlib.export import INDEX, export

    declared, properties = open_spec(args)
    values = resources_from_arguments(declared, args, properties)
    index = export([bind(chosen, values) for chosen in properties], args.out, version=args.format)
    networks = {query["network"] for query in index["queries"].values()}
    print(f"Queries: {len(index['queries'])}. Networks: {len(networks)}. See {args.out / INDEX}")
    return FINE
