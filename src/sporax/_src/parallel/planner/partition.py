"""Writing a plan into its graph, as constraints that XLA's partitioner follows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax

from sporax._src.core.ir import Array, Graph, Node, Value
from sporax._src.core.primitive import Primitive
from sporax._src.ops.base.identity import AfterAll
from sporax._src.parallel.planner.layouts import Layout, route
from sporax._src.parallel.planner.micro_batches import Exit
from sporax._src.parallel.planner.plan import Plan
from sporax._src.parallel.planner.roles import primal, subgraphs


class Constrain(Primitive):
    """Return the input, laid out in a given way."""

    def kernel(self, x: Array, sharding: jax.sharding.Sharding) -> Array:
        return jax.lax.with_sharding_constraint(x, sharding)


def partitioned(plan: Plan, sharding_of: Callable[[Layout], jax.sharding.Sharding], graph: Graph) -> Graph:
    """Constrain each forward operator's tensors and each gradient. What lies between those is left to XLA."""
    return Partitioner(plan, sharding_of).run(graph)


class Partitioner:
    """One run of `partitioned`, which also tells for which old node each new one was made."""

    def __init__(self, plan: Plan, sharding_of: Callable[[Layout], jax.sharding.Sharding]) -> None:
        self.plan, self.sharding_of = plan, sharding_of
        self.nodes: list[Node] = []
        self.twins: dict[Value, Value] = {}  # each value of the old graph, at home in the new one
        self.seen: dict[Node, dict[Value, Value]] = {}  # a forward node's tensors as it had them, for its gradients
        self.blocks: dict[object, list[Node]] = {}
        self.causes: dict[Node, Node] = {}  # for recomputed nodes, the first gradient that needs them

    def run(self, graph: Graph) -> Graph:
        """Return the graph with its constraints."""
        for node in graph.nodes:
            start = len(self.nodes)
            forward, block = node.placement.forward, node.placement.block
            if block is not None:
                self.blocks.setdefault(block, []).append(node)
            if forward is not None and forward.placement.block in self.blocks:
                self._recompute(self.blocks.pop(forward.placement.block), node)
            self._add(node)
            self.causes.update(dict.fromkeys(self.nodes[start:], node))
        return Graph(graph.inputs, self.nodes, [self.twins.get(x, x) for x in graph.outputs]).pruned()

    def _emit(
        self, op: Primitive, inputs: list[Any], likes: tuple[Value, ...], returns_tuple: bool
    ) -> tuple[Value, ...]:
        outputs = tuple([Value(None, x.shape, x.dtype) for x in likes])
        self.nodes.append(Node(op, inputs, outputs, returns_tuple))
        return outputs

    def _moved(self, x: Value, source: Layout | None, target: Layout) -> Value:
        steps = [target] if source is None else [layout for _, layout in route(self.plan.mesh, source, target)]
        for layout in steps if x.shape else ():
            (x,) = self._emit(Constrain(), [x, self.sharding_of(layout)], (x,), False)
        return x

    def _add(self, node: Node) -> None:
        homes, step = self.plan.homes, None if isinstance(node.op, Exit) else self.plan.steps.get(node)
        seen = self.seen.get(node.placement.forward, {}) if node.placement.forward else {}
        operands = [self.twins.get(x, x) if step else seen.get(x) or self.twins.get(x, x) for x in node.operands]
        layouts: list[Layout | None] = [None] * len(node.outputs)
        if step:
            moves = zip(operands, map(homes.get, node.operands), step.layouts, strict=False)
            operands, layouts = [self._moved(*move) for move in moves], list(step.layouts[len(operands) :])
        elif marked := primal(node):
            forward = self.plan.steps.get(marked[0])
            layouts = [forward.layouts[marked[1]] if forward else homes.get(node.outputs[0])]
        op: Any = node.op
        if inner := subgraphs(node):
            op = op.with_graphs([partitioned(self.plan, self.sharding_of, graph) for graph in inner])
        remaining = iter(operands)
        inputs = [next(remaining) if type(x) is Value else x for x in node.inputs]
        outputs = self._emit(op, inputs, node.outputs, node.returns_tuple)
        self.seen[node] = dict(zip(node.operands, operands, strict=True))
        for old, new, layout in zip(node.outputs, outputs, layouts, strict=True):
            self.twins[old] = self.seen[node][old] = new if layout is None else self._moved(new, None, layout)
            if layout is not None:
                self.twins[old] = self._moved(self.twins[old], layout, homes.get(old, layout))

    def _recompute(self, block: list[Node], first_gradient: Node) -> None:
        """Compute a block again for its backward pass, and keep XLA from starting early or reusing the first time."""
        made = {x for node in block for x in node.outputs}
        read = dict.fromkeys(x for node in (*block, first_gradient) for x in node.operands)
        held = tuple([x for x in read if x not in made and x.data is None])
        before = {x: self.twins.get(x, x) for x in (*held, *made)}
        self.twins.update(zip(held, self._emit(AfterAll(), [before[x] for x in held], held, True), strict=True))
        for node in block:
            if not node.op.has_effects:
                self._add(node)
        self.twins.update(before)
