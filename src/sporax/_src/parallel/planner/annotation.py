"""Filling in each node's `Placement`, during a capture that will be planned."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from sporax._src.autodiff.row_tensor import dense
from sporax._src.core import tree
from sporax._src.core.handle import read
from sporax._src.core.ir import Node, Value
from sporax._src.core.placement import BY_BATCH, Counts, Demand, Gradients, Placer, Request, Strategy
from sporax._src.core.primitive import Primitive
from sporax._src.core.state import state
from sporax._src.ops.base.identity import identity
from sporax._src.parallel.planner.own_gradients import bprop_factors
from sporax._src.parallel.planner.tasks import device_count
from sporax._src.tensor.tensor import Tensor

T = TypeVar("T")


class NodePlacer(Placer):
    """The Placer of one capture."""

    def __init__(self) -> None:
        self._forward: Node | None = None  # the node whose gradients are being made

    def add(self, node: Node) -> None:
        _place(node, forward=self._forward)

    def repeat(self, original: Node) -> None:
        if original.placement.demands and state.scope is not None:
            _place(state.scope.nodes[-1], demands=original.placement.demands)

    def differentiate(self, node: Node, gradients: Gradients) -> Gradients:
        outer, self._forward = self._forward, node
        try:
            for place, gradient in gradients:
                yield place, _marked(gradient, place)
        finally:
            self._forward = outer

    def call(
        self,
        owner: Primitive | str,
        call: Callable[[], T],
        inputs: object,
        in_strategy: Strategy | None,
        out_strategy: Strategy | None,
        parameters: Sequence[tuple[Tensor, Counts]] = (),
    ) -> T:
        who = owner if isinstance(owner, str) else owner.name
        with _new_nodes() as nodes:
            values, weights = _with_axes(inputs), [(read(x), counts) for x, counts in parameters]
            result = call()
        if in_strategy is not None and (isinstance(owner, str) or not _bind(nodes, who, in_strategy, values)):
            _request(nodes, who, in_strategy, values)
        for value, counts in weights:
            _request(nodes, who, (counts,), [value], "Parameter")
        if out_strategy is None:
            return result
        values = _with_axes(result)
        _request(nodes, who, (), [])
        with _new_nodes() as exits:
            result = tree.map_tensors(lambda x: x.value(), result)
        _request(exits, who, out_strategy, values, "output")
        return result

    def with_bprop(self, call: Callable[[], T], inputs: object) -> tuple[T, list[float], list[float]]:
        with _new_nodes() as nodes:
            values = list(map(read, tree.tensors(inputs)))
            result = call()
        return result, *bprop_factors(nodes, values, list(map(read, tree.tensors(result))), device_count())

    @contextlib.contextmanager
    def by_batch(self) -> Iterator[None]:
        with _new_nodes() as nodes:
            yield
        for node in nodes:
            _demand(node, BY_BATCH)

    @contextlib.contextmanager
    def recomputed(self) -> Iterator[None]:
        with _new_nodes() as nodes:
            yield
        block = object()
        for node in nodes:
            _place(node, block=block)


def _place(node: Node, **fields: Any) -> None:
    node.placement = node.placement._replace(**fields)


def _demand(node: Node, demand: Demand) -> None:
    _place(node, demands=(*node.placement.demands, demand))


@contextlib.contextmanager
def _new_nodes() -> Iterator[list[Node]]:
    """Yield a list that, after the block, holds the nodes that it added to the graph."""
    nodes = [] if state.scope is None else state.scope.nodes
    start, added = len(nodes), list[Node]()
    yield added
    added += nodes[start:]


def _marked(gradient: Tensor, place: int) -> Tensor:
    """Say which input a gradient belongs to, so that the two can be given one layout."""
    if state.scope is None:
        return gradient
    marked = identity(dense(gradient))
    _place(state.scope.nodes[-1], gradient_of=place)
    return marked


def _with_axes(nest: object) -> list[Value]:
    return [read(x) for x in tree.tensors(nest) if x.shape]


def _request(nodes: Sequence[Node], who: str, strategy: Strategy, values: list[Value], role: str = "input") -> None:
    request = Request(who, strategy, tuple(x.shape for x in values), role)
    for node in nodes:
        _demand(node, Demand(request, {place: values.index(x) for place, x in enumerate(node.operands) if x in values}))


def _bind(nodes: Sequence[Node], name: str, strategy: Strategy, values: list[Value]) -> bool:
    """Put an operator's strategy on the node that is that very operator, and tell whether there is one."""
    shapes = tuple(x.shape for x in values)
    for node in nodes:
        places = [place for place, x in enumerate(node.operands) if x.shape]
        alike = tuple(node.operands[place].shape for place in places) == shapes[: len(places)]
        if places and alike and node.op.name == name:
            request = Request(name, strategy, shapes, is_binding=True)
            for other in nodes:
                _demand(other, Demand(request, {x: i for i, x in enumerate(places)} if other is node else {}))
            return True
    return False
