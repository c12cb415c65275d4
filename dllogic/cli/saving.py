"""The files of `falsify` and `verify`: verdicts, witnesses as data and as a picture, and sweeps."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from torch import Tensor

from dllogic.cli.outcomes import Outcome, Row, as_json
from dllogic.cli.pictures import gallery, sweep_plot
from dllogic.formats.atomic import write_atomically

_WIDEST_TABLE = 200  # numbers per witness
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

type Witnesses = Mapping[int, Mapping[str, Any]]


def save(outcomes: Sequence[Outcome], folder: Path | None) -> Path:
    """Without a folder, only the plot of a sweep is saved. Returns the folder, or that file."""
    swept = [outcome for outcome in outcomes if outcome.setting]
    if folder is None:
        plot = Path("dllogic-sweep.png")
        write_atomically(plot, sweep_plot(swept))
        return plot
    write_atomically(folder / "report.json", json.dumps(as_json(outcomes)) + "\n")
    for outcome in outcomes:
        name = "-".join([outcome.name, *(outcome.setting or ())])
        _save_outcome(outcome, folder / re.sub(r"[^\w.+-]|^\.", "_", name))
    if swept:
        header = ["property", "parameter", "value", *swept[0].counts, "rate"]
        rows = [
            [
                run.name,
                run.setting[0],
                run.resources[run.setting[0]],
                *run.counts.values(),
                run.rate,
            ]
            for run in swept
            if run.setting
        ]
        write_atomically(folder / "sweep.csv", _csv([header, *rows]))
        write_atomically(folder / "sweep.png", sweep_plot(swept))
    return folder


def _save_outcome(outcome: Outcome, folder: Path) -> None:
    rows = ([number, *row] for number, row in enumerate(outcome.rows))
    write_atomically(folder / "verdicts.csv", _csv([["row", *Row._fields], *rows]))
    witnesses = dict(sorted(outcome.report.witnesses.items()))
    files = {
        "witnesses.npz": _archive(witnesses),
        "witnesses.csv": _table(witnesses),
        "witnesses.png": gallery(witnesses, outcome.resources, len(outcome.report.verdicts)),
    }
    for name, content in files.items():
        if content is None:  # an earlier run's witnesses must not pass for this one's
            (folder / name).unlink(missing_ok=True)
        else:
            write_atomically(folder / name, content)


def _archive(witnesses: Witnesses) -> bytes | None:
    """An array per variable, and `NAME.rows` for the rows that its entries belong to."""
    found: dict[str, dict[int, Any]] = {}
    for row, witness in witnesses.items():
        for name, value in witness.items():
            if not isinstance(value, str | tuple):
                array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
                found.setdefault(name, {})[row] = array
    arrays: dict[str, Any] = {}
    for name, by_row in found.items():
        # Two quantifiers may use one name for variables of different shapes.
        for number, shape in enumerate(dict.fromkeys(array.shape for array in by_row.values())):
            rows = [row for row, array in by_row.items() if array.shape == shape]
            key = f"{name}.{number}" if number else name
            arrays |= {key: np.stack([by_row[row] for row in rows]), f"{key}.rows": np.array(rows)}
    file = BytesIO()
    with ZipFile(file, "w") as archive:  # `np.savez` cannot take a variable that is called `file`
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return file.getvalue() if arrays else None


def _table(witnesses: Witnesses) -> str | None:
    records = []
    for row, witness in witnesses.items():
        record: dict[str, Any] = {"row": row}
        for name, value in witness.items():
            cells = value.numpy(force=True).flatten() if isinstance(value, Tensor) else value
            if isinstance(cells, tuple | np.ndarray) and len(cells) > _WIDEST_TABLE:
                return None
            if isinstance(cells, tuple | np.ndarray):
                record |= {f"{name}[{i}]": cell for i, cell in enumerate(cells)}
            else:
                record[name] = cells
        records.append(record)
    header = list(dict.fromkeys(key for record in records for key in record))
    return _csv([header, *(map(record.get, header) for record in records)]) if header[1:] else None


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    """An apostrophe keeps a spreadsheet from running a text that starts like a formula."""
    text = StringIO()
    csv.writer(text).writerows(
        [
            f"'{c}" if isinstance(c, str) and c.lstrip(" ").startswith(_FORMULA_STARTS) else c
            for c in row
        ]
        for row in rows
    )
    return text.getvalue()
