"""What `falsify` and `verify` found."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from dllogic.api.specs import html_table

type Verdict = Literal["proved", "violated", "unknown"]


@dataclass(frozen=True, repr=False)
class Report:
    """Each list has one entry per row of the property."""

    name: str
    verdicts: list[Verdict]
    #: `{row: {variable: value}}`, where a point refutes `forall` or establishes `exists`.
    witnesses: dict[int, dict[str, Any]]
    methods: list[str]  # what decided the row, or ""
    reasons: list[str]  # why the row is unknown, or ""
    vacuous: list[bool]  # true because of a mask or an empty region
    interrupted: bool = False

    @property
    def counts(self) -> dict[str, int]:
        """Rows by verdict. A vacuous row counts as that and nothing else."""
        counted = Counter(kind for kind, _ in self._kinds())
        return {kind: counted[kind] for kind in ("proved", "violated", "unknown", "vacuous")}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {kind}" for kind, count in self.counts.items() if count)
        return f"<report on {self.name}: {counts}>"

    def _repr_html_(self) -> str:
        rows = [(*group, count) for group, count in sorted(Counter(self._kinds()).items())]
        return html_table(self.name, ["verdict", "method or reason", "rows"], rows)

    def _kinds(self) -> list[tuple[str, str]]:
        rows = zip(self.verdicts, self.vacuous, self.methods, self.reasons, strict=True)
        return [("vacuous" if idle else verdict, how or why) for verdict, idle, how, why in rows]
