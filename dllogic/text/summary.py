"""What `falsify` and `verify` add for text: attack success rates, and certificates."""

from collections.abc import Mapping
from typing import Any

from dllogic.api import Property
from dllogic.text.attacks import Attack, described, is_right, predictions, ran_out
from dllogic.text.model import TextModel
from dllogic.text.smoothing import Smoothed
from dllogic.text.words import Redrawn
from dllogic.typecheck.signatures import Sort


def summarise(
    claim: Property, resources: Mapping[str, Any], report: Any, certify: bool = False
) -> dict[str, Any]:
    """Further keys for a property's JSON; `summary` holds the lines to print.

    It is empty unless the property takes one classifier, one neighbourhood and labelled texts.
    """
    used = claim.resources.values()
    found = [
        [resources[r.name] for r in used if r.kind == kind and r.outputs[0].sort is sort]
        for kind, sort in (
            ("network", Sort.REAL),
            ("neighbourhood", Sort.TEXT),
            ("dataset", Sort.TEXT),
            ("dataset", Sort.INDEX),
        )
    ]
    if any(len(values) != 1 for values in found):
        return {}
    (model,), (neighbourhood,), (items,), (labels,) = found
    if not isinstance(model, TextModel) or len(items) != len(report.verdicts):
        return {}
    right = is_right(predictions(model, items), labels).tolist()
    attacked = {row for row, good in enumerate(right) if good and not report.vacuous[row]}
    fell = [row for row in sorted(attacked) if report.verdicts[row] == "violated"]
    attack = Attack(
        *described(neighbourhood),
        attacked=len(attacked),
        witnesses={row: next(iter(report.witnesses.get(row, {}).values()), "") for row in fell},
        wrong=right.count(False),
        isolated=sum(right) - len(attacked),
        exhausted=len(ran_out(report) & attacked),
    )
    figures = attack._asdict() | {"success": attack.success if attacked else None}
    del figures["witnesses"]
    extra: dict[str, Any] = {"summary": [str(attack)], "attack": figures}
    if certify and isinstance(neighbourhood, Redrawn):
        smoothed = Smoothed(model, neighbourhood)
        certificates = smoothed.certify(items, labels)
        extra["summary"].append(smoothed.summary(certificates))
        extra["statistical_certificates"] = [
            certificate._asdict() | {"certified": certificate.certified}
            for certificate in certificates
        ]
    return extra
