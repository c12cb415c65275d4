"""ONNX files as trainable torch modules, and back."""

from dllogic.formats.onnx.load import load_onnx
from dllogic.formats.onnx.network import OnnxNetwork

__all__ = ["OnnxNetwork", "load_onnx"]
