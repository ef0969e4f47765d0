"""A pipeline's graph as devices run it: partitioned, with a place for each node and a layout for each value."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from sporax._src.backend import devices
from sporax._src.backend.kernels.matmul import matmul
from sporax._src.core.dtypes import DType
from sporax._src.core.ir import Array, Graph, Node, Shape, Value
from sporax._src.core.placement import Loop
from sporax._src.core.primitive import Primitive
from sporax._src.parallel.pipeline.plan import Pipeline
from sporax._src.parallel.planner.layouts import Axes, Layout, route, size_of, whole
from sporax._src.parallel.planner.micro_batches import Carry, Total
from sporax._src.parallel.planner.partition import Constrain, Partitioner


class Spot(NamedTuple):
    """Where and how often a node runs."""

    visit: int
    loop: Loop | None = None
    is_backward: bool = False
    is_in_pass: bool = False  # it is part of a micro-batch's way through the stages, and not of what surrounds that


class _Zeros(Primitive):
    def kernel(self, shape: Shape, dtype: DType) -> Array:
        return jnp.zeros(shape, dtype.numpy)


class _Accumulate(Primitive):
    def kernel(self, total: Array, x: Array, kind: type[Total]) -> Array:
        return kind.combine(total, x)


class _Terms(Primitive):
    """Return a matrix product as a stack of terms, each from one part of the inner axis."""

    def kernel(self, a: Array, b: Array, transpose_a: bool, transpose_b: bool, parts: int, dtype: DType) -> Array:
        a, b = (
            x.reshape(parts, len(x) // parts, x.shape[1])
            for x in (a if transpose_a else a.T, b.T if transpose_b else b)
        )
        return matmul(a, b, True, False).astype(dtype.numpy)


class _SumOfTerms(Primitive):
    def kernel(self, terms: Array) -> Array:
        return terms.sum(0, dtype=terms.dtype)


def _visits(pipeline: Pipeline) -> tuple[dict[Node, int], dict[Value, int]]:
    """Return the visit of each node and each value.

    A gradient is made where its value was, and other work where its largest operand is, or else its first reader.
    """
    task, nodes = pipeline.plan.task, dict(pipeline.visit_of)
    values = {x: nodes[node] for node in reversed(pipeline.chain.nodes) for x in node.operands if x in task.parameters}
    values |= {slot: values[weight] for slot, weight in task.roles.slots.items() if weight in values}
    for node in task.graph.nodes:
        if node.placement.forward in nodes:
            nodes[node] = nodes[node.placement.forward]
        elif node not in nodes and (known := [x for x in node.operands if x in values]):
            nodes[node] = values[max(known, key=lambda x: (x.nbytes, x in task.parameters, values[x]))]
        values.update(dict.fromkeys(node.outputs, nodes[node]) if node in nodes else {})
    readers: dict[Value, int] = {}
    for node in reversed(task.graph.nodes):
        visit = nodes.setdefault(node, next((readers[x] for x in node.outputs if x in readers), 0))
        readers.update(dict.fromkeys(node.operands, visit))
        values.update(dict.fromkeys(node.outputs, visit))
    return nodes, readers | values


def _mark_blocks(pipeline: Pipeline) -> None:
    """Have the chosen layers computed again. A block stays within a visit, and leaves out what runs only once."""
    again = {
        node: number
        for span in pipeline.spans
        for number in range(span.start, span.kept_from)
        for node in pipeline.layers[number]
    }
    for node in pipeline.plan.task.graph.nodes:
        block = again.get(node, node.placement.block)
        is_block = block is not None and node in pipeline.visit_of and node in pipeline.chain.repeated
        node.placement = node.placement._replace(block=(block, pipeline.visit_of[node]) if is_block else None)


class Lowered:
    """Its only way out of a loop is a `Carry`, and each of its outputs has a node and a buffer of its own."""

    def __init__(self, pipeline: Pipeline) -> None:
        plan, loops = pipeline.plan, pipeline.chain.loops
        graph, count = plan.task.graph, plan.task.state_count
        self._plan, self._layout_of = plan, dict[int, Layout]()
        self.mesh = plan.mesh or (1,)  # of each stage. JAX takes no constraint on a mesh without axes
        self._sharding_of = functools.cache(self._sharding)
        self._nodes: list[Node] = []
        self._makers: dict[Value, Node] = {}
        self.spots: dict[Node, Spot] = {}
        self.layouts = {x: plan.homes[x] for x in graph.inputs}
        self.totals: dict[Value, Value] = {}  # each running total's next value
        visits, homes = _visits(pipeline)
        self.homes = {x: homes.get(x, 0) for x in graph.inputs}  # the visit on whose stage each input lies
        _mark_blocks(pipeline)
        partitioner = Partitioner(plan, self._sharding_of)
        split = partitioner.run(graph)
        for node in split.nodes:
            cause = partitioner.causes[node]
            loop, is_backward = loops.repeated.get(cause), cause.placement.forward is not None
            is_in_pass = loop is not None if loops.all else is_backward or cause in pipeline.visit_of
            spot = Spot(visits[cause], loop, is_backward, is_in_pass)
            if isinstance(node.op, Total):
                self._add_total(node, spot._replace(loop=node.op.loop, is_in_pass=True), loops.deferred.get(cause))
            elif isinstance(node.op, Carry):
                old, new = node.inputs
                spot = Spot(homes.get(cause.inputs[1], 0), node.op.loop, False, True)
                self._add(Node(node.op, [old, self._laid_out(new, self._layout(old), spot)], node.outputs), spot)
            else:
                self._add(node, spot)
        places = [*graph.inputs[:count], *graph.outputs[count:]]
        outputs = zip(split.outputs, plan.output_layouts, places, strict=True)
        results = [self._laid_out(x, layout, Spot(homes.get(place, 0))) for x, layout, place in outputs]
        self.graph = Graph(graph.inputs, self._nodes, results).pruned()

    def _sharding(self, layout: Layout) -> Any:
        sharding = devices.sharding_on(devices.any_mesh_of(self.mesh), layout)
        self._layout_of[id(sharding)] = layout
        return sharding

    def _layout(self, x: Value) -> Layout:
        return self.layouts.get(x) or whole(len(x.shape))

    def _add(self, node: Node, spot: Spot) -> None:
        self._nodes.append(node)
        self.spots[node] = spot
        for x in node.outputs:
            self._makers[x] = node
            like = next((operand for operand in node.operands if operand.shape == x.shape), x)
            is_fixed = isinstance(node.op, Constrain)
            self.layouts[x] = self._layout_of[id(node.inputs[1])] if is_fixed else self._layout(like)

    def _emit(self, op: Primitive, inputs: Sequence[Any], shape: Shape, dtype: DType, spot: Spot) -> Value:
        self._add(Node(op, inputs, (made := Value(None, shape, dtype),)), spot)
        return made

    def _laid_out(self, x: Value, layout: Layout, spot: Spot) -> Value:
        return self._emit(Constrain(), [x, self._sharding_of(layout)], x.shape, x.dtype, spot)

    def _add_total(self, node: Node, spot: Spot, product: tuple[Node, int] | None) -> None:
        """A weight's gradient is a sum over the batch. Devices keep their own terms, and add them up once a step."""
        x, result = node.inputs[0], node.outputs[0]
        layouts = self._plan.steps[product[0]].layouts if product else ()
        axes: Axes = layouts[2][product[1] == 0] if product else ()  # those that split the other operand's free axis
        if product is None or not axes:
            self._carry_total(node, x, result, spot)
            return
        maker, mesh, layout = self._makers[x], self._plan.mesh, layouts[product[1]]
        while len(maker.operands) == 1:
            maker = self._makers[maker.operands[0]]
        op: Any = maker.op
        parts, after = size_of(mesh, axes), Spot(spot.visit)
        inputs = [*maker.inputs, op.transpose_a, op.transpose_b, parts, x.dtype]
        terms = self._laid_out(self._emit(_Terms(), inputs, (parts, *x.shape), x.dtype, spot), (axes, *layout), spot)
        self._carry_total(node, terms, totals := Value(None, terms.shape, x.dtype), spot)
        total = self._emit(_SumOfTerms(), [totals], x.shape, x.dtype, after)
        for step in [layout, *(step for _, step in route(mesh, layout, self._layout(x)))]:
            total = self._laid_out(total, step, after)
        self._add(Node(Constrain(), [total, self._sharding_of(self._layout(x))], (result,)), after)

    def _carry_total(self, node: Node, x: Value, result: Value, spot: Spot) -> None:
        op: Any = node.op
        before = Spot(spot.visit)
        zeros = self._laid_out(
            self._emit(_Zeros(), [x.shape, x.dtype], x.shape, x.dtype, before), self._layout(x), before
        )
        self.totals[zeros] = self._emit(_Accumulate(), [zeros, x, type(op)], x.shape, x.dtype, spot)
        self._add(Node(Carry(op.loop), [zeros, self.totals[zeros]], (result,)), spot)
