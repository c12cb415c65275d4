"""References to data: a file, then what to take from it, as in `set.npz#images#scale=1/255`."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dllogic.errors import InputError, did_you_mean
from dllogic.formats.data.arrays import Array, read_idx, read_npy, read_npz
from dllogic.formats.data.tables import pick_columns, read_parquet, read_table


class Reference(NamedTuple):
    path: Path
    key: str | None = None
    columns: str | None = None
    rows: slice = slice(None)
    scale: tuple[float, float] | None = None  # a ratio, so that 1/255 is an exact division
    header: bool | None = None
    decimal: str = "."


def _rows(text: str) -> slice:
    if ":" not in text:
        return slice(int(text), int(text) + 1 or None)
    start, stop, *step = (int(end) if end else None for end in text.split(":", 2))
    if step == [0]:
        raise ValueError(text)
    return slice(start, stop, *step)


def _ratio(text: str) -> tuple[float, float]:
    above, slash, below = text.partition("/")
    ratio = float(above), float(below) if slash else 1.0
    if not (np.isfinite(ratio).all() and all(ratio)):
        raise ValueError(text)
    return ratio


# Each option's reader, and an example for the message when it fails.
_OPTIONS: dict[str, tuple[Any, str]] = {
    "key": (str, "images"),
    "columns": (str, "age,bmi..dose"),
    "rows": (_rows, "0:500"),
    "scale": (_ratio, "1/255"),
    "header": ({"yes": True, "no": False}.__getitem__, "yes"),
    "decimal": ({"comma": ",", "point": "."}.__getitem__, "comma"),
}


def parse_reference(reference: str | os.PathLike[str], base: Path = Path()) -> Reference:
    """Split `FILE#PICK#OPTION=VALUE...`. PICK is the key of an archive, or else the columns."""
    parts = os.fspath(reference).split("#")
    paths = [base / Path("#".join(parts[: end + 1])).expanduser() for end in range(len(parts))]
    end = max((i for i, path in enumerate(paths) if path.is_file()), default=0)  # `#` in a name
    options: dict[str, Any] = {}
    for part in parts[end + 1 :]:
        name, equals, value = part.partition("=")
        if not equals:
            keyed = paths[end].suffix.lower() == ".npz" and "key" not in options
            name, value = "key" if keyed else "columns", part
        if name not in _OPTIONS:
            hint = did_you_mean(name, _OPTIONS) or f"the options are {', '.join(_OPTIONS)}"
            raise InputError(f"{reference}: unknown option `{name}`: {hint}")
        if name in options:
            raise InputError(f"{reference}: `{name}` is given twice")
        read, example = _OPTIONS[name]
        try:
            options[name] = read(value)
        except KeyError, ValueError:
            raise InputError(f"{reference}: write `{name}` as in #{name}={example}") from None
    return Reference(paths[end], **options)


def load_dataset(reference: str | os.PathLike[str], base: Path = Path()) -> Array:
    """The numbers that a reference names, rows first. A relative path starts at `base`.

    Array files keep their element type. Tables give float64, and one column gives a vector.
    """
    source = parse_reference(reference, base)
    array = _read(source)
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{reference} has no rows: its shape is {list(array.shape)}")
    count, array = len(array), array[source.rows]
    if len(array) == 0:
        raise InputError(f"{reference} picks none of the {count} rows")
    if source.scale:
        exact = array.astype(np.result_type(array.dtype, np.float32))
        array = exact * source.scale[0] / source.scale[1]
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = np.isfinite(array).reshape(len(array), -1).all(axis=1).argmin()
        raise InputError(f"{reference}: row {range(count)[source.rows][row]} holds NaN or infinity")
    return np.ascontiguousarray(array)


def _read(source: Reference) -> Array:
    path, suffix = source.path, source.path.suffix.lower()
    if source.key is not None and suffix != ".npz":
        raise InputError(f"{path}: only an .npz archive has keys")
    if suffix == ".parquet":
        return read_parquet(path, source.columns)
    if suffix in (".csv", ".tsv", ".txt"):
        table = read_table(path, source.header)
        array = table.numbers(table.columns(source.columns), source.decimal)
        return array[:, 0] if array.shape[1] == 1 else array
    if suffix == ".npz":
        array = read_npz(path, source.key)
    elif suffix == ".npy":
        array = read_npy(path)
    elif "idx" in path.name.lower() or "ubyte" in path.name.lower() or not path.is_file():
        array = read_idx(path)
    else:
        known = ".idx, .idx.gz, .npy, .npz, .csv, .tsv and .parquet"
        raise InputError(f"cannot tell the format of {path} from its name: the formats are {known}")
    if source.columns is None:
        return array
    if array.ndim < 2:
        raise InputError(f"{path} has no columns: its shape is {list(array.shape)}")
    columns = pick_columns(path, [], array.shape[1], source.columns)
    return array[:, columns[0] if len(columns) == 1 else columns]
