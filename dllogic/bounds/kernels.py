"""Kernels that compute in less than their dtype, as float32 convolutions on a GPU do by default."""

import torch

from dllogic.bounds.layers import Linear
from dllogic.bounds.maps import Convolution, Dense

_KERNELS: dict[type, str] = {Convolution: "conv", Dense: "matmul"}

# Both factors of a product may be cut off after 10 bits of fraction, or after 7.
_PRODUCT_ERRORS = {"tf32": 2 * 2.0**-10, "bf16": 2 * 2.0**-7}


def product_error(layer: Linear, dtype: torch.dtype | None, device: torch.device) -> float:
    """The relative error that torch's present settings allow each product, beyond its dtype's."""
    if dtype != torch.float32:
        return 0.0
    kernels = (_KERNELS[type(map_)] for _, map_ in layer.terms if type(map_) in _KERNELS)
    return max((_PRODUCT_ERRORS.get(_setting(k, device), 0.0) for k in kernels), default=0.0)


def _setting(kernel: str, device: torch.device) -> str:
    on_gpu = torch.backends.cudnn if kernel == "conv" else torch.backends.cuda
    backend = on_gpu if device.type == "cuda" else torch.backends.mkldnn
    return str(getattr(backend, kernel).fp32_precision)
