"""The verdicts as plain text."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, islice
from typing import Any

from dllogic.cli.main import FINE
from dllogic.cli.outcomes import VERDICTS, Outcome

_ROWS_SHOWN = 10
_WITNESSES_SHOWN = 3
_ELEMENTS_SHOWN = 16
_ANSWERS = {"proved": "unsat", "violated": "sat", "unknown": "unknown"}


def summarise(outcomes: Sequence[Outcome], min_rate: float | None, query: bool) -> str:
    blocks = []
    for _, grouped in groupby(outcomes, lambda outcome: outcome.name):
        runs = list(grouped)
        lines = _sweep(runs) if runs[0].setting else _single(runs[0])
        for run in runs:
            at = f"at {'='.join(run.setting)}: " if run.setting else ""
            notes = [*run.extra.get("summary", ()), *_verdict_on_rate(run, min_rate)]
            if run.report.interrupted:
                notes.append("interrupted: these are the verdicts so far")
            lines += [f"  {at}{note}" for note in notes]
        blocks.append("\n".join(lines))
    if query:  # the answer in the words, and at the place, that verifiers' scripts expect
        blocks += [_ANSWERS[outcome.rows[0].verdict] for outcome in outcomes]
    return "\n".join(blocks)


def _single(outcome: Outcome) -> list[str]:
    rows, counts = outcome.rows, outcome.counts
    if len(rows) == 1:
        (row,) = rows
        verdict = f"{row.verdict} (vacuous)" if row.vacuous else row.verdict
        why = row.reason if row.verdict == "unknown" else row.method
        lines = [f"{outcome.name}: {verdict} in {outcome.seconds:.2f} s{f': {why}' if why else ''}"]
        return lines + _witnesses(outcome, numbered=False)
    lines = [f"{outcome.name}: {len(rows)} rows in {outcome.seconds:.2f} s"]
    for verdict in filter(counts.get, VERDICTS):
        whys = Counter(
            row.reason if verdict == "unknown" else row.method
            for row in rows
            if row.verdict == verdict and not row.vacuous
        )
        details = ", ".join(f"{why} {count}" for why, count in whys.most_common() if why)
        share = _percent(outcome.share(verdict))
        lines.append(f"  {verdict:<9}{counts[verdict]:>7}{share:>9}  {details}".rstrip())
    if counts["vacuous"]:
        lines.append(f"  {'vacuous':<9}{counts['vacuous']:>7}{'':>9}  not counted in the shares")
    if violated := [str(i) for i, row in enumerate(rows) if row.verdict == "violated"]:
        more = f" and {len(violated) - _ROWS_SHOWN} more" if len(violated) > _ROWS_SHOWN else ""
        lines.append(f"  violated rows: {', '.join(violated[:_ROWS_SHOWN])}{more}")
    return lines + _witnesses(outcome, numbered=True)


def _witnesses(outcome: Outcome, numbered: bool) -> list[str]:
    """The first few, if they are small enough to read."""
    lines = []
    for row, witness in islice(sorted(outcome.report.witnesses.items()), _WITNESSES_SHOWN):
        values = {name: _short(value) for name, value in witness.items()}
        if not all(values.values()):
            return ["  the witnesses are too large to show; --out DIR saves them"]
        if values:
            shown = ", ".join(f"{name} = {value}" for name, value in values.items())
            lines.append(f"  {f'row {row}' if numbered else 'witness'}: {shown}")
    return lines


def _short(value: Any) -> str | None:
    if not hasattr(value, "numel"):
        return repr(value)  # quoted, so that a text's control characters never reach the terminal
    if value.numel() > _ELEMENTS_SHOWN:
        return None
    # NumPy gives the fewest digits that identify each number, so the witness replays as printed.
    digits = ", ".join(map(str, value.numpy(force=True).flatten()))
    return f"[{digits}]" if value.ndim else digits


def _sweep(runs: Sequence[Outcome]) -> list[str]:
    assert runs[0].setting
    rate = "proved" if runs[0].proving else "unrefuted"
    table = [[runs[0].setting[0], *runs[0].counts, f"{rate} %", "seconds"]]
    for run in runs:
        assert run.setting
        counts = map(str, run.counts.values())
        table.append([run.setting[1], *counts, _percent(run.rate), f"{run.seconds:.2f}"])
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return [
        f"{runs[0].name}:",
        *("".join(map(str.rjust, row, widths, strict=True)) for row in table),
    ]


def _verdict_on_rate(outcome: Outcome, min_rate: float | None) -> list[str]:
    if min_rate is None or outcome.report.interrupted:
        return []
    if outcome.rate is None:
        return ["fails the minimum rate: every row is vacuous"]
    verb = "meets" if outcome.status(min_rate) == FINE else "is below"
    return [f"the rate of {100 * outcome.rate:g} % {verb} the minimum of {100 * min_rate:g} %"]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f} %"
