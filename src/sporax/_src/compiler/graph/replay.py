"""Running a graph's operators again through `apply`, which is how a graph is differentiated."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from sporax._src.autodiff.tape import Tape, no_grad
from sporax._src.compiler.graph.rewriter import Pattern, Rewriter, rewritten
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import read, wrap
from sporax._src.core.ir import Graph, Node, Value
from sporax._src.core.primitive import Primitive
from sporax._src.core.state import state
from sporax._src.ops.base.identity import identity
from sporax._src.tensor.tensor import Tensor

Reach = frozenset[int]  # marks of inputs; see `reach_of`


class GraphOperator(Primitive):
    """An operator that runs graphs."""

    def __init__(self, *graphs: Graph) -> None:
        self.graphs = graphs

    @property
    def key(self) -> Hashable:
        return type(self), *(graph.key for graph in self.graphs)

    @property
    def has_effects(self) -> bool:
        return any(graph.has_effects for graph in self.graphs)

    def infer(self, *inputs: Any) -> tuple[Value, ...]:
        return tuple(Value(None, x.shape, x.dtype) for x in self.graphs[0].outputs)

    def reach(self, inputs: Sequence[Reach], gradients_only: bool) -> list[Reach]:
        """See `reach_of`."""
        return reach_of(self.graphs[0], inputs, gradients_only)

    def with_graphs(self, graphs: Iterable[Graph]) -> GraphOperator:
        """Return the same operator on other graphs of the same signatures."""
        twin = copy.copy(self)
        twin.graphs = tuple(graphs)
        return twin


def with_inner_graphs(graph: Graph, change: Callable[[Graph], Graph]) -> Graph:
    """Return a graph in which each branch and loop body is changed."""

    def rewrite(rewriter: Rewriter, node: Any) -> None:
        rewriter.keep(node, op=node.op.with_graphs(map(change, node.op.graphs)))

    return rewritten(graph, [Pattern(GraphOperator, rewrite)])


def muted(graph: Graph) -> Graph:
    """Return a graph that computes the same outputs and prints nothing."""
    if not graph.has_effects:
        return graph
    return with_inner_graphs(graph, muted).pruned(keep_effects=False)


def apply_again(node: Node, inputs: list[Any]) -> Any:
    """Apply a node's operator to tensors, with a gradient only if the node had one."""
    with contextlib.nullcontext() if node.differentiable else no_grad():
        result = apply(node.op, *inputs)
    if state.placer is not None:
        state.placer.repeat(node)
    return result


def replay(graph: Graph, inputs: Iterable[Tensor]) -> list[Tensor]:
    """Compute a graph's outputs once more. It draws the same random numbers, since its keys are among its inputs."""
    return muted(graph).evaluate(inputs, apply_again, lambda x: wrap(Value(x.data, x.shape, x.dtype, state.scope)))


def pull_back(
    graph: Graph, inputs: Sequence[Tensor], douts: Sequence[Tensor | None], wanted: Sequence[bool]
) -> list[Tensor | None]:
    """Return a gradient, or None, for each input of a graph."""
    inputs = [identity(x) if is_wanted else x for x, is_wanted in zip(inputs, wanted, strict=True)]
    tape = Tape(x for x, is_wanted in zip(inputs, wanted, strict=True) if is_wanted)
    with tape.active():
        outputs = replay(graph, inputs)
    gradients = iter(
        tape.gradients((read(x), dout) for x, dout in zip(outputs, douts, strict=True) if dout is not None)
    )
    return [next(gradients) if is_wanted else None for is_wanted in wanted]


def reach_of(graph: Graph, inputs: Sequence[Reach], gradients_only: bool) -> list[Reach]:
    """Return, for each output, the union of the marks of the inputs that it depends on or passes a gradient to."""

    def run(node: Node, found: list[Any]) -> Any:
        marks = [mark for mark, x in zip(found, node.inputs, strict=True) if type(x) is Value]
        if gradients_only and not (node.differentiable and node.op.differentiable):
            marks = []
        elif isinstance(node.op, GraphOperator):
            return node.op.reach(marks, gradients_only)
        union = frozenset().union(*marks)
        return [union] * len(node.outputs) if node.returns_tuple else union

    return graph.evaluate(inputs, run, lambda _: frozenset())
