"""Differentiable logics: how comparisons and connectives become a loss."""

from dllogic.logics.base import Logic
from dllogic.logics.dl2 import DL2
from dllogic.logics.fuzzy import Godel, GodelResiduum, Goguen, Product, Sigmoidal
from dllogic.logics.registry import built_in, named
from dllogic.logics.signed import QLL, STL, CrossEntropy, Vehicle
from dllogic.logics.yager import Lukasiewicz, Yager

DEFAULT = CrossEntropy.name

__all__ = [
    "DEFAULT",
    "DL2",
    "QLL",
    "STL",
    "CrossEntropy",
    "Godel",
    "GodelResiduum",
    "Goguen",
    "Logic",
    "Lukasiewicz",
    "Product",
    "Sigmoidal",
    "Vehicle",
    "Yager",
    "built_in",
    "named",
]
