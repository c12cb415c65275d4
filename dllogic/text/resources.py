"""The resources of a text spec, from the references that `falsify` and `verify` are given."""

from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from dllogic.errors import InputError
from dllogic.formats import resources as numeric
from dllogic.formats.data import parse_reference
from dllogic.text import data
from dllogic.text.catalogue import NEIGHBOURHOODS, named_neighbourhood
from dllogic.text.loading import load_model
from dllogic.text.model import TextModel
from dllogic.text.roles import IMPLIED, names_a_class, network_of, parameter_of, roles_of
from dllogic.text.tables import Row, is_table, read_rows
from dllogic.typecheck.signatures import Resource


def load_resource(resource: Resource, reference: Any, base: Path = Path()) -> Any:
    """A neighbourhood by name, a model as `FOLDER#OUTPUT`, or texts as `FILE#COLUMNS#rows=A:B`."""
    if resource.kind == "neighbourhood":
        return named_neighbourhood(reference, base)
    if resource.kind == "network":
        name, _, output = reference.partition("#")
        if output not in ("", "scores", "embedding"):
            raise InputError(f"{reference}: a model's outputs are #scores and #embedding")
        return network_of(load_model(data.locate(name, base)), output or resource.name)
    rows, columns = _rows(reference, base)
    columns = data.text_columns(rows[0][1], columns, rows[0][0])
    return [data.item_of(row, columns, place) for place, row in rows]


def load_resources(
    declared: Mapping[str, Resource],
    references: Mapping[str, Any],
    data: str | None = None,
    needed: Collection[str] | None = None,
    base: Path = Path(),
) -> dict[str, Any]:
    """The references' values, with what the model and the names imply for the `needed` rest.

    `data` is `FILE#TEXT-COLUMNS,LABEL-COLUMN#rows=A:B`, and binds texts and labels by their types.
    """
    by_name = {n for n, r in declared.items() if r.kind == "parameter" and names_a_class(r)}
    plain = {name: value for name, value in references.items() if name not in by_name}
    values = numeric.load_resources(declared, plain, base, load_resource)
    model = next((value for value in values.values() if isinstance(value, TextModel)), None)
    for name, resource in declared.items():
        if name in values or not (name in references or needed is None or name in needed):
            continue
        if resource.kind == "neighbourhood" and name in NEIGHBOURHOODS:
            values[name] = named_neighbourhood(name)
        elif model and resource.kind == "network" and name == "embedding":
            values[name] = model.embedding
        elif model and resource.kind == "parameter" and (name in references or name in IMPLIED):
            values[name] = parameter_of(resource, references.get(name), model)
        elif name in references:
            values[name] = numeric.load_resource(resource, references[name], base)
    if data is not None:
        if model is None:
            raise InputError("--data reads labels by the model's classes; give one with -n")
        values = _labelled(declared, data, model, base) | values
    return values


def _labelled(
    declared: Mapping[str, Resource], reference: str, model: TextModel, base: Path
) -> dict[str, Any]:
    roles = roles_of(declared)
    rows, columns = _rows(reference, base)
    if len(columns) == 1:
        raise InputError(f"--data {reference}: name the text columns and then the label column")
    examples = list(data.examples(rows, columns[:-1], columns[-1] if columns else None))
    # Published classifiers name their classes, where their data sets only number them.
    numbered = not any(name.isdecimal() for name in model.classes) and not roles.ratings
    names = {str(number): name for number, name in enumerate(model.classes) if numbered}
    labels = ((names.get(str(row.label), row.label), row.place) for row in examples)
    wanted = data.targets(labels, [] if roles.ratings else model.classes)
    return {roles.texts: [row.item for row in examples], roles.targets: torch.tensor(wanted)}


def _rows(reference: str, base: Path) -> tuple[list[Row], list[str]]:
    """The picked rows and column names. On the hub, `#key=SPLIT` picks the split (`test`)."""
    picked = parse_reference(reference, base)
    local = is_table(picked.path) or picked.path.is_file()
    source = picked.path if local else data.locate(reference.partition("#")[0], base)
    span = picked.rows
    forwards = all(end is None or end >= 0 for end in (span.start, span.stop, span.step))
    table = read_rows(source, split=picked.key or "test")
    rows = list(islice(table, span.stop if forwards else None))[span]
    if not rows:
        raise InputError(f"{reference}: there are no such rows")
    return rows, [name.strip() for name in picked.columns.split(",")] if picked.columns else []
