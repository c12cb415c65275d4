"""The `[text]` table of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_type_hints

from dllogic.errors import InputError, did_you_mean
from dllogic.training.options import convert


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """Each option is described in docs/text.md."""

    test: str | None = None
    columns: list[str] = field(default_factory=list)
    label: str | None = None
    classes: list[str] = field(default_factory=list)
    subset: str | None = None
    splits: tuple[str, str] = ("train", "test")
    streaming: bool = False
    rows: int | None = None
    test_rows: int = 10_000

    model: str = "google/bert_uncased_L-2_H-128_A-2"
    pooling: Literal["mean", "first"] = "mean"
    max_tokens: int = 128
    width: int = 128
    vocabulary: int = 8000

    networks: dict[str, Literal["scores", "embedding", "surprise"]] = field(default_factory=dict)
    neighbourhoods: dict[str, Any] = field(default_factory=dict)
    logics: dict[str, str] = field(default_factory=dict)
    samplers: dict[str, Any] = field(default_factory=dict)

    noisy: dict[str, Any] = field(default_factory=dict)
    attacks: dict[str, Any] | None = None
    seconds: float = 120.0
    monitor_rows: int = 200
    draws: int | None = None


def text_options(table: Mapping[str, Any]) -> TextOptions:
    hints = get_type_hints(TextOptions)
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in hints:
            known = [option.name for option in fields(TextOptions)]
            hint = did_you_mean(name, known) or f"the options are {', '.join(known)}"
            raise InputError(f"[text] has no option `{key}`; {hint}")
        if name == "classes" and isinstance(value, list):
            value = [str(label) for label in value]
        least = 0 if name in ("monitor_rows", "seconds") else 1
        values[name] = convert(value, hints[name], (least, float("inf")), f"[text] `{key}`")
    return TextOptions(**values)
