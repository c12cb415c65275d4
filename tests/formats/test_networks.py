import pytest
import torch
from safetensors.torch import save_file

from dllogic.errors import InputError
from dllogic.formats.networks import load_network
from dllogic.formats.onnx import save_onnx

FACTORIES = """
import torch
def build(): return torch.nn.Linear(2, 1)
def broken(): return 1 / 0
def number(): return 3
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "user_models.py").write_text(FACTORIES)
    save_file({"weight": torch.ones(1, 2), "bias": torch.ones(1)}, tmp_path / "w.safetensors")
    save_file({"weight": torch.ones(3, 3)}, tmp_path / "other.safetensors")
    return tmp_path


@pytest.mark.parametrize("factory", ["user_models.py:build", "user_models:build"])
def test_a_factory_with_weights(folder, factory):
    assert load_network(f"{factory}#w.safetensors", folder)(torch.ones(1, 2)).item() == 3


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("user_models.py:biuld", "did you mean `build`"),
        ("user_models.py:broken", "ZeroDivisionError"),
        ("user_models.py:number", "not a network"),
        ("user_models.py:build#other.safetensors", "size mismatch"),
        ("absent_module:build", "No module named"),
        ("absent.py:build", "No such file"),
        ("absent.onnx", "no such file"),
        ("model.pt", "never loaded"),
        ("w.safetensors", "no layers"),
        ("user_models.py", "names no factory"),
    ],
)
def test_bad_references(folder, reference, cause):
    with pytest.raises(InputError, match=cause):
        load_network(reference, folder)


def test_a_run_folder_stands_for_its_model(tmp_path):
    module, x = torch.nn.Linear(2, 1), torch.ones(1, 2)
    save_onnx(module, (2,), tmp_path / "model.onnx")
    assert torch.allclose(load_network(tmp_path)(x), module(x))
