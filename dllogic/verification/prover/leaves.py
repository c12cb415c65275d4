"""Subproblems on which the function is linear, settled by a linear program.

HiGHS only proposes multipliers and a point. The first are certified and the second is replayed.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dllogic.bounds.curves import Box
from dllogic.bounds.duals import Dual
from dllogic.bounds.graph import INPUT
from dllogic.bounds.maps import dot
from dllogic.bounds.rounding import LEAST_UNIT
from dllogic.bounds.support import Constraint, box_maximum

# Functions of the point, one in each row: the coefficients, then the offset.
Forms = Tensor

_MOST_TANGENTS = 64  # planes that stand in for a ball


def _joined(coefficients: Tensor, offset: Tensor) -> Forms:
    return torch.cat([coefficients[0], offset[0, :, None]], 1)


def settle(dual: Dual, seconds_left: Callable[[], float]) -> tuple[bool, Tensor]:
    """Whether one linear subproblem is proved, and its worst point [D]."""
    relaxation = dual.relaxation
    box = relaxation.boxes[INPUT]
    point = box.centre
    goals = _joined(*relaxation.substitute({dual.name: dual.seed})[:2])
    premises = [_joined(*constraint.forms(point)) for constraint in relaxation.constraints]
    for name, sides in dual.sides.items():
        if len(split := sides[0, 0].nonzero()[:, 0]):
            seed = (torch.nn.functional.one_hot(split, sides.shape[-1]) * sides).to(goals)
            form = relaxation.substitute({name: seed})
            level = relaxation.boxes[name].lower.where(sides > 0, relaxation.boxes[name].upper)
            premises.append(_joined(form.coefficients, form.offset - dot(seed, level)))
    for _ in range(_MOST_TANGENTS):
        forms = torch.cat([goals, *premises])
        # If the premises clash there is no optimum, and the proof is that one of them fails.
        solution = _maximin(forms, len(goals), box, seconds_left())
        solution = solution or _maximin(forms, len(forms), box, seconds_left())
        if solution is None:
            break
        point, weights = solution
        mixed = (weights @ forms)[None, None]
        sizes = (weights @ forms.abs())[None, None]
        allowance = LEAST_UNIT * (dot(sizes[..., :-1], box.magnitude) + sizes[..., -1])
        if box_maximum(mixed[..., :-1], box) + mixed[..., -1] + allowance < 0:
            return True, point[0, 0]
        tangents = [
            _joined(*ball.forms(point)) for ball in relaxation.constraints if _outside(ball, point)
        ]
        if not tangents:
            break
        premises += tangents
    return False, point[0, 0]


def _outside(constraint: Constraint, point: Tensor) -> bool:
    ball = constraint.ball
    return ball is not None and bool(constraint.excess(point) > 1e-6 * ball.radius + 1e-9)


def _maximin(forms: Forms, goals: int, box: Box, seconds: float) -> tuple[Tensor, Tensor] | None:
    """Maximises the least of the first forms where the others are at least 0.

    Returns the point and each form's multiplier, or None if the solver finds no optimum.
    """
    import highspy

    if seconds <= 0 or not forms.isfinite().all():
        return None
    matrix = forms.cpu().numpy().copy()
    offsets = matrix[:, -1].copy()
    matrix[:, -1] = np.where(np.arange(len(matrix)) < goals, -1, 0)
    lower, upper = (end.flatten().cpu().numpy() for end in box)
    rows, columns = matrix.nonzero()
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("time_limit", seconds)
    solver.setOptionValue("presolve", "off")
    for tolerance in ("primal", "dual"):
        solver.setOptionValue(f"{tolerance}_feasibility_tolerance", 1e-9)
    solver.addVars(len(lower) + 1, np.append(lower, -np.inf), np.append(upper, np.inf))
    solver.changeColCost(len(lower), -1)
    starts = np.searchsorted(rows, np.arange(len(matrix)))
    infinite = np.full(len(matrix), np.inf)
    solver.addRows(
        len(matrix), -offsets, infinite, len(rows), starts, columns, matrix[rows, columns]
    )
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = solver.getSolution()
    point = forms.new_tensor(solution.col_value[:-1]).clamp(*box)
    return point, forms.new_tensor(solution.row_dual).relu()
