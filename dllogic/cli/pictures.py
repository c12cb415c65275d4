"""The pictures of `falsify` and `verify`, as PNG."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import groupby, islice
from typing import Any

from torch import Tensor

from dllogic.cli.outcomes import Outcome

_GALLERY_COLUMNS = 8
_SMALLEST_SIDE = 8


def gallery(
    witnesses: Mapping[int, Mapping[str, Any]], resources: Mapping[str, Any], rows: int
) -> bytes | None:
    """The first witnesses that are images, each under its row of any data set of such images."""
    datasets = {
        name: data
        for name, data in resources.items()
        if isinstance(data, Tensor) and data.shape[:1] == (rows,) and rows
    }
    columns = {}
    for row, witness in islice(witnesses.items(), _GALLERY_COLUMNS):
        if images := _images(witness):
            columns[row] = _images({name: data[row] for name, data in datasets.items()}) | images
    if not columns:
        return None
    names = list(dict.fromkeys(name for column in columns.values() for name in column))
    figure = _figure(1.4 * len(columns) + 0.4, 1.4 * len(names) + 0.4)
    grid = figure.subplots(len(names), len(columns), squeeze=False)
    for name, line in zip(names, grid, strict=True):
        line[0].set_ylabel(name, parse_math=False)
        for (row, column), axes in zip(columns.items(), line, strict=True):
            axes.set(xticks=[], yticks=[], title=f"row {row}" if name == names[0] else "")
            if name in column:
                axes.imshow(column[name], cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    return _png(figure)


def _images(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that look like images, channels last and within [0, 1]."""
    images = {}
    for name, value in values.items():
        if not isinstance(value, Tensor):
            continue
        image = value.detach().cpu().float().squeeze()
        if image.ndim == 3 and len(image) == 3:
            image = image.permute(1, 2, 0)
        if (
            image.ndim > 1
            and image.shape[2:] in ((), (3,))
            and min(image.shape[:2]) >= _SMALLEST_SIDE
        ):
            low, high = image.min(), image.max()
            stretched = (image - low) / (high - low).clamp_min(1e-12)  # perturbations, raw bytes
            images[name] = (image if low >= 0 and high <= 1 else stretched).numpy()
    return images


def sweep_plot(outcomes: Sequence[Outcome]) -> bytes:
    """The true rate lies between the proved share and the unrefuted one."""
    figure = _figure(6, 3.8)
    axes = figure.subplots()
    for number, (name, grouped) in enumerate(groupby(outcomes, lambda outcome: outcome.name)):
        runs = {run.resources[run.setting[0]]: run for run in grouped if run.setting}
        values, first = sorted(runs), next(iter(runs.values()))
        lines = {"no counterexample": (("proved", "unknown"), "x--"), "proved": (("proved",), "o-")}
        for label, (verdicts, style) in islice(lines.items(), 2 if first.proving else 1):
            shares = [runs[value].share(*verdicts) for value in values]
            percents = [float("nan") if share is None else 100 * share for share in shares]
            axes.plot(values, percents, style, color=f"C{number}", label=f"{name}: {label}")
        axes.set_xlabel(first.setting and first.setting[0])
    axes.set(ylabel="rows (%)", ylim=(-2, 102))
    axes.grid(alpha=0.3)
    axes.legend()
    return _png(figure)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=120, layout="constrained")


def _png(figure: Any) -> bytes:
    file = BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
