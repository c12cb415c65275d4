"""Names, types and sizes."""

from dllogic.typecheck.declarations import CheckedSpec, Declared, analyse, check

__all__ = ["CheckedSpec", "Declared", "analyse", "check"]
