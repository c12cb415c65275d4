from argparse import ArgumentParser
from dataclasses import fields
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from dllogic.cli import train
from dllogic.errors import InputError
from dllogic.training.options import Options, read_config

NAMES = [option.name for option in fields(Options) if option.metadata]


def from_flags(*flags):
    parser = ArgumentParser()
    train.configure(parser)
    return train.options_of(parser.parse_args(flags))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epocs": 3}, "unknown option `epocs`; did you mean `epochs`"),
        ({"epochs": 0}, "at least 1"),
        ({"data": ""}, "`data` is empty"),
        ({"epochs": 1.5}, "whole number"),
        ({"epochs": True}, "whole number"),
        ({"mix": float("nan")}, "finite"),
        ({"sampler": "pdg"}, "one of pgd, uniform, bounds"),
        ({"weight": {"robust": -1}}, "`weight`, `robust`"),
        ({"schedule": {"epsilon": [0, 1]}}, "a pair"),
    ],
)
def test_bad_options_are_explained(values, message):
    with pytest.raises(InputError, match=message):
        Options().updated(values)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.just("a"), v))


@given(VALUES)
def test_any_value_is_taken_or_refused(value):
    for name in NAMES:
        try:
            options = Options().updated({name: value})
        except InputError as error:
            assert f"`{name}`" in str(error)
        else:
            assert Options().updated({name: getattr(options, name)}).as_table().keys() <= {*NAMES}


def test_flags_and_toml_are_the_same_options(tmp_path):
    config = tmp_path / "run.toml"
    text = """batch-size = 7\nwarm_start = false\nparameter.epsilon = "8/255"\nweight.robust = 2
    schedule.epsilon = [[0, 0], [0.5, 0.1]]\nbounds.x = [0, 1]\nsampler = "Bounds"\n"""
    config.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    flags = "--batch-size 7 --no-warm-start -p epsilon:8/255 --weight robust:2 --sampler bounds"
    more = ("--schedule", "epsilon:[[0, 0], [0.5, 0.1]]", "--bounds", "x:0,1")
    assert from_flags(*flags.split(), *more) == read_config(config)
    assert from_flags("--config", str(config), "--batch-size", "9").batch_size == 9
    assert from_flags("--config", str(config), "--seed", "1").batch_size == 7


def test_paths_are_relative_to_the_config_and_saved_absolute(tmp_path, monkeypatch):
    for name in "my.spec", "x.csv", "nets.py", "w.safetensors":
        (tmp_path / name).touch()
    table = {"spec": "my.spec", "dataset": {"xs": "x.csv#a,b"}, "data": "mnist", "out": "run"}
    table["network"] = {"f": "nets:build#w.safetensors", "g": "mlp32"}
    (tmp_path / "a.toml").write_text(tomli_w.dumps(table))
    monkeypatch.chdir(tmp_path.parent)
    options = read_config(Path(tmp_path.name) / "a.toml")
    assert options.network["f"] == f"{tmp_path}/nets.py:build#{tmp_path}/w.safetensors"
    assert (options.network["g"], options.data) == ("mlp32", "mnist")
    assert options.dataset["xs"] == f"{tmp_path}/x.csv#a,b"
    assert Path(options.out).resolve() == tmp_path / "run"
    (tmp_path / "b.toml").write_text(tomli_w.dumps(options.as_table()))
    assert read_config(tmp_path / "b.toml").as_table() == options.as_table()


def test_a_broken_config_names_its_line(tmp_path):
    (tmp_path / "a.toml").write_text("seed = 1\nepochs = \n")
    with pytest.raises(InputError, match=r"a\.toml.*line 2"):
        read_config(tmp_path / "a.toml")


def test_an_option_that_python_unsets_is_left_out_of_the_saved_config():
    text = {"draws": None, "attacks": {"typos": {"name": "typos", "only": None}}}
    options = Options(text={"draws": 10}).updated({"text": text})
    assert options.as_table()["text"] == {"attacks": {"typos": {"name": "typos"}}}
