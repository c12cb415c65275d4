"""ONNX files as trainable torch modules, and back."""

from dllogic.formats.onnx.load import load_onnx
from dllogic.formats.onnx.network import OnnxNetwork
from dllogic.formats.onnx.save import save_onnx

__all__ = ["OnnxNetwork", "load_onnx", "save_onnx"]
