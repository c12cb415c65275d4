"""Find a spec and read its text."""

import os
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from dllogic.errors import InputError, did_you_mean
from dllogic.source import Source, shipped
from dllogic.syntax.limits import MAX_BYTES

_SHIPPED = "dllogic:"


def read_source(reference: str | os.PathLike[str]) -> Source:
    """The spec at a path, or the shipped one that `dllogic:NAME` names."""
    name = os.fspath(reference)
    path = _shipped_spec(name.removeprefix(_SHIPPED)) if name.startswith(_SHIPPED) else Path(name)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the spec {name}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 20} MB, the limit for a spec")
    # Bytes that are not UTF-8 are harmless in a comment, and get a located error elsewhere.
    encoding = "utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    text = data.decode(encoding, "replace")
    if "\0" in text:
        raise InputError(f"{name} holds binary data, but a spec is UTF-8 text")
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def _shipped_spec(name: str) -> Path:
    folder = shipped("specs")
    specs = {p.relative_to(folder).with_suffix("").as_posix(): p for p in folder.rglob("*.spec")}
    if path := specs.get(name.removesuffix(".spec")):
        return path
    hint = did_you_mean(name, specs) or f"choose from {', '.join(sorted(specs))}"
    raise InputError(f"no shipped spec is called `{name}`; {hint}")
