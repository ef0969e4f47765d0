"""Choosing a pipeline: its stages, its micro-batches, its cuts and what it computes again.

The search inside a stage and the search for cuts take turns. The first minimises the time of all stages together, at a
price for memory; the second balances the stages and recomputes until each fits. The price rises while it can help.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from sporax._src.core.ir import Node
from sporax._src.parallel.context import settings
from sporax._src.parallel.pipeline.cuts import Cost, Span, best_spans
from sporax._src.parallel.pipeline.layers import Chain, Layer, stages_in
from sporax._src.parallel.pipeline.plan import Pipeline, layer_costs
from sporax._src.parallel.pipeline.schedule import Schedule
from sporax._src.parallel.planner.annotation import Batching, Recapture
from sporax._src.parallel.planner.costs import computing
from sporax._src.parallel.planner.micro_batches import Loops, MicroBatch
from sporax._src.parallel.planner.plan import Plan, readable
from sporax._src.parallel.planner.problem import Repetition, Task
from sporax._src.parallel.planner.strategies import choices_of
from sporax._src.parallel.planner.tasks import chooses_stages, searches

# The share of a step's time that all the memory is taken to be worth.
_PRICES = (0, 0.1, 0.4, 1.6, 6.4, 100)


def pipeline_for(task: Task, batching: Batching) -> Pipeline | None:
    """Return the pipeline that the parallel context asks for, or None if this graph is no network in stages."""
    loops, width = Loops(task.graph), settings["pipeline_stages"]
    if not loops.all and width == 1:
        return None
    if task.devices % width:
        raise RuntimeError(f"pipeline_stages={width} must divide the {task.devices} devices of device_num.")
    task = dataclasses.replace(task, data=dict.fromkeys(task.data))  # micro-batches are cut from whole arguments
    chain, chooses_count = Chain(task, loops), any(loop.is_chosen for loop in loops.all)
    if not chooses_count and any(stage for node in chain.nodes for stage in stages_in(node)):
        may_return = settings["pipeline_interleave"] or settings["pipeline_segments"] > 1
        layers, stages = chain.by_hand(width, may_return)
        if loops.all and (idle := sorted(set(range(width)) - set(stages))):
            cells = {stage.number: stage.cell for node in chain.nodes for stage in stages_in(node)}
            found = ", ".join(f"{cell} in stage {number}" for number, cell in sorted(cells.items()))
            raise RuntimeError(
                f"pipeline_stages is {width}, but no Cell has pipeline_stage={idle[0]}. There is {found}."
            )
        return _Search(task, chain, layers, stages).plan(width)
    layers = chain.narrowest() if searches() else []
    if len(layers) < width:
        if not loops.all:
            return None
        cell = next((node.origin.cell for node in loops.exits if node.origin), "")
        why = f"can be cut into only {len(layers)}" if layers else "has no Cell with a pipeline_stage"
        raise RuntimeError(
            f"pipeline_stages is {width}, but the network of the PipelineCell{f' {cell}' * bool(cell)} {why}. Set "
            "Cell.pipeline_stage or stage_config; with parallel_mode='auto_parallel', the search cuts between layers."
        )
    search = _Search(task, chain, layers, None)
    if batching.stages is None and (chooses_count or chooses_stages(False)):
        widths = _divisors(task.devices) if chooses_stages(chooses_count) else [width]
        batches = [node.inputs[0].shape[0] for node in chain.nodes if isinstance(node.op, MicroBatch)]
        counts = _divisors(math.gcd(*batches) or 1) if chooses_count else [loops.count]
        width, count = search.best_shape([x for x in widths if x <= len(layers)], counts)
        if count != loops.count:
            raise Recapture(batching._replace(micro_batches=count, stages=width))
    return search.plan(batching.stages or width)


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def _work(costs: Sequence[Cost], count: int) -> float:
    return sum(count * (x.forward + x.backward) + x.once for x in costs)


def _if_balanced(costs: Sequence[Cost], width: int, count: int) -> float:
    """Return the seconds of a step whose stages are all equal: a stage's work, and its wait for one micro-batch."""
    return (_work(costs, count) + (width - 1) * sum(x.forward + x.backward for x in costs)) / width


@dataclass
class _Search:
    task: Task
    chain: Chain
    layers: Sequence[Layer]
    stages: tuple[int, ...] | None  # of each layer, if the user has set them

    def plan(self, width: int) -> Pipeline:
        """Return the best pipeline of some stages, for the micro-batches that were captured."""
        if (found := self._best(width, self.chain.loops.count, math.inf, is_estimate=False)) is None:
            raise self._nothing_fits()
        return found

    def best_shape(self, widths: Sequence[int], counts: Sequence[int]) -> tuple[int, int]:
        """Return the numbers of stages and of micro-batches whose estimate is the best.

        Shapes are taken by a lower bound on their time, which rises once their stages are planned without a thought for
        memory. Smaller micro-batches never make less work, so that raises the bounds of the count's multiples too.
        """
        ideal = sum(map(self._alone, self.chain.repeated)) * self.chain.loops.count / self.task.devices
        bounds = {(width, count): ideal * (count + width - 1) / count for width in widths for count in counts}
        best, least, refusals, planned = None, math.inf, [], set()
        while bounds and bounds[shape := min(bounds, key=bounds.__getitem__)] < least:
            width, count = shape
            del bounds[shape]
            if shape in planned:
                if found := self._best(width, count, least, is_estimate=True):
                    best, least = shape, found.estimate
                continue
            try:
                _, costs = next(self._plans(width, count, 1, is_estimate=True))
            except RuntimeError as refusal:  # a strategy by hand needs more devices, or a larger micro-batch
                refusals.append(refusal)
                continue
            for n, m in [(n, m) for n, m in bounds if n == width and m % count == 0]:
                bounds[n, m] = max(bounds[n, m], _work(costs, count) / n + ideal * (n - 1) / m)
            bounds[shape] = _if_balanced(costs, width, count)
            planned.add(shape)
        if best is None:
            raise refusals[0] if len(refusals) == len(widths) * len(counts) else self._nothing_fits()
        return best

    def _alone(self, node: Node) -> float:
        """Return the seconds of an operator and its gradients on one device."""
        roles = self.task.roles
        whole = choices_of(roles.works[node], (), (), False)
        return float(computing(self.task.hardware, whole, len(roles.gradients.get(node, ())))[0])

    def _nothing_fits(self) -> RuntimeError:
        capacity = readable(self.task.hardware.device_memory_capacity)
        return RuntimeError(
            f"No pipeline for {self.task.devices} devices fits in {capacity} on each. Use more devices or smaller "
            "micro-batches, or give the real size with set_cost_model_context(device_memory_capacity=...)."
        )

    @functools.cached_property
    def _stand_ins(self) -> list[int]:
        """For each layer, the one that stands for it in an estimate. Two of a kind stay, to keep the edges between."""
        roles, kinds = self.task.roles, collections.defaultdict[Hashable, list[int]](list)
        found = []
        for number, layer in enumerate(self.layers):
            traits = [(roles.works[x], x.placement.block is None, x in self.chain.repeated) for x in layer]
            strategies = [demand.request for node in layer for demand in node.placement.demands]
            alike = kinds[*traits, *strategies]
            alike.append(number)
            found.append(alike[:2][-1])
        return found

    def _best(self, width: int, count: int, to_beat: float, is_estimate: bool) -> Pipeline | None:
        drains = settings["pipeline_scheduler"] == "gpipe"
        schedule = Schedule(self.stages or tuple(range(width)), count, drains)
        in_flight = [count if drains else min(count, width - stage) for stage in range(width)]
        capacity, best = self.task.hardware.device_memory_capacity, None
        for plan, costs in self._plans(width, count, sum(in_flight) / width, is_estimate):
            if self.stages is None and _if_balanced(costs, width, count) >= to_beat:
                break  # leaner plans are slower still
            spans = (
                [Span(n, n, n + 1) for n in range(len(costs))]
                if self.stages
                else best_spans(costs, in_flight, count, capacity)
            )
            if spans is None:
                continue
            found = Pipeline(plan, self.chain, self.layers, costs, spans, schedule, width, self.stages is None)
            fits = self.task.policy != "search" or not self.stages or max(found.memory) <= capacity
            if fits and found.estimate < to_beat:
                best, to_beat = found, found.estimate
            if fits and all(span.start == span.kept_from for span in spans):
                break
        return best

    def _plans(self, width: int, count: int, in_flight: float, is_estimate: bool) -> Iterator[tuple[Plan, list[Cost]]]:
        """Yield ever leaner plans for the inside of the stages, each with the costs of the layers."""
        chain, task = self.chain, self.task
        repetition = Repetition(count, chain.repeated, chain.loops.deferred_weights, in_flight)
        stand_ins = self._stand_ins if is_estimate else range(len(self.layers))
        kept = collections.Counter(stand_ins)
        if is_estimate:
            times = {node: alike for number, alike in kept.items() for node in self.layers[number]}
            sample = {node: times[node] for node in chain.nodes if node in times}
            repetition = dataclasses.replace(repetition, shrink=count // chain.loops.count, sample=sample)
        devices, unit, before = task.devices // width, 0.0, None
        slot_parts = task.slot_parts and {x: math.gcd(parts, devices) for x, parts in task.slot_parts.items()}
        for share in _PRICES:
            priced = dataclasses.replace(repetition, price=share * unit)
            plan = Plan(dataclasses.replace(task, devices=devices, slot_parts=slot_parts, repetition=priced))
            unit = unit or plan.solution.seconds / (width * task.hardware.device_memory_capacity)
            if plan.solution.values != before:
                costs = dict(zip(kept, layer_costs(plan, chain, [self.layers[n] for n in kept], width), strict=True))
                yield plan, [costs[number] for number in stand_ins]
            before = plan.solution.values
