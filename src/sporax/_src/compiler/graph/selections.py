"""A conditional update without its branch, for a pipeline: no one stage has all the weights that it changes."""

from __future__ import annotations

from collections.abc import Sequence

from sporax._src.compiler.graph.replay import GraphOperator
from sporax._src.compiler.graph.switch import Switch
from sporax._src.core.ir import Graph, Node, Value
from sporax._src.ops.base.comparison import Select


def _is_plain(node: Node) -> bool:
    """Tell whether both paths of a branch on a boolean can be run without harm."""
    op = node.op
    if type(op) is not Switch or op.has_effects or node.inputs[0].dtype.kind != "b":
        return False
    return all(_is_plain(x) for graph in op.graphs for x in graph.nodes if isinstance(x.op, GraphOperator))


def with_selections(graph: Graph) -> Graph:
    """Return a graph whose branches on gradients compute both paths, and then select."""
    late: set[Value] = set()
    differentiated = {node.placement.forward for node in graph.nodes}
    nodes: list[Node] = []
    for node in graph.nodes:
        is_late = node.placement.forward is not None or not late.isdisjoint(node.operands)
        late.update(node.outputs if is_late else ())
        is_update = is_late and not (node.placement.forward or node.placement.loop or node in differentiated)
        nodes += _selections(node) if is_update and _is_plain(node) else [node]
    return Graph(graph.inputs, nodes, graph.outputs).pruned()


def _selections(branch: Node) -> list[Node]:
    assert isinstance(branch.op, Switch)
    condition, *operands = branch.inputs
    nodes: list[Node] = []

    def copy(node: Node, inputs: Sequence[object]) -> object:
        outputs = tuple([Value(None, x.shape, x.dtype) for x in node.outputs])
        twin = Node(node.op, inputs, outputs, node.returns_tuple, origin=node.origin)
        nodes.extend(_selections(twin) if type(node.op) is Switch else [twin])
        return outputs if node.returns_tuple else outputs[0]

    paths = [graph.evaluate(operands, copy, lambda constant: constant) for graph in branch.op.graphs]
    for output, *choices in zip(branch.outputs, *paths, strict=True):
        nodes.append(Node(Select(), [condition, *choices], (output,), origin=branch.origin))
    return nodes
