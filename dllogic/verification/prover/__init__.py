"""Decides whether a formula over a function's columns holds everywhere in a piece."""

from dllogic.verification.prover.cascade import prove
from dllogic.verification.prover.query import AllOf, AnyOf, Formula, Outcome, Query, Replay

__all__ = ["AllOf", "AnyOf", "Formula", "Outcome", "Query", "Replay", "prove"]
