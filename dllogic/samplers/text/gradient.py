"""A white-box search, which ranks sites by one backward pass in place of a query for each."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from dllogic.errors import InputError
from dllogic.samplers.neighbours import Item, NeighbourSearch
from dllogic.samplers.text.edits import Editable, Site
from dllogic.samplers.text.greedy import Greedy

_ROWS_AT_ONCE = 64


class Embedded(NamedTuple):
    """The token vectors of one pass of a network."""

    items: Sequence[Item]
    #: Per item, each token's `(part, start, end)`, or None for a token that the text does not hold.
    spans: Sequence[Sequence[tuple[int, int, int] | None]]
    vectors: Tensor  # [items, tokens, width]


@runtime_checkable
class Traceable(Protocol):
    def tracing(self) -> AbstractContextManager[list[Embedded]]:
        """A context in which every pass adds its token vectors to the list."""


@dataclass
class GradientRanked(Greedy):
    """A2T's search: a site ranks by the L1 norm of the mean gradient at its tokens."""

    queries: int = 200
    candidates: int = 20
    passes: int = 1
    exhaust: int | None = 0

    def orders(self, search: NeighbourSearch, cases: Sequence[int]) -> list[list[Site] | None]:
        if not isinstance(search.neighbourhood, Editable):
            raise InputError(
                f"the sampler for `{search.variable}` ranks words, so it needs a built-in "
                "neighbourhood; `Greedy` takes any"
            )
        orders: list[list[Site] | None] = []
        for start in range(0, len(cases), _ROWS_AT_ONCE):
            some = cases[start : start + _ROWS_AT_ONCE]
            gradients = _gradients(search, some)
            for item in (search.items[case] for case in some):
                sites = search.neighbourhood.sites(item)
                orders.append(_ranked(sites, *gradients[item]) if item in gradients else None)
        return orders


def _gradients(
    search: NeighbourSearch, cases: Sequence[int]
) -> dict[Item, tuple[list[tuple[int, int, int]], Tensor]]:
    """For each text, the spans of its tokens and the objective's gradient at them."""
    bound: list[object] = list(search.networks.values())
    networks = [network for network in bound if isinstance(network, Traceable)]
    if not networks:
        raise InputError(
            f"the sampler for `{search.variable}` needs gradients at tokens, which a "
            "`dllogic.text.TextModel` gives; `Greedy` works with any network"
        )
    with ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        traces = [stack.enter_context(network.tracing()) for network in networks]
        margins = search.objective(cases, [search.items[case] for case in cases])
        passes = [embedded for trace in traces for embedded in trace]
        if not (passes and margins.requires_grad):
            return {}
        vectors = [embedded.vectors for embedded in passes]
        gradients = torch.autograd.grad(margins.sum(), vectors, allow_unused=True)
    found = {}
    for embedded, gradient in zip(passes, gradients, strict=True):
        if gradient is not None:
            for item, spans, rows in zip(embedded.items, embedded.spans, gradient, strict=True):
                real = [index for index, span in enumerate(spans) if span]
                found[item] = [span for span in spans if span], rows[real].nan_to_num()
    return found


def _ranked(
    sites: Sequence[Site], spans: Sequence[tuple[int, int, int]], gradient: Tensor
) -> list[Site]:
    starts = [(part, start) for part, start, _ in spans]
    ends = [(part, end) for part, _, end in spans]
    first = [bisect_right(ends, (site.part, site.start)) for site in sites]
    last = [bisect_left(starts, (site.part, site.end)) for site in sites]
    totals = torch.nn.functional.pad(gradient.cumsum(0), (0, 0, 1, 0))
    sums = (totals[last] - totals[first]).abs().sum(-1).tolist()
    # A site that truncation cut off has no token, and comes last.
    scores = [total / max(1, b - a) for total, a, b in zip(sums, first, last, strict=True)]
    return [site for _, site in sorted(zip(scores, sites, strict=True), reverse=True)]
