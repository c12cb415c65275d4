"""The figures of the report."""

from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from dllogic.training.evaluation import Rates
from dllogic.training.job import Section
from dllogic.training.rows import Batch
from dllogic.training.schedules import RADIUS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 10
_SHOWN_NUMBERS = 12


def new_figure(width: float, height: float) -> Figure:
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def curves(history: Sequence[Mapping[str, float]]) -> Section:
    """Losses, rates and scheduled values against the epoch."""
    keys = dict.fromkeys(key for record in history for key in record)
    panels: dict[str, list[str]] = {"loss": [], "share of rows": [], "schedules and weights": []}
    for key in keys:
        values = [record[key] for record in history if key in record]
        if key.endswith(("loss", "error")):
            panels["loss"].append(key)
        elif key in (RADIUS, "mix", "task_weight") or key.endswith("weight") or max(values) > 1:
            if key not in ("step", "epoch", "seconds") and not key.endswith("rows"):
                panels["schedules and weights"].append(key)
        elif key not in ("epoch", "seconds") and not key.endswith("rows"):
            panels["share of rows"].append(key)
    panels = {title: names for title, names in panels.items() if names} or {"loss": []}
    figure = new_figure(10, 3.2)
    for position, (title, names) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), position, title=title, xlabel="epoch")
        for name in names:
            points = [(record["epoch"], record[name]) for record in history if name in record]
            axes.plot(*zip(*points, strict=True), ".-" if len(points) < 20 else "-", label=name)
        if names:
            axes.legend(fontsize="x-small", ncols=1 + len(names) // 10)
        axes.grid(alpha=0.3)
    return Section("Training", figure=figure)


def sweep(
    name: str, swept: Mapping[float, Rates | None], clean: float | None, rows: int
) -> Section:
    figure = new_figure(6, 3.2)
    axes = figure.add_subplot(xlabel=RADIUS, ylabel="% of rows", ylim=(-3, 103))
    if clean is not None:
        axes.axhline(100 * clean, color="grey", linestyle=":", label="clean")
    for column in "attacked", "proved":
        rates = {value: getattr(found, column, None) for value, found in swept.items()}
        if points := [(value, 100 * rate) for value, rate in rates.items() if rate is not None]:
            axes.plot(
                *zip(*points, strict=True), "o-", label=column.replace("attacked", "under attack")
            )
    axes.legend()
    axes.grid(alpha=0.3)
    note = f"<p>On the first {rows:,} rows, with at most a second of proving for each value.</p>"
    return Section(f"{name} against {RADIUS}", note, figure)


def gallery(
    name: str,
    witnesses: Mapping[int, Mapping[str, Any]],
    data: Batch,
    caption: Callable[[Mapping[str, Any], str], str],
) -> Section:
    """Pictures for images, and otherwise a table. Each witness stands beside its row's data."""
    shown = {
        row: {**{column: values[row] for column, values in data.items()}, **witness}
        for row, witness in islice(sorted(witnesses.items()), _SHOWN)
    }
    title = f"Witnesses against {name}"
    note = f"<p>{len(shown)} of {len(witnesses):,}. Rows count from 0.</p>"
    keys = list(dict.fromkeys(key for values in shown.values() for key in values))
    first = next(iter(shown.values()))
    if pictures := [key for key, value in first.items() if _picture(value) is not None]:
        figure = new_figure(1.1 * len(shown) + 0.3, 1.3 * len(pictures) + 0.3)
        grid = figure.subplots(len(pictures), len(shown), squeeze=False)
        for line, key in zip(grid, pictures, strict=True):
            line[0].set_ylabel(key)
            for axes, values in zip(line, shown.values(), strict=True):
                if (picture := _picture(values.get(key))) is not None:
                    axes.imshow(picture.numpy(), cmap="gray")
                    axes.set_xlabel(caption(values, key), fontsize="small")
                axes.set(xticks=[], yticks=[])
        for axes, row in zip(grid[0], shown, strict=True):
            axes.set_title(f"row {row}", fontsize="small")
        return Section(title, note, figure)
    lines = [["row", *keys]]
    lines += [[str(row), *(_numbers(values.get(k)) for k in keys)] for row, values in shown.items()]
    body = "".join(
        f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in line)}</tr>"
        for line, tag in zip(lines, ["th"] + ["td"] * len(shown), strict=True)
    )
    return Section(title, f"{note}<table>{body}</table>")


def overlap(name: str, clashes: int, rows: int) -> Section:
    text = (
        f"<p><b>{clashes}</b> of {rows:,} sampled training rows have a region that meets the "
        "region of one with another label. No network can give both labels there.</p>"
    )
    return Section(f"Can {name} be met?", text)


def _picture(value: object) -> Tensor | None:
    """[height, width], or [height, width, 3] in [0, 1]."""
    if not isinstance(value, Tensor):
        return None
    picture = value.detach().cpu().float().squeeze()
    if picture.ndim == 3 and len(picture) == 3:
        picture = picture.permute(1, 2, 0)
    if picture.ndim < 2 or min(picture.shape[:2]) < 8 or picture.shape[2:] not in ((), (3,)):
        return None
    return (picture - picture.min()) / (picture.max() - picture.min()).clamp(min=1e-12)


def _numbers(value: object) -> str:
    if value is None or isinstance(value, Mapping):
        return ", ".join(f"{key}: {_numbers(part)}" for key, part in (value or {}).items())
    numbers = torch.as_tensor(value).flatten().tolist()
    more = ", …" if len(numbers) > _SHOWN_NUMBERS else ""
    return ", ".join(f"{number:.5g}" for number in numbers[:_SHOWN_NUMBERS]) + more
