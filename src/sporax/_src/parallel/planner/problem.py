"""A graph as a problem for the search: a variable for each forward operator and each weight, and their costs."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sporax._src.core.ir import Graph, Node, Shape, Value
from sporax._src.core.placement import BY_BATCH, Counts
from sporax._src.parallel.planner import costs
from sporax._src.parallel.planner.costs import Hardware
from sporax._src.parallel.planner.elimination import Scope
from sporax._src.parallel.planner.layouts import ALL_GATHER, ALL_REDUCE, Layout, Mesh, deal, primes, spread, whole
from sporax._src.parallel.planner.roles import subgraphs
from sporax._src.parallel.planner.search import Term
from sporax._src.parallel.planner.strategies import (
    Choices,
    Fixed,
    Layouts,
    choices_of,
    demanded,
    layouts_of,
    shrunk,
)
from sporax._src.parallel.planner.survey import Survey

# A mask or the like that has more readers stays whole. Its layout would tie all layers together, and widen the graph.
_MANY_READERS = 8


@dataclass(frozen=True, eq=False)
class Repetition:
    """How the operators of a pipeline's stage repeat. The plan is for one micro-batch, and one stage's devices."""

    count: int  # of micro-batches
    nodes: Collection[Node]  # those that run for each
    # The operands whose gradients are summed among devices only once, each with the weight whose type the terms have.
    deferred: Mapping[tuple[Node, int], Value]
    in_flight: float  # how many micro-batches' activations a stage holds, on average
    price: float = 0.0  # the seconds that a byte is worth: stages fit in memory one by one, so no cap holds for all
    # For an estimate from another capture: its batch is `shrink` times too large, and `sample` stands for all nodes.
    shrink: int = 1
    sample: Mapping[Node, int] | None = None

    def widening(self, node: Node, place: int) -> float:
        """Return how many times larger than an operand its deferred gradient is, or 0 if it has none."""
        weight = self.deferred.get((node, place))
        return 0 if weight is None else weight.dtype.itemsize / node.operands[place].dtype.itemsize


@dataclass(frozen=True)
class Task:
    """What is to be planned, and how."""

    graph: Graph
    state_count: int  # its first outputs replace this many of its first inputs
    parameters: dict[Value, str]  # the inputs that stay on the devices between calls, with their names
    data: dict[Value, Counts | None]  # the arguments, each with how it arrives split, unless the plan may choose
    roles: Survey
    devices: int
    hardware: Hardware
    # What an operator without a strategy does. The last also sets the user's strategies aside.
    policy: Literal["search", "by hand", "data parallel"]
    uses_all_devices: bool = False
    slot_parts: dict[Value, int] | None = None  # for a weight, how many times finer its optimizer's state may be split
    repetition: Repetition | None = None

    @property
    def mesh(self) -> Mesh:
        """The lengths of the axes of the mesh."""
        return primes(self.devices)

    def slot_layout(self, weight: Value, layout: Layout) -> Layout:
        """Return the layout of the optimizer's state for a weight."""
        return spread(self.mesh, layout, weight.shape, (self.slot_parts or {}).get(weight, 1))


@functools.lru_cache(maxsize=4096)
def _operator_costs(
    hardware: Hardware,
    choices: Choices,
    gradients: tuple[tuple[int, float], ...],
    weights: tuple[int, ...],
    runs: int,
    kept: tuple[tuple[int, float], ...],
) -> tuple[np.ndarray, np.ndarray]:
    """`gradients` come with their `widening`, and `kept` tensors with their number of copies."""
    work = choices.work
    seconds = costs.computing(hardware, choices, len(gradients))
    memory = sum((copies * work.sizes[i] / choices.tensors[i].parts for i, copies in kept), np.zeros_like(seconds))
    for tensor, widening in (*gradients, *((i, 0) for i in range(len(work.signature.inputs), len(work.shapes)))):
        part, terms, machines = costs.partial_sums(hardware, choices, tensor)
        size = part * (widening or 1)
        summing = hardware.collective(ALL_REDUCE, size, terms, machines)
        seconds = seconds + (summing / runs + accumulating(hardware, size, 1) if widening else summing)
        if widening or tensor in weights:
            memory = memory + size * (terms > 1)  # a device's own term of a weight's gradient, beside the sum
    return seconds, memory


@functools.lru_cache(maxsize=512)
def _edge_costs(
    hardware: Hardware, source: Layouts, target: Layouts, size: int, both_ways: bool, keeps_copy: bool, flipped: bool
) -> tuple[np.ndarray, np.ndarray]:
    seconds = costs.resharding(hardware, source, target, size)
    memory = (seconds > 0) * keeps_copy * size / target.parts
    if both_ways:
        seconds = seconds + costs.resharding(hardware, target, source, size).T
    index = (slice(None) if source.varies else 0, slice(None) if target.varies else 0)
    seconds, memory = np.asarray(seconds[index]), np.asarray(memory[index])
    return (seconds.T, memory.T) if flipped else (seconds, memory)


def updating(
    hardware: Hardware, size: int, slots: int, parts: np.ndarray | int, slot_parts: np.ndarray | int
) -> np.ndarray:
    """Return the seconds to read a weight's gradient, and to read and write the weight and its optimizer's state."""
    return np.asarray(size * (2 / parts + (1 + 2 * slots) / slot_parts) / hardware.memory_bandwidth)


def accumulating(hardware: Hardware, size: np.ndarray | float, parts: np.ndarray | int) -> np.ndarray:
    """Return the seconds to add one micro-batch's gradient to a weight's total."""
    return np.asarray(2 * size / parts / hardware.memory_bandwidth)


def resting(size: int, slots: int, is_updated: bool, parts: np.ndarray | int, slot_parts: np.ndarray | int) -> Any:
    """Return the bytes of a weight, its gradient and its optimizer's state."""
    return size * ((1 + is_updated) / parts + slots / slot_parts)


@functools.lru_cache(maxsize=4096)
def _weight_costs(
    hardware: Hardware, layouts: Layouts, shape: Shape, size: int, slots: int, finer: int, is_updated: bool, terms: int
) -> tuple[np.ndarray, np.ndarray]:
    mesh, parts = layouts.mesh, layouts.parts
    of_slots = layouts_of(mesh, tuple([spread(mesh, x, shape, finer) for x in layouts.items])) if slots else layouts
    seconds = updating(hardware, size, slots, parts, of_slots.parts) + terms * accumulating(hardware, size, parts)
    machines = costs.among_machines(hardware, of_slots).parts / costs.among_machines(hardware, layouts).parts
    seconds = seconds * is_updated + hardware.collective(ALL_GATHER, size / parts, of_slots.parts / parts, machines)
    return seconds, resting(size, slots, is_updated, parts, of_slots.parts)


class Problem:
    """The variables of a task, in program order, and the terms of its cost."""

    def __init__(self, task: Task) -> None:
        self.task, self.mesh, self.roles = task, task.mesh, task.roles
        self.repetition = task.repetition or Repetition(1, (), {}, 1)
        self.notes: list[str] = []
        self.choices: dict[Node, Choices] = {}
        self.readers: dict[Value, list[tuple[Node, int]]] = collections.defaultdict(list)
        self.variables: dict[Node | Value, int] = {}
        self.homes: dict[Value, tuple[int, Layouts]] = {}  # where a value lies, and the variable that decides it
        self.sizes: list[int] = []
        self.guess: list[int] = []  # data parallelism, as far as it is among the choices
        self.terms: list[Term] = []
        self.slot_counts = collections.Counter(self.roles.slots.values())
        self.updated = set(task.graph.inputs[: task.state_count]) if self.roles.gradients else set()
        # The weights whose totals over micro-batches lie as they do. A product keeps its own terms of the others.
        self.accumulated = self.updated - set(self.repetition.deferred.values()) if task.repetition else set()
        guesses = dict(self._choose())
        self._kept: set[Value] = set(task.parameters)
        self._largest = max(self.choices, key=self._working_set, default=None)
        self._blocks = {x: node.placement.block for node in self.choices for x in node.outputs}
        self._varying = {x for node in self.choices if node in self.repetition.nodes for x in node.outputs}
        self._outputs = set(task.graph.outputs[task.state_count :])
        self._multiples: dict[tuple[int, float], tuple[np.ndarray, np.ndarray]] = {}
        for node in self.choices:
            self._add_operator(node, guesses[node])

    def _choose(self) -> Iterator[tuple[Node, int]]:
        task, roles, repetition = self.task, self.roles, self.repetition
        for node in repetition.sample or roles.forward:
            work, batch = roles.works[node], roles.batch_factors[node]
            if subgraphs(node):
                continue
            if repetition.shrink > 1 and node in repetition.nodes:
                work = shrunk(work, roles.implied_batch_factors[node], repetition.shrink)
            by_batch = tuple([(f, math.gcd(n, task.devices) if f == batch else 1) for f, n in work.factors.items()])
            fixed: Fixed = ()
            if task.policy != "data parallel" and any(demand is not BY_BATCH for demand in node.placement.demands):
                fixed = demanded(node, work, task.devices, self.notes)
            elif (
                batch is not None and (node.placement.demands or task.policy != "search") and not work.signature.is_view
            ):
                fixed = by_batch
            # A weight that is converted before its use must be able to lie as a product needs it, beside the batch.
            of_weight = batch is None and node.op.elementwise and not task.parameters.keys().isdisjoint(node.operands)
            uses_all = task.uses_all_devices and not fixed
            choices = self.choices[node] = choices_of(work, self.mesh, fixed, uses_all, from_both_ends=of_weight)
            for place, x in enumerate(node.operands):
                self.readers[x].append((node, place))
            counts = tuple([count for _, count in by_batch])
            yield node, choices.counts.index(counts) if counts in choices.counts else 0

    def _add_term(self, scope: Scope, cost: tuple[np.ndarray, np.ndarray], runs: float, copies: float) -> None:
        def multiple(table: np.ndarray, factor: float) -> np.ndarray:
            # The search solves layers that are alike once, and knows them by the identity of their tables.
            if (id(table), factor) not in self._multiples:
                self._multiples[id(table), factor] = table, table if factor == 1 else np.asarray(table * factor)
            return self._multiples[id(table), factor][1]

        self.terms.append(Term(scope, multiple(cost[0], runs), multiple(cost[1], copies)))

    def _working_set(self, node: Node) -> int:
        work = self.choices[node].work
        return sum(work.sizes[len(work.signature.inputs) :]) * (not work.signature.is_view)

    def _add_variable(self, subject: Node | Value, size: int, guess: int = 0) -> int:
        variable = self.variables[subject] = len(self.sizes)
        self.sizes.append(size)
        self.guess.append(guess)
        return variable

    def _add_home(self, value: Value, *layouts: Layout) -> None:
        self.homes[value] = self._add_variable(value, len(layouts)), layouts_of(self.mesh, layouts)

    def _add_weight(self, weight: Value, alike: int) -> None:
        """A weight lies whole or as one of its readers can use it, unless a reader's strategy decides."""
        task, nowhere = self.task, whole(len(weight.shape))
        readers = [(node, self.choices[node].tensors[place]) for node, place in self.readers[weight]]
        by_hand = [layouts.items for node, layouts in readers if node.placement.demands and not layouts.varies]
        if task.policy == "data parallel":
            self._add_home(weight, nowhere)
        elif by_hand:
            self._add_home(weight, by_hand[0][0])
        else:
            self._add_home(weight, *dict.fromkeys([nowhere, *(x for _, layouts in readers for x in layouts.items)]))
        (variable, layouts), finer = self.homes[weight], (task.slot_parts or {}).get(weight, 1)
        facts = weight.shape, weight.nbytes, self.slot_counts[weight], finer, weight in self.updated
        terms = self.repetition.count * (weight in self.accumulated)
        self._add_term((variable,), _weight_costs(task.hardware, layouts, *facts, terms), alike, alike)

    def _add_operator(self, node: Node, guess: int) -> None:
        task, choices, operands, repetition = self.task, self.choices[node], node.operands, self.repetition
        alike = repetition.sample[node] if repetition.sample else 1
        runs, held = (repetition.count, repetition.in_flight) if node in repetition.nodes else (1, 1)
        for x in operands:
            if x in task.parameters and x not in self.homes:
                self._add_weight(x, alike)
            elif (counts := task.data.get(x)) is not None and x not in self.homes:
                self._add_home(x, deal(self.mesh, counts))
        variable = self._add_variable(node, len(choices.counts), guess)
        gradients = sorted(self.roles.gradients.get(node, ()))
        widenings = {place: repetition.widening(node, place) for place in gradients}
        saved = self.roles.saved.get(node, set())
        weights = tuple([place for place in gradients if operands[place] in task.parameters and not task.repetition])
        cost = _operator_costs(task.hardware, choices, tuple(widenings.items()), weights, runs, self._keep(node))
        self._add_term((variable,), cost, alike * runs, alike)
        for place, x in enumerate(operands):
            if x in self.homes:
                facts = choices.work.sizes[place], widenings.get(place) == 0, x in saved
                edge = self._edge(self.homes[x], (variable, choices.tensors[place]), *facts)
                self._add_term(*edge, alike * runs, alike * held)
        for place, x in enumerate(node.outputs, len(operands)):
            home = self.homes[x] = variable, choices.tensors[place]
            if len(self.readers.get(x, ())) > _MANY_READERS and x not in self.roles.from_parameters and not gradients:
                self._add_home(x, whole(len(x.shape)))
                self._add_term(*self._edge(home, self.homes[x], choices.work.sizes[place], False, False), runs, 1)

    def _keep(self, node: Node) -> tuple[tuple[int, float], ...]:
        """Return the node's tensors that count as memory, each value once: saved, given or returned, or the largest."""
        saved = self.roles.saved.get(node, ()) if node.placement.block is None else ()
        kept = []
        for place, x in enumerate([*node.operands, *node.outputs]):
            enters_block = node.placement.block is not None and self._blocks.get(x) is not node.placement.block
            lives = x in saved or x in self._outputs or x in self.task.data or enters_block
            if (lives and x not in self._kept and x.data is None) or (node is self._largest and x in node.outputs):
                self._kept.add(x)
                kept.append((place, self.repetition.in_flight if x in self._varying else 1))
        return tuple(kept)

    def _edge(
        self, source: tuple[int, Layouts], target: tuple[int, Layouts], size: int, both_ways: bool, keeps_copy: bool
    ) -> tuple[Scope, tuple[np.ndarray, np.ndarray]]:
        scope = tuple([variable for variable, layouts in (source, target) if layouts.varies])
        facts = size, both_ways, keeps_copy, scope[:1] > scope[-1:]
        return tuple(sorted(scope)), _edge_costs(self.task.hardware, source[1], target[1], *facts)
