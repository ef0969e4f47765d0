"""The sequences of operators that eager code has run, and the executables of those that repeat."""

from __future__ import annotations

import collections
import sys
import threading
from collections import abc
from typing import Any

import numpy as np

from sporax._src.backend import eager, tuning
from sporax._src.backend.cpu import heap
from sporax._src.backend.devices import platform
from sporax._src.compiler.run.executable import compile_graph
from sporax._src.compiler.run.interpreter import Interpreter
from sporax._src.compiler.run.ledger import Family, Ledger
from sporax._src.compiler.run.waiting import announced
from sporax._src.core.errors import user_location
from sporax._src.core.ir import Array, Graph, Node, Value

# A Use, and the place of each of its operands: `~n` for input n, or `step + number * OUTPUT_STRIDE` for an output.
Step = tuple[Any, ...]
OUTPUT_STRIDE = 1 << 16

_MOST_KEPT_STEPS = 1 << 16  # in all sequences together
_MOST_FAMILIES = 1024
_SMALL = 1024  # an executable takes a host array of up to so many elements as it is


class Sequence:
    """Steps, and the places of the outputs that are wanted. It is interpreted until its `Ledger` says to compile."""

    def __init__(self, steps: tuple[Step, ...], wanted: tuple[int, ...], inputs: list[Value], family: Family) -> None:
        tuning.prepare_process()
        self.length = len(steps)
        self._steps, self._wanted = steps, wanted
        self._interpreter = Interpreter(self._graph(inputs, ()))
        self._ledger = Ledger(self._interpreter, family)
        # The numbers that have been the same at each run. They are compiled in, where the passes can see them.
        self._numbers = {place: _bytes(x) for place, x in enumerate(inputs) if not x.shape and _bytes(x)}
        self._executable: tuple[abc.Callable[..., list[Array]], list[int]] | None = None
        self._last_output: Array = None

    @property
    def is_stray(self) -> bool:
        """Whether it is new, and one of many that differ only in their shapes or attributes."""
        return self._ledger.is_stray

    def _graph(self, inputs: list[Value], fixed: abc.Container[int]) -> Graph:
        values = {~n: Value(x.data if n in fixed else None, x.shape, x.dtype) for n, x in enumerate(inputs)}
        free, nodes = [x for x in values.values() if x.array is None], []
        for place, (use, *operands) in enumerate(self._steps):
            remaining, is_tuple = map(values.__getitem__, operands), type(use.promised) is tuple
            given = [next(remaining) if type(x) is Value else x for x in use.inputs]
            outputs = tuple([Value(None, x.shape, x.dtype) for x in (use.promised if is_tuple else [use.promised])])
            values.update({place + number * OUTPUT_STRIDE: x for number, x in enumerate(outputs)})
            nodes.append(Node(use.op, given, outputs, is_tuple))
        return Graph(free, nodes, [values[place] for place in self._wanted]).pruned()

    def run(self, inputs: list[Value], was_cut: bool, shows: bool) -> list[Array]:
        """Return the wanted outputs."""
        numbers = self._numbers
        if changed := {place for place, known in numbers.items() if _bytes(inputs[place]) != known}:
            self._numbers = {place: known for place, known in numbers.items() if place not in changed}
            if self._executable is not None:
                self._executable, self._ledger = None, Ledger(self._interpreter, self._ledger.family)
        compiled = self._executable
        if compiled is None and not self._ledger.pays(hopeful=not was_cut):
            if shows:
                _show("ran", self.length)
            return [x.data for x in self._interpreter(inputs)]
        if compiled is None:
            fixed = self._numbers
            executable = compile_graph(self._graph(inputs, fixed), 0, can_fail=False, donate=False)
            compiled = executable, [place for place in range(len(inputs)) if place not in fixed]
            with announced(f"{self.length} eager operators that repeat"):
                outputs = self._execute(*compiled, inputs)
            self._executable = compiled
            if shows:
                _show("compiled", self.length)
            return outputs
        return self._execute(*compiled, inputs)

    def _execute(self, executable: abc.Callable[..., list[Array]], places: list[int], inputs: list[Value]) -> Any:
        if self._last_output is not None:  # Python may run one step ahead, and no further: each takes memory
            self._last_output.block_until_ready()
        arrays = []
        for x in map(inputs.__getitem__, places):
            array = x.array
            arrays.append(
                eager.device_data(x) if array is None or (type(array) is np.ndarray and array.size > _SMALL) else array
            )
        outputs = executable([], arrays)
        place = self._interpreter.smallest_output
        self._last_output = outputs[place] if self._interpreter.graph.outputs[place].size <= _SMALL else None
        heap.note_work(self._interpreter.peak_bytes)
        return outputs


def _bytes(number: Value) -> bytes | None:
    return number.array.tobytes() if type(number.array) is np.ndarray else None


def _show(verb: str, length: int) -> None:
    file, line = user_location()
    print(f"Sporax: {verb} {length} deferred operators for {file}:{line}", file=sys.stderr)


class _Known:
    """The most recently run sequences."""

    def __init__(self) -> None:
        self.sequences: collections.OrderedDict[abc.Hashable, Sequence] = collections.OrderedDict()
        self.families: dict[int, Family] = {}
        self.steps = 0
        self.lock = threading.RLock()

    def find(self, steps: tuple[Step, ...], wanted: tuple[int, ...], inputs: list[Value]) -> Sequence:
        key = steps, wanted, len(inputs), platform()
        with self.lock:
            if (sequence := self.sequences.get(key)) is not None:
                self.sequences.move_to_end(key)
                return sequence
            if len(self.families) >= _MOST_FAMILIES:
                self.families.clear()
            family = self.families.setdefault(hash(tuple([type(step[0].op) for step in steps])), Family())
            sequence = self.sequences[key] = Sequence(steps, wanted, inputs, family)
            self.steps += _weight(sequence)
            while self.steps > _MOST_KEPT_STEPS:
                self.steps -= _weight(self.sequences.popitem(last=False)[1])
            return sequence


def _weight(sequence: Sequence) -> int:
    return max(sequence.length, 64)


_known = _Known()


def sequence_of(steps: tuple[Step, ...], wanted: tuple[int, ...], inputs: list[Value]) -> Sequence:
    """Return the one Sequence for all runs of these steps."""
    return _known.find(steps, wanted, inputs)
