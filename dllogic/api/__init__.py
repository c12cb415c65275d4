"""Compile a spec, bind its resources, and evaluate its properties."""

from dllogic.api.properties import Evaluation, Property
from dllogic.api.specs import Spec, compile_spec

__all__ = ["Evaluation", "Property", "Spec", "compile_spec"]
