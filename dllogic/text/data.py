"""Labelled texts: columns, classes, the split into training and test rows, and streaming."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import isfinite
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from unicodedata import normalize

from dllogic.errors import InputError, did_you_mean
from dllogic.samplers.neighbours import Item
from dllogic.text.tables import Named, Row, find_column, is_table, read_rows

_TEXT_COLUMNS = (
    ("text_a", "text_b"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("sentence1", "sentence2"),
    ("text",),
    ("sentence",),
)
_CHOOSING = " (choose with `--text columns:NAME --text label:NAME`, or `FILE#TEXT,LABEL`)"
_LABEL_COLUMNS = ("label", "stars", "rating", "labels", "class")
_MOST_CLASSES = 10_000
_SHUFFLED_AT_ONCE = 10_000


class Example(NamedTuple):
    item: Item
    label: Any  # as the source has it
    place: str


class Corpus(NamedTuple):
    """`train` reads the training rows afresh. A corpus of ratings has no `classes`."""

    train: Callable[[], Iterable[Example]]
    size: int
    test: list[Example]
    classes: list[str]


def locate(source: str, base: Path) -> str | Path:
    """A file or folder under `base`, or else the name of something on the hub."""
    path = base / Path(source).expanduser()
    return path if is_table(source) or path.exists() else source


def text_columns(row: Mapping[str, Any], wanted: Sequence[str], place: str) -> list[str]:
    present = {column.casefold() for column in row}
    usual = next((names for names in _TEXT_COLUMNS if present >= set(names)), ("text",))
    return [find_column([name], row, place, _CHOOSING) for name in wanted or usual]


def label_column(row: Mapping[str, Any], wanted: str | None, place: str) -> str:
    return find_column([wanted] if wanted else _LABEL_COLUMNS, row, place, _CHOOSING)


def item_of(row: Mapping[str, Any], columns: Sequence[str], place: str) -> Item:
    for column in columns:
        if not isinstance(row.get(column), str):
            raise InputError(
                f"{place}: `{column}` should be a text, but is {row.get(column)!r:.40}"
            )
    return tuple(row[column] for column in columns) if columns[1:] else row[columns[0]]


def examples(rows: Iterable[Row], texts: Sequence[str], label: str | None) -> Iterator[Example]:
    columns: list[str] = []
    for place, row in rows:
        if not columns:
            columns, label = text_columns(row, texts, place), label_column(row, label, place)
        item = item_of(row, columns, place)
        if not "".join(item).strip():
            raise InputError(f"{place}: the row has no text; fill it in, or remove the row")
        yield Example(item, row.get(str(label)), place)


def class_name(label: Any, place: str) -> str:
    """One spelling for each class: `1`, `1.0` and `"1"` are one, as are `Yes` and `yes`."""
    if isinstance(label, Named):
        return label.names[label]
    name = "" if label is None else normalize("NFKC", str(label)).strip()
    if name.casefold() in ("", "nan") or isinstance(label, list | dict):
        raise InputError(f"{place}: the row needs one label, but has {label!r:.40}")
    whole, point, fraction = name.partition(".")
    return whole if point and whole.lstrip("-").isdecimal() and not fraction.strip("0") else name


def classes_of(labels: Iterable[tuple[Any, str]]) -> list[str]:
    """The source's own classes, or else those that occur: numbers by size, then names."""
    found: dict[str, str] = {}
    places: dict[str, str] = {}
    for label, place in labels:
        if isinstance(label, Named):
            return list(label.names)
        name = class_name(label, place)
        found.setdefault(name.casefold(), name)
        places.setdefault(name.casefold(), place)
        if len(found) > _MOST_CLASSES:
            raise InputError(f"{place}: over {_MOST_CLASSES:,} classes; is this the label column?")
    numbers = sorted((key for key in found if key.removeprefix("-").isdecimal()), key=float)
    if len(numbers) > 1 and (odd := [key for key in found if key not in numbers]):
        raise InputError(
            f"{places[odd[0]]}: the label `{found[odd[0]][:40]}` is not a whole number, as others "
            "are; correct it, or list the classes under [text] `classes`"
        )
    return [found[key] for key in dict.fromkeys([*numbers, *sorted(found)])]


def targets(labels: Iterable[tuple[Any, str]], classes: Sequence[str]) -> list[Any]:
    """Class numbers or, without classes, ratings."""
    if not classes:
        return [_rating(label, place) for label, place in labels]
    numbers = {class_name(name, "the classes").casefold(): n for n, name in enumerate(classes)}
    found = []
    for label, place in labels:
        name = class_name(label, place)
        if isinstance(label, Named) and name.casefold() not in numbers:
            name = str(int(label))
        if name.casefold() not in numbers:
            hint = did_you_mean(name, classes) or f"the classes are {', '.join(classes[:20])}"
            raise InputError(f"{place}: unknown class `{name[:40]}`; {hint}")
        found.append(numbers[name.casefold()])
    return found


def _rating(label: Any, place: str) -> float:
    try:
        if isfinite(rating := float(label)):
            return rating
    except TypeError, ValueError:
        pass
    raise InputError(f"{place}: the rating {label!r:.40} is not a number")


def load_corpus(
    train: str | Path,
    test: str | Path | None = None,
    *,
    columns: Sequence[str] = (),
    label: str | None = None,
    ratings: bool = False,
    classes: Sequence[str] = (),
    subset: str | None = None,
    splits: Sequence[str] = ("train", "test"),
    streaming: bool = False,
    rows: int | None = None,
    test_rows: int = 10_000,
) -> Corpus:
    """The first `rows` of `train`. A file without a `test` file gives up a tenth of its rows."""

    def reader(
        source: str | Path, split: str, limit: int | None
    ) -> Callable[[], Iterable[Example]]:
        def read() -> Iterator[Example]:
            table = read_rows(source, split=split, subset=subset, streaming=streaming)
            return islice(examples(table, columns, label), limit)

        return read if streaming else list(read()).__iter__

    whole = reader(train, splits[0], rows)
    count = sum(1 for _ in whole())
    if not (classes or ratings):
        classes = classes_of((row.label, row.place) for row in whole())
    if count < 2 or (not ratings and len(classes) < 2):
        raise InputError(f"{train}: training needs at least two rows, and two classes or ratings")
    if test is not None or not is_table(train):
        tested = list(reader(test or train, splits[1], test_rows)())
        if not tested:
            raise InputError(f"{test or train}: there are no test rows")
        return Corpus(whole, count, tested, [] if ratings else list(classes))
    # At random, since files are often sorted by class or alternate between classes.
    aside = set(Random(0).sample(range(count), min(test_rows, max(1, count // 10))))
    return Corpus(
        lambda: (row for index, row in enumerate(whole()) if index not in aside),
        count - len(aside),
        [row for index, row in enumerate(whole()) if index in aside],
        [] if ratings else list(classes),
    )


def shuffled_batches(rows: Iterable[Example], size: int, seed: str) -> Iterator[list[Example]]:
    """Batches from a stream, shuffled through a buffer of fixed size."""
    random = Random(seed)

    def shuffled() -> Iterator[Example]:
        remaining = iter(rows)
        buffer = list(islice(remaining, _SHUFFLED_AT_ONCE))
        for row in remaining:
            index = random.randrange(len(buffer))
            yield buffer[index]
            buffer[index] = row
        yield from random.sample(buffer, len(buffer))

    stream = shuffled()
    while batch := list(islice(stream, size)):
        yield batch
