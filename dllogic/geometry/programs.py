"""Linear programs over one row of a piece, for what cheaper methods leave open."""

from typing import Any

import torch
from torch import Tensor

from dllogic.geometry.pieces import Affine, Piece


def deepest_point(row: Piece) -> Tensor | None:
    """A point as far as can be from the sides and cuts, or None if the polytope is empty."""
    size, half = row.lower.shape[1], (row.upper - row.lower) / 2
    solver = _solver(row)
    solver.addCol(-1.0, 0.0, 1.0, 0, [], [])  # the depth, as a share of the box
    if row.cuts is not None:
        for number, reach in enumerate(row.cuts.spread(half)[0].tolist()):
            solver.changeCoeff(number, size, reach)
    sides = zip(row.lower[0].tolist(), row.upper[0].tolist(), half[0].tolist(), strict=True)
    for column, (lower, upper, reach) in enumerate(sides):
        solver.addRow(lower, solver.inf, 2, [column, size], [1.0, -reach])
        solver.addRow(-solver.inf, upper, 2, [column, size], [1.0, reach])
    if _solve(solver) == "kInfeasible":
        return None
    return row.lower.new_tensor(solver.getSolution().col_value[:size])


def implied_box(row: Piece) -> tuple[Tensor, Tensor]:
    """Bounds for the open sides, up to the first side that the constraints leave open too."""
    solver, box = _solver(row), (row.lower[0].clone(), row.upper[0].clone())
    for sign, side in zip((1.0, -1.0), box, strict=True):
        for column in side.isinf().nonzero()[:, 0].tolist():
            solver.changeColCost(column, sign)
            status = _solve(solver)
            if status == "kInfeasible":
                return torch.ones_like(side), torch.zeros_like(side)
            if status != "kOptimal":
                return box
            value = solver.getSolution().col_value[column]
            side[column] = value - sign * 1e-6 * max(1, abs(value))  # past the solver's tolerance
            solver.changeColCost(column, 0.0)
    return box


def _solver(row: Piece) -> Any:
    from highspy import Highs

    solver: Any = Highs()
    solver.silent()
    solver.addVars(row.lower.shape[1], row.lower[0].tolist(), row.upper[0].tolist())
    for rows, equal in ((row.cuts, False), (row.equalities, True)):
        if rows is not None:
            _add_rows(solver, rows, row.lower.shape[1], equal)
    return solver


def _add_rows(solver: Any, rows: Affine, size: int, equal: bool) -> None:
    for weights, offset in zip(rows.dense(size)[0], rows.offset[0].tolist(), strict=True):
        columns = weights.nonzero()[:, 0]
        lower = -offset if equal else -solver.inf
        solver.addRow(lower, -offset, len(columns), columns.tolist(), weights[columns].tolist())


def _solve(solver: Any) -> str:
    solver.run()
    return str(solver.getModelStatus().name)
