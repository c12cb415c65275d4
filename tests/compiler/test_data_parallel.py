"""A network wrapped in DDP by the user's own loop gets the gradients of the joint batch."""

import subprocess
import sys

import pytest
import torch
from torch import distributed

from dllogic import compile_spec
from dllogic.samplers import PGD, Bounds
from tests.small import digits, mlp

SAMPLERS = {"search": PGD(3), "bounds": Bounds(), "both": Bounds("crown-ibp", PGD(2), mix=0.5)}


def gradients(network, rows):
    data, found = {name: tensor[rows] for name, tensor in digits(8).items()}, {}
    claim = compile_spec("dllogic:robustness")["robust"].bind(
        classifier=network, epsilon=0.1, **data
    )
    for name, sampler in SAMPLERS.items():
        network.zero_grad()
        claim.evaluate(samplers=sampler, starts=data["images"]).loss.backward()
        found[name] = [weight.grad.clone() for weight in network.parameters()]
    return found


@pytest.mark.skipif(not distributed.is_gloo_available(), reason="needs gloo")
def test_two_processes_get_the_gradients_of_one(tmp_path, pytestconfig):
    command = [sys.executable, "-m", "tests.compiler.test_data_parallel", tmp_path]
    workers = [subprocess.Popen([*command, rank], cwd=pytestconfig.rootpath) for rank in "01"]
    assert [worker.wait(300) for worker in workers] == [0, 0]
    expected = gradients(mlp(784, 8, 10), slice(None))
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected)


if __name__ == "__main__":
    folder, rank = sys.argv[1], int(sys.argv[2])
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    wrapper = torch.nn.parallel.DistributedDataParallel(mlp(784, 8, 10))
    torch.save(gradients(wrapper, slice(4 * rank, 4 * rank + 4)), f"{folder}/{rank}.pt")
    distributed.destroy_process_group()
