"""Run by test_distributed.py, alone and as each of two processes, on seven rows."""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from dllogic.samplers import PGD, Bounds
from dllogic.training import Options
from dllogic.training.assemble import build_job
from dllogic.training.choices import Objects
from dllogic.training.loop import Loop


def from_the_corner(search):
    """PGD from fixed starts."""
    return PGD(steps=3)(replace(search, starts=search.region.lower[:, None]))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 2))


def run(spec, folder):
    accelerator, results = Accelerator(cpu=True), {}
    xs = torch.randn(7, 2, generator=torch.Generator().manual_seed(1))
    data = {"xs": xs, "ys": (xs[:, 0] > 0).long()}
    cases = {"pgd": (from_the_corner, 7), "bounds": (Bounds(), 7), "uneven": (Bounds(), 3)}
    for name, (sampler, batch_size) in cases.items():
        options = Options(spec=spec, parameter={"epsilon": 0.3}, epochs=1, batch_size=batch_size)
        model, reductions = network(), []
        job = build_job(options, Objects({"f": model}, data, sampler=sampler))
        loop = Loop(job, accelerator, Path(folder) / name)
        loop.folder.mkdir(parents=True, exist_ok=True)
        if accelerator.num_processes > 1:

            def counted(state, bucket, reductions=reductions):
                reductions.append(bucket.index())
                return allreduce_hook(state, bucket)

            loop.objective.register_comm_hook(None, counted)
        loop.run(lambda state: None)
        record = {key: value for key, value in loop.state.history[-1].items() if key != "seconds"}
        results[name] = [p.grad for p in model.parameters()], record, len(reductions)
    return results


if __name__ == "__main__":
    spec, folder = sys.argv[1:]
    torch.save(run(spec, folder), Path(folder) / f"{torch.distributed.get_rank()}.pt")
