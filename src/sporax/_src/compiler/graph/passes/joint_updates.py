"""Gathering the arithmetic that ends in new values of the state, which is what optimizers do, into one operator."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable
from typing import Any

from sporax._src.backend.kernels import updates
from sporax._src.compiler.graph.passes.repeats import without_repeated_numbers
from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Graph, Node, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.ops.base.arithmetic import Add, Div, Maximum, Minimum, Mul, Neg, RealDiv, Sub
from sporax._src.ops.base.elementary import Rsqrt, Sqrt, Square

_OPERATIONS = {
    Add: "add", Sub: "subtract", Mul: "multiply", Div: "divide", RealDiv: "divide", Maximum: "maximum",
    Minimum: "minimum", Neg: "negate", Square: "square", Sqrt: "root", Rsqrt: "inverse root",
}  # fmt: skip


class UpdateState(Primitive):
    """Takes formulas, the status, and the arrays that the formulas read and replace."""

    tier = Tier.EITHER

    def kernel(self, formulas: Any, status: Array | None, *arrays: Array) -> tuple[Array, ...]:
        return tuple(updates.update(arrays, status, formulas))


def with_joint_updates(graph: Graph, places: Iterable[int], can_fail: bool) -> tuple[Graph, set[int]]:
    """Return the graph with one last node for some places of the state, and those places. It commits them itself.

    That node needs every gradient, so all that reads the old weights comes before it, and XLA need not copy them.
    """
    graph = without_repeated_numbers(graph)
    counts = collections.Counter(graph.outputs)
    written = {graph.outputs[place]: place for place in places if counts[graph.outputs[place]] == 1}
    nodes = _last_arithmetic(graph, set(graph.outputs) - set(written))
    arrays: dict[Value, int] = {}
    formulas, outputs = [], []
    for group in _connected(nodes, {new: graph.inputs[place] for new, place in written.items()}):
        made = dict.fromkeys(node.outputs[0] for node in group)
        reads = list(dict.fromkeys(x for node in group for x in node.inputs if x not in made))
        numbers = {x: number for number, x in enumerate([*reads, *made])}
        steps = [(_OPERATIONS[type(node.op)], tuple(map(numbers.__getitem__, node.inputs))) for node in group]
        news = [x for x in made if x in written]
        for x in (*reads, *[graph.inputs[written[new]] for new in news]):
            arrays.setdefault(x, len(arrays))
        writes = [(arrays[graph.inputs[written[new]]], numbers[new]) for new in news]
        formulas.append(updates.Formula(tuple(map(arrays.__getitem__, reads)), tuple(steps), tuple(writes)))
        outputs += news
    if not outputs:
        return graph, set()
    status = graph.outputs[-1] if can_fail else None
    joint = Node(UpdateState(), [tuple(formulas), status, *arrays], tuple(outputs), returns_tuple=True)
    taken = set(nodes)
    others = [node for node in graph.nodes if node not in taken]
    return Graph(graph.inputs, [*others, joint], graph.outputs), {written[new] for new in outputs}


def _is_arithmetic(node: Node) -> bool:
    if type(node.op) not in _OPERATIONS or math.prod(shape := node.outputs[0].shape) <= 1:
        return False
    return all(x.dtype is dtypes.float32 and (x.shape == shape or math.prod(x.shape) == 1) for x in node.inputs)


def _can_wait(graph: Graph) -> set[Node]:
    """Return the arithmetic on the graph's inputs and one other array. A sum of many gradients would keep them all."""
    held: dict[Value, set[Value]] = {x: set() for x in graph.inputs}
    found = set()
    for node in filter(_is_arithmetic, graph.nodes):
        arrays = {array for x in node.inputs if math.prod(x.shape) > 1 for array in held.get(x, [x])}
        if len(arrays) <= 1:
            held[node.outputs[0]] = arrays
            found.add(node)
    return found


def _last_arithmetic(graph: Graph, needed: set[Value]) -> list[Node]:
    """Return the arithmetic whose results are read by nothing else, and are not among the `needed`."""
    found, candidates = [], _can_wait(graph)
    for node in reversed(graph.nodes):
        if node in candidates and node.outputs[0] not in needed:
            found.append(node)
        else:
            needed.update(node.operands)
    return found[::-1]


def _connected(nodes: list[Node], old_values: dict[Value, Value]) -> list[list[Node]]:
    """Group the nodes that share an array, or of which one reads the array that another replaces."""
    leaders: dict[Value, Value] = {}

    def leader(x: Value) -> Value:
        while (next_one := leaders.get(x, x)) is not x:
            leaders[x] = x = leaders.get(next_one, next_one)
        return x

    for node in nodes:
        (out,) = node.outputs
        for x in (*node.inputs, old_values.get(out, out)):
            if x.shape == out.shape:
                leaders[leader(out)] = leader(x)
    groups = collections.defaultdict(list)
    for node in nodes:
        groups[leader(node.outputs[0])].append(node)
    return list(groups.values())
