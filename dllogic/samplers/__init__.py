"""Samplers: how a quantified variable gets its values."""
