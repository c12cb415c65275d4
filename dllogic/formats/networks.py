"""References to networks: an ONNX file, or the user's own factory with optional weights."""

import os
import re
import sys
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from dllogic.errors import InputError, did_you_mean
from dllogic.formats.limits import reading

_FACTORY = re.compile(r"(?P<module>.+\.py|[\w.]{2,}|\w(?=:\w+$)):(?P<name>\w+)")
_PICKLES = (".pt", ".pth", ".pkl", ".ckpt", ".bin", ".joblib")
_UNREADABLE = {
    **dict.fromkeys(_PICKLES, "is a pickle, which can run code and is never loaded"),
    ".safetensors": "holds weights, but no layers",
    ".py": "is code, but names no factory",
}


def load_network(reference: str | os.PathLike[str], base: Path = Path()) -> Any:
    """`net.onnx`, `module:factory` or `file.py:factory`, each with an optional `#w.safetensors`.

    A relative path, and the search for a module, start at `base`. A factory takes no arguments.
    The folder of a training run stands for its `model.onnx`.
    """
    source, weights = os.fspath(reference), None
    if source.lower().endswith(".safetensors") and "#" in source:
        source, _, weights = source.rpartition("#")
        weights = weights.removeprefix("weights=")
    path = base / Path(source).expanduser()
    if factory := _FACTORY.fullmatch(source):
        network = _build(factory["module"], factory["name"], base)
    elif problem := _UNREADABLE.get(path.suffix.lower()):
        raise InputError(
            f"{source} {problem}: give an ONNX file, or a factory and its weights, as in "
            "model.py:build#weights.safetensors"
        )
    else:
        from dllogic.formats.onnx import load_onnx

        network = load_onnx(path / "model.onnx" if path.is_dir() else path)
    if weights:
        _load_weights(network, base / Path(weights).expanduser())
    return network


def _build(module_name: str, name: str, base: Path) -> Any:
    place = f"{module_name}:{name}"
    is_file = module_name.endswith(".py")
    path = base / Path(module_name).expanduser()
    folder = str((path.parent if is_file else base).resolve())
    sys.path.insert(0, folder)  # as `python file.py` does, so that the file finds its neighbours
    try:
        module = _import_file(path) if is_file else import_module(module_name)
        if not hasattr(module, name):
            hint = did_you_mean(name, dir(module)) or "name a function that returns the network"
            raise InputError(f"{module_name} has no `{name}`: {hint}")
        factory = getattr(module, name)
        network = factory if isinstance(factory, nn.Module) else factory()
    except InputError:
        raise
    except Exception as error:  # the user's own code, whose failure is bad input to us
        raise InputError(f"cannot build {place}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if not callable(network):
        raise InputError(f"{place} returns {type(network).__name__}, not a network")
    return network


def _import_file(path: Path) -> ModuleType:
    spec = util.spec_from_file_location(f"dllogic_user_{path.stem}", path)
    assert spec and spec.loader  # true of every name that ends in .py
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load_weights(network: object, path: Path) -> None:
    from safetensors.torch import load_model

    if not isinstance(network, nn.Module):
        raise InputError(f"cannot load {path}: the factory does not return a torch module")
    with reading(path, "this network's weights", limit=sys.maxsize):
        load_model(network, path)
