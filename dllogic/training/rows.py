"""Training rows, and each process's share of each batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dllogic.errors import InputError

#: Equally long columns by name: tensors, or lists of texts.
type Batch = Mapping[str, Any]


class Share(NamedTuple):
    """One process's rows of one batch. `ids` name the same rows in every epoch."""

    batch: Batch
    ids: Tensor | None = None
    #: A process left without rows must still take the step, so it repeats one with no weight.
    filler: bool = False


class Epoch(NamedTuple):
    """Which batches to give: `number` counts from 0, and a resumed epoch `skip`s its first."""

    number: int
    batch_size: int
    seed: int
    skip: int = 0
    rank: int = 0
    processes: int = 1


class Rows(Protocol):
    def steps(self, batch_size: int) -> int:
        """The number of batches in an epoch."""

    def shares(self, epoch: Epoch) -> Iterator[Share]:
        """The same for the same `epoch`, so that a run can resume."""


def size_of(batch: Batch) -> int:
    return len(next(iter(batch.values()))) if batch else 1


def check_lengths(columns: Batch) -> None:
    sizes = {name: len(column) for name, column in columns.items()}
    if len(set(sizes.values())) > 1 or 0 in sizes.values():
        listed = ", ".join(f"`{name}` has {size}" for name, size in sizes.items())
        raise InputError(f"data sets need the same number of rows, at least one, but {listed}")


def take(batch: Batch, rows: Tensor) -> Batch:
    return {
        name: column[rows] if isinstance(column, Tensor) else [column[i] for i in rows.tolist()]
        for name, column in batch.items()
    }


def head(batch: Batch, count: int) -> Batch:
    return {name: column[:count] for name, column in batch.items()}


@dataclass(frozen=True)
class Table:
    """Columns in memory, shuffled in every epoch."""

    columns: Batch

    def __post_init__(self) -> None:
        check_lengths(self.columns)

    def steps(self, batch_size: int) -> int:
        return ceil(size_of(self.columns) / batch_size)

    def shares(self, epoch: Epoch) -> Iterator[Share]:
        for ids, filler in _shuffled(size_of(self.columns), epoch):
            yield Share(take(self.columns, ids), ids, filler)


@dataclass(frozen=True)
class Indexed:
    """A map-style `Dataset`. Its items are mappings, or tuples in the order of `names`."""

    dataset: Dataset[Any]
    names: Sequence[str]
    count: int
    collate: Callable[[list[Any]], Any] | None = None
    workers: int = 0

    def steps(self, batch_size: int) -> int:
        return ceil(self.count / batch_size)

    def shares(self, epoch: Epoch) -> Iterator[Share]:
        plan = list(_shuffled(self.count, epoch))
        loader = DataLoader(
            self.dataset,
            batch_sampler=[ids.tolist() for ids, _ in plan],
            collate_fn=self.collate,
            num_workers=self.workers,
            generator=torch.Generator().manual_seed(epoch.seed + epoch.number),
        )
        for (ids, filler), item in zip(plan, loader, strict=True):
            yield Share(named_columns(item, self.names), ids, filler)


@dataclass(frozen=True)
class Stream:
    """Ready-made batches, `count` in each epoch. Every process reads them all and keeps a part."""

    batches: Callable[[Epoch], Iterable[Batch]]
    count: int

    def steps(self, batch_size: int) -> int:
        return self.count

    def shares(self, epoch: Epoch) -> Iterator[Share]:
        batches: Iterator[Batch] = iter(())
        for position in range(self.count):
            # A loader shuffles with the global generator, whose state differs between processes.
            with torch.random.fork_rng(devices=[]):
                seed = hash((epoch.seed, epoch.number, position))
                torch.default_generator.manual_seed(seed)
                batch = next(batches, None)
                if batch is None:
                    batch = next(batches := iter(self.batches(epoch)), None)
            if batch is None:
                raise InputError("the stream of batches is empty, or cannot be read a second time")
            if position >= epoch.skip:
                mine = torch.arange(size_of(batch))[epoch.rank :: epoch.processes]
                yield Share(take(batch, mine)) if len(mine) else Share(head(batch, 1), None, True)


@dataclass(frozen=True)
class NoRows:
    """The steps of a spec that reads no data row by row."""

    count: int

    def steps(self, batch_size: int) -> int:
        return self.count

    def shares(self, epoch: Epoch) -> Iterator[Share]:
        return (Share({}) for _ in range(epoch.skip, self.count))


def named_columns(item: object, names: Sequence[str]) -> Batch:
    """A loader's batch as columns."""
    if isinstance(item, Mapping):
        return dict(item)
    columns = item if isinstance(item, list | tuple) else [item]
    if len(columns) != len(names):
        wanted = ", ".join(f"`{name}`" for name in names)
        raise InputError(f"each row has {len(columns)} parts, but they should be {wanted}")
    return dict(zip(names, columns, strict=True))


def _shuffled(count: int, epoch: Epoch) -> Iterator[tuple[Tensor, bool]]:
    """A row stays with one process for the whole run, because its warm start lives there."""
    generator = torch.Generator().manual_seed(hash((epoch.seed, epoch.number)))
    order = torch.arange(count)
    for rank in range(epoch.processes):
        owned = order[rank :: epoch.processes]
        owned.copy_(owned[torch.randperm(len(owned), generator=generator)])
    for ids in islice(order.split(epoch.batch_size), epoch.skip, None):
        mine = ids[ids % epoch.processes == epoch.rank]
        yield (mine, False) if len(mine) else (ids[:1], True)
