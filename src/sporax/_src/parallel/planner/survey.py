"""What holds of a graph under any plan, so that a search over pipelines finds it once."""

from __future__ import annotations

import functools
from collections.abc import Collection

from sporax._src.core.ir import Graph, Node, Value
from sporax._src.parallel.planner.roles import Roles
from sporax._src.parallel.planner.strategies import Work, work_of


class Survey(Roles):
    """The roles of a graph's nodes, and for each forward one its work and the factor of the batch."""

    def __init__(self, graph: Graph, state_count: int, parameters: Collection[Value], data: Collection[Value]) -> None:
        super().__init__(graph, state_count, parameters)
        self.works = {node: work_of(node) for node in self.forward}
        batches = {x: 0 for x in data if x.shape}  # the dimension along which each value has the batch
        self.batch_factors = {node: _batch_factor(node, work, batches) for node, work in self.works.items()}

    @functools.cached_property
    def implied_batch_factors(self) -> dict[Node, int | None]:
        """An operator that reads no data, such as the one that draws a dropout mask, has its readers' batch."""
        found = dict(self.batch_factors)
        batches: dict[Value, int] = {}
        for node, work in reversed(self.works.items()):
            operands = node.operands
            for x, dims in zip(node.outputs, work.dims[len(operands) :], strict=True):
                if found[node] is None and x in batches:
                    found[node] = dims[batches[x]]
            if (batch := found[node]) is not None:
                pairs = zip(operands, work.dims, strict=False)
                batches |= {x: dims.index(batch) for x, dims in pairs if batch in dims}
        return found


def _batch_factor(node: Node, work: Work, batches: dict[Value, int]) -> int | None:
    """Return the factor of the batch, or the first that the data has, and follow the batch to the node's outputs."""
    found = [(dims[batches[x]], *dims) for x, dims in zip(node.operands, work.dims, strict=False) if x in batches]
    if not found:
        return None
    candidates = [dims[0] for dims in found] + list(found[0])
    batch = next((factor for factor in candidates if factor is not None and factor not in work.signature.windows), None)
    for x, dims in zip(node.outputs, work.dims[len(work.signature.inputs) :], strict=True):
        if x.shape:
            batches[x] = dims.index(batch) if batch is not None and batch in dims else 0
    return batch
