"""Nothing is lost: not by a kill, a full disk, a damaged file or a careless second run."""

import errno
import json

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from dllogic.errors import InputError
from dllogic.training.checkpoints import checkpoints_in, read_checkpoint
from dllogic.training.loop import Loop
from dllogic.training.options import Options

pytestmark = pytest.mark.usefixtures("no_outputs")


def killed(toy, at, **options):
    """The folder of a run that died in step `at`, of 18."""
    step = Loop._step

    def dying(loop, share):
        values = step(loop, share)
        if loop.state.step == at:
            raise KeyboardInterrupt
        return values

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_step", dying)
        toy.train(out="killed", **options)
    return toy.folder / "killed"


def without_times(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": 0} for line in lines]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"checkpoint_every": 4, "optimiser": "muon", "average": 0.9, "balance": "lagrangian"},
        {"checkpoint_every": 5, "sampler": "bounds", "mix": 0.5, "balance": "gradnorm"},
        {"checkpoint_every": 4, "sampler": "uniform", "loader": True},
    ],
    ids=str,
)
def test_a_resumed_run_ends_as_one_never_stopped(toy, options):
    def fresh():
        given = options | {"network": {"f": toy.network(nn.Dropout(0.2), nn.BatchNorm1d(8))}}
        if given.get("sampler") == "bounds":
            del given["network"]
        if given.pop("loader", False):
            batches = DataLoader(
                TensorDataset(*toy.data().values()), sampler=range(45), batch_size=8
            )
            given |= {"data": batches, "dataset": {}}
        return given

    whole = toy.train(**fresh())
    folder = killed(toy, 10, **fresh())
    resumed = toy.train(out=folder, resume=True, **fresh())
    torch.testing.assert_close(
        resumed.module.state_dict(), whole.module.state_dict(), rtol=0, atol=0
    )
    assert without_times(folder) == without_times(whole.folder)


def test_a_truncated_checkpoint_is_named_and_the_earlier_one_works(toy):
    folder = killed(toy, 14)
    earlier, last = checkpoints_in(folder)
    last.write_bytes(last.read_bytes()[:-50])
    with pytest.raises(InputError, match=f"{last.name} is damaged.*resume from {earlier.name}"):
        toy.train(out=folder, resume=True)
    last.unlink()
    resumed = toy.train(out=folder, resume=True).module
    torch.testing.assert_close(
        resumed.state_dict(), toy.train().module.state_dict(), rtol=0, atol=0
    )


def test_a_full_disk_loses_no_checkpoint(toy, monkeypatch):
    folder = killed(toy, 8)
    before = {path: path.read_bytes() for path in (folder / "checkpoints").iterdir()}

    def full(_):
        if list((folder / "checkpoints").glob(".*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match=r"cannot write .*step-.*No space left"):
        toy.train(out=folder, resume=True)
    assert {path: path.read_bytes() for path in (folder / "checkpoints").iterdir()} == before


def test_another_format_or_other_options_are_refused(toy):
    folder = killed(toy, 8)
    with pytest.raises(InputError, match="`epochs` was 3, not 4"):
        toy.train(out=folder, resume=True, epochs=4)
    save_file({"weight": torch.zeros(1)}, checkpoints_in(folder)[-1], {"version": "99"})
    with pytest.raises(InputError, match="has format 99"):
        toy.train(out=folder, resume=True)


def test_no_run_is_overwritten_silently(toy):
    with pytest.raises(InputError, match="continue it with --resume"):
        toy.train(out=killed(toy, 8))
    folder = toy.train().folder
    with pytest.raises(InputError, match="already holds a run"):
        toy.train(out=folder)
    with pytest.raises(InputError, match="is finished"):
        toy.train(out=folder, resume=True)
    toy.train(out=folder, overwrite=True, epochs=1)
    assert [record["step"] for record in without_times(folder)] == [6]
    assert toy.train(out=None).folder != toy.train(out=None).folder


def test_a_loss_that_is_not_finite_names_its_property(toy):
    spec = toy.spec.read_text() + "@property\nsteep : Bool\nsteep = log (f [0, 0] ! 0 - 1e9) > 0\n"
    with pytest.raises(InputError, match="the loss of `steep` is not finite at step 10"):
        toy.train(spec, start={"steep": 0.5}, out="run")
    checkpoint = read_checkpoint(toy.folder / "run")
    assert checkpoint.notes["step"] == 6
    assert all(tensor.isfinite().all() for tensor in checkpoint.tensors.values())


def test_a_checkpoint_from_before_an_option_existed_resumes(toy, monkeypatch):
    table = Options.as_table
    with monkeypatch.context() as patch:
        patch.setattr(
            Options, "as_table", lambda o: {k: v for k, v in table(o).items() if k != "compile"}
        )
        folder = killed(toy, 8)
    assert "compile" not in read_checkpoint(folder).notes["options"]
    with pytest.raises(InputError, match="`compile` was False, not True"):
        toy.train(out=folder, resume=True, compile=True)
    assert toy.train(out=folder, resume=True).history[-1]["step"] == 18
