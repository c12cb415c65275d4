"""`dllogic compare`: the flags of `dllogic train`, under several methods."""

from argparse import ArgumentParser, Namespace

from dllogic.cli import train
from dllogic.jobs import job_for
from dllogic.training.comparison import compare, methods


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        action="append",
        metavar="NAME",
        help=f"a method to include, or a logic with options (default: {', '.join(methods())})",
    )
    train.configure(parser)


def run(args: Namespace) -> int:
    compare(train.options_of(args), args.method or list(methods()), job_for)
    return 0
