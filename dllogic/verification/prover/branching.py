"""Where to split a subproblem: across an input, or across the operand of a nonlinear layer."""

import torch
from torch import Tensor

from dllogic.bounds.curves import Box, Kink
from dllogic.bounds.graph import Program
from dllogic.bounds.layers import Linear, Product, total
from dllogic.bounds.relaxation import Form, Relaxation
from dllogic.bounds.rounding import LEAST_UNIT
from dllogic.bounds.support import box_maximum
from dllogic.verification.prover.frontier import Subproblems

# For each layer that can be split, the gain to expect at each element: [S, 1, n], 0 for none.
type Scores = dict[int, Tensor]

# The line below a kink can turn to where it is exact, so it costs only this share of the chord.
_BELOW = 0.01
# What an input gains for the steepness of the clause's bound, and of its columns' own bounds.
_MIXED, _SINGLY = 4.0, 1.2
_DEEP = 64


def operands(program: Program) -> dict[int, bool]:
    """The layers on whose boxes planes depend, and for each whether it feeds a kink."""
    found: dict[int, bool] = {}
    for layer in program.layers.values():
        if isinstance(layer, Product):
            found = dict.fromkeys(layer.parents, False) | found
        elif not isinstance(layer, Linear):
            found[layer.operand] = found.get(layer.operand, False) or isinstance(layer.curve, Kink)
    return found


def is_piecewise_linear(program: Program) -> bool:
    return all(
        isinstance(layer, Linear) or isinstance(getattr(layer, "curve", None), Kink)
        for layer in program.layers.values()
    )


def _divisible(box: Box) -> Tensor:
    return box.width > 16 * LEAST_UNIT * box.magnitude.clamp(min=1e-30)


def neuron_scores(relaxation: Relaxation, form: Form) -> Scores:
    """How much of the bound is owed to the gap between each element's planes."""
    scores: Scores = {}
    for name, weight in form.weights.items():
        layer = relaxation.program.layers[name]
        assert not isinstance(layer, Linear)
        slopes, below, above = relaxation.planes(name)
        if below is None:
            cost = above * torch.maximum(weight, -_BELOW * weight)
        else:
            centres = [(up - low) * relaxation.boxes[p].centre for p, low, up in slopes]
            cost = total([above - below, *centres]) * weight.abs()
        bends = layer.bends(relaxation.boxes)
        widths = {p: relaxation.boxes[p].width for p in bends}
        for parent, bent in bends.items():
            share = cost * (widths[parent] / total(widths.values()))
            score = share.nan_to_num(1.0, 1e30).clamp(min=1e-30)
            if below is not None:
                bent = bent & _divisible(relaxation.boxes[parent])
            scores[parent] = total([scores.get(parent), score * bent])
    return scores


def input_scores(
    relaxation: Relaxation, form: Form, singly: Form, box: Box, depth: Tensor
) -> Tensor:
    """Shares out each neuron's score among the inputs, by how much of its range they cause."""
    lower, width = box.lower, box.width.relu()
    free = width.amax(0)[0].nonzero()[:, 0]
    moves = torch.nn.functional.one_hot(free, width.shape[-1]) * width
    chords = form._replace(weights={name: torch.ones_like(w) for name, w in form.weights.items()})
    values = relaxation.follow(chords, torch.cat([lower, lower + moves], 1))
    steepness = _MIXED * form.coefficients.abs()
    steepness = steepness + _SINGLY * singly.coefficients.abs().mean(1, keepdim=True)
    shares = [(steepness * width)[..., free]]
    for name, score in neuron_scores(relaxation, form).items():
        effects = (values[name][:, 1:] - values[name][:, :1]).abs()
        shares.append((score / (effects.sum(1, keepdim=True) + 1e-300)) @ effects.mT)
    scores = torch.zeros_like(width).index_copy_(2, free, total(shares))
    informed = scores.sum(-1, keepdim=True) > 0  # false for NaN too
    # Scores are blind to constraints and may starve an input, so the widest gets its turns too.
    starving = (depth >= _DEEP) | bool(relaxation.constraints)
    informed &= ~(starving & (depth % 3 == 2))[:, None, None]
    return scores.where(informed, width) * _divisible(box)


def clip(box: Box, coefficients: Tensor, offset: Tensor) -> Box:
    """The least box around the points at which each of some linear functions is at least 0."""
    slack = (box_maximum(coefficients, box) + offset)[..., None]
    reach = slack / coefficients.abs() + LEAST_UNIT * box.magnitude
    reach = reach.where(~reach.isnan(), torch.inf)
    lower = (box.upper - reach).where(coefficients > 0, -torch.inf).amax(1, keepdim=True)
    upper = (box.lower + reach).where(coefficients < 0, torch.inf).amin(1, keepdim=True)
    return box.meet(Box(lower, upper))


def bisect(items: Subproblems, scores: Scores, kinked: dict[int, bool]) -> Subproblems:
    """Two halves of each subproblem, split at its best score: at 0 for a kink, else midway."""
    count = len(items.row)
    best = torch.cat(list(scores.values()), -1).argmax(-1, keepdim=True).repeat(2, 1, 1)
    halves = items.take(torch.arange(2 * count, device=best.device) % count)
    side = torch.ones_like(best, dtype=torch.int8)
    side[count:] = -1
    for name, score in scores.items():
        here = (best >= 0) & (best < score.shape[-1])
        index, best = best.clamp(0, score.shape[-1] - 1), best - score.shape[-1]
        box = halves.boxes[name]
        lower, upper = (end.gather(2, index) for end in box)
        at_kink = (lower < 0) & (upper > 0) & kinked.get(name, False)
        cut = ((lower + upper) / 2).masked_fill(at_kink, 0).nan_to_num(0, 0, 0)
        box.lower.scatter_(2, index, cut.where(here & (side > 0), lower))
        box.upper.scatter_(2, index, cut.where(here & (side < 0), upper))
        if name in halves.sides:
            sides = halves.sides[name]
            sides.scatter_(2, index, side.where(here, sides.gather(2, index)))
    return halves._replace(depth=halves.depth + 1)
