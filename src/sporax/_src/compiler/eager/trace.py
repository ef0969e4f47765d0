"""The operators that a thread has deferred, and running them."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from sporax._src.backend.eager import data_of
from sporax._src.backend.uses import Use
from sporax._src.compiler.eager.sequences import OUTPUT_STRIDE, Step, sequence_of
from sporax._src.core.checks import require_choice
from sporax._src.core.ir import Value

MOST_STEPS = 4096
MOST_ORPHANED = 1 << 25  # elements of the inputs that only the trace keeps alive, as batches that are done with


def switch() -> str:
    """Return the user's choice for deferring."""
    return require_choice("Sporax", "SPORAX_DEFER", os.environ.get("SPORAX_DEFER") or "on", ("on", "off", "show"))


class Trace:
    """Holds its inputs, but not its outputs: those that nobody else holds when it runs need not be stored.

    Only its own thread adds to it, but any may close it. So whoever has added checks `is_closed` afterwards.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: dict[Value, int] = {}
        self.is_closed = False
        self.was_cut = False  # by a limit, and not by the program
        self.wasted = 0  # its length, if it turned out to be one of many that differ only in their shapes
        self._outputs: list[weakref.ref[Value]] = []
        self._unchecked_elements = 0
        self._lock = threading.RLock()

    def is_full(self, use: Use) -> bool:
        """Tell whether to run before noting `use`. A loop is cut where it began, so that its pieces are alike."""
        if self._unchecked_elements > MOST_ORPHANED // 2:
            self._unchecked_elements = 0
            # The references of an orphan: the key, the variable and the argument.
            if sum([x.size for x in self.inputs if sys.getrefcount(x) <= 3]) > MOST_ORPHANED:
                return True
        return len(self.steps) >= MOST_STEPS and (use is self.steps[0][0] or len(self.steps) >= 2 * MOST_STEPS)

    def note(self, use: Use, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
        """Add an operator, and return its outputs."""
        step: list[Any] = [use]
        for x in inputs:
            if type(x) is Value:
                if x.promise is self:
                    step.append(x.place)
                    continue
                if (place := self.inputs.get(x)) is None:
                    if x.array is None:
                        data_of(x, use.op.name)
                    place = self.inputs[x] = ~len(self.inputs)
                    self._unchecked_elements += x.size
                step.append(place)
        place, like = len(self.steps), use.promised
        self.steps.append(tuple(step))
        if type(like) is Value:
            return self.promised(like, place)
        return tuple([self.promised(x, place + number * OUTPUT_STRIDE) for number, x in enumerate(like)])  # type: ignore[arg-type]

    def promised(self, like: Value, place: int) -> Value:
        """Return a new Value for the output at a place."""
        value = Value(None, like.shape, like.dtype)
        value.place, value.promise = place, self
        self._outputs.append(weakref.ref(value))
        return value

    def keep(self, value: Value) -> None:
        """See `Promise`."""
        self.run()

    def run(self) -> None:
        """Give its data to each output that is still held. After an exception, such as Ctrl-C, it can run again."""
        with self._lock:
            self.is_closed = True
            held = [x for reference in self._outputs[:] if (x := reference()) is not None and x.promise is self]
            if held:
                places = sorted({x.place for x in held})
                steps, inputs = tuple(self.steps), list(self.inputs)
                sequence = sequence_of(steps, tuple(places), inputs)
                self.wasted = len(steps) * sequence.is_stray
                arrays = dict(zip(places, sequence.run(inputs, self.was_cut, switch() == "show"), strict=True))
                for x in held:
                    x.data = arrays[x.place]
            self.steps, self.inputs, self._outputs = [], {}, []
