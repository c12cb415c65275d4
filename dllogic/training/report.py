"""The closing table, on the terminal and in a self-contained page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from dllogic.training.job import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Figures = Mapping[str, float]


def table_of(columns: Mapping[str, Figures], transposed: bool = False) -> list[list[str]]:
    """A heading, then a line for each figure, or if `transposed` for each of `columns`."""
    keys = dict.fromkeys(key for figures in reversed(list(columns.values())) for key in figures)
    lines = [["", *columns]]
    lines += [
        [_label(key), *(_cell(key, figures.get(key)) for figures in columns.values())]
        for key in keys
    ]
    return [list(line) for line in zip(*lines, strict=True)] if transposed else lines


def _label(key: str) -> str:
    return key.replace("/attacked", "/holds under attack").replace("/", ", ")


def is_rate(key: str) -> bool:
    return not key.endswith(("error", "loss", "rows", "seconds"))


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return ""
    if not is_rate(key):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    # "100.0 %" is a claim about every row, so nothing is rounded up to it.
    return f"{100 * (value if value == 1 else min(value, 0.999)):.1f} %"


def print_table(lines: Sequence[Sequence[str]], caption: str) -> None:
    heading, *body = lines
    table = Table("", *(Column(Text(title), justify="right") for title in heading[1:]))
    for line in body:
        table.add_row(*map(Text, line))
    Console().print(table, Text(caption), soft_wrap=False)


def png_of(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def render_page(sections: Sequence[Section], **fields: Any) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["png"] = lambda figure: b64encode(png_of(figure)).decode()
    template = Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8")
    return environment.from_string(template).render(sections=sections, **fields)
