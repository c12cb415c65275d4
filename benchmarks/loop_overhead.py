"""What the training loop adds to the bare loss steps, and whether its memory grows."""

import argparse
import resource
import tempfile
from pathlib import Path
from time import perf_counter

import torch
from accelerate import Accelerator
from handwritten import data_source

from dllogic.training import Options
from dllogic.training.assemble import build_job
from dllogic.training.loop import Loop


def bare_seconds(job):
    """The same loss, backward pass and AdamW update, with nothing around them."""
    robust, columns = job.terms[0].property, job.rows.columns
    optimiser = torch.optim.AdamW(job.module.parameters(), 1e-3, fused=True)
    started = perf_counter()
    for _ in range(job.options.epochs):
        for ids in torch.randperm(len(columns["labels"])).split(job.options.batch_size):
            batch = {name: column[ids] for name, column in columns.items()}
            optimiser.zero_grad()
            robust.bind(**job.resources, **batch).evaluate(row_ids=ids).loss.backward()
            optimiser.step()
    return perf_counter() - started


def loop_seconds(job):
    """With schedules, records, the guard and checkpoints. Also the peak memory after each epoch."""
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        loop = Loop(job, Accelerator(), Path(folder))

        def advance(state):
            if state.step % loop.steps_per_epoch == 0:
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

        started = perf_counter()
        loop.run(advance)
        return perf_counter() - started, peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="mnist")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    options = Options(data=data_source(args.data), epochs=args.epochs, optimiser="adamw")
    looped, peaks = loop_seconds(build_job(options))
    print(f"loop / bare steps: {looped / bare_seconds(build_job(options)):.3f}")
    print("peak memory by epoch / the first's:", *(f"{peak / peaks[0]:.3f}" for peak in peaks))


if __name__ == "__main__":
    main()
