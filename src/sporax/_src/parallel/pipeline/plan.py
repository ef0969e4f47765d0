"""Stages, a schedule and a plan for the operators inside, with what they are predicted to cost."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sporax._src.core.ir import Node, Value
from sporax._src.parallel.pipeline.cuts import Cost, Span, cost_of
from sporax._src.parallel.pipeline.layers import Chain, Layer
from sporax._src.parallel.pipeline.schedule import Schedule, Turn
from sporax._src.parallel.planner.layouts import PERMUTE, Layout
from sporax._src.parallel.planner.plan import Plan


def layer_costs(plan: Plan, chain: Chain, layers: Sequence[Layer], width: int) -> list[Cost]:
    """Return the cost of each layer. A shared weight lies with its first reader, and its last has a copy."""
    task = plan.task
    readers: dict[Value, list[int]] = collections.defaultdict(list)
    for number, layer in enumerate(layers):
        for x in {x for node in layer if node in plan.steps for x in node.operands if x in task.parameters}:
            readers[x].append(number)
    costs = [_cost(plan, chain, layer, task.devices * width) for layer in layers]
    for weight, numbers in readers.items():
        phases = plan.phases_of(weight)
        for number in {numbers[0], numbers[-1]}:
            cost = costs[number]
            costs[number] = cost._replace(
                backward=cost.backward + phases["backward"],
                once=cost.once + phases["update"],
                resting=cost.resting + plan.bytes_of(weight),
            )
    return costs


def _cost(plan: Plan, chain: Chain, layer: Layer, devices: int) -> Cost:
    task, seconds = plan.task, collections.defaultdict[str, float](float)
    blocks = {x: node.placement.block for node in layer for x in node.outputs}
    saved: dict[tuple[Value, Layout], float] = {}
    resting: dict[Value, float] = {}
    entering: dict[Value, float] = {}
    inside: dict[object, float] = collections.defaultdict(float)  # what the user's recomputed blocks make
    for node in filter(plan.steps.__contains__, layer):
        step, block, is_repeated = plan.steps[node], node.placement.block, node in chain.repeated
        phases, needed = plan.phases_of(node), task.roles.saved.get(node, ())
        phases["backward"] += phases["forward"] * (block is not None and node in task.roles.gradients)
        for phase, spent in phases.items():
            seconds[phase if is_repeated else "update"] += spent
        work = step.choices.work
        for place, (x, layout) in enumerate(zip([*node.operands, *node.outputs], step.layouts, strict=True)):
            size = work.sizes[place] / step.choices.tensors[place].parts[step.choice]
            varies = chain.loops.makers.get(x) in chain.repeated
            if varies and x not in blocks:
                entering.setdefault(x, size)
            if not varies and x not in task.parameters and (is_repeated or x in task.data):
                resting.setdefault(x, size)  # such as the data, or a converted weight
            if block is not None and blocks.get(x) is block:
                inside[block] += size * (x in needed)
            elif (x in needed or block is not None) and (varies or layout != plan.homes.get(x, layout)):
                saved[x, layout] = size
    kept, arriving = sum(saved.values()) * bool(task.roles.gradients), sum(entering.values())
    machines = 1 + (0 < task.hardware.devices_per_machine < devices)
    arrival = float(task.hardware.collective(PERMUTE, arriving, 2, machines))
    terms = sum(size for node in layer if node in plan.steps for size, count in plan.terms_of(node) if count > 1)
    held = sum(resting.values()) + terms + max(inside.values(), default=0)
    return Cost(seconds["forward"], seconds["backward"], arrival, seconds["update"], held, kept, min(kept, arriving))


@dataclass(eq=False)
class Pipeline:
    """A plan for one stage's devices serves all stages, since no two have an operator in common."""

    plan: Plan
    chain: Chain
    layers: Sequence[Layer]
    costs: Sequence[Cost]  # of the layers
    spans: Sequence[Span]  # of the visits
    schedule: Schedule
    width: int  # the number of stages
    is_searched: bool  # the cuts are the planner's

    @functools.cached_property
    def visits(self) -> list[Cost]:
        """The cost of each visit."""
        return [cost_of(self.costs, span)[0] for span in self.spans]

    @functools.cached_property
    def visit_of(self) -> Mapping[Node, int]:
        """The visit of each forward node."""
        spans = enumerate(self.spans)
        return {node: visit for visit, span in spans for layer in self.layers[span.start : span.stop] for node in layer}

    @property
    def estimate(self) -> float:
        """`seconds` as `best_spans` counts them, without going through the schedule."""
        passes = [x.forward + x.backward for x in self.visits]
        return sum(passes) + max(
            (self.schedule.count - 1) * p + x.once for p, x in zip(passes, self.visits, strict=True)
        )

    @functools.cached_property
    def timeline(self) -> dict[Turn, tuple[float, float]]:
        """When each turn is predicted to start and end."""
        return self.schedule.timeline([x.forward for x in self.visits], [x.backward for x in self.visits])

    @functools.cached_property
    def updates(self) -> list[tuple[float, float]]:
        """When each stage starts and ends what it does once a step."""
        starts, lengths = [0.0] * self.width, [0.0] * self.width
        for turn, (_, end) in self.timeline.items():
            starts[self.schedule.stages[turn.visit]] = end
        for stage, cost in zip(self.schedule.stages, self.visits, strict=True):
            lengths[stage] += cost.once
        return [(start, start + length) for start, length in zip(starts, lengths, strict=True)]

    @property
    def seconds(self) -> float:
        """The predicted time of one call. Only different stages overlap."""
        return max(end for _, end in self.updates)

    @functools.cached_property
    def memory(self) -> list[int]:
        """The predicted peak on each device of each stage."""
        held, stages = [0.0] * self.width, self.schedule.stages
        for stage, cost in zip(stages, self.visits, strict=True):
            held[stage] += cost.resting
        peaks, working = list(held), [cost_of(self.costs, span)[1] for span in self.spans]
        for turn in self.timeline:
            stage, saved = stages[turn.visit], self.visits[turn.visit].saved
            held[stage] += -saved if turn.is_backward else saved
            peaks[stage] = max(peaks[stage], held[stage] + working[turn.visit])
        return list(map(round, peaks))

    @property
    def collective_bytes(self) -> int:
        """The predicted size of the results of all collectives inside stages, on one device of each."""
        return sum(
            x.size * (self.schedule.count if subject in self.chain.repeated and x.phase != "update" else 1)
            for subject, transfers in self.plan.transfers.items()
            for x in transfers
        )
