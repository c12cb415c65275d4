"""Make the types inside a definition concrete, for one use of it and one choice of sizes."""

from collections.abc import Hashable, Mapping
from math import prod

from dllogic.core.elaborate import work
from dllogic.core.elaborate.values import Unsupported
from dllogic.syntax.limits import MAX_SIZE
from dllogic.typecheck import types as t
from dllogic.typecheck.types import Atom, Con, Record, Substitution, Type, Var

_UNKNOWN = Con("_")


class Instance:
    """Equal concrete types are one object, and so are equal instances of one root."""

    def __init__(
        self, sizes: Mapping[str, int], given: Substitution, root: Instance | None = None
    ) -> None:
        self._sizes, self._given, self._root = sizes, given, root or self
        self._done: dict[Type, Con] = {}
        self._types: dict[Hashable, Con] = {}
        self._instances: dict[Hashable, Instance] = {}

    def inner(self, substitution: Substitution) -> Instance:
        """The instance of a definition that is used with these types."""
        root = self._root
        if not substitution:
            return root
        given: Substitution = {key: self.concrete(type) for key, type in substitution.items()}
        key = tuple(given.items())
        if key not in root._instances:
            root._instances[key] = Instance(self._sizes, root._given | given, root)
        return root._instances[key]

    def size(self, name: str) -> int:
        if name not in self._sizes:
            raise Unsupported(f"this needs the value of `{name}`, which is not bound")
        return self._sizes[name]

    def concrete(self, type: Type) -> Con:
        if type not in self._done:
            work.spend()
            self._done[type] = self._concrete(t.resolve(type))
        return self._done[type]

    def _concrete(self, type: Type) -> Con:
        if isinstance(type, Var) or isinstance(type.head, Atom):
            key = type if isinstance(type, Var) else type.head
            assert isinstance(key, Var | Atom)
            if key in self._given:
                return self._root.concrete(self._given[key])
            if isinstance(key, Atom) and key.is_parameter and key.name in self._sizes:
                return self._shared(self._sizes[key.name])
            return _UNKNOWN
        if not type.args and not isinstance(type.head, int | Record):
            return type
        args = [self.concrete(arg) for arg in type.args]
        numbers = [arg.head for arg in args if isinstance(arg.head, int)]
        if type.head in ("+", "*") and len(numbers) == 2:
            size = sum(numbers) if type.head == "+" else prod(numbers)
            if size > MAX_SIZE:
                raise Unsupported(f"a size here is beyond {MAX_SIZE:,}")
            return self._shared(size)
        if type.head == "Tensor" and args[1] is not _UNKNOWN:
            expanded = t.tensor(*args)
            if t.head(expanded) != "Tensor":
                return self.concrete(expanded)
        return self._shared(type.head, *args)

    def _shared(self, head: str | int | Atom | Record, *args: Con) -> Con:
        return self._root._types.setdefault((head, *args), Con(head, *args))
