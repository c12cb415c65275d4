"""Work out a spec's sizes from the shapes that are bound to it."""

from collections.abc import Sequence

from dllogic.core.graph import Shape
from dllogic.lowering.networks import squeezed
from dllogic.typecheck.signatures import Size


def concrete(dims: Sequence[Size], sizes: dict[str, int]) -> Shape | None:
    """The shape, if every size in it is known."""
    if all(name in sizes for dim in dims for name in dim.names):
        return tuple(dim.value(sizes) for dim in dims)
    return None


def fit(dims: Sequence[Size], actual: Sequence[int], sizes: dict[str, int]) -> Shape | None:
    """The declared shape, if `actual` is that up to axes of size 1. Adds new sizes to `sizes`."""
    declared = concrete(dims, sizes)
    if declared is None:
        for dim, size in zip(dims, _with_rank(dims, actual, sizes), strict=False):
            if len(unknown := dim.names - sizes.keys()) == 1:
                (name,) = unknown
                at_zero, at_one = (dim.value({**sizes, name: k}) for k in (0, 1))
                sizes[name] = max(0, (size - at_zero) // max(1, at_one - at_zero))
        declared = concrete(dims, sizes)
    return declared if declared is not None and squeezed(declared) == squeezed(actual) else None


def _with_rank(dims: Sequence[Size], actual: Sequence[int], sizes: dict[str, int]) -> list[int]:
    """Add or drop axes of size 1 where a channel would be: just after the rows."""
    shape, declared = list(actual), [concrete([dim], sizes) for dim in dims]
    for place, known in enumerate(declared):
        if len(shape) < len(dims) and known == (1,) and shape[place : place + 1] != [1]:
            shape.insert(place, 1)
    while len(shape) < len(dims):
        shape.insert(1, 1)
    while len(shape) > len(dims) and 1 in shape:
        del shape[shape.index(1, 1) if 1 in shape[1:] else 0]
    return shape


def described(dims: Sequence[Size], sizes: dict[str, int]) -> str:
    """`[n, 28, 28] with n = 128`."""
    known = [f"{n} = {sizes[n]}" for n in sorted({n for d in dims for n in d.names}) if n in sizes]
    return f"[{', '.join(map(str, dims))}]" + (f" with {', '.join(known)}" if known else "")
