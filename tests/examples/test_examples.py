"""Each example runs, and does what it says."""

import runpy
from pathlib import Path

import pytest

from dllogic import train, verify
from dllogic.training.options import read_config

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGE_RECIPES = sorted(p.name for p in EXAMPLES.glob("*.toml") if p.name.startswith(("mn", "fa")))


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name):
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_plain_loop_learns_robustness():
    assert len(run("plain_loop.py")["report"].witnesses) < 35


def test_lightning_learns_robustness():
    pytest.importorskip("lightning")
    assert run("with_lightning.py")["trainer"].callback_metrics["robust"] > 0.6


def test_tabular_model_ends_monotone_and_fair():
    result = run("monotone_and_fair.py")["result"]
    assert result.after["monotone/attacked"] == result.after["fair/attacked"] == 1
    assert result.after["rms error"] < 0.25 < result.before["rms error"]


def test_custom_logic_trains_to_a_proof():
    assert list(verify(run("custom_logic.py")["in_band"]).verdicts) == ["proved"]


@pytest.mark.parametrize("name", IMAGE_RECIPES)
def test_image_recipe_takes_steps(name, small_images):
    assert read_config(EXAMPLES / name).data in ("mnist", "fashion-mnist")
    short = {"epochs": 1, "evaluation_rows": 0, "quiet": True}
    result = train(config=EXAMPLES / name, data=small_images, **short)
    assert 0 < result.history[-1]["robust/loss"] < float("inf")


def test_acas_xu_repair_runs(public_data):
    (network,) = public_data.glob("vnncomp/acasxu/**/*_1_8_*.onnx")
    short = {"epochs": 1, "steps_per_epoch": 3, "prove_seconds": 0.1, "evaluation_rows": 0}
    config = EXAMPLES / "acasxu-repair.toml"
    result = train(config=config, network={"acasXu": network}, property="property4", **short)
    assert result.before["kept"] == 1
    assert result.history[-1]["property4/satisfied"] == 0
