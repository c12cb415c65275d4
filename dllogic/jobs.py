"""Which job a spec needs, tensors or text, and `train`, which runs it."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from dllogic.errors import InputError
from dllogic.formats.resources import involves_text
from dllogic.syntax import read_source
from dllogic.training import Job, Options, Result, run_job
from dllogic.training.assemble import build_job
from dllogic.training.choices import Objects
from dllogic.training.options import options_from
from dllogic.typecheck import check


def train(
    spec: str | os.PathLike[str] | None = None,
    /,
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Train networks towards a spec, with the options of `dllogic train` as keywords.

    Where an option names something, the thing itself will do: modules in `network` (which are
    trained in place), tensors in `dataset` and `test`, a `Dataset` or `DataLoader` as `data` or
    `test`, a `logic`, a `sampler`, and as `task` a function from a batch to a loss.

        train("monotone.spec", network={"f": model}, dataset={"xs": x, "ys": y}, targets="ys")
    """
    objects: dict[str, Any] = {}
    for name in (f.name for f in fields(Objects) if f.name in options):
        value = options[name]
        if name in ("network", "dataset", "test") and isinstance(value, Mapping):
            objects[name] = {k: v for k, v in value.items() if not _is_name(v)}
            options[name] = {k: v for k, v in value.items() if _is_name(v)}
        elif value is not None and not _is_name(value) and name not in ("network", "dataset"):
            objects[name] = options.pop(name)
    chosen = options_from(config, options | ({"spec": spec} if spec else {}))
    return run_job(job_for(chosen, objects))


def _is_name(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def job_for(options: Options, objects: Mapping[str, Any] | None = None) -> Job:
    if not any(map(involves_text, check(read_source(options.spec)).resources.values())):
        return build_job(options, Objects(**(objects or {})))
    if given := [name for name, value in (objects or {}).items() if value != {}]:
        raise InputError(f"a run on text takes `{given[0]}` as a name or a path, not as an object")
    from dllogic import text

    return text.build_job(options)
