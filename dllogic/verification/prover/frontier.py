"""The subproblems that are still open."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.duals import Choices
from dllogic.bounds.tape import instances, map_tensors

# Past this size the search goes depth first, which stops the frontier from growing.
_ROOMY_BYTES = 2**28


class Subproblems(NamedTuple):
    """Parts of rows' pieces, on each of which one clause is to be proved."""

    row: Tensor  # [S]
    clause: Tensor
    depth: Tensor
    promise: Tensor  # the highest margin that was seen nearby
    boxes: dict[int, Box]  # of the layers that can be split
    sides: dict[int, Tensor]  # see `Dual`
    choices: Choices  # the parent's, as a warm start

    def take(self, index: Tensor) -> Subproblems:
        taken: Subproblems = map_tensors(lambda tensor: tensor.index_select(0, index), self)
        return taken

    def where(self, mask: Tensor) -> Subproblems:
        return self.take(mask.nonzero()[:, 0])


def _tensors(tree: Any) -> list[Tensor]:
    return list(instances(tree, Tensor))


class Frontier:
    """A store whose places are reused, so that adding and removing copy only what moves."""

    def __init__(self, roots: Subproblems) -> None:
        self.store = roots.take(torch.arange(len(roots.row), device=roots.row.device))
        self.used = torch.ones_like(roots.row, dtype=torch.bool)
        self._roomy = _ROOMY_BYTES // sum(tensor[0].nbytes for tensor in _tensors(roots))

    def push(self, items: Subproblems) -> None:
        count = len(items.row)
        if count > len(self.used) - int(self.used.sum()):
            extra = max(count, len(self.used) // 2)
            self.store, self.used = map_tensors(
                lambda x: torch.cat([x, x.new_zeros(extra, *x.shape[1:])]), (self.store, self.used)
            )
        places = (~self.used).nonzero()[:count, 0]
        for stored, new in zip(_tensors(self.store), _tensors(items), strict=True):
            stored.index_copy_(0, places, new)
        self.used[places] = True

    def pop(self, count: int, spent: Tensor, *, explore: bool) -> Subproblems:
        """From the rows that have had the least time: the most promising, or else the largest."""
        size = int(self.used.sum())
        rank = -self.store.depth if explore else self.store.promise
        rank = rank if size < self._roomy else self.store.depth
        turn = (spent[self.store.row] + 0.25).log2().floor()
        keys = rank.nan_to_num().atan() - 4 * turn
        places = keys.masked_fill(~self.used, -torch.inf).topk(min(count, size)).indices
        self.used[places] = False
        return self.store.take(places)

    def keep(self, rows: Tensor) -> None:
        """Drops the subproblems of every row for which `rows` is false."""
        self.used &= rows[self.store.row]

    def clauses(self, like: Tensor) -> Tensor:
        """Which clauses [R, C] still have subproblems."""
        found = torch.zeros_like(like)
        found[self.store.row[self.used], self.store.clause[self.used]] = True
        return found
