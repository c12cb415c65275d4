"""The text sections of a run's report. Users' texts are escaped here."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from html import escape
from itertools import islice

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from dllogic.samplers.neighbours import Item
from dllogic.samplers.text.edits import parts
from dllogic.text.attacks import Attack
from dllogic.text.smoothing import Certificate, Smoothed
from dllogic.training.job import Section

_WITNESSES_SHOWN = 25
_PIECES = re.compile(r"\w+|\W+")
_DELETED = "<del style='background:#fdd;color:#000'>{}</del>"
_INSERTED = "<ins style='background:#cfc;color:#000'>{}</ins>"


def highlighted(original: Item, changed: Item) -> str:
    """HTML that shows which words differ."""
    return "<br>".join(map(_highlighted, parts(original), parts(changed), strict=True))


def _highlighted(original: str, changed: str) -> str:
    old, new = _PIECES.findall(original), _PIECES.findall(changed)
    html = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        before, after = escape("".join(old[a:b])), escape("".join(new[c:d]))
        html.append(
            before if kind == "equal" else _DELETED.format(before) + _INSERTED.format(after)
        )
    return "".join(html)


def witnesses_section(
    name: str, attack: Attack, items: Sequence[Item], labels: Sequence[str]
) -> Section:
    rows = [
        f"<tr><td>{row}</td><td>{escape(labels[row])}</td>"
        f"<td dir='auto' style='text-align:start'>{highlighted(items[row], witness)}</td></tr>"
        for row, witness in islice(attack.witnesses.items(), _WITNESSES_SHOWN)
    ]
    table = f"<table><tr><th>Row</th><th>Label</th><th>Edit</th></tr>{''.join(rows)}</table>"
    more = "<p>witnesses.csv has them all.</p>" * (len(attack.witnesses) > len(rows))
    return Section(f"Attack: {name}", f"<p>{escape(str(attack))}.</p>{table * bool(rows)}{more}")


def witnesses_csv(
    attacks: Mapping[str, Attack], items: Sequence[Item], labels: Sequence[str]
) -> str:
    texts = ["text"] if isinstance(items[0], str) else ["text_a", "text_b"]
    rows: list[Iterable[object]] = [["attack", "row", "label", *texts]]
    rows[0] = [*rows[0], *(f"edited_{text}" for text in texts)]
    for name, attack in attacks.items():
        for row, witness in attack.witnesses.items():
            rows.append([name, row, labels[row], *parts(items[row]), *parts(witness)])
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return file.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def trade_off_section(
    history: Sequence[Mapping[str, float]], fickle: str, obstinate: str
) -> Section:
    """Each epoch's success of the synonym attack against that of the antonym attack."""
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    points = [
        (round(figures["epoch"]), 100 * figures[fickle], 100 * figures[obstinate])
        for figures in history
        if fickle in figures and obstinate in figures
    ]
    axes.plot([x for _, x, _ in points], [y for _, _, y in points], marker="o")
    for epoch, x, y in points:
        axes.annotate(f"epoch {epoch}", (x, y), xytext=(5, 5), textcoords="offset points")
    axes.set(xlabel="synonym attack success (%)", ylabel="antonym attack success (%)")
    axes.margins(0.2)
    return Section("Synonym against antonym success", "<p>Lower left is better.</p>", figure)


def map_section(vectors: Mapping[str, Tensor], seed: int) -> Section:
    """A t-SNE plot of equally many originals and neighbours, each joined to its original."""
    from sklearn.manifold import TSNE

    stacked = np.concatenate([group.numpy(force=True) for group in vectors.values()])
    perplexity = min(15, (len(stacked) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="cosine", init="random", random_state=seed)
    groups = np.split(tsne.fit_transform(stacked), len(vectors))
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, points, marker in zip(vectors, groups, "o+x", strict=False):
        axes.plot(*np.stack([groups[0], points]).transpose(2, 0, 1), color="0.85", zorder=0)
        axes.scatter(points[:, 0], points[:, 1], label=name, marker=marker, s=22)
    axes.set(xticks=[], yticks=[])
    axes.legend()
    note = "<p>Fickle examples should lie on their originals, and obstinate ones apart.</p>"
    return Section("Original, fickle and obstinate examples (t-SNE)", note, figure)


def certificates_section(smoothed: Smoothed, certificates: Sequence[Certificate]) -> Section:
    return Section("Statistical certificates", f"<p>{escape(smoothed.summary(certificates))}.</p>")
