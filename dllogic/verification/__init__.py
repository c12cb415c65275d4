"""Falsifying and proving."""
