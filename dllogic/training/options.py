"""The options of a run. Flags, TOML keys and the keywords of `train` are all read from here."""

# ruff: noqa: RUF009  (`_option` is `dataclasses.field`)

import os
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from math import inf, isfinite
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from dllogic.errors import InputError, did_you_mean
from dllogic.vision import NETWORKS, SAMPLE
from dllogic.vision.images import DOWNLOADS

DEFAULT_SPEC = "dllogic:robustness"

_BUILT_IN = (SAMPLE, *DOWNLOADS, *NETWORKS)
_SUFFIXES: tuple[str, ...] = (
    ".spec",
    ".vcl",
    ".onnx",
    ".py",
    ".safetensors",
    ".idx",
    "ubyte",
    ".gz",
    ".npy",
)
_SUFFIXES += (".npz", ".csv", ".tsv", ".txt", ".jsonl", ".parquet")

Schedule = list[tuple[float, float]]


def _option(default: Any, summary: str, low: float = -inf, high: float = inf) -> Any:
    """A field with its help text and the range of its numbers. `dict` and `list` start empty."""
    metadata = {"help": summary, "range": (low, high)}
    if default in (dict, list):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Everything that decides a run. `None` leaves the choice to the trainer."""

    spec: str = _option(DEFAULT_SPEC, "the specification: a file, or dllogic:NAME")
    property: list[str] = _option(list, "train only these properties")
    network: dict[str, str] = _option(dict, "a network: ONNX file, module:factory or built-in")
    dataset: dict[str, str] = _option(dict, "a data set's file")
    parameter: dict[str, bool | int | float | str] = _option(dict, "a parameter's value")
    bounds: dict[str, tuple[float, float]] = _option(dict, "bounds for a variable left open")
    allow_vacuous: bool = _option(False, "accept rows whose region is empty")
    data: str | None = _option(None, "images: mnist-sample, mnist, fashion-mnist or an IDX folder")
    test: dict[str, str] = _option(dict, "a data set's test rows (default: set aside a tenth)")
    model: str = _option("cnn-small", "the built-in network for images, where none is bound")
    frozen: list[str] = _option(list, "networks that the spec reads but training leaves alone")
    per_batch: list[str] = _option(list, "properties that relate the rows of each batch")

    task: Literal["classification", "regression", "keep", "keep-max", "keep-min", "none"] | None = (
        _option(None, "the task loss (default: by the type of the targets)")
    )
    task_network: str | None = _option(None, "the network that the task loss trains")
    inputs: str | None = _option(None, "the data set of the task's inputs")
    targets: str | None = _option(None, "the data set of the task's targets")
    input_box: tuple[list[float], list[float]] | None = _option(
        None, "[lows, highs] from which a `keep` task draws its inputs"
    )
    task_weight: float | None = _option(None, "the task's share of the loss", 0, 1)
    weight: dict[str, float] = _option(dict, "a property's weight (default 1)", 0)
    start: dict[str, float] = _option(dict, "the share of the run before a property joins", 0, 1)
    balance: Literal["fixed", "gradnorm", "lagrangian"] = _option("fixed", "how weights adapt")

    logic: str = _option("cross-entropy", "the logic, with any options, as in 'dl2(margin=1)'")
    sampler: Literal["pgd", "uniform", "bounds"] = _option("pgd", "how quantifiers are read")
    search_steps: int | None = _option(None, "PGD steps (default: 1 if warm, else 10)", 0)
    step_size: float | None = _option(None, "a PGD step, in half-widths of the region", 1e-9)
    restarts: int = _option(1, "PGD starts, or uniform samples, per row", 1)
    warm_start: bool = _option(True, "start each row's search from its last witness")
    guard: bool = _option(True, "go back and search harder if a short search stops working")
    bound_method: Literal["interval", "crown-ibp", "crown"] = _option("crown-ibp", "for bounds")
    mix: float = _option(1.0, "the share of the bound in its blend with the PGD point", 0, 1)

    epochs: int | None = _option(None, "passes over the data (default: at least 600 steps)", 1)
    steps_per_epoch: int | None = _option(None, "for a stream, or no data (default 100)", 1)
    batch_size: int = _option(128, "rows per step, over all processes", 1)
    optimiser: Literal["adamw", "muon"] | None = _option(None, "how the weights are updated")
    learning_rate: float | None = _option(None, "the peak learning rate", 1e-12)
    warmup: float = _option(0.15, "the share of the run in which the learning rate rises", 0, 1)
    weight_decay: float | None = _option(None, "the decoupled weight decay", 0)
    clip: float = _option(0.0, "the largest gradient norm (0: no limit)", 0)
    average: float = _option(0.0, "the decay of a moving average of the weights", 0, 0.99999)
    init: Literal["default", "certified"] = _option("default", "how a new network is initialised")
    ramp: float = _option(0.3, "the share of the run in which `epsilon` rises from 0", 0, 1)
    schedule: dict[str, Schedule] = _option(
        dict, "[[share of the run, value], ...] for a parameter, `mix` or `task_weight`"
    )
    precision: Literal["float32", "bfloat16"] = _option("float32", "of the networks' passes")
    compile: bool = _option(False, "run the networks through torch.compile")
    seed: int = _option(0, "the seed of every random choice", 0, 2**31)

    repair: bool = _option(False, "verify after each epoch, learn from witnesses, stop if proved")
    evaluation_rows: int = _option(1000, "test rows that are attacked and verified", 0)
    prove_seconds: float = _option(5.0, "the most time to verify each property (0: do not)", 0)
    sweep: bool = _option(True, "evaluate at several values of `epsilon`, for the report")

    out: str | None = _option(None, "the run's folder (default: a new one under runs/)")
    resume: bool = _option(False, "continue the run in --out from its last checkpoint")
    overwrite: bool = _option(False, "replace the run in --out")
    checkpoint_every: int | None = _option(None, "steps between checkpoints (default: epochs)", 1)
    tracker: list[str] = _option(list, "an Accelerate tracker, such as tensorboard")
    quiet: bool = _option(False, "show no progress bar and no table")

    text: dict[str, Any] = _option(dict, "an option of training on text")
    #: The folder that relative paths in `text` start from.
    base: str = field(default=".", compare=False)

    def updated(self, values: Mapping[str, object], origin: str = "the options") -> Options:
        """These options under `values`, each checked. A table is merged with the one it meets."""
        hints = get_type_hints(Options)
        known = {f.name: f for f in fields(self) if f.metadata}
        changes: dict[str, Any] = {}
        for key, value in values.items():
            name = key.replace("-", "_")
            if name not in known:
                hint = did_you_mean(name, known) or "`dllogic train --help` lists them"
                raise InputError(f"{origin}: unknown option `{key}`; {hint}")
            place = f"{origin}: `{key}`"
            if isinstance(value, str) and not value.strip():
                raise InputError(f"{place} is empty")
            checked = convert(value, hints[name], known[name].metadata["range"], place)
            changes[name] = getattr(self, name) | checked if isinstance(checked, dict) else checked
        return replace(self, **changes)

    def as_table(self) -> dict[str, Any]:
        """What repeats the run, with absolute paths, so that it can be saved anywhere."""
        skipped = ("out", "resume", "overwrite", "quiet", "base")
        table = {k: v for k, v in asdict(self).items() if k not in skipped}
        table["text"] = _anchored(table["text"], Path(self.base))
        given = {k: v for k, v in table.items() if v not in ({}, [])}
        return _with_paths_from(Path(), _without_none(given))


def read_config(path: str | os.PathLike[str]) -> Options:
    """The options in a TOML file, whose paths are relative to that file."""
    path = Path(path)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a UTF-8 TOML file: {error}") from None
    Options().updated(table, str(path))
    options = Options(base=str(path.parent)).updated(_with_paths_from(path.parent, table))
    return replace(options, out=str(path.parent / options.out)) if options.out else options


def options_from(config: str | os.PathLike[str] | None, values: Mapping[str, object]) -> Options:
    """`values` over a config file. A resumed run falls back on the config in its own folder."""
    given = Options().updated(values)
    if config is None and given.resume and given.out:
        saved = Path(given.out) / "config.toml"
        config = saved if saved.exists() else None
    return given if config is None else read_config(config).updated(values)


def _without_none(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no None. Leaving the key out means the same."""
    kept = {key: value for key, value in table.items() if value is not None}
    return {k: _without_none(v) if isinstance(v, dict) else v for k, v in kept.items()}


def _with_paths_from(base: Path, table: dict[str, Any]) -> dict[str, Any]:
    keys = ("spec", "data", "network", "dataset", "test")
    return table | {key: _anchored(table[key], base) for key in keys if key in table}


def _anchored(value: Any, base: Path) -> Any:
    """Make absolute each reference that starts with a path. Names of other kinds stay."""
    if isinstance(value, dict):
        return {key: _anchored(item, base) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, base) for item in value]
    if not isinstance(value, str) or value.startswith(("dllogic:", "~")) or value in _BUILT_IN:
        return value
    source, mark, weights = value.rpartition("#")
    if mark and weights.endswith(".safetensors"):
        return f"{_anchored(source, base)}#{_anchored(weights.removeprefix('weights='), base)}"
    file, colon, factory = value.partition("#")[0].partition(":")
    if colon and _exists(base / f"{file}.py"):
        return f"{base.resolve() / file}.py:{factory}"
    # A file that is missing here must not be found in the working directory instead.
    if file and (_exists(base / file) or file.casefold().endswith(_SUFFIXES)):
        return os.path.join(base.resolve(), value)  # noqa: PTH118  (`Path` would tidy the options)
    return value


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  (unlike `Path.exists`, it takes any string)


def convert(value: Any, kind: Any, limits: tuple[float, float], place: str) -> Any:
    """`value` as the type `kind`, with its numbers within `limits`."""
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any or (value is None and NoneType in args):
        return value
    if origin is Union:
        choices = [arg for arg in args if arg is not NoneType]
        chosen = type(value) if type(value) in choices else float if choices[1:] else choices[0]
        return convert(value, chosen, limits, place)
    if origin is Literal:
        if isinstance(value, str) and value.casefold() in args:
            return value.casefold()
        raise InputError(f"{place} must be one of {', '.join(args)}, not {value!r}")
    if origin is dict and isinstance(value, Mapping):
        return {k: convert(v, args[1], limits, f"{place}, `{k}`") for k, v in value.items()}
    if origin is list and (isinstance(value, list | tuple) or args[0] is str):
        items = value if isinstance(value, list | tuple) else [value]
        return [convert(item, args[0], limits, place) for item in items]
    if origin is tuple and isinstance(value, list | tuple) and len(value) == len(args):
        return tuple(convert(v, arg, limits, place) for v, arg in zip(value, args, strict=True))
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if kind is bool and isinstance(value, bool):
        return value
    if kind in (int, float) and isinstance(value, int | kind) and not isinstance(value, bool):
        low, high = limits
        if not (abs(value) < 1e300 and isfinite(value) and low <= value <= high):
            within = f" from {low:g} to {high:g}" if high < inf else f" of at least {low:g}"
            raise InputError(f"{place} must be a finite number{within * (low > -inf)}, not {value}")
        return kind(value)
    raise InputError(f"{place} must be {_KINDS[origin or kind]}, not {value!r}")


_KINDS: dict[object, str] = {
    dict: "a table",
    list: "a list",
    tuple: "a pair",
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}
