"""Falsifying and proving."""

from dllogic.verification.entry import falsify, verify
from dllogic.verification.report import Report

__all__ = ["Report", "falsify", "verify"]
