"""`falsify` and `verify`."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from dllogic.api import Property
from dllogic.bounds import Unsupported
from dllogic.errors import InputError
from dllogic.lowering.networks import frozen
from dllogic.verification.decision import Decision, check_decidable
from dllogic.verification.findings import NOT_FINITE, Effort
from dllogic.verification.report import Report, Verdict

#: Called with the number of rows decided so far, and the number of all.
type Progress = Callable[[int, int], None]


def falsify(
    claim: Property,
    *,
    timeout: float = 60.0,
    budget: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    rows: Sequence[int] | None = None,
) -> Report:
    """Search every row for a witness, and replay each one found on the exact reading.

    The search makes a fixed effort, which `timeout` (seconds per row) and `budget` (seconds in
    all) can only cut short. A row without a witness is "unknown".
    """
    return _decide(claim, False, timeout, budget, seed, progress, rows)


def verify(
    claim: Property,
    *,
    timeout: float = 60.0,
    budget: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    rows: Sequence[int] | None = None,
) -> Report:
    """Prove or refute every row, within `timeout` seconds each and `budget` seconds in all.

    `rows` limits the work to those, say to the ones that an earlier run left unknown. Ctrl-C
    returns the verdicts so far, in a report that is marked `interrupted`.
    """
    return _decide(claim, True, timeout, budget, seed, progress, rows)


def _decide(
    claim: Property,
    proving: bool,
    timeout: float,
    budget: float | None,
    seed: int,
    progress: Progress | None,
    only: Sequence[int] | None,
) -> Report:
    if not timeout > 0 or not (budget is None or budget > 0):
        raise InputError("`timeout` and `budget` must be positive numbers of seconds")
    started = time.monotonic()
    with claim.running(exact=True) as (program, frame):
        (rows, body), context, device = program.formula, frame.context, program.scope.target.device
        count = math.prod(axis.size for axis in rows)
        asked = range(count) if only is None else only
        if not all(0 <= row < count for row in asked):
            raise InputError(f"`rows` must lie between 0 and {count - 1}")
        context.deadline = started + min(timeout * len(asked), budget or math.inf)
        wide = all(network.dtype == torch.float64 for network in context.networks.values())
        precision = torch.float64 if wide else torch.float32
        generator = torch.Generator(device).manual_seed(seed)
        effort = Effort(proving, timeout, context.deadline, generator, seed, precision)
        try:
            check_decidable(body)
        except Unsupported as error:
            reasons, blank = [str(error)] * count, [""] * count
            return Report(claim.name, ["unknown"] * count, {}, blank, reasons, [False] * count)
        with frozen(context.networks.values()), torch.autocast(device.type, enabled=False):
            decision, interrupted = Decision(program.scope, frame, body, rows, effort), False
            try:
                for decided in decision.work(only):
                    if progress:
                        progress(int(decided.sum()), count)
            except KeyboardInterrupt:
                interrupted = True
            return _report(claim.name, decision, interrupted, set(asked))


def _report(name: str, decision: Decision, interrupted: bool, asked: set[int]) -> Report:
    true, false = (side.tolist() for side in decision.verdicts())
    verdicts: list[Verdict] = [
        "proved" if t else "violated" if f else "unknown" for t, f in zip(true, false, strict=True)
    ]
    witnesses, notes = _evidence(decision, verdicts)
    if interrupted or time.monotonic() > decision.effort.deadline:
        why = "interrupted" if interrupted else "timed out"
    else:
        why = "the search found no witness" if decision.findings else NOT_FINITE
    skipped = (
        row for row, verdict in enumerate(verdicts) if verdict == "unknown" and row not in asked
    )
    for row in skipped:
        notes[row] = "not among `rows`"
    rows = list(zip(verdicts, notes, strict=True))
    methods = ["" if verdict == "unknown" else note or "evaluation" for verdict, note in rows]
    reasons = [note or why if verdict == "unknown" else "" for verdict, note in rows]
    vacuous = decision.vacuous().tolist()
    return Report(name, verdicts, witnesses, methods, reasons, vacuous, interrupted)


def _evidence(
    decision: Decision, verdicts: list[Verdict]
) -> tuple[dict[int, dict[str, Any]], list[str]]:
    """Each row's witness and note, from those of its cases that bear its verdict out."""
    witnesses: dict[int, dict[str, Any]] = {}
    notes = [""] * len(verdicts)
    for found in decision.findings:
        row_keys, case_keys = (keys.tolist() for keys in decision.row_of_case(found))
        cases, barren = defaultdict(list), found.barren.tolist()
        for case in found.notes:
            cases[case_keys[case]].append(case)
        shown_by_points = "violated" if found.quantifier.universal else "proved"
        for row, verdict in enumerate(verdicts):
            for case in cases.get(row_keys[row], ()):
                if case in found.witnesses:
                    if verdict == shown_by_points:
                        witnesses[row] = found.witnesses[case] | witnesses.get(row, {})
                        notes[row] = found.notes[case]
                elif row not in witnesses and barren[case] == (verdict != "unknown"):
                    notes[row] = found.notes[case]
    return witnesses, notes
