"""A pipeline as graphs that each run on one stage, and one list of orders that says when. Every process follows it."""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sporax._src.core.ir import Graph, Node, Value
from sporax._src.parallel.pipeline.lowering import Lowered, Spot
from sporax._src.parallel.pipeline.plan import Pipeline
from sporax._src.parallel.pipeline.schedule import Turn, in_order
from sporax._src.parallel.planner.micro_batches import Carry


@dataclass(eq=False)
class Piece:
    """Nodes that become one executable. It overwrites its first `overwritten` inputs with its first outputs."""

    stage: int
    spot: Spot
    nodes: list[Node] = field(default_factory=list, repr=False)
    after: set[Piece] = field(default_factory=set, repr=False)  # all that it waits for within a turn, however far
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    overwritten: int = 0

    @property
    def count(self) -> int:
        """How often it runs in a step."""
        return self.spot.loop.count if self.spot.loop else 1

    @property
    def graph(self) -> Graph:
        """What it computes."""
        return Graph(self.inputs, self.nodes, self.outputs)

    def overwrite(self, pairs: dict[Value, Value]) -> None:
        """Give the memory of some inputs to some outputs."""
        taken = set(pairs.values())
        self.inputs = [*pairs, *(x for x in self.inputs if x not in pairs)]
        self.outputs = [*pairs.values(), *(x for x in self.outputs if x not in taken)]
        self.overwritten = len(pairs)


class Buffer(NamedTuple):
    """A value of one micro-batch, on the devices of one stage."""

    value: Value
    micro_batch: int
    stage: int


@dataclass(eq=False)
class Order:
    """Run a piece or, without one, copy a buffer to another stage."""

    piece: Piece | None
    reads: list[Buffer]
    writes: list[Buffer]
    frees: list[Buffer] = field(default_factory=list)


class Pieces:
    """No state is overwritten before the order at `checkpoint`, and by then the step's status is known."""

    def __init__(self, pipeline: Pipeline, can_fail: bool) -> None:
        self.lowered = lowered = Lowered(pipeline)
        graph, self._schedule = lowered.graph, pipeline.schedule
        carries = [node for node in graph.nodes if isinstance(node.op, Carry)]
        self._next = {(node.inputs[0], lowered.spots[node].loop): node.inputs[1] for node in carries}
        self._last = {node.outputs[0]: node.inputs[1] for node in carries}
        self._status = graph.outputs[-1] if can_fail else None
        self._makers: dict[Value, Piece] = {}
        self._after_effect: dict[Piece, list[Piece]] = collections.defaultdict(list)
        self.all: list[Piece] = []
        self._group(graph)
        self._connect(graph)
        self.inputs = [Buffer(x, 0, self._schedule.stages[lowered.homes[x]]) for x in graph.inputs]
        self.outputs = [Buffer(x, 0, self._makers[x].stage) for x in graph.outputs]
        self._homes = {buffer.value: buffer for buffer in self.inputs}
        self.has_effects = any(piece.graph.has_effects for piece in self.all)
        self.orders = list(self._orders())
        status = self._makers[self._status] if self._status else None
        self.checkpoint = next((place + 1 for place, x in enumerate(self.orders) if status and x.piece is status), 0)
        self._manage_memory(pipeline.plan.task.state_count)

    def _eras(self, graph: Graph) -> dict[Node, int]:
        """Number the nodes by how many loops end before them. Work outside loops waits as long as it can."""
        eras: dict[Node, int] = {}
        earliest: dict[Value, int] = {}
        for node in graph.nodes:
            eras[node] = max((earliest.get(x, 0) for x in node.operands), default=0)
            earliest.update(dict.fromkeys(node.outputs, eras[node] + isinstance(node.op, Carry)))
        end, latest = max(earliest.values(), default=0), dict[Value, int]()
        for node in reversed(graph.nodes):
            if self.lowered.spots[node].loop is None and not node.op.has_effects:
                eras[node] = min(latest.get(x, end) for x in node.outputs)
            latest.update({x: min(eras[node], latest.get(x, end)) for x in node.operands})
        return eras

    def _group(self, graph: Graph) -> None:
        """Put each node into the latest piece of its kind, unless it needs something that waits for that piece."""
        eras, latest, last_effect = self._eras(graph), dict[Hashable, Piece](), list[Piece]()
        for node in graph.nodes:
            if isinstance(node.op, Carry):
                self._makers[node.outputs[0]] = self._makers[node.inputs[1]]
                continue
            spot = self.lowered.spots[node]
            stage = self._schedule.stages[spot.visit]
            kind = spot if spot.is_in_pass else stage, eras[node], self._status in node.outputs
            needs = {self._makers[x] for x in node.operands if x in self._makers}
            needs.update(last_effect if node.op.has_effects else ())
            if (piece := latest.get(kind)) is None or any(piece in other.after for other in needs):
                piece = latest[kind] = Piece(stage, spot)
                self.all.append(piece)
            for other in needs - piece.after - {piece}:
                for follower in self.all:
                    if follower is piece or piece in follower.after:
                        follower.after |= {other, *other.after}
            piece.nodes.append(node)
            self._makers.update(dict.fromkeys(node.outputs, piece))
            if node.op.has_effects:
                self._after_effect[piece] += [other for other in last_effect if other is not piece]
                last_effect = [piece]

    def _connect(self, graph: Graph) -> None:
        passed = {*graph.outputs, *self._last.values()}
        for piece in self.all:
            made = {x for node in piece.nodes for x in node.outputs}
            read = dict.fromkeys(x for node in piece.nodes for x in node.operands)
            piece.inputs = [x for x in read if x not in made and (x in self._makers or x in self.lowered.homes)]
            passed.update(piece.inputs)
        for piece in self.all:
            piece.outputs = [x for node in piece.nodes for x in node.outputs if x in passed]
            piece.overwrite({x: self.lowered.totals[x] for x in piece.inputs if x in self.lowered.totals})

    def _source(self, x: Value, reader: Piece, micro_batch: int) -> Buffer:
        """Return the buffer, where it is made, that a value stands for in one run of a piece."""
        if micro_batch and (x, reader.spot.loop) in self._next:
            x, micro_batch = self._next[x, reader.spot.loop], micro_batch - 1
        elif x in self._last:
            x, micro_batch = self._last[x], self._makers[x].count - 1
        elif x not in self._makers:
            return self._homes[x]
        return Buffer(x, micro_batch if self._makers[x].spot.loop else 0, self._makers[x].stage)

    def _slot(self, run: tuple[Piece, int]) -> float:
        piece, micro_batch = run
        if piece.spot.is_in_pass:
            return self._schedule.slot(Turn(piece.spot.visit, piece.spot.is_backward, micro_batch))
        return -2 if self._status in piece.outputs else -1

    def _orders(self) -> Iterator[Order]:
        runs = [(piece, micro_batch) for piece in self.all for micro_batch in range(piece.count)]
        sources = {run: [self._source(x, *run) for x in run[0].inputs] for run in runs}
        waits: dict[tuple[Piece, int], set[tuple[Piece, int]]] = {}
        destinations: dict[Buffer, set[int]] = collections.defaultdict(set)
        for (piece, number), buffers in sources.items():
            waits[piece, number] = {(self._makers[x], made) for x, made, _ in buffers if x in self._makers}
            waits[piece, number] |= {(piece, number - 1)} if number else set()
            for other in self._after_effect[piece]:
                waits[piece, number].add((other, number if other.spot.loop is piece.spot.loop else other.count - 1))
            for buffer in buffers:
                destinations[buffer].add(piece.stage)

        def copies(buffers: Iterable[Buffer]) -> Iterator[Order]:
            for buffer in buffers:
                for stage in sorted(destinations.get(buffer, set()) - {buffer.stage}):
                    yield Order(None, [buffer], [buffer._replace(stage=stage)])

        # A copy holds up both of its ranks, so those of one slot wait until each stage has done its work in that slot.
        unsent, slot = list(copies(self.inputs)), math.nan
        for run in in_order(waits, self._slot):
            piece, number = run
            reads = [x._replace(stage=piece.stage) for x in sources[run]]
            if self._slot(run) // 1 != slot or not {order.writes[0] for order in unsent}.isdisjoint(reads):
                yield from unsent
                unsent, slot = [], self._slot(run) // 1
            made = [Buffer(x, number, piece.stage) for x in piece.outputs]
            yield Order(piece, reads, made)
            unsent += copies(made)

    def _manage_memory(self, state_count: int) -> None:
        """Free each buffer after its last use, and let that use of a weight overwrite it."""
        state = dict(zip(self.inputs[:state_count], self.outputs, strict=False))
        needed = set(self.outputs)
        for place, order in reversed(list(enumerate(self.orders))):
            order.frees = [x for x in dict.fromkeys([*order.reads, *order.writes]) if x not in needed]
            needed.update(order.reads)
            piece = order.piece
            if piece and not piece.spot.loop and place >= self.checkpoint and not self.has_effects:
                reads = dict(zip(piece.inputs, order.reads, strict=True))
                updated = [x for x in order.frees if x in state and self._makers[state[x].value] is piece]
                piece.overwrite({x.value: state[x].value for x in updated})
                order.reads = [reads[x] for x in piece.inputs]
                order.writes = [Buffer(x, 0, piece.stage) for x in piece.outputs]
