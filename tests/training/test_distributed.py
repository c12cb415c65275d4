import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

SCRIPT = Path(__file__).with_name("two_processes.py")


@pytest.mark.skipif(not torch.distributed.is_gloo_available(), reason="needs gloo")
def test_two_processes_take_the_step_of_one_on_the_joint_batch(toy):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    command = [sys.executable, SCRIPT, toy.spec, toy.folder]
    processes = [subprocess.Popen(command, env=shared | {"RANK": r, "LOCAL_RANK": r}) for r in "01"]
    try:
        alone = runpy.run_path(str(SCRIPT))["run"](str(toy.spec), toy.folder / "alone")
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (torch.load(toy.folder / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for name in "pgd", "bounds":
        gradients, record, reductions = first[name]
        torch.testing.assert_close(gradients, alone[name][0])
        assert record == pytest.approx(alone[name][1])
        assert reductions == 1  # the loss synchronises once, and a search never
    assert first["uneven"][1]["robust/rows"] == 7
