"""A logic of your own, in twenty lines: squared hinges, with a harmonic `or`."""

from dataclasses import dataclass

import torch

from dllogic import compile_spec
from dllogic.logics import Logic


@dataclass(frozen=True)
class Quadratic(Logic):
    monotone = True  # a worse operand never lowers the loss, so `Bounds` may use this logic

    margin: float = 0.1

    def less_equal(self, left, right):
        return (left - right + self.margin).relu().square()

    def equal(self, left, right):
        return (left - right).square()

    def not_equal(self, left, right):
        return (self.margin - (left - right).abs()).relu().square()

    def conjunction(self, values):
        return values.sum(-1)

    def disjunction(self, values):
        return 1 / (1 / (values + 1e-12)).sum(-1)

    def loss(self, value):
        return value


SPEC = """
@network
f : Tensor Real [1] -> Tensor Real [1]

@property
inBand : Bool
inBand = forall x . 0 <= x <= 1 => 2 <= f x ! 0 <= 3
"""

torch.manual_seed(0)
model = torch.nn.Linear(1, 1)
in_band = compile_spec(source=SPEC, logic=Quadratic())["inBand"].bind(f=model)
optimiser = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(100):
    optimiser.zero_grad()
    in_band().backward()
    optimiser.step()
print(f"f(0) = {model.bias.item():.2f}, f(1) = {(model.weight + model.bias).item():.2f}")
