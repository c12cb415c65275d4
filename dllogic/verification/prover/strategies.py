"""The two ways to branch: across the inputs, or across the operands of nonlinear layers."""

from typing import NamedTuple

from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.duals import Dual
from dllogic.bounds.graph import INPUT
from dllogic.bounds.relaxation import Form, Relaxation
from dllogic.bounds.support import box_maximum
from dllogic.verification.prover import branching

_FEW_INPUTS = 12


class Analysis(NamedTuple):
    """What a strategy learns of a batch of subproblems."""

    boxes: dict[int, Box]  # narrower than the relaxation's, but with all the violations
    bounds: list[Tensor]  # more upper bounds, each [S, any]
    scores: branching.Scores


class InputSplits:
    """Halves the input box. Every layer's box shrinks with it, so all are computed again."""

    name = "input splits"
    tightens = True
    descent_steps = 6
    random_points = 15

    def kinks(self, root: Relaxation) -> dict[int, bool]:
        """The layers that are split, and for each whether at 0."""
        return {INPUT: False}

    def analyse(self, dual: Dual, form: Form, depth: Tensor) -> Analysis:
        relaxation = dual.relaxation
        box = relaxation.boxes[INPUT]
        singly = relaxation.substitute({dual.name: dual.seed})
        goals = [(found.coefficients, found.offset) for found in (form, singly)]
        region = [constraint.forms(box.centre) for constraint in relaxation.constraints]
        for coefficients, offset in (goals + region) * 2:
            box = branching.clip(box, coefficients, offset)
        bounds = [box_maximum(coefficients, box) + offset for coefficients, offset in goals]
        scores = branching.input_scores(relaxation, form, singly, box, depth)
        return Analysis({INPUT: box}, bounds, {INPUT: scores})


class NeuronSplits:
    """Cuts one element's range. A multiplier enforces the cut, and the other boxes stay."""

    name = "neuron splits"
    tightens = False
    descent_steps = 10
    random_points = 0

    def kinks(self, root: Relaxation) -> dict[int, bool]:
        return branching.operands(root.program)

    def analyse(self, dual: Dual, form: Form, depth: Tensor) -> Analysis:
        return Analysis({}, [], branching.neuron_scores(dual.relaxation, form))


type Strategy = InputSplits | NeuronSplits


def choose(root: Relaxation) -> Strategy:
    """Splitting neurons ends in exact programs, so it wins unless they far outnumber inputs."""
    inputs = int((root.boxes[INPUT].width > 0).any(0).sum())
    if not 0 < inputs <= _FEW_INPUTS:
        return NeuronSplits()
    boxes = [root.boxes[name] for name in branching.operands(root.program)]
    undecided = sum(int(((low < 0) & (up > 0)).sum(-1).max()) for low, up in boxes)
    few = undecided <= 2 * inputs + 4 and branching.is_piecewise_linear(root.program)
    return NeuronSplits() if few else InputSplits()
