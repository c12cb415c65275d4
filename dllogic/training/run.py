"""A whole run: its folder, the figures before and after, the loop, and the files it leaves."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w
import torch
from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers
from accelerate.utils import broadcast_object_list
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from torch import nn

from dllogic.errors import InputError
from dllogic.formats.atomic import write_atomically
from dllogic.training import report, sections
from dllogic.training.checkpoints import checkpoints_in
from dllogic.training.job import Job
from dllogic.training.loop import Loop, State
from dllogic.training.networks import in_mode
from dllogic.training.options import Options

_OUTPUTS = ("metrics.json", "metrics.jsonl", "config.toml", "report.html", "witnesses.csv")
_MODELS = ("model*.onnx", "model*.safetensors")


class Result(NamedTuple):
    """`after` is empty in all processes but the first."""

    module: nn.Module
    folder: Path
    before: Mapping[str, float]
    after: Mapping[str, float]
    history: Sequence[Mapping[str, float]]


def run_job(job: Job) -> Result:
    options = job.options
    # Proofs need float64, which Apple's GPUs lack.
    on_cpu = torch.backends.mps.is_available() or not torch.accelerator.is_available()
    accelerator = Accelerator(cpu=on_cpu, log_with=_trackers(options), project_dir="runs")
    is_main = accelerator.is_main_process
    loop = Loop(job, accelerator, Path(options.out or "runs"))
    config = tomli_w.dumps(options.as_table())
    resumes = options.resume and bool(checkpoints_in(loop.folder))
    if is_main:
        _check_folder(options)
    if resumes:
        loop.resume()
    else:
        with in_mode(job.module, training=False), _status(options, "Evaluating"):
            loop.state.before = job.assess([]).figures if is_main else {}
        loop.folder = broadcast_object_list([_open_folder(options, config) if is_main else None])[0]
    folder = loop.folder
    if options.tracker:
        accelerator.project_configuration.logging_dir = str(folder)
        accelerator.init_trackers("trackers")
    try:
        _run_with_progress(loop, shown=is_main and not options.quiet)
    except KeyboardInterrupt:
        hint = f"Stopped. To continue: dllogic train --resume --out {folder}"
        Console(stderr=True, quiet=options.quiet or not is_main).print(hint, markup=False)
        raise
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    state, after = loop.state, dict[str, float]()
    if is_main:
        with in_mode(job.module, training=False), _status(options, "Evaluating"):
            job.save(folder)
            after = _write_results(job, state, folder, config)
    accelerator.wait_for_everyone()
    return Result(job.module, folder, state.before, after, state.history)


def _trackers(options: Options) -> list[Any] | None:
    installed = [str(tracker) for tracker in get_available_trackers()]
    for name in options.tracker:
        if name not in LOGGER_TYPE_TO_CLASS:
            known = ", ".join(LOGGER_TYPE_TO_CLASS)
            raise InputError(f"unknown tracker `{name}`; the trackers are {known}")
        if name not in installed:
            raise InputError(f"the tracker `{name}` is not installed; run `pip install {name}`")
    return options.tracker or None


def _files_of_run(folder: Path) -> list[Path]:
    found = [path for pattern in (*_OUTPUTS, *_MODELS) for path in folder.glob(pattern)]
    return found + checkpoints_in(folder)


def _check_folder(options: Options) -> None:
    folder = Path(options.out or "")
    if options.resume:
        if options.out is None or options.overwrite:
            raise InputError("`resume` needs the run's folder as `out`, and no `overwrite`")
        if (folder / "metrics.json").exists():
            raise InputError(f"the run in {folder} is finished, so there is nothing to resume")
        if checkpoints_in(folder):
            return
    if options.out and not options.overwrite and (files := _files_of_run(folder)):
        unfinished = checkpoints_in(folder) and not (folder / "metrics.json").exists()
        ways = "continue it with --resume, or " * bool(unfinished) + "replace it with --overwrite"
        raise InputError(f"{folder} already holds a run ({files[0].name}); {ways}")


def _open_folder(options: Options, config: str) -> Path:
    folder = Path(options.out) if options.out else new_folder(spec_name(options))
    # A model stays until its successor replaces it: it may be the one that this run starts from.
    for path in _files_of_run(folder):
        if not path.name.startswith("model"):
            path.unlink()
    write_atomically(folder / "config.toml", config)
    return folder


def spec_name(options: Options) -> str:
    return Path(options.spec.removeprefix("dllogic:")).stem


def new_folder(name: str) -> Path:
    for number in count(1):
        try:
            (folder := Path("runs") / f"{name}-{number}").mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def _status(options: Options, text: str) -> Any:
    return Console(stderr=True, quiet=options.quiet).status(text)


def _run_with_progress(loop: Loop, shown: bool) -> None:
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, disable=not shown, refresh_per_second=2) as progress:
        bar = progress.add_task("Training", total=loop.steps, completed=loop.state.step)

        def advance(state: State) -> None:
            last = state.history[-1] if state.history else {}
            rates = [rate for key, rate in last.items() if key.endswith("/satisfied")]
            text = f"Epoch {max(state.step - 1, 0) // loop.steps_per_epoch + 1}"
            text += f", {sum(rates) / len(rates):.0%} satisfied" if rates else ""
            progress.update(bar, completed=state.step, description=text)

        loop.run(advance)


def _write_results(job: Job, state: State, folder: Path, config: str) -> dict[str, float]:
    after = job.assess(state.history)
    table = report.table_of({"before": state.before, "after": after.figures})
    notes = [after.caption]
    if any(key.endswith("/proved") for key in after.figures):
        seconds = job.options.prove_seconds
        notes.append(f"Proved: within {seconds:g} s a property; more time may prove more.")
        if job.options.sampler != "bounds":
            notes.append("Training with --sampler bounds makes a network much easier to prove.")
    if any(key.endswith("/attacked") and not rate for key, rate in after.figures.items()):
        notes.append("For a property that still fails, try --weight, --balance or --repair.")
    for name in dict.fromkeys(state.collapses):
        notes.append(f"Training on {name} collapsed, and was repeated with a longer search.")
    caption = " ".join(filter(None, notes))
    page = report.render_page(
        [sections.curves(state.history), *after.sections],
        title=f"Training on {spec_name(job.options)}",
        table=table,
        caption=caption,
        source=job.source,
        config=config,
    )
    write_atomically(folder / "report.html", page)
    metrics = {"before": state.before, "after": after.figures, "steps": state.step}
    metrics |= {"training seconds": state.seconds, "collapses": state.collapses}
    # Written last, since it marks the run as finished.
    write_atomically(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    if not job.options.quiet:
        report.print_table(table, f"{caption}\nThe model and report.html are in {folder}".strip())
    return after.figures
