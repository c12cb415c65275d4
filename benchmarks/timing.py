"""Side-by-side timing that a busy or drifting machine does not tilt."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import torch
from torch.profiler import ProfilerActivity, profile


def side_by_side(functions, seconds=2.0):
    """The median milliseconds of each function. They take turns, so they share any drift."""
    for function in functions.values():
        function()
        function()
    times, end = {name: [] for name in functions}, time.perf_counter() + seconds
    while time.perf_counter() < end or min(map(len, times.values())) < 5:
        for name, function in functions.items():
            started = time.perf_counter()
            function()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: median(samples) for name, samples in times.items()}


def peak_tensor_bytes(function):
    """The most tensor memory that one call holds at once, beyond what was there before it."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        function()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


def peer_program(name):
    """A program of the virtual environment DLLOGIC_PEERS, or None without one."""
    return Path(os.environ["DLLOGIC_PEERS"], "bin", name) if "DLLOGIC_PEERS" in os.environ else None


def data_folder():
    if "DLLOGIC_DATA" not in os.environ:
        sys.exit("set DLLOGIC_DATA to the folder of public data")
    return Path(os.environ["DLLOGIC_DATA"]).resolve()


# A process inherits its parent's peak memory, so a small one in between does the measuring.
_MEASURE = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}")
"""


def timed_command(command, **options):
    """Seconds, peak resident megabytes, exit status and output of a command."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = [sys.executable, "-S", "-c", _MEASURE, *map(str, command)]
    lines = subprocess.run(command, check=True, **pipes, **options).stdout.splitlines()
    seconds, kilobytes, status = lines.pop().split()
    return float(seconds), int(kilobytes) / 1024, int(status), "\n".join(lines)


def print_table(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
