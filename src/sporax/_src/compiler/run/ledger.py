"""When a graph is worth compiling. The times here are estimates from its size, so that every run decides alike."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from sporax._src.backend.cpu import heap
from sporax._src.backend.devices import platform
from sporax._src.backend.uses import use_of
from sporax._src.compiler.run.interpreter import Interpreter
from sporax._src.core.ir import Graph
from sporax._src.core.primitive import Tier

LONG_WAIT = 12.0  # in seconds. No compile of this length is begun on hope alone
RUNS_BEFORE_HOPE = 3
_HOPED_FOR = 100  # a steady loop is taken to go on for this many times as long as it has so far
_FEW_MEMBERS = 3  # as for training, its last batch, and evaluation


def compile_seconds(graph: Graph) -> float:
    """Estimate how long XLA takes over a graph."""
    count = len(graph.nodes)
    return 0.1 + 2e-3 * count * (1 + count / 10_000)


def saved_seconds(graph: Graph) -> float:
    """Estimate how much sooner a graph's executable is done than its interpreter, by less Python and fewer passes."""
    return 1e-5 * (len(graph.nodes) - 1) + 5e-10 * sum(x.size for node in graph.nodes[1:] for x in node.outputs)


def run_seconds(graph: Graph) -> float:
    """Estimate how long a graph's executable runs."""
    return 1e-9 * sum(node.op.bulk(*node.inputs) or sum(x.size for x in node.outputs) for node in graph.nodes)


def _lone_compile_seconds(graph: Graph) -> float:
    """Estimate how long the interpreter waits for the operators that only XLA can run."""
    lone = [node for node in graph.nodes if node.op.tier is Tier.XLA or platform() != "cpu"]
    return 0.03 * len({use_of(node.op, node.inputs) for node in lone})


@dataclass
class Family:
    """Graphs that differ only in their shapes or attributes."""

    members: int = 0
    latest: int = 0  # the number of the member that ran last
    streak: int = 0  # how often it has run in a row


class Ledger:
    """Counts the interpreted runs of one graph."""

    def __init__(self, interpreter: Interpreter, family: Family) -> None:
        family.members += 1
        self.family, self._number, self._interpreter, self._runs = family, family.members, interpreter, 0

    @property
    def is_stray(self) -> bool:
        """Whether the graph is new, in a family of many."""
        return self._runs == 0 and self._number > _FEW_MEMBERS

    @functools.cached_property
    def _times(self) -> tuple[float, float]:
        return compile_seconds(self._interpreter.graph), saved_seconds(self._interpreter.graph)

    @functools.cached_property
    def can_start_slowly(self) -> bool:
        """Whether a graph that the user asked to have compiled is better interpreted at first."""
        cost = compile_seconds(self._interpreter.graph)
        is_dear = cost > LONG_WAIT or self._number > _FEW_MEMBERS
        return is_dear and _lone_compile_seconds(self._interpreter.graph) < cost / 2

    def pays(self, *, hopeful: bool = True) -> bool:
        """Count a run, and tell whether to compile for it.

        That is so once interpreting has lost as much time as compiling takes, so neither choice can cost more than
        twice the better one. A loop whose shapes are steady gets credit for the runs to come.
        """
        family = self.family
        self._runs += 1
        family.latest, family.streak = self._number, 1 + family.streak * (family.latest == self._number)
        if self._runs > 1 or self._number > 1:
            heap.expect(self._interpreter.peak_bytes)
        if self._runs < RUNS_BEFORE_HOPE:
            return False
        cost, saving = self._times
        is_steady = hopeful and cost <= LONG_WAIT and (family.members <= _FEW_MEMBERS or family.streak > family.members)
        return self._runs * saving * (_HOPED_FOR if is_steady else 1) >= cost
