"""Bound properties as a folder of VNN-LIB queries and ONNX networks, with an index."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dllogic.api import Property
from dllogic.bounds import Unsupported
from dllogic.errors import InputError, SpecError
from dllogic.formats.atomic import write_atomically
from dllogic.formats.onnx.save import eval_mode, to_onnx
from dllogic.formats.vnnlib.composed import Composed
from dllogic.formats.vnnlib.direct import Call, Cut, Difference, cut_out_network, direct_row
from dllogic.formats.vnnlib.write import (
    Above,
    Condition,
    Output,
    Problem,
    Version,
    junction,
    query_text,
)
from dllogic.verification.obligations import Answer, Batch, obligations
from dllogic.verification.prover import AllOf, AnyOf, Query

INDEX, _INSTANCES = "index.json", "instances.csv"


def export(
    claims: Sequence[Property],
    folder: str | os.PathLike[str],
    *,
    version: Version = 1,
    timeout: float = 60,
) -> dict[str, Any]:
    """Write the queries and return their index. `timeout` only goes into `instances.csv`."""
    writer = _Writer(Path(folder), version)
    properties = {claim.name: {"rows": writer.rows(claim)} for claim in claims}
    index = {"vnnlib": version, "properties": properties, "queries": writer.queries}
    lines = (f"{entry['network']},{name},{timeout:g}\n" for name, entry in writer.queries.items())
    writer.write(_INSTANCES, "".join(lines))
    writer.write(INDEX, json.dumps(index, indent=1) + "\n")
    return index


class _Writer:
    def __init__(self, folder: Path, version: Version) -> None:
        self.folder, self.version = folder, version
        self.queries: dict[str, dict[str, Any]] = {}
        self._networks: set[str] = set()
        self._own_networks: dict[Call, str] = {}
        self._outdated = [path for name in (_INSTANCES, INDEX) if (path := folder / name).exists()]
        ours = (folder / INDEX).is_file() and b'"vnnlib"' in (folder / INDEX).read_bytes()[:16]
        if self._outdated and not ours:
            raise InputError(f"{self._outdated[0]} is not from an export: choose another folder")

    def write(self, name: str, content: bytes | str) -> None:
        # Earlier lists would describe other queries under the same names.
        while self._outdated:
            self._outdated.pop(0).unlink()
        write_atomically(self.folder / name, content)

    @torch.no_grad()
    def rows(self, claim: Property) -> list[Any]:
        """For each row, the answers under which it holds."""
        bound = (claim.bound.get(name) for name in claim.resources)
        modules = list(dict.fromkeys(value for value in bound if isinstance(value, nn.Module)))

        @cache
        def cut(batch: int) -> Cut | None:
            return cut_out_network(batches[batch].query, modules)

        @cache
        def query(batch: int, row: int) -> str | None:
            return self._query(claim.name, batches[batch], cut(batch), row)

        def described(tree: Any) -> Any:
            if isinstance(tree, AllOf | AnyOf):
                key = "all" if isinstance(tree, AllOf) else "any"
                return {key: list(map(described, tree.operands))}
            if not isinstance(tree, Answer):
                return tree
            name = query(tree.batch, tree.row)
            return {"sat" if tree.satisfiable else "unsat": name} if name else not tree.satisfiable

        with ExitStack() as modes:
            for module in modules:
                modes.enter_context(eval_mode(module))
            try:
                batches, trees = obligations(claim)
                return list(map(described, trees))
            except Unsupported as error:
                raise SpecError(
                    f"`{claim.name}` cannot be exported: {error}", claim.span
                ) from error

    def _query(self, title: str, batch: Batch, cut: Cut | None, row: int) -> str | None:
        """The name of the query's file, or None where data alone make it unsatisfiable."""
        query, entry = batch.query, {}
        if cut and (direct := direct_row(cut, query, row)):
            module: nn.Module = cut.call.network
            shapes, box = cut.call[1:], direct[:2]
            condition = _refutation(query, row, direct.margins)
        else:
            cut, module = None, Composed(query, row)
            box, count = (query.piece.lower[row], query.piece.upper[row]), len(query.strict)
            shapes = tuple(box[0].shape), (module.outputs,)
            inside = [Above(0.0, Output(k)) for k in range(count, module.outputs)]
            margins: list[Difference] = [(Output(k), 0.0) for k in range(count)]
            condition = junction("and", [*inside, _refutation(query, row, margins)])
            entry = {"variables": {name: list(shape) for name, shape in batch.variables.items()}}
        if condition is False:
            return None
        if cut and cut.call not in self._own_networks:
            self._own_networks[cut.call] = self._network(module, shapes[0])
        network = self._own_networks[cut.call] if cut else self._network(module, shapes[0])
        name = f"{re.sub(r'[^A-Za-z0-9_]', '_', title)}-{len(self.queries)}.vnnlib"
        problem = Problem(*shapes, box[0].tolist(), box[1].tolist(), condition)
        self.write(name, query_text(problem, self.version, f"{title}, for {network}"))
        self.queries[name] = {"network": network, **entry}
        return name

    def _network(self, module: nn.Module, shape: Sequence[int]) -> str:
        content = to_onnx(module, shape)
        name = f"network-{sha256(content).hexdigest()[:12]}.onnx"
        if name not in self._networks:
            self._networks.add(name)
            self.write(name, content)
        return name


def _refutation(query: Query, row: int, margins: Sequence[Difference]) -> Condition:
    """The negation of the query's formula, in which each margin is at most 0, or below it."""
    decided = query.decided[min(row, len(query.decided) - 1)].tolist()

    def negated(formula: Any) -> Condition:
        if isinstance(formula, AllOf | AnyOf):
            operands = list(map(negated, formula.operands))
            return junction("or" if isinstance(formula, AllOf) else "and", operands)
        if decided[formula]:
            return bool(decided[formula] < 0)
        (high, low), strict = margins[formula], not query.strict[formula]
        if isinstance(high, Output) or isinstance(low, Output):
            return Above(high, low, strict)
        return bool(high > low if strict else high >= low)

    return negated(query.formula)
