"""Files with named columns: CSV and its relatives, and Parquet."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dllogic.errors import InputError, did_you_mean
from dllogic.formats.data.arrays import Array
from dllogic.formats.limits import MAX_ARRAY_BYTES, MAX_TABLE_BYTES, reading

_SEPARATORS = "\t;|,"  # on a tie the rarer character wins: commas also occur inside cells
_SAMPLE_LINES = 100
_RANGES_SHOWN = 8
_TRUTHS = {"true": 1.0, "false": 0.0}


class Table(NamedTuple):
    """Cells as text. `names` is empty without a header; `lines` has each row's line in the file."""

    path: Path
    names: list[str]
    rows: list[list[str]]
    lines: list[int]

    def columns(self, pick: str | None) -> list[int]:
        return pick_columns(self.path, self.names, len(self.rows[0]), pick)

    def numbers(self, columns: Sequence[int], decimal: str = ".") -> Array:
        """The given columns as a matrix. A cell that is no finite number is an error."""
        matrix = np.empty((len(self.rows), len(columns)))
        for index, row in enumerate(self.rows):
            matrix[index] = _numbers([row[column] for column in columns], decimal)
        if np.isfinite(matrix).all():
            return matrix
        index, position = divmod(int(np.isfinite(matrix).argmin()), len(columns))
        column = columns[position]
        cell = self.rows[index][column]
        others = [i for i in columns if np.isfinite(_number(self.rows[index][i], decimal))]
        hint = (
            f"pick the numeric columns, as in {self.path.name}#{_ranges(others) or 'FIRST..LAST'}"
        )
        if not cell.strip():
            hint = "fill it in, or remove the row"
        elif decimal == "." and np.isfinite(_number(cell, ",")):
            hint = "if the comma is the decimal mark, add #decimal=comma"
        elif index:  # the column has held numbers so far
            hint = "correct it, or remove the row"
        name = f"`{self.names[column]}`" if self.names else column
        place = f"{self.path}:{self.lines[index]}"
        raise InputError(f"{place}: {cell[:40]!r} in column {name} is not a number: {hint}")


def read_table(path: Path, header: bool | None = None) -> Table:
    """Read a UTF-8 table without its title, its empty rows and its empty columns."""
    with reading(path, "a table", MAX_TABLE_BYTES):
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                separator = _separator(list(islice(file, _SAMPLE_LINES)))
                file.seek(0)
                reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
                records = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
        except UnicodeDecodeError:
            raise ValueError('it is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from None
        records = _without_title(records)
        if not records:
            raise ValueError("it has no rows")
    lines, rows = [line for line, _ in records], _rectangle(path, records)
    if not (_has_header(path, lines[0], rows) if header is None else header):
        return Table(path, [], rows, lines)
    if len(rows) == 1:
        raise InputError(f"{path} has a header and no rows")
    return Table(path, [name.strip() for name in rows[0]], rows[1:], lines[1:])


def read_parquet(path: Path, pick: str | None) -> Array:
    """The picked columns side by side. A column of equally long lists adds dimensions."""
    try:
        from pyarrow import parquet, types  # type: ignore[import-untyped,unused-ignore]
    except ImportError as error:
        raise InputError(f"reading {path} needs pyarrow: pip install 'dllogic[parquet]'") from error
    with reading(path, "Parquet"):
        file = parquet.ParquetFile(path)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        picked = [names[column] for column in pick_columns(path, names, len(names), pick)]
        if file.metadata.num_rows * len(picked) * 8 > MAX_ARRAY_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_ARRAY_BYTES:,} bytes")
        table, arrays = file.read(picked), []
        for name in picked:
            values = table[name].combine_chunks()
            shape = [len(values)]
            while hasattr(values, "value_lengths") and not values.null_count:
                lengths = values.value_lengths().unique().to_pylist()
                if len(lengths) != 1:
                    raise ValueError(f"the lists in column `{name}` differ in length")
                values, shape = values.flatten(), shape + lengths
            numeric = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
            if values.null_count:
                raise ValueError(f"column `{name}` has missing values")
            if not any(test(values.type) for test in numeric):
                raise ValueError(f"column `{name}` holds {values.type}; pick the numeric columns")
            arrays.append(np.array(values.cast("float64", safe=False)).reshape(shape))
        return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=1)


def pick_columns(path: Path, names: Sequence[str], width: int, pick: str | None) -> list[int]:
    """The positions for a list such as `age,bmi..dose,-1`: names, or positions from 0."""

    def position(word: str) -> int:
        found = [i for i, name in enumerate(names) if name == word] or [
            i for i, name in enumerate(names) if name.casefold() == word.casefold()
        ]
        if len(found) > 1:
            raise InputError(f"{path} has several columns named `{word}`: pick by position")
        if found:
            return found[0]
        if word.removeprefix("-").isdecimal() and -width <= float(word) < width:
            return int(float(word)) % width
        known = ", ".join(names[:20]) or f"0 to {width - 1}"
        hint = did_you_mean(word, names) or f"its columns are {known}"
        raise InputError(f"{path} has no column `{word}`: {hint}")

    if pick is None:
        return list(range(width))
    columns: list[int] = []
    for part in [pick] if pick in names else map(str.strip, pick.split(",")):
        first, dots, last = (part, "", "") if part in names else part.partition("..")
        run = range(position(first), position(last if dots else first) + 1)
        if not run:
            raise InputError(f"in {path}, column `{last}` comes before `{first}`")
        columns += run
    return columns


def _numbers(cells: list[str], decimal: str) -> list[float]:
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):  # the common row, without a Python call for each cell
            return list(map(float, cells))
    return [_number(cell, decimal) for cell in cells]


def _number(cell: str, decimal: str = ".") -> float:
    """NaN where the cell is not a number."""
    if "_" in cell or (decimal != "." and "." in cell):
        return np.nan
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        return _TRUTHS.get(cell.strip().casefold(), np.nan)


def _separator(lines: list[str]) -> str:
    """The character that splits the most rows into one number of cells, if it splits over half.

    `csv.Sniffer` is misled by titles, by decimal commas and by files of one column.
    """

    def share(separator: str) -> float:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator) if row]
        split = Counter(width for width in widths if width > 1)
        return max(split.values(), default=0) / max(1, len(widths))

    best = max(_SEPARATORS, key=share)
    return best if share(best) > 0.5 else ","


def _ranges(columns: Sequence[int]) -> str:
    """The first few runs of positions, as a reference writes them: `1..3,5`."""
    runs = groupby(enumerate(columns), lambda pair: pair[1] - pair[0])
    spans = ([column for _, column in run] for _, run in islice(runs, _RANGES_SHOWN))
    return ",".join(f"{span[0]}..{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _without_title(records: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Drop the leading rows that have a single cell of text, above a wider table."""
    for start, (_, row) in enumerate(records[:_SAMPLE_LINES]):
        filled = [cell for cell in row if cell.strip()]
        if len(filled) > 1:
            return records[start:]
        if np.isfinite(_number(filled[0])) or not row[0].strip():
            return records[start:] if len(row) > 1 else records
    return records


def _rectangle(path: Path, records: list[tuple[int, list[str]]]) -> list[list[str]]:
    first_line, width = records[0][0], len(records[0][1])
    while not any(row[width - 1 : width] and row[width - 1].strip() for _, row in records):
        width -= 1
    for line, row in records:
        if len(row) < width or any(map(str.strip, row[width:])):
            raise InputError(
                f"{path}:{line}: this row has {len(row)} cells, and line {first_line} has {width}"
            )
    used = [i for i in range(width) if any(row[i].strip() for _, row in records)]
    return [row if len(row) == len(used) else [row[i] for i in used] for _, row in records]


def _has_header(path: Path, line: int, rows: list[list[str]]) -> bool:
    first, *others = (
        [bool(np.isfinite(_number(cell.replace(",", ".")))) for cell in row] for row in rows[:2]
    )
    if not any(first):
        return True
    counting = len(first) > 2 and rows[0] == [str(i) for i in range(len(first))]  # as pandas writes
    if not counting and (all(first) or first in others):
        return False
    raise InputError(
        f"{path}:{line}: this row could be names or data: add #header=yes or #header=no"
    )
