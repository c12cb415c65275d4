"""`dllogic explain`: regions, goals and network calls, as the compiler sees them."""

from argparse import ArgumentParser, Namespace

from dllogic.cli.main import FINE
from dllogic.core.batching import stand_in_sizes
from dllogic.core.elaborate import elaborate
from dllogic.core.explanation import explanation
from dllogic.core.prepare import shallow
from dllogic.errors import InputError, did_you_mean
from dllogic.syntax import read_source
from dllogic.typecheck import check


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("spec", help="a spec, or dllogic:NAME for a shipped one")
    parser.add_argument(
        "-y", "--property", action="append", metavar="NAME", help="only this one (default: all)"
    )


def run(args: Namespace) -> int:
    checked, sections = check(read_source(args.spec)), []
    for name in args.property or checked.properties:
        if name not in checked.properties:
            hint = (
                did_you_mean(name, checked.properties)
                or f"it has {', '.join(checked.properties) or 'none'}"
            )
            raise InputError(f"{args.spec} has no property `{name}`; {hint}")
        declared = checked.properties[name]
        resources = [r for key, r in checked.resources.items() if key in declared.resources]
        sizes = stand_in_sizes(resources)
        needs = ", ".join(f"{r.name} ({r.kind})" for r in resources if not r.inferred)
        with shallow(name, declared.span):
            lines = [
                f"needs: {needs or 'nothing'}",
                *explanation(elaborate(checked, name, sizes), sizes),
            ]
        sections.append("\n  ".join([name, *lines]))
    print("\n\n".join(sections) or f"{args.spec} declares no @property")
    return FINE
