"""How well a network meets a property: under attack, and by proof."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dllogic.api import Property
from dllogic.verification import Report, falsify, verify

_COMPARED_AT_ONCE = 2**22


class Rates(NamedTuple):
    """Shares of the rows that are not vacuous. A row that ran out of time is not proved."""

    attacked: float
    proved: float | None
    witnesses: Mapping[int, Mapping[str, Any]]


def rates_of(claim: Property, prove_seconds: float, seed: int) -> Rates | None:
    """`None` if every row is vacuous. The attack has no time limit, which would flatter it."""
    reports, unknown = [], None
    if prove_seconds:
        reports = [_whole(verify(claim, timeout=prove_seconds, budget=prove_seconds, seed=seed))]
        unknown = [row for row, verdict in enumerate(reports[0].verdicts) if verdict == "unknown"]
    if unknown != []:
        reports.append(_whole(falsify(claim, seed=seed, rows=unknown)))
    rows = [row for row, vacuous in enumerate(reports[0].vacuous) if not vacuous]
    if not rows:
        return None
    violated = {row for row in rows if any(r.verdicts[row] == "violated" for r in reports)}
    proved = sum(any(r.verdicts[row] == "proved" for r in reports) for row in rows) / len(rows)
    witnesses = {row: w for r in reports for row, w in r.witnesses.items() if row in violated}
    return Rates(1 - len(violated) / len(rows), proved if prove_seconds else None, witnesses)


def _whole(report: Report) -> Report:
    if report.interrupted:
        raise KeyboardInterrupt
    return report


def clashing_rows(lower: Tensor, upper: Tensor, labels: Tensor) -> int:
    """How many of the boxes meet a box with another label."""
    count = 0
    for rows in torch.arange(len(lower)).split(max(1, _COMPARED_AT_ONCE // lower.numel())):
        meet = (lower[rows, None] <= upper).all(-1) & (lower <= upper[rows, None]).all(-1)
        count += int((meet & (labels[rows, None] != labels)).any(1).sum())
    return count
