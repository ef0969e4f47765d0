"""A forward pass as a chain of layers: where the user has cut it, or where a search may."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from sporax._src.core.ir import Node, Value
from sporax._src.core.placement import Stage
from sporax._src.parallel.planner.micro_batches import Carry, Loops, MicroBatch
from sporax._src.parallel.planner.problem import Task
from sporax._src.parallel.planner.roles import subgraphs

Layer = list[Node]


def stages_in(node: Node) -> Iterator[Stage]:
    """Yield the stages of a node and, for a branch or a loop, of the nodes inside."""
    if node.placement.stage is not None:
        yield node.placement.stage
    for graph in subgraphs(node):
        for inner in graph.nodes:
            yield from stages_in(inner)


def _stage_of(node: Node) -> Stage | None:
    inside = [stage for graph in subgraphs(node) for inner in graph.nodes for stage in stages_in(inner)]
    if other := next((stage for stage in inside if stage.number != inside[0].number), None):
        raise RuntimeError(
            f"A branch or a loop on a tensor must stay in one pipeline stage, but one runs both {inside[0].cell} of "
            f"stage {inside[0].number} and {other.cell} of stage {other.number}."
        )
    return inside[0] if inside else node.placement.stage


class Chain:
    """The forward pass of a task."""

    def __init__(self, task: Task, loops: Loops) -> None:
        roles = task.roles
        self.loops = loops
        # Operators with strategies count as forward for the planner, also those of a gradient or of an optimizer.
        self.nodes = [
            node
            for node in roles.forward
            if node.placement.forward is None
            and (roles.late.isdisjoint(node.outputs) or node in roles.gradients or node.placement.stage)
        ]
        parts = [node.outputs[0] for node in self.nodes if isinstance(node.op, MicroBatch)]
        self.from_data = self._reached([*task.data, *parts])
        self.from_weights = self._reached(x for x in task.parameters if len(x.shape) > 1)
        # Without a loop, a call is one micro-batch.
        self.repeated = {node for node in roles.forward if node in loops.repeated or not loops.all}
        self._counters = set(self._free_running(task))

    def _reached(self, sources: Iterable[Value]) -> set[Value]:
        found = set(sources)
        for node in self.nodes:
            if not found.isdisjoint(node.operands):
                found.update(node.outputs)
        return found

    def _free_running(self, task: Task) -> Iterator[Node]:
        """Yield the nodes that advance a counter, such as a random stream, from one micro-batch to the next."""
        needed = {x for node in self.loops.exits if isinstance(node.op, Carry) for x in node.operands} - self.from_data
        for node in reversed(self.nodes):
            if node in self.loops.repeated and task.roles.works[node].is_tiny and not needed.isdisjoint(node.outputs):
                needed.update(node.operands)
                yield node

    def _layers(self, placed: dict[Node, int]) -> list[Layer]:
        """Put each other node with its first reader. Counters go first, or a micro-batch would wait for all stages."""
        last = max(placed.values(), default=0)
        layers: list[Layer] = [[] for _ in range(last + 1)]
        first_reader: dict[Value, int] = {}
        for node in reversed(self.nodes):
            number = placed.get(node, min((first_reader.get(x, last) for x in node.outputs), default=last))
            number *= node not in self._counters
            layers[number].append(node)
            first_reader.update({x: min(number, first_reader.get(x, last)) for x in node.operands})
        return [layer[::-1] for layer in layers]

    def by_hand(self, width: int, may_return: bool) -> tuple[list[Layer], tuple[int, ...]]:
        """Return the visits that the Cells' `pipeline_stage` make, and the stage of each. Other nodes follow along."""
        stages: list[int] = []
        placed: dict[Node, int] = {}
        latest: dict[Value, Stage] = {}  # for activations, the last stage that they have been through
        staged: set[Value] = set()
        for node in self.nodes:
            stage, operands = _stage_of(node), node.operands
            source = max((latest[x] for x in operands if x in latest), default=None)
            if stage is not None:
                _check(stage, None if may_return else source, width)
                stages += [stage.number] * (stages[-1:] != [stage.number])
            elif staged.isdisjoint(operands):
                continue
            placed[node] = len(stages) - 1
            staged.update(node.outputs)
            if passed := stage or source:
                latest.update({x: passed for x in node.outputs if x in self.from_data and x.dtype.kind in "fc"})
        return self._layers(placed), tuple(stages)

    def narrowest(self) -> list[Layer]:
        """Return the layers between the places where the fewest activations cross, such as a transformer's trunk."""
        activations = self.from_data & self.from_weights
        trunk = [node for node in self.nodes if not activations.isdisjoint(node.outputs)]
        last_read = {x: place for place, node in enumerate(trunk) for x in node.operands}
        changes = [0] * (len(trunk) + 1)
        for place, node in enumerate(trunk):
            for x in node.outputs:
                if x in last_read and x.shape and x.dtype.kind in "fc":
                    changes[place + 1] += 1
                    changes[last_read[x] + 1] -= 1
        crossing = list(itertools.accumulate(changes))  # before each node
        users = [place for place, node in enumerate(trunk) if any(map(self._is_weight, node.operands))]
        cuts = [min(range(end, start, -1), key=crossing.__getitem__) for start, end in itertools.pairwise(users)]
        starts = {
            cut
            for place, cut in enumerate(cuts)
            if all(crossing[cut] <= crossing[other] for other in cuts[max(0, place - 1) : place + 2])
        }
        numbers = itertools.accumulate(int(place in starts) for place in range(len(trunk)))
        return self._layers(dict(zip(trunk, numbers, strict=True)))

    def _is_weight(self, x: Value) -> bool:
        return x in self.from_weights and x not in self.from_data and len(x.shape) > 1


def _check(stage: Stage, source: Stage | None, width: int) -> None:
    if stage.number >= width:
        raise RuntimeError(
            f"{stage.cell} has pipeline_stage={stage.number}, but with pipeline_stages={width} the last is {width - 1}."
        )
    if source is not None and source.number > stage.number:
        raise RuntimeError(
            f"{stage.cell} is in pipeline stage {stage.number}, but needs a result of {source.cell}, in the later "
            f"stage {source.number}. Number the stages in the order of the forward pass, or let the data come back "
            "with pipeline_config={'pipeline_interleave': True}."
        )
