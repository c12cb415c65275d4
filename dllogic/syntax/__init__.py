"""From the text of a spec to its syntax tree."""

from dllogic.syntax.parser import parse
from dllogic.syntax.reading import read_source

__all__ = ["parse", "read_source"]
