"""Small specs and networks that many tests share."""

from itertools import pairwise

import torch
from torch import nn

from dllogic import compile_spec
from dllogic.logics import built_in

LOGICS = list(built_in())


def claim_of(formula, inputs=1, outputs=1, declarations="", **options):
    """The property `p = formula`, in a spec with a network `f` of these sizes."""
    source = (
        f"@network\nf : Tensor Real [{inputs}] -> Tensor Real [{outputs}]\n"
        f"{declarations}\n@property\np = {formula}\n"
    )
    return compile_spec(source=source, **options)["p"]


def linear(weight, bias=None, dtype=torch.float32):
    weight = torch.tensor(weight, dtype=dtype)
    layer = nn.Linear(weight.shape[1], weight.shape[0], dtype=dtype)
    layer.weight.data = weight
    layer.bias.data = torch.tensor(bias or [0.0] * len(weight), dtype=dtype)
    return layer


def constant(*outputs, dtype=torch.float32):
    """A network of one input whose outputs are its `bias`."""
    return linear([[0.0]] * len(outputs), list(map(float, outputs)), dtype)


def mlp(*widths, seed=0):
    torch.manual_seed(seed)
    layers = [x for a, b in pairwise(widths) for x in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *layers[:-1])


def digits(rows, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return {
        "images": torch.rand(rows, 28, 28, generator=generator),
        "labels": torch.randint(10, (rows,), generator=generator),
    }


class Counted(nn.Module):
    """Notes the size of every batch that a network is called on."""

    def __init__(self, network):
        super().__init__()
        self.network, self.batches = network, []

    def forward(self, x):
        self.batches.append(len(x))
        return self.network(x)
