"""One spec, trained by several methods from the same seed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w
from rich.console import Console

from dllogic.errors import InputError, did_you_mean
from dllogic.formats.atomic import write_atomically
from dllogic.logics import built_in
from dllogic.training import report
from dllogic.training.job import Job, Section
from dllogic.training.options import Options
from dllogic.training.run import new_folder, run_job, spec_name
from dllogic.training.sections import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Each logic as it is best trained with. The hinges need a margin, and the signed ones a floor.
TRAINING_SETTINGS = {
    "dl2": "dl2(margin=1)",
    "product": "product",
    "godel": "godel",
    "lukasiewicz": "lukasiewicz(margin=1)",
    "yager": "yager(margin=1)",
    "qll": "qll(margin=1)",
    "stl": "stl(margin=1)",
    "vehicle": "vehicle(margin=1)",
}


def methods() -> dict[str, dict[str, Any]]:
    """The options that each method sets."""
    return {
        "plain": {"task_weight": 1.0, "guard": False},
        "augmentation": {"sampler": "uniform"},
        "adversarial": {"sampler": "pgd"},
        **{name: {"sampler": "pgd", "logic": logic} for name, logic in TRAINING_SETTINGS.items()},
        "certified": {"sampler": "bounds", "init": "certified"},
    }


def compare(options: Options, names: Sequence[str], job_for: Callable[[Options], Job]) -> None:
    """Each method is a run in its own folder. `resume` keeps those that have finished."""
    changes = {name: _changes(name) for name in names}
    job = job_for(options)
    if "plain" in changes and not _has_task(job):
        del changes["plain"]
    folder = Path(options.out) if options.out else new_folder(f"{spec_name(options)}-comparison")
    figures = {}
    for name, changed in changes.items():
        out = folder / name
        if not (options.resume and (out / "metrics.json").exists()):
            Console(stderr=True, quiet=options.quiet).print(f"Training: {name}", markup=False)
            resume = options.resume and out.exists()
            chosen = replace(options.updated(changed), out=str(out), resume=resume)
            run_job(job_for(replace(chosen, quiet=True, sweep=False)))
        metrics = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
        figures[name] = metrics["after"] | {"training seconds": metrics["training seconds"]}
    table, plot = report.table_of(figures, transposed=True), _bars(figures)
    page = report.render_page(
        [Section("By method", figure=plot)],
        title=f"Methods on {spec_name(options)}",
        table=table,
        caption="Each method's own report is in the folder of its name.",
        source=job.source,
        config=tomli_w.dumps(options.as_table()),
    )
    write_atomically(folder / "comparison.html", page)
    write_atomically(folder / "comparison.png", report.png_of(plot))
    write_atomically(folder / "comparison.json", json.dumps(figures, indent=2) + "\n")
    if not options.quiet:
        report.print_table(table, f"The plot and comparison.html are in {folder}")


def _changes(name: str) -> dict[str, Any]:
    if name in methods():
        return methods()[name]
    if name.partition("(")[0] in built_in() and "/" not in name:
        return {"sampler": "pgd", "logic": name}
    hint = did_you_mean(name, methods()) or f"the methods are {', '.join(methods())}"
    raise InputError(f"unknown method `{name}`; {hint}")


def _has_task(job: Job) -> bool:
    return job.options.task not in (None, "none") or bool(job.options.task_weight)


def _bars(figures: Mapping[str, Mapping[str, float]]) -> Figure:
    keys = [k for k in dict.fromkeys(k for f in figures.values() for k in f) if report.is_rate(k)]
    figure = new_figure(max(6, 0.85 * len(figures)), 3.8)
    axes = figure.add_subplot(ylabel="% of rows", ylim=(0, 100), axisbelow=True)
    width = 0.8 / max(len(keys), 1)
    for number, key in enumerate(keys):
        places = [place - 0.4 + (number + 0.5) * width for place in range(len(figures))]
        heights = [100 * found.get(key, 0) for found in figures.values()]
        axes.bar(places, heights, width, label=key.replace("/", ", "))
    axes.set_xticks(range(len(figures)), list(figures), rotation=30, ha="right")
    axes.grid(axis="y", alpha=0.3)
    if keys:
        figure.legend(loc="outside upper center", ncols=min(len(keys), 4))
    return figure
