"""Samplers: how a quantified variable gets its values."""

from dllogic.samplers.neighbours import Enumerate
from dllogic.samplers.reals import PGD, AutoPGD, Bounds, Uniform
from dllogic.samplers.search import Sampler, Samples, Search

__all__ = ["PGD", "AutoPGD", "Bounds", "Enumerate", "Sampler", "Samples", "Search", "Uniform"]
