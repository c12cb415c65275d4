"""Repeating a search step, directly or as a CUDA graph.

On a GPU, a step on a small network spends nearly all of its time in Python, launching kernels.
A graph launches them all at once. It is recorded anew for each search, so it can never hold the
weights, data or parameters of an earlier one.
"""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

from dllogic.errors import InputError, SpecError

type Step = Callable[[Tensor], Tensor]
type Repeat = Callable[[Step, Tensor, int], Tensor]

# One step runs directly, and recording costs about two more.
_FEWEST_STEPS = 5


def directly(step: Step, points: Tensor, times: int) -> Tensor:
    for _ in range(times):
        points = step(points)
    return points


def as_cuda_graph(step: Step, points: Tensor, times: int) -> Tensor:
    """After its first call, `step` must update whatever else it changes in place."""
    if not points.is_cuda or times < _FEWEST_STEPS:
        return directly(step, points, times)
    points = step(points)
    graph = _RECORDER.record(lambda: points.copy_(step(points)), points.device)
    for _ in range(times - 1):
        graph.replay()
    return points


class _Recorder(threading.local):
    """Keeps each device's last graph, so that the next can take over its stream and memory."""

    def __init__(self) -> None:
        self._last: dict[torch.device, tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]] = {}

    def record(self, work: Callable[[], object], device: torch.device) -> torch.cuda.CUDAGraph:
        stream, last = self._last.pop(device, None) or (torch.cuda.Stream(device), None)
        graph = torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would wait for the device and empty its cache each time.
        with torch.cuda.stream(stream):
            graph.capture_begin(last.pool() if last else None, capture_error_mode="thread_local")
            try:
                try:
                    work()
                finally:
                    graph.capture_end()
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, SpecError) as error:
                raise InputError(
                    "this search cannot be a CUDA graph: its network or a nested quantifier waits "
                    "for the GPU, as `.item()` does\n  hint: leave out `cuda_graph`"
                ) from error
        self._last[device] = stream, graph
        return graph


_RECORDER = _Recorder()
