"""Rows of named columns, from a file or from the Hugging Face hub."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dllogic.errors import InputError, did_you_mean
from dllogic.formats.data import read_table

#: A row's place, for messages, and its values by column.
type Row = tuple[str, Mapping[str, Any]]

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_BUILDERS = {".jsonl": "json", ".ndjson": "json", ".json": "json", ".parquet": "parquet"}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def is_table(source: str | Path) -> bool:
    """Whether `source` is the name of a file of rows, and not of a data set on the hub."""
    return Path(source).suffix.lower() in _SEPARATORS | _BUILDERS


def read_rows(
    source: str | Path, *, split: str = "train", subset: str | None = None, streaming: bool = False
) -> Iterator[Row]:
    """The rows of a file, or of one split of a hub data set. Empty rows are left out."""
    path, suffix = Path(source), Path(source).suffix.lower()
    if is_table(source) and not path.is_file():
        raise InputError(f"{path}: no such file")
    if suffix == ".csv" and not streaming:
        table = read_table(path, header=True)
        names = _header(table.names, str(path))
        rows = (dict(zip(names, map(str.strip, row), strict=True)) for row in table.rows)
        return zip((f"{path}:{line}" for line in table.lines), rows, strict=True)
    if suffix in _SEPARATORS:
        return _delimited(path, _SEPARATORS[suffix])
    if suffix in _BUILDERS:
        return _loaded(str(path), _BUILDERS[suffix], data_files=str(path), streaming=True)
    if path.is_file():
        raise InputError(f"{path}: a table ends in one of {', '.join(_SEPARATORS | _BUILDERS)}")
    return _loaded(str(source), str(source), name=subset, split=split, streaming=streaming)


def _delimited(path: Path, separator: str) -> Iterator[Row]:
    """Rows one at a time, in constant memory."""
    # The reader in `datasets` would turn the text "NA" into a gap, and shift the columns of a row
    # with a stray separator. Tab-separated corpora leave quotes unbalanced, so those are text.
    tabs = separator == "\t"
    quoting: Any = csv.QUOTE_NONE if tabs else csv.QUOTE_MINIMAL
    header: list[str] = []
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(
            file, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
        )
        try:
            for cells in reader:
                place = f"{path}:{reader.line_num}"
                cells = [(_unquoted(cell) if tabs else cell).strip() for cell in cells]
                if not any(cells):
                    continue
                if not header:
                    header = _header(cells, place)
                elif cells == header:
                    continue
                elif any(cells[len(header) :]) or any(header[len(cells) :]):
                    raise InputError(
                        f"{place}: {len(cells)} values, but the first row names {len(header)} "
                        f"columns ({', '.join(header)[:80]}); it must be the header, and a text "
                        f"that holds {separator!r} must be quoted"
                    )
                else:
                    yield place, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: the file is not UTF-8; save it as UTF-8") from None


def _unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell


def _header(cells: list[str], place: str) -> list[str]:
    if len(cells) == 1 and (other := re.search("[;\t|,]", cells[0])):
        raise InputError(
            f"{place}: the columns are separated by {other[0]!r}; "
            "use commas in a .csv file, or tabs in a .tsv file"
        )
    names = [cell.casefold() for cell in cells if cell]
    if len(set(names)) < len(names):
        raise InputError(f"{place}: two columns have the same name")
    return cells


def _loaded(source: str, loader: str, split: str = "train", **options: Any) -> Iterator[Row]:
    import datasets

    try:
        table = datasets.load_dataset(loader, split=split, **options)
        features = (table.features or {}).items()
        named = {column: f for column, f in features if isinstance(f, datasets.ClassLabel)}
        for number, row in enumerate(table, 1):
            # The hub marks a row that has no label with -1.
            if all(row[column] != -1 for column in named):
                labels = {c: Named(row[c], f.names) for c, f in named.items() if row[c] is not None}
                yield f"{source}: row {number}", row | labels
    except Exception as error:  # the loaders share no family of errors
        raise InputError(f"{source}: cannot be read: {error.__cause__ or error}") from None


class Named(int):
    """A class number that came with the names of all the classes."""

    names: Sequence[str]

    def __new__(cls, number: int, names: Sequence[str]) -> Named:
        label = super().__new__(cls, number)
        label.names = names
        return label


def find_column(wanted: Sequence[str], columns: Iterable[str], place: str, advice: str = "") -> str:
    """The first of the `wanted` columns that there is, whatever its letter case."""
    known = {column.casefold(): column for column in columns if column}
    for name in wanted:
        if name.casefold() in known:
            return known[name.casefold()]
    hint = did_you_mean(wanted[0], known.values())
    hint = hint or f"the first row names the columns {', '.join(known.values())[:200]}"
    raise InputError(f"{place}: no column `{wanted[0]}`; {hint}{advice}")


def read_word_table(path: Path) -> list[tuple[str, str]]:
    """Pairs of a word and one replacement."""
    names = (("word", "correct"), ("replacement", "misspelling", "synonym", "antonym"))
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    pairs = []
    for place, row in read_rows(path):
        word, new = (row[find_column(wanted, row, place)] for wanted in names)
        if not (isinstance(word, str) and isinstance(new, str) and word and new):
            raise InputError(f"{place}: a row needs a word and its replacement")
        pairs.append((word, new))
    if not pairs:
        raise InputError(f"{path}: the table has no rows")
    return pairs
