"""What can be said of a property before its sizes are known."""

from collections.abc import Iterable, Mapping
from itertools import count

from dllogic.core import build
from dllogic.core.graph import Axis, Formula, Node, Op
from dllogic.core.traverse import postorder
from dllogic.typecheck.signatures import Resource, Sort


def is_size(declared: Resource) -> bool:
    """Whether this is a `Nat` parameter, whose value is fixed when a property is elaborated."""
    port = declared.outputs[0]
    natural_scalar = port.sort is Sort.INDEX and port.limit is None and not port.dims
    return declared.kind == "parameter" and natural_scalar and not port.path


def stand_in_sizes(resources: Iterable[Resource]) -> dict[str, int]:
    """A value for every size: all different, and unlikely to be written in a spec."""
    names: set[str] = set()
    for declared in resources:
        ports = declared.inputs + declared.outputs
        names.update(name for port in ports for dim in port.dims for name in dim.names)
        names.update([declared.name] if is_size(declared) else [])
    return dict(zip(sorted(names), count(100_003, 34), strict=False))


def read_row_by_row(formula: Formula, stand_ins: Mapping[str, int]) -> tuple[str, ...]:
    """The data sets that can be cut into batches, because no row looks at another's data."""
    rows, body = formula
    if not rows and body.op is Op.ALL:
        rows, body = body.data, body.args[0]
    if not rows or rows[0].size not in stand_ins.values():
        return ()
    nodes = postorder(body)
    if any(_sees_other_rows(node, rows[0]) for node in nodes):
        return ()
    inputs = (node for node in nodes if node.op is Op.INPUT and rows[0].size in node.shape)
    return tuple(dict.fromkeys(node.data[0].name for node in inputs))


def _sees_other_rows(node: Node, row: Axis) -> bool:
    if node.op is Op.INPUT:
        return row.size in node.shape[1:]
    if node.op is Op.AT and node.args[1] is build.bound(row):
        return False
    counts = (binder.size for binder in node.binds if isinstance(binder, Axis))
    takes_all = any(row.size in arg.shape or arg is build.bound(row) for arg in node.args)
    return takes_all or row.size in (*counts, *node.shape, build.literal(node))
