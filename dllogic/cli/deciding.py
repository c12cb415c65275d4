"""The options and the flow that `falsify` and `verify` share."""

import json
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dllogic.cli.devices import move_networks
from dllogic.cli.main import INTERRUPTED
from dllogic.cli.outcomes import Outcome, as_json, exit_status
from dllogic.cli.resources import (
    add_resource_arguments,
    bind,
    is_query,
    open_spec,
    resources_from_arguments,
)
from dllogic.errors import InputError, did_you_mean
from dllogic.formats.resources import involves_text, parse_parameter, parse_real
from dllogic.typecheck.signatures import Resource

if TYPE_CHECKING:
    from dllogic.api import Property


class Task(NamedTuple):
    claim: Property
    setting: tuple[str, str] | None
    resources: Mapping[str, Any]


def configure(parser: ArgumentParser, passing: str) -> None:
    parser.add_argument("spec", help="a spec, dllogic:NAME for a shipped one, or a .vnnlib query")
    add_resource_arguments(parser)
    add = parser.add_argument
    add("--timeout", type=_seconds, default=60.0, metavar="S", help="seconds per row (default: 60)")
    add("--budget", type=_seconds, metavar="S", help="seconds for the whole run")
    add("--seed", type=_seed, default=0, metavar="N", help="of the search (default: 0)")
    add("--device", default="cpu", metavar="NAME", help="cpu (the default), cuda or cuda:N")
    add("--min-rate", type=_rate, metavar="R", help=f"pass if this share of the rows {passing}")
    add("--sweep", metavar="NAME:V1,V2", help="a table and a plot over a parameter's values")
    add("--out", type=Path, metavar="DIR", help="save the verdicts and the witnesses here")
    add("--json", action="store_true", help="print the verdicts as JSON, and nothing else")


def run(args: Namespace, proving: bool) -> int:
    outcomes: list[Outcome] = []
    with redirect_stdout(sys.stderr):  # users' factories may print
        tasks = _tasks(args)
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
        deadline = args.budget and time.monotonic() + args.budget
        with suppress(KeyboardInterrupt):
            for done, task in enumerate(tasks):
                # Each task may use an even share of what is left.
                budget = deadline and max(deadline - time.monotonic(), 1e-3) / (len(tasks) - done)
                outcomes.append(_decide(task, proving, args, budget))
                if outcomes[-1].report.interrupted:
                    break
    if args.json:
        print(json.dumps(as_json(outcomes)))
    else:
        from dllogic.cli.summary import summarise

        print(summarise(outcomes, args.min_rate, is_query(args.spec)))
    if outcomes and (args.out or any(outcome.setting for outcome in outcomes)):
        from dllogic.cli.saving import save

        print(f"Wrote {save(outcomes, args.out)}", file=sys.stderr)
    return INTERRUPTED if len(outcomes) < len(tasks) else exit_status(outcomes, args.min_rate)


def _tasks(args: Namespace) -> list[Task]:
    """Everything is loaded and bound first, so that bad input never ends a long run."""
    declared, properties = open_spec(args)
    swept, texts = _sweep(args.sweep, declared, properties) if args.sweep else ("", [])
    loaded = resources_from_arguments(
        declared, args, properties, {swept: texts[0]} if swept else {}
    )
    move_networks(loaded.values(), args.device)
    tasks = []
    for chosen in properties:
        used = {name: value for name, value in loaded.items() if name in chosen.resources}
        for text in texts if swept in chosen.resources else [None]:
            setting = None if text is None else (swept, text)
            if setting:
                used = used | {swept: parse_parameter(declared[swept], setting[1])}
            tasks.append(Task(bind(chosen, used), setting, used))
    return tasks


def _sweep(
    text: str, declared: Mapping[str, Resource], properties: Sequence[Property]
) -> tuple[str, list[str]]:
    name, _, values = text.replace("=", ":", 1).partition(":")
    used = {resource for chosen in properties for resource in chosen.resources}
    known = [
        n for n, r in declared.items() if r.kind == "parameter" and not r.inferred and n in used
    ]
    if not values:
        raise InputError(f"write --sweep {text} as NAME:V1,V2, such as epsilon:0.01,0.05")
    if name not in known:
        hint = did_you_mean(name, known) or f"the parameters are {', '.join(known) or 'none'}"
        raise InputError(f"--sweep: `{name}` is no parameter of these properties: {hint}")
    return name, list(dict.fromkeys(value.strip() for value in values.split(",")))


def _decide(task: Task, proving: bool, args: Namespace, budget: float | None) -> Outcome:
    from dllogic import verification

    decide = verification.verify if proving else verification.falsify
    name, started = task.claim.name, time.monotonic()
    with _progress_bar(f"{name} {'='.join(task.setting or ())}") as progress:
        options = {"timeout": args.timeout, "budget": budget, "seed": args.seed}
        report = decide(task.claim, progress=progress, **options)
    seconds, extra = time.monotonic() - started, {}
    if not report.interrupted and any(map(involves_text, task.claim.resources.values())):
        from dllogic import text

        extra = text.summarise(task.claim, task.resources, report, certify=proving)
    return Outcome(name, task.setting, report, proving, seconds, task.resources, extra)


@contextmanager
def _progress_bar(title: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := float(text)) > 0:
            return seconds
    raise ArgumentTypeError(f"`{text}` is not a positive number of seconds")


def _seed(text: str) -> int:
    if text.isascii() and text.isdecimal() and len(text) <= 18:
        return int(text)
    raise ArgumentTypeError(f"`{text}` is not a whole number of at most 18 digits")


def _rate(text: str) -> float:
    with suppress(ValueError):
        rate = parse_real(f"{text[:-1]}e-2" if text.endswith("%") else text)
        if 0 <= rate <= 1:
            return rate
    raise ArgumentTypeError(f"`{text}` is not a rate: write it like 0.95 or 95%")
