"""From the options' data to columns, and from columns to training, held-out and test rows."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    default_collate,
)

from dllogic.errors import BindingError, InputError
from dllogic.formats.data import load_dataset
from dllogic.formats.resources import load_resource
from dllogic.training.networks import shape_of
from dllogic.training.options import Options
from dllogic.training.rows import (
    Batch,
    Indexed,
    NoRows,
    Rows,
    Stream,
    Table,
    check_lengths,
    named_columns,
    size_of,
    take,
)
from dllogic.typecheck.signatures import Port, Resource, Sort
from dllogic.vision import load_images

_HELD_OUT = 200
_FEWEST_TO_SPLIT = 50
_STEPS_WITHOUT_DATA = 100


class Split(NamedTuple):
    rows: Rows
    #: Training rows in memory: all of them, or the first ones of a `Dataset`.
    seen: Batch
    held_out: Batch
    #: Empty if there are too few rows to spare any.
    test: Batch


def as_column(given: object, resource: Resource | None) -> Any:
    """A tensor, or for a data set of records a mapping of them."""
    if isinstance(given, str):
        given = load_resource(resource, given) if resource else load_dataset(given)
    if isinstance(given, Mapping):
        return given
    return squeezed(torch.as_tensor(given).detach(), resource)


def squeezed(column: Any, resource: Resource | None) -> Any:
    """Without the axes of size 1 that the declaration lacks."""
    if resource is not None and len(resource.outputs) == 1 and isinstance(column, Tensor):
        while column.ndim > len(resource.outputs[0].dims) and 1 in column.shape[1:]:
            column = column.squeeze(column.shape.index(1, 1))
    return column


def image_columns(source: str, datasets: Mapping[str, Resource]) -> tuple[Batch, Batch]:
    """Training and test columns: images, then labels, under the names that have their types."""
    data = load_images(source)
    images, labels = (_named(datasets, sort) for sort in (Sort.REAL, Sort.INDEX))
    shape = tuple(data.train_images.shape[1:])
    if images in datasets:
        port = datasets[images].outputs[0]
        row = port._replace(dims=port.dims[1:])
        padded = (1,) * (len(row.dims) - len(shape)) + shape
        declared = shape_of((row,), {}) or (padded if row.dims[1:] else (prod(shape),))
        if prod(declared) != prod(shape):
            message = f"`{images}` has rows of {list(declared)}, but {source} has {list(shape)}"
            raise BindingError(message, datasets[images].span, f"bind it with -d {images}:FILE")
        shape = declared
    train = {images: data.train_images.reshape(-1, *shape), labels: data.train_labels}
    return train, {images: data.test_images.reshape(-1, *shape), labels: data.test_labels}


def _named(datasets: Mapping[str, Resource], sort: Sort) -> str:
    usual, least_rank = ("images", 2) if sort is Sort.REAL else ("labels", 1)
    names = [
        name
        for name, resource in datasets.items()
        if resource.outputs[0].sort is sort and len(resource.outputs[0].dims) >= least_rank
    ]
    if len(names) > 1:
        message = f"the {usual} could be {' or '.join(f'`{name}`' for name in names)}"
        raise BindingError(message, datasets[names[1]].span, "bind all but one with -d NAME:FILE")
    return names[0] if names else usual


def sizes_in(columns: Batch, datasets: Mapping[str, Resource]) -> dict[str, int]:
    """The sizes that the data show, as far as building a network needs them."""
    sizes: dict[str, int] = {}
    for name, column in columns.items():
        if name in datasets and isinstance(column, Tensor) and column.numel():
            port: Port = datasets[name].outputs[0]
            found = list(zip(port.dims, column.shape, strict=False))
            if port.limit is not None:
                found.append((port.limit, int(column.max()) + 1))
            sizes |= {str(size): value for size, value in found if str(size) in size.names}
    return sizes


def split_columns(columns: Batch, test: Batch, options: Options, guarded: bool) -> Split:
    if not columns:
        return Split(NoRows(options.steps_per_epoch or _STEPS_WITHOUT_DATA), {}, {}, {})
    check_lengths(columns)
    train, held_out, spared = _cut(size_of(columns), options, bool(test), guarded)
    seen = take(columns, train)
    return Split(Table(seen), seen, _rows(columns, held_out), test or _rows(columns, spared))


def split_loader(
    data: Any, names: Sequence[str], test: Batch, options: Options, guarded: bool
) -> Split:
    """A `DataLoader` that only shuffles is read by index, which lets searches start warm."""
    dataset, collate, workers = data, default_collate, 0
    if isinstance(data, DataLoader):
        plain = type(data.sampler) in (RandomSampler, SequentialSampler) and data.batch_size
        if plain and len(cast(Sized, data.sampler)) == len(cast(Sized, data.dataset)):
            dataset, collate, workers = data.dataset, data.collate_fn, data.num_workers
    elif isinstance(data, IterableDataset):
        dataset = DataLoader(data, options.batch_size)
    if isinstance(dataset, DataLoader) or not hasattr(dataset, "__getitem__"):
        return _streamed(dataset, names, test, options)

    def collated(ids: Tensor) -> Batch:
        items = [dataset[i] for i in ids.tolist()]
        return named_columns(collate(items), names) if items else {}

    if len(dataset) == 0:
        raise InputError("`data` has no rows")
    train, held_out, spared = _cut(len(dataset), options, bool(test), guarded)
    rows = Indexed(Subset(dataset, train.tolist()), names, len(train), collate, workers)
    seen = collated(train[: max(options.evaluation_rows, 1)])
    return Split(rows, seen, collated(held_out), test or collated(spared))


def first_rows(data: Any, names: Sequence[str], count: int) -> Batch:
    """Up to `count` rows of a `Dataset`, or of an iterable of batches, in memory."""
    by_row = isinstance(data, IterableDataset) or hasattr(data, "__getitem__")
    batches: list[Batch] = []
    for item in DataLoader(data, min(count, 256)) if by_row else data:
        batches.append(named_columns(item, names))
        if sum(map(size_of, batches)) >= count:
            break
    if not batches:
        raise InputError("`data` has no rows")
    return {name: torch.cat([batch[name] for batch in batches])[:count] for name in batches[0]}


def _streamed(data: Iterable[Any], names: Sequence[str], test: Batch, options: Options) -> Split:
    steps = options.steps_per_epoch
    with suppress(TypeError):
        steps = steps or len(cast(Sized, data))
    if not steps:
        raise InputError("`data` has no length, so `steps_per_epoch` must be given")
    rows = Stream(lambda _: (named_columns(item, names) for item in data), steps)
    return Split(rows, first_rows(data, names, max(options.evaluation_rows, 1)), {}, test)


def _cut(count: int, options: Options, has_test: bool, guarded: bool) -> list[Tensor]:
    """The training, held-out and test rows. The same rows are spared under every seed."""
    spare = not (has_test or options.repair) and count >= _FEWEST_TO_SPLIT
    test = min(count // 10, options.evaluation_rows) if spare else 0
    held_out = _HELD_OUT if guarded and count >= 10 * _HELD_OUT else 0
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    return [ids.sort().values for ids in order.split([count - held_out - test, held_out, test])]


def _rows(columns: Batch, ids: Tensor) -> Batch:
    return take(columns, ids) if len(ids) else {}
