"""Samplers over the neighbours of a text."""

from dllogic.samplers.neighbours import Enumerate
from dllogic.samplers.text.draw import Draw
from dllogic.samplers.text.gradient import GradientRanked
from dllogic.samplers.text.greedy import Greedy

__all__ = ["Draw", "Enumerate", "GradientRanked", "Greedy"]
