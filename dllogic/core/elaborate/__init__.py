"""Evaluate a checked spec, for concrete sizes, until only the core graph is left."""

from dllogic.core.elaborate.entry import apply_logic, elaborate

__all__ = ["apply_logic", "elaborate"]
