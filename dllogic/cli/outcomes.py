"""What a run of `falsify` or `verify` found, as counts, as JSON and as an exit status."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from dllogic.cli.main import FINE, INTERRUPTED, UNKNOWN, VIOLATED

if TYPE_CHECKING:
    from dllogic.verification import Report

VERDICTS = ("proved", "violated", "unknown")
_SEARCHED = ("the search found no witness", "the query budget ran out")


class Row(NamedTuple):
    verdict: str
    method: str
    reason: str
    vacuous: bool


class Outcome(NamedTuple):
    """One property at one `setting`, which is the swept parameter with its value as typed."""

    name: str
    setting: tuple[str, str] | None
    report: Report
    proving: bool
    seconds: float
    resources: Mapping[str, Any]
    extra: Mapping[str, Any]  # further JSON; its `summary` is a list of lines to show

    @property
    def rows(self) -> list[Row]:
        report = self.report
        return list(
            map(Row, report.verdicts, report.methods, report.reasons, report.vacuous, strict=True)
        )

    @property
    def counts(self) -> dict[str, int]:
        return self.report.counts

    def share(self, *verdicts: str) -> float | None:
        """Among the rows that are not vacuous, if there are any."""
        counts = self.counts
        total = sum(counts[verdict] for verdict in VERDICTS)
        return sum(counts[verdict] for verdict in verdicts) / total if total else None

    @property
    def rate(self) -> float | None:
        """The share that passes. A row that could not be searched, as with NaN, never does."""
        passes = [
            row.verdict == "proved" or (not self.proving and row.reason in _SEARCHED)
            for row in self.rows
            if not row.vacuous
        ]
        return sum(passes) / len(passes) if passes else None

    def status(self, min_rate: float | None) -> int:
        if self.report.interrupted:
            return INTERRUPTED
        if min_rate is None:
            if "violated" in self.report.verdicts:
                return VIOLATED
            return UNKNOWN if self.proving and "unknown" in self.report.verdicts else FINE
        rate, at_most = self.rate, self.share("proved", "unknown")
        if rate is not None and rate >= min_rate:
            return FINE
        return VIOLATED if at_most is not None and at_most < min_rate else UNKNOWN

    def as_json(self) -> dict[str, Any]:
        rows = self.rows
        return {
            "verdicts": [row.verdict for row in rows],
            "methods": [row.method or None for row in rows],
            "reasons": [row.reason or None for row in rows],
            "vacuous": [row.vacuous for row in rows],
            "counts": self.counts,
            "rate": self.rate,
            "interrupted": self.report.interrupted,
            "seconds": round(self.seconds, 3),
            **self.extra,
        }


def exit_status(outcomes: Sequence[Outcome], min_rate: float | None) -> int:
    found = {outcome.status(min_rate) for outcome in outcomes}
    return next((status for status in (INTERRUPTED, VIOLATED, UNKNOWN) if status in found), FINE)


def as_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """In a sweep, a property has the keys of its last value, and every value's under `sweep`."""
    properties: dict[str, dict[str, Any]] = {}
    for outcome in outcomes:
        entry, found = properties.setdefault(outcome.name, {}), outcome.as_json()
        if outcome.setting:
            parameter = outcome.setting[0]
            found = {"parameter": parameter, "value": outcome.resources[parameter]} | found
            entry.setdefault("sweep", []).append(found)
        entry |= found
    return {"properties": properties}
