"""Telling a training step's forward pass from its gradients and its optimizer.

Only forward operators and weights have choices. A gradient lies as its value does, and an optimizer's state as its
weight, which keeps the graph that is searched as narrow as the network.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator, Sequence

from sporax._src.core.ir import Graph, Node, Value


def subgraphs(node: Node) -> Sequence[Graph]:
    """Return the graphs of a branch or a loop."""
    return getattr(node.op, "graphs", ())


def primal(node: Node) -> tuple[Node, int] | None:
    """Return the forward node, and the place among its operands, of the gradient that a node marks."""
    forward, place = node.placement.forward, node.placement.gradient_of
    if forward is None or place is None:
        return None
    return forward, sum(type(x) is Value for x in forward.inputs[:place])


class Roles:
    """The parts of a graph whose first `state_count` outputs replace its first inputs."""

    def __init__(self, graph: Graph, state_count: int, parameters: Collection[Value]) -> None:
        self.gradients: dict[Node, set[int]] = collections.defaultdict(set)  # the operands that get one
        self.saved: dict[Node, set[Value]] = collections.defaultdict(set)  # what a node's backward nodes read
        self.from_parameters = set(parameters)
        self.late: set[Value] = set()  # gradients, and all that is computed from them
        late = self.late
        for node in graph.nodes:
            operands = node.operands
            if marked := primal(node):
                self.gradients[marked[0]].add(marked[1])
            if node.placement.forward is not None:
                self.saved[node.placement.forward].update(operands)
            if node.placement.forward is not None or not late.isdisjoint(operands):
                late.update(node.outputs)
            if not self.from_parameters.isdisjoint(operands):
                self.from_parameters.update(node.outputs)
        needed, forward = set(graph.outputs[state_count if self.gradients else 0 :]), []
        for node in reversed(graph.nodes):
            is_needed = (node.op.has_effects or not needed.isdisjoint(node.outputs)) and late.isdisjoint(node.outputs)
            if node.placement.gradient_of is None and (is_needed or node.placement.demands or node in self.gradients):
                needed.update(node.operands)
                forward.append(node)
        self.forward = forward[::-1]
        self.slots = self._slots(graph, state_count, parameters)  # each with its weight

    def _slots(self, graph: Graph, state_count: int, parameters: Collection[Value]) -> dict[Value, Value]:
        """Tie to a weight the state that its update reaches through tensors of its own shape."""
        forward = set(self.forward)
        used = {x for node in self.forward for x in node.operands}
        links = collections.defaultdict(list)
        for a, b in _alike([node for node in graph.nodes if node.placement.forward is None and node not in forward]):
            links[a].append(b)
            links[b].append(a)
        owners = {x: x for x in graph.inputs if x in used and x in parameters}
        pending = collections.deque(owners)
        while pending:
            value = pending.popleft()
            reached = [x for x in links.pop(value, ()) if x not in owners]
            owners.update(dict.fromkeys(reached, owners[value]))
            pending += reached
        return {x: owners[x] for x in graph.inputs[:state_count] if owners.get(x, x) is not x}


def _alike(nodes: Sequence[Node]) -> Iterator[tuple[Value, Value]]:
    for node in nodes:
        for inner in subgraphs(node):
            pairs = zip(node.operands[::-1], inner.inputs[::-1], strict=False)
            yield from ((a, b) for a, b in pairs if a.shape == b.shape)
            yield from _alike(inner.nodes)
        if node.outputs and not subgraphs(node) and (out := node.outputs[0]).shape:
            yield from ((x, out) for x in node.inputs if type(x) is Value and x.shape == out.shape)
