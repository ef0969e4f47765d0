"""Running a graph one operator at a time, which takes no compiling."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sporax._src.backend import eager
from sporax._src.backend.cpu import heap
from sporax._src.core.ir import Graph, Value
from sporax._src.ops.base import faults


class Interpreter:
    """Lets go of each value after its last use, and raises a fault where it is noted."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._last_uses: list[list[Value]] = []
        later = {*graph.outputs, *graph.inputs}
        for node in reversed(graph.nodes):
            ending = [x for x in dict.fromkeys((*node.outputs, *node.operands)) if x not in later and x.array is None]
            later.update(ending)
            self._last_uses.append(ending)
        self._last_uses.reverse()

    @functools.cached_property
    def peak_bytes(self) -> int:
        """The most memory that the values which it makes take at one time."""
        held = peak = 0
        for node, ending in zip(self.graph.nodes, self._last_uses, strict=True):
            held += sum(x.nbytes for x in node.outputs)
            peak = max(peak, held)
            held -= sum(x.nbytes for x in ending)
        return peak

    @functools.cached_property
    def smallest_output(self) -> int:
        """The place of the output with the fewest elements."""
        sizes = [x.size for x in self.graph.outputs]
        return sizes.index(min(sizes))

    def __call__(self, inputs: Sequence[Value]) -> list[Value]:
        known = dict(zip(self.graph.inputs, inputs, strict=True))
        for node, ending in zip(self.graph.nodes, self._last_uses, strict=True):
            result = eager.run(node.op, [known.get(x, x) if type(x) is Value else x for x in node.inputs])
            if isinstance(result, tuple):
                known.update(zip(node.outputs, result, strict=True))
            else:
                known[node.outputs[0]] = result
                if type(node.op) is faults.NoteFault:  # before NumPy can trip over the index
                    faults.raise_if_set(result.data)
            for x in ending:
                del known[x]
        heap.note_work(self.peak_bytes)
        return [known.get(x, x) for x in self.graph.outputs]
