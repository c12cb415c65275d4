"""Differentiable upper bounds for any number of rows, in bounded memory."""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from dllogic.bounds.graph import Graph
from dllogic.bounds.relaxation import Relaxation, crown
from dllogic.geometry.pieces import Piece, take_rows

Method = Literal["interval", "crown-ibp", "crown"]

# The most coefficients that the rows of one chunk may need.
_CHUNK_ELEMENTS = 2**26


def enclose(
    graph: Graph, piece: Piece, data: Sequence[Tensor] = (), method: Method = "crown"
) -> Tensor:
    """Upper bounds [R, K] on the traced function over each row's piece; inf where there is none.

    "interval" is interval arithmetic (Gowal et al. 2018). "crown-ibp" adds one backward pass over
    those intervals (Zhang et al. 2020), and "crown" one for every layer. Each is at least as tight
    as "interval". The bounds are computed in the piece's dtype and do not allow for rounding.
    """
    if method not in get_args(Method):
        raise ValueError(f"unknown method {method!r}; choose one of {get_args(Method)}")

    def chunk(rows: slice) -> Tensor:
        with torch.autocast(piece.lower.device.type, enabled=False):
            program = graph.bind([take_rows(tensor, rows) for tensor in data], piece.lower)
            relaxation = Relaxation(program, piece.take(rows), crown if method == "crown" else None)
            return relaxation.upper(None if method == "interval" else crown)

    count, columns = len(piece.lower), graph.nodes[graph.output].size
    if not count or not columns:
        return piece.lower.new_zeros(count, columns)
    widest = max(node.size for node in graph.nodes.values())
    vectors = max(columns, widest // 4) if method == "crown" else columns
    step = max(1, _CHUNK_ELEMENTS // (graph.width * vectors))
    chunks = [slice(start, start + step) for start in range(0, count, step)]
    if len(chunks) > 1 and torch.is_grad_enabled():
        # Otherwise autograd would keep every chunk's coefficients until the backward pass.
        parts = [checkpoint(chunk, rows, use_reentrant=False) for rows in chunks]
    else:
        parts = [chunk(rows) for rows in chunks]
    upper = torch.cat(parts)
    return upper.where(upper > -torch.inf, torch.inf)
