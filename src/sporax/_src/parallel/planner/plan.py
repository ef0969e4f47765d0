"""A strategy for each operator and a layout for each tensor, with what they are predicted to cost."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sporax._src.core.ir import Graph, Node, Value
from sporax._src.core.placement import Counts
from sporax._src.parallel.planner import costs
from sporax._src.parallel.planner.layouts import (
    ALL_GATHER,
    ALL_REDUCE,
    ALL_TO_ALL,
    SLICE,
    Layout,
    Mesh,
    common,
    counts_of,
    deal,
    parts_of,
    route,
    whole,
)
from sporax._src.parallel.planner.problem import Problem, Task, accumulating, resting, updating
from sporax._src.parallel.planner.roles import primal, subgraphs
from sporax._src.parallel.planner.search import Solution, search
from sporax._src.parallel.planner.strategies import Choices, choices_of, demanded, work_of


class Transfer(NamedTuple):
    """One collective."""

    kind: str
    size: int  # the bytes of its result on each device
    devices: int  # how many exchange with each other
    machines: int  # among how many machines those are
    phase: str  # "forward", "backward" or "update"


@dataclass(frozen=True, eq=False)
class Step:
    """A forward operator under its strategy."""

    name: str
    choices: Choices
    choice: int

    @functools.cached_property
    def layouts(self) -> tuple[Layout, ...]:
        """Those of the operands, then of the outputs."""
        return tuple([layouts.items[self.choice] for layouts in self.choices.tensors])

    @property
    def strategy(self) -> tuple[Counts, ...]:
        """Into how many parts each dimension of each operand is split."""
        operands = self.choices.tensors[: len(self.choices.work.signature.inputs)]
        return tuple([counts_of(layouts.mesh, layouts.items[self.choice]) for layouts in operands])


class Plan:
    """The answer to a Task. Making it needs neither values nor devices."""

    def __init__(self, task: Task) -> None:
        self.task, self.mesh, start = task, task.mesh, time.perf_counter()
        self._problem = problem = Problem(task)
        cap = task.hardware.device_memory_capacity if task.policy == "search" and not task.repetition else math.inf
        self.solution: Solution = search(problem.sizes, problem.terms, problem.guess, cap, problem.repetition.price)
        if self.solution.memory > cap:
            raise RuntimeError(
                f"No plan for {task.devices} devices fits in {readable(cap)} on each: the leanest needs "
                f"{readable(self.solution.memory)}. Use more devices, a smaller batch or Cell.recompute(), or give the "
                "real size with set_cost_model_context(device_memory_capacity=...)."
            )
        values = self.solution.values
        self.steps: dict[Node, Step] = {}
        for node, choices in problem.choices.items():
            self._add_step(node, choices, values[problem.variables[node]])
        self._add_inner_steps(task.graph)
        self.homes = {x: layouts.items[values[variable]] for x, (variable, layouts) in problem.homes.items()}
        self._place_inputs()
        self._follow_gradients()
        self.unfollowed = list(dict.fromkeys(problem.notes))  # the user's strategies that could not be followed
        self.seconds_spent = time.perf_counter() - start

    def _add_step(self, node: Node, choices: Choices, choice: int) -> None:
        cell = f"{node.origin.cell}/" if node.origin and node.origin.cell else ""
        self.steps[node] = Step(f"{cell}{node.op.name}-op{len(self.steps)}", choices, choice)

    def _add_inner_steps(self, graph: Graph) -> None:
        """Inside branches and loops only the user's strategies are set, and XLA spreads them."""
        for inner in (inner for node in graph.nodes for inner in subgraphs(node)):
            for node in inner.nodes if self.task.policy != "data parallel" else ():
                if any(demand.operands for demand in node.placement.demands):
                    fixed = demanded(node, work_of(node), self.task.devices, self._problem.notes)
                    self._add_step(node, choices_of(work_of(node), self.mesh, fixed, False), 0)
            self._add_inner_steps(inner)

    def _place_inputs(self) -> None:
        task, problem = self.task, self._problem
        for x in task.graph.inputs:
            if (counts := task.data.get(x)) is not None:
                self.homes[x] = deal(self.mesh, counts)
            elif x not in self.homes:
                reads = [self.steps[node].layouts[place] for node, place in problem.readers.get(x, ())]
                self.homes[x] = common(reads) if reads else whole(len(x.shape))
        for slot, weight in problem.roles.slots.items():
            self.homes[slot] = task.slot_layout(weight, self.homes[weight])

    def _follow_gradients(self) -> None:
        """Give a gradient the layout of its value, and a sum of gradients or an updated weight that of its terms."""
        for node in self.task.graph.nodes:
            if marked := primal(node):
                like = [marked[0].operands[marked[1]]]
            elif node.op.elementwise and node not in self.steps:
                like = [x for x in node.operands if x.shape == node.outputs[0].shape]
            else:
                continue
            if layout := next((self.homes[x] for x in like if x in self.homes), None):
                self.homes[node.outputs[0]] = layout

    @property
    def output_layouts(self) -> list[Layout]:
        """Where the graph leaves its outputs. State stays where it was."""
        graph, count = self.task.graph, self.task.state_count
        return [self.homes.get(x, whole(len(x.shape))) for x in [*graph.inputs[:count], *graph.outputs[count:]]]

    @functools.cached_property
    def data_parallel(self) -> Plan:
        """The plan that only splits the batch, to compare with."""
        return Plan(dataclasses.replace(self.task, policy="data parallel", slot_parts=None))

    def _moves(self, size: int, source: Layout, target: Layout, phase: str) -> Iterator[Transfer]:
        mesh = self.mesh
        for kind, layout in route(mesh, source, target):
            old, new = (costs.layout_among_machines(self.task.hardware, mesh, x) for x in (source, layout))
            devices, machines = _group(mesh, kind, source, layout), _group(mesh, kind, old, new)
            if kind != SLICE:
                yield Transfer(kind, size // parts_of(mesh, layout), devices, machines, phase)
            source = layout

    @functools.cached_property
    def transfers(self) -> dict[Node | Value, list[Transfer]]:
        """The collectives that each forward operator, and the update of each weight, is predicted to need."""
        found: dict[Node | Value, list[Transfer]] = collections.defaultdict(list)
        problem, fetched = self._problem, set()
        for node in problem.choices:
            step, operands, gradients = self.steps[node], node.operands, problem.roles.gradients.get(node, ())
            for place, (x, layout) in enumerate(zip([*operands, *node.outputs], step.layouts, strict=True)):
                home, is_output = self.homes.get(x, layout), place >= len(operands)
                size = step.choices.work.sizes[place]
                if not is_output and (x, layout) not in fetched:
                    fetched.add((x, layout))
                    found[node] += self._moves(size, home, layout, "forward")
                if is_output or place in gradients:
                    widening = problem.repetition.widening(node, place)
                    phase = "forward" if is_output else "update" if widening else "backward"
                    sums = costs.partial_sums(self.task.hardware, step.choices, place)
                    part, terms, machines = (int(each[step.choice]) for each in sums)
                    part, size = (int(each * (widening or 1)) for each in (part, size))
                    found[node] += [Transfer(ALL_REDUCE, part, terms, machines, phase)] * (terms > 1)
                    found[node] += self._moves(size, layout, home, phase)
        for weight, slot in {weight: slot for slot, weight in problem.roles.slots.items()}.items():
            found[weight] += self._moves(weight.nbytes, self.homes[slot], self.homes[weight], "update")
        return found

    def splits(self, node: Node) -> tuple[bool, bool]:
        """Tell whether an operator splits the batch, and whether it splits anything else."""
        step, batch = self.steps[node], self.task.roles.implied_batch_factors.get(node)
        counts = zip(step.choices.work.factors, step.choices.counts[step.choice], strict=True)
        split = {factor for factor, count in counts if count > 1}
        return batch in split, bool(split - {batch})

    def terms_of(self, node: Node) -> Iterator[tuple[float, int]]:
        """Yield the bytes of each gradient that an operator adds up over micro-batches, and how many have a term."""
        step = self.steps[node]
        for place in self.task.roles.gradients.get(node, ()):
            if widening := self._problem.repetition.widening(node, place):
                part, terms, _ = costs.partial_sums(self.task.hardware, step.choices, place)
                yield part[step.choice] * widening, terms[step.choice]

    def phases_of(self, subject: Node | Value) -> dict[str, float]:
        """Return the predicted seconds of a forward operator or a weight, in each phase of a step."""
        problem, hardware = self._problem, self.task.hardware
        seconds = dict.fromkeys(("forward", "backward", "update"), 0.0)
        if isinstance(subject, Node):
            step, gradients = self.steps[subject], len(problem.roles.gradients.get(subject, ()))
            once, in_all = (float(costs.computing(hardware, step.choices, n)[step.choice]) for n in (0, gradients))
            adding = sum(float(accumulating(hardware, size, 1)) for size, _ in self.terms_of(subject))
            seconds.update(forward=once, backward=in_all - once + adding)
        elif subject in problem.updated:
            size, (parts, slot_parts) = subject.nbytes, self._parts_of_weight(subject)
            seconds["update"] = float(updating(hardware, size, problem.slot_counts[subject], parts, slot_parts))
            seconds["backward"] = float(accumulating(hardware, size, parts)) * (subject in problem.accumulated)
        for x in self.transfers.get(subject, ()):
            seconds[x.phase] += hardware.collective(x.kind, x.size, x.devices, x.machines)
        return seconds

    def seconds_of(self, subject: Node | Value) -> float:
        """Return the predicted time of a forward operator with its gradients, or of the update of a weight."""
        return sum(self.phases_of(subject).values())

    def _parts_of_weight(self, weight: Value) -> tuple[int, int]:
        home = self.homes[weight]
        return parts_of(self.mesh, home), parts_of(self.mesh, self.task.slot_layout(weight, home))

    def bytes_of(self, weight: Value) -> float:
        """Return what a weight, its gradient and its optimizer's state take on each device."""
        facts = weight.nbytes, self._problem.slot_counts[weight], weight in self._problem.updated
        return resting(*facts, *self._parts_of_weight(weight))

    @functools.cached_property
    def seconds(self) -> float:
        """The predicted time of one call, with nothing overlapped."""
        weights = [x for x in self._problem.updated if x in self._problem.variables]
        return math.fsum([*map(self.seconds_of, self._problem.choices), *map(self.seconds_of, weights)])

    @property
    def collective_bytes(self) -> int:
        """The predicted size of the results of all collectives on one device."""
        return sum(x.size for transfers in self.transfers.values() for x in transfers)

    @property
    def memory(self) -> int:
        """The predicted bytes on each device: weights, their gradients and state, and what the backward pass needs."""
        return round(self.solution.memory)


def _group(mesh: Mesh, kind: str, source: Layout, target: Layout) -> int:
    """Return how many take part in one step of a route."""
    if kind == ALL_TO_ALL:
        return max(new // old for old, new in zip(counts_of(mesh, source), counts_of(mesh, target), strict=True))
    return parts_of(mesh, source) // parts_of(mesh, target) if kind == ALL_GATHER else 1 + (source != target)


def readable(size: float) -> str:
    """Return a number of bytes with a unit."""
    power = min(4, max(0, int(size).bit_length() - 1) // 10)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
