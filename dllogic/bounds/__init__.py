"""Sound bounds on a batch-first torch function over a region.

`trace` records the function once, and `enclose` bounds it for any batch of rows.
"""

from dllogic.bounds.enclosure import Method, enclose
from dllogic.bounds.graph import Graph
from dllogic.bounds.tape import Unsupported
from dllogic.bounds.tracer import trace

__all__ = ["Graph", "Method", "Unsupported", "enclose", "trace"]
