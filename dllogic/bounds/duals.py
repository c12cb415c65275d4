"""Tighter linear bounds by gradient descent on everything that a bound is free to choose.

The choices are the slopes below ReLUs (alpha-CROWN, Xu et al. 2021), a multiplier for each split
(beta-CROWN, Wang et al. 2021) and each constraint of the region, and how a disjunction's columns
are mixed. Every choice is sound, so the search runs in float32 and only its result is certified.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from dllogic.bounds.curves import Kink
from dllogic.bounds.graph import INPUT, ancestry
from dllogic.bounds.layers import Activation, Merge, Planes, total
from dllogic.bounds.maps import dot
from dllogic.bounds.relaxation import Form, Relaxation
from dllogic.bounds.rounding import LEAST_UNIT
from dllogic.bounds.support import Constraint, box_maximum

# A kind of choice, and the layer or constraint that it belongs to. Values are [S, Q, n].
type Choices = dict[tuple[str, int], Tensor]

# First step sizes. Those of multipliers are relative to the coefficients that they act against.
_RATES = {"slope": 0.3, "mix": 0.2, "split": 0.3, "constraint": 0.3}
_LAST_RATE = 0.2  # as a share of the first
_MOMENTUM, _MEMORY = 0.5, 0.9


class Dual(NamedTuple):
    """The problem of bounding `seed . value[name]` from above.

    If `mixed`, the seed's vectors are not bounded one by one: the bound is on the least of them.
    `sides` is +1 where a split has raised a lower bound, and -1 where it has lowered an upper one.
    """

    relaxation: Relaxation
    name: int
    seed: Tensor  # [S, Q, n]
    sides: Mapping[int, Tensor] = {}
    mixed: bool = False

    def kinks(self) -> dict[int, tuple[Kink, int]]:
        layers = self.relaxation.program.layers
        return {
            name: (layer.curve, layer.operand)
            for name in sorted(ancestry([self.name], layers) - {INPUT})
            if isinstance(layer := layers[name], Activation | Merge)
            and isinstance(layer.curve, Kink)
        }

    def constraints(self) -> tuple[Constraint | None, list[Constraint]]:
        """A ball whose multipliers have a closed form, and the constraints that need descent."""
        every = self.relaxation.constraints
        ball = next((constraint for constraint in every if constraint.is_upright), None)
        return ball, [constraint for constraint in every if constraint is not ball]

    def start(self) -> Choices:
        """The choices of plain CROWN, and an even mix."""
        boxes = self.relaxation.boxes
        shape = len(boxes[INPUT].lower), 1 if self.mixed else self.seed.shape[1]
        choices = {
            ("slope", name): (boxes[operand].upper > -boxes[operand].lower)
            .float()
            .expand(*shape, -1)
            for name, (_, operand) in self.kinks().items()
        }
        sizes = {("split", name): side.shape[-1] for name, side in self.sides.items()}
        for index, constraint in enumerate(self.constraints()[1]):
            sizes["constraint", index] = constraint.map.index.shape[1]
        for key, size in sizes.items():
            choices[key] = self.seed.new_zeros(*shape, size, dtype=torch.float32)
        if self.mixed:
            choices["mix", 0] = self.seed.new_full((*shape, self.seed.shape[1]), 0.5).float()
        return choices

    def certify(self, choices: Choices) -> tuple[Tensor, Form]:
        """The bound [S, Q] that some choices give, and the form that it is the maximum of."""
        lagrangian = Lagrangian(self)
        exact = {key: value.to(self.seed.dtype) for key, value in choices.items()}
        seeds, price = lagrangian.seeds(exact)
        form = self.relaxation.substitute(seeds, lagrangian.planes(exact))
        boxes = self.relaxation.boxes
        sizes = [dot(seed.abs(), boxes[name].magnitude) for name, seed in seeds.items()]
        sizes.append(price.abs())
        if ball := lagrangian.ball:
            multipliers = ball.guess(form.coefficients, boxes[INPUT])
            pulled = ball.pull(multipliers, form.coefficients.shape[-1])
            form = form._replace(coefficients=form.coefficients - pulled)
            price = price + ball.price(multipliers)
            sizes += [price.abs(), dot(pulled.abs(), boxes[INPUT].magnitude)]
        allowance = LEAST_UNIT * total(sizes)
        form = form._replace(
            offset=form.offset + price + allowance, allowance=total([form.allowance, allowance])
        )
        return box_maximum(form.coefficients, boxes[INPUT]) + form.offset, form

    def improve(
        self, choices: Choices, steps: int, stop: Callable[[], bool], enough: float = -torch.inf
    ) -> tuple[Choices, Tensor]:
        """The best choices that Adam finds, and the mean of the corners that attained bounds.

        It ends early when `stop()` says so or all bounds are below `enough`.
        """
        relaxation = self.relaxation.transformed(
            lambda x: x.float() if x.is_floating_point() else x
        )
        relaxation.allowances = {}
        lagrangian = Lagrangian(self._replace(relaxation=relaxation, seed=self.seed.float()))
        current = {key: value.clone() for key, value in choices.items()}
        bound, point, gradients, form = lagrangian.evaluate(current)
        best, mean = dict(choices), point
        rates = {key: _RATES[key[0]] * lagrangian.scale(key, form) for key in current}
        first = {key: torch.zeros_like(value) for key, value in current.items()}
        second = {key: torch.full_like(value, 1e-30) for key, value in current.items()}
        for step in range(1, steps + 1):
            if stop() or bool((bound < enough).all()):
                break
            unbias = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
            pace = unbias * _LAST_RATE ** ((step - 1) / steps)
            for key, gradient in gradients.items():
                first[key].lerp_(gradient, 1 - _MOMENTUM)
                second[key].lerp_(gradient * gradient, 1 - _MEMORY)
                current[key].addcmul_(second[key].rsqrt().mul_(first[key]), rates[key], value=-pace)
                current[key].clamp_(*lagrangian.limits(key))
            value, point, gradients, _ = lagrangian.evaluate(current)
            better = (value < bound)[..., None]
            best = {key: current[key].where(better, best[key]) for key in current}
            bound, mean = bound.fmin(value), mean.lerp(point, 2 / (step + 2))
        return best, mean


class Lagrangian:
    """A dual's bound as a function of its choices."""

    def __init__(self, dual: Dual) -> None:
        self.dual, self.relaxation = dual, dual.relaxation
        self.ball, self.constraints = dual.constraints()
        boxes, dtype = dual.relaxation.boxes, dual.seed.dtype
        self.sides = {name: side.to(dtype) for name, side in dual.sides.items()}
        self.levels = {
            name: side * boxes[name].lower.where(side > 0, boxes[name].upper).nan_to_num()
            for name, side in self.sides.items()
        }
        self.slopes = {}  # the operand, the least slope and the span of slopes
        for name, (kink, operand) in dual.kinks().items():
            least = kink.leak + (1 - kink.leak) * (boxes[operand].lower >= 0).to(dtype)
            span = (1 - kink.leak) * kink.bends(boxes[operand]).to(dtype)
            self.slopes[name] = operand, least, span

    def planes(self, choices: Choices) -> dict[int, Planes]:
        planes = {}
        for name, (operand, least, span) in self.slopes.items():
            (first, *others), below, above = self.relaxation.planes(name)
            chosen = operand, least.addcmul(choices["slope", name], span), first[2]
            planes[name] = Planes((chosen, *others), below, above)
        return planes

    def seeds(self, choices: Choices) -> tuple[dict[int, Tensor], Tensor]:
        """The Lagrangian's coefficients on each layer, and its constant."""
        seed = self.dual.seed
        if self.dual.mixed:
            seed = choices["mix", 0] / choices["mix", 0].sum(-1, keepdim=True) @ seed
        seeds, prices = {self.dual.name: seed}, [seed.new_zeros(())]
        for name, side in self.sides.items():
            seeds[name] = total([seeds.get(name), choices["split", name] * side])
            prices.append(-dot(choices["split", name], self.levels[name]))
        for index, constraint in enumerate(self.constraints):
            multipliers = choices["constraint", index]
            pulled = constraint.pull(-multipliers, self.relaxation.program.size(INPUT))
            seeds[INPUT] = total([seeds.get(INPUT), pulled])
            prices.append(constraint.price(multipliers))
        return seeds, total(prices)

    def evaluate(self, choices: Choices) -> tuple[Tensor, Tensor, Choices, Form]:
        """The bound, the corner that attains it, its gradients and its form.

        By Danskin's theorem, the gradients are read off one forward pass from that corner.
        """
        planes = self.planes(choices)
        seeds, price = self.seeds(choices)
        form = self.relaxation.substitute(seeds, planes)
        box = self.relaxation.boxes[INPUT]
        if self.ball:
            corner = self.ball.summit(form.coefficients, box)[1]
        else:
            corner = torch.lerp(*box, form.coefficients.sign().relu_())
        bound = torch.linalg.vecdot(form.coefficients, corner) + form.offset + price
        values = self.relaxation.follow(form, corner, planes)
        gradients = {
            ("slope", name): form.weights[name].clamp(max=0).mul(values[operand]).mul_(span)
            for name, (operand, _, span) in self.slopes.items()
        }
        for name, side in self.sides.items():
            gradients["split", name] = side * values[name] - self.levels[name]
        for index, constraint in enumerate(self.constraints):
            touch = constraint.touch(choices["constraint", index])
            gradients["constraint", index] = touch - constraint.residual(corner)
        if self.dual.mixed and self.dual.seed.shape[1] > 1:
            columns, mix = values[self.dual.name] @ self.dual.seed.mT, choices["mix", 0]
            mean = (columns * mix).sum(-1, keepdim=True) / mix.sum(-1, keepdim=True)
            gradients["mix", 0] = columns - mean
        return bound, corner, gradients, form

    def limits(self, key: tuple[str, int]) -> tuple[float, float]:
        kind, index = key
        if kind == "constraint" and not self.constraints[index].one_sided:
            return -torch.inf, torch.inf
        return 0, 1 if kind in ("slope", "mix") else torch.inf

    def scale(self, key: tuple[str, int], form: Form) -> Tensor:
        """The size that a choice can be expected to have."""
        kind, index = key
        if kind == "constraint":
            lengths = self.constraints[index].lengths
            return form.coefficients.abs().mean(-1, keepdim=True) / lengths
        if kind == "split":
            layers = self.relaxation.program.layers
            sizes = [w.abs() for name, w in form.weights.items() if index in layers[name].parents]
            size = total(sizes)
            return size + size.mean(-1, keepdim=True) / 4
        return form.offset.new_ones(())
