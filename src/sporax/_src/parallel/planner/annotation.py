"""Filling in each node's `Placement`, during a capture that will be planned."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from sporax._src.autodiff.row_tensor import dense
from sporax._src.core import tree
from sporax._src.core.errors import cell_path
from sporax._src.core.handle import read, write
from sporax._src.core.ir import Node, Value
from sporax._src.core.placement import BY_BATCH, Counts, Demand, Gradients, Loop, Placer, Request, Stage, Strategy
from sporax._src.core.primitive import Primitive
from sporax._src.core.state import state
from sporax._src.ops.base.identity import identity
from sporax._src.parallel.context import settings
from sporax._src.parallel.planner.micro_batches import Total, capture_loop
from sporax._src.parallel.planner.own_gradients import bprop_factors
from sporax._src.parallel.planner.tasks import chooses_stages, device_count, searches
from sporax._src.tensor.tensor import Tensor

T = TypeVar("T")


class Batching(NamedTuple):
    """How a capture treats micro-batches. The first knows nothing, and may find that another is needed."""

    rolls: bool = True  # capture one micro-batch for all
    micro_batches: int | None = None  # the planner's choice, where it has one
    stages: int | None = None  # likewise
    accumulators: dict[int, Tensor] | None = None  # by the id of a weight


class Recapture(Exception):
    """The function has to be captured again, with its micro-batches treated otherwise."""

    def __init__(self, batching: Batching) -> None:
        self.batching = batching


class NodePlacer(Placer):
    """The Placer of one capture."""

    def __init__(self, batching: Batching, watch_python: Callable[[], Callable[[], bool]]) -> None:
        self._batching, self._watch_python = batching, watch_python
        self._forward: Node | None = None  # the node whose gradients are being made
        self._loop: Loop | None = None
        self._has_stages = settings["pipeline_stages"] > 1
        self._has_micro_batches = self._has_stages
        self._names: dict[object, str] = {}

    def add(self, node: Node) -> None:
        is_outermost = state.scope is not None and state.scope.parent is None
        stage = self._stage() if self._has_stages and self._forward is None else None
        _place(node, forward=self._forward, stage=stage, loop=self._loop if is_outermost else None)

    def _stage(self) -> Stage | None:
        for depth in range(len(state.cells), 0, -1):
            cell = state.cells[depth - 1]
            if (number := cell.pipeline_stage) is not None:
                if cell not in self._names:
                    self._names[cell] = cell_path(state.cells[:depth])
                return Stage(number, self._names[cell])
        return None

    @contextlib.contextmanager
    def _in(self, loop: Loop | None) -> Iterator[None]:
        outer, self._loop = self._loop, loop
        try:
            yield
        finally:
            self._loop = outer

    def summed(self, count: int | None, call: Callable[..., T], inputs: Sequence[object]) -> tuple[T, int] | None:
        scope = state.scope
        is_pipeline = self._has_stages or chooses_stages(count is None)
        if not (is_pipeline and self._batching.rolls) or scope is None or scope.parent or self._loop:
            return None
        self.note_micro_batch()
        loop = Loop(count or self._batching.micro_batches or 1, is_chosen=count is None and searches())
        has_changed = self._watch_python()
        total = capture_loop(scope, loop, self._in(loop), call, inputs)
        loop.changes_python = has_changed()
        return total, loop.count

    def note_micro_batch(self) -> None:
        self._has_micro_batches = True

    def accumulate(self, weights: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            if (total := (self._batching.accumulators or {}).get(id(weight))) is not None:
                write(total, total + dense(gradient))

    def find_accumulators(self, tensors: Sequence[Any]) -> None:
        """Capture again if the graph, which reads `tensors`, has a Parameter "accu_grads.NAME" for a weight NAME.

        MindSpore's compiler adds each micro-batch's gradient to it. Steps read that in place of what `grad` returns.
        """
        if self._has_micro_batches and self._batching.accumulators is None:
            named = {getattr(x, "name", None): x for x in tensors if x.__is_parameter__}
            if found := {
                id(x): named[f"accu_grads.{name}"] for name, x in named.items() if f"accu_grads.{name}" in named
            }:
                raise Recapture(self._batching._replace(accumulators=found))

    def repeat(self, original: Node) -> None:
        if original.placement.demands and state.scope is not None:
            _place(state.scope.nodes[-1], demands=original.placement.demands)

    def differentiate(self, node: Node, gradients: Gradients) -> Gradients:
        outer, self._forward = self._forward, node
        try:
            marked = ((place, _marked(gradient, place)) for place, gradient in gradients)
            loop = node.placement.loop
            yield from marked if loop is None or loop is self._loop else self._out_of(loop, node, marked)
        finally:
            self._forward = outer

    def _out_of(self, loop: Loop, node: Node, gradients: Gradients) -> Gradients:
        """Make the gradients of a loop's node in that loop. An input from outside gets their sum over all turns."""
        with self._in(loop):
            for place, gradient in gradients:
                maker = node.inputs[place].node
                is_inside = maker is not None and maker.placement.loop is loop
                with self._in(loop if is_inside else None):  # the tape adds it to others before it comes back here
                    yield place, gradient if is_inside else Total(loop)(gradient)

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
        if in_strategy is not None and (isinstance(owner, str) or not _bind(nodes, owner, in_strategy, values)):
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


def _bind(nodes: Sequence[Node], op: Primitive, strategy: Strategy, values: list[Value]) -> bool:
    """Put an operator's strategy on the node that is that very operator, and tell whether there is one."""
    for node in (node for node in nodes if node.op.name == op.name):
        places, role = [place for place, x in enumerate(node.operands) if x.shape], "input"
        tensors, shapes = [*node.operands, *node.outputs], tuple(x.shape for x in values)
        if (
            getattr(op, "strategy_is_for_output", False)
            and strategy
            and len(strategy[0] or ()) == len(tensors[-1].shape)
        ):
            places, role, shapes = [len(tensors) - 1], "output", (tensors[-1].shape,)
        if places and tuple(tensors[place].shape for place in places) == shapes[: len(places)]:
            request = Request(op.name, strategy, shapes, role, is_binding=True)
            for other in nodes:
                _demand(other, Demand(request, {x: i for i, x in enumerate(places)} if other is node else {}))
            return True
    return False
