"""The update of the weights: AdamW or Muon, clipping, and a moving average."""

from collections.abc import Mapping
from math import sqrt
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from dllogic.training.checkpoints import prefixed, under
from dllogic.training.options import Options


class Muon(torch.optim.Optimizer):
    """Momentum, made nearly orthogonal (Jordan et al., 2024), at the size of an AdamW step.

    It costs a few small matrix products a step, and helps most where a network is too narrow for
    its spec.
    """

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    state = self.state[weight]
                    if not state:
                        state["momentum"] = torch.zeros_like(weight)
                    ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.1), 0.9)
                    update = _orthogonalised(ahead.flatten(1))
                    size = 0.2 * sqrt(max(update.shape)) * group["lr"]
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(update.reshape(weight.shape), alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, taken on the small Gram matrix rather than on the matrix itself."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-12)
    gram = matrix @ matrix.T
    product = identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    # The shift keeps rounding from giving a singular Gram matrix a negative, diverging eigenvalue.
    gram = gram + 1e-6 * identity
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


class Optimiser:
    def __init__(self, module: nn.Module, options: Options, accelerator: Accelerator) -> None:
        self.options, self.accelerator = options, accelerator
        self.weights = [p for p in module.parameters() if p.requires_grad]
        self.peak, decay = options.learning_rate or 1e-3, options.weight_decay or 0.0
        matrices = [p for p in self.weights if p.ndim > 1]
        groups = [{"params": [p for p in self.weights if p.ndim <= 1], "weight_decay": 0.0}]
        parts: list[torch.optim.Optimizer] = []
        if options.optimiser == "muon" and matrices:
            parts.append(Muon(matrices, self.peak, decay))
        else:
            groups.append({"params": matrices, "weight_decay": decay})
        fused = accelerator.device.type in ("cpu", "cuda")
        self.parts = [*parts, torch.optim.AdamW(groups, self.peak, fused=fused)]
        self.average = [p.detach().clone() for p in self.weights] if options.average else []

    def descend(self, loss: Tensor, factor: float) -> None:
        """One step, at `factor` times the peak learning rate."""
        for weight in self.weights:
            weight.grad = None
        self.accelerator.backward(loss)
        scaler = self.accelerator.scaler
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self.peak * factor
            if scaler:
                scaler.unscale_(part)
        if self.options.clip:
            nn.utils.clip_grad_norm_(self.weights, self.options.clip)
        for part in self.parts:
            scaler.step(part) if scaler else part.step()
        if scaler:
            scaler.update()
        for mean, weight in zip(self.average, self.weights, strict=False):
            mean.lerp_(weight.detach(), 1 - self.options.average)

    @torch.no_grad()
    def finish(self) -> None:
        for mean, weight in zip(self.average, self.weights, strict=False):
            weight.copy_(mean)

    def state_dict(self) -> dict[str, Tensor]:
        tensors = {f"average/{i}": mean for i, mean in enumerate(self.average)}
        for number, part in enumerate(self.parts):
            for index, state in part.state_dict()["state"].items():
                tensors |= prefixed(f"{number}/{index}", state)
        if scaler := self.accelerator.scaler:
            tensors |= {f"scaler/{k}": torch.tensor(v) for k, v in scaler.state_dict().items()}
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for i, mean in enumerate(self.average):
            mean.copy_(tensors[f"average/{i}"])
        for number, part in enumerate(self.parts):
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in under(str(number), tensors).items():
                index, _, name = key.partition("/")
                state.setdefault(int(index), {})[name] = tensor
            part.load_state_dict(part.state_dict() | {"state": state})
        if scaler := self.accelerator.scaler:
            scaler.load_state_dict({k: v.item() for k, v in under("scaler", tensors).items()})
