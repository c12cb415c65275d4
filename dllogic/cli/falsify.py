"""`dllogic falsify`: search for counterexamples."""

from argparse import ArgumentParser, Namespace

from dllogic.cli import deciding


def configure(parser: ArgumentParser) -> None:
    deciding.configure(parser, "have no counterexample")


def run(args: Namespace) -> int:
    return deciding.run(args, proving=False)
