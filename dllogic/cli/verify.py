"""`dllogic verify`: prove or refute each row."""

from argparse import ArgumentParser, Namespace

from dllogic.cli import deciding


def configure(parser: ArgumentParser) -> None:
    deciding.configure(parser, "are proved")


def run(args: Namespace) -> int:
    return deciding.run(args, proving=True)
