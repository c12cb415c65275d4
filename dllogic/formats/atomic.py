"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

from dllogic.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Replace the file at `path`, creating its folder. Text is written as UTF-8."""
    target = Path(path).resolve()  # a link keeps pointing at the new content
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
