"""A captured function, and running it with its state."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import jax

from sporax._src.backend import tuning
from sporax._src.backend.cpu import heap
from sporax._src.backend.cpu.native.library import is_loaded
from sporax._src.backend.devices import is_deterministic
from sporax._src.compiler.graph.passes.identities import without_identities
from sporax._src.compiler.graph.passes.joint_updates import with_joint_updates
from sporax._src.compiler.python.guards import Guard
from sporax._src.compiler.python.results import Recipe
from sporax._src.compiler.python.slots import Slot
from sporax._src.compiler.run import late_faults
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.executable import compile_graph, give_up, interrupts_deferred, keep, lend
from sporax._src.compiler.run.interpreter import Interpreter
from sporax._src.compiler.run.ledger import LONG_WAIT, Family, Ledger, compile_seconds
from sporax._src.compiler.run.waiting import announced
from sporax._src.core import dispatch
from sporax._src.core.handle import Handle, wrap, write
from sporax._src.core.ir import Array, Graph, Value
from sporax._src.core.storage import Owned, exchange
from sporax._src.ops.base import faults
from sporax._src.tensor.tensor import Tensor


@dataclass(eq=False)
class Program:
    """A captured function.

    The graph's inputs are tensors from `arguments + guard.tensors`, in the order of `sources`. Its outputs are the new
    values of the first `state_count` of those, then what the recipes need, then the status if it `can_fail`.
    """

    graph: Graph
    guard: Guard
    sources: list[int]
    state_count: int
    can_fail: bool
    result: Recipe
    python_writes: dict[Slot, Recipe]
    undoes_itself: bool  # it changes Python state that it also reads, so its guard fails at the next call
    writes_in_place: bool = False  # so it is right only for inputs that are not views of one another
    name: str = "a function"
    family: Family | None = None  # the programs of the same function, if this one may be interpreted
    differentiable_form: Any = field(default=None, repr=False)
    lock: AbstractContextManager[Any] = field(default_factory=threading.RLock, repr=False)

    def exclusive(self) -> AbstractContextManager[Any]:
        """Return the lock to hold for a run, so that threads take turns with the state that it reads and replaces.

        A graph with effects calls Python on XLA's threads, and that code could wait for the common lock for ever.
        """
        return self.lock if self.graph.has_effects else exchange

    def inputs(self, arguments: Arguments) -> list[Handle]:
        """Return the tensors that the graph reads in one call."""
        return list(map([*arguments.tensors, *self.guard.tensors].__getitem__, self.sources))

    @functools.cached_property
    def executable(self) -> Any:
        """The compiled graph. A callback that raises destroys donated arrays, so a graph with one gets none."""
        return compile_graph(self.graph, self.state_count, can_fail=self.can_fail, donate=not self.graph.has_effects)

    def stateless_executable(self) -> Any:
        """Return the compiled graph as a tape needs it: it takes all inputs as `others`, and overwrites none."""
        return compile_graph(self.graph, 0, can_fail=False, donate=False)

    def run(self, arguments: Arguments) -> Any:
        """Run the graph, write its state back, and return the function's result."""
        inputs, count, graph = self.inputs(arguments), self.state_count, self.graph
        dispatch.end_of_step()
        if not self._compiled and self._is_interpreted_now():
            return self._interpret(inputs)
        state, others = inputs[:count], list(map(keep if graph.has_effects else lend, inputs[count:]))
        if not self._compiled:
            self._compile(state, others)
        if graph.has_effects or not count:
            arrays = self.executable(list(map(keep, state)), others)
            if graph.has_effects:
                jax.block_until_ready(arrays)
                jax.effects_barrier()
            self._rebind(state, arrays)
        else:
            with interrupts_deferred():
                arrays = self.executable(list(map(give_up, state)), others)
                self._rebind(state, arrays)
        heap.note_work(self._peak_bytes)
        outputs = zip(arrays[count:], graph.outputs[count:], strict=True)
        values = [Value(array, like.shape, like.dtype) for array, like in outputs]
        if self.can_fail and count and not (graph.has_effects or self.python_writes) and late_faults.may_wait():
            return self.result(late_faults.unchecked(values[:-1], arrays[-1]))
        return self.finish(list(map(wrap, values)))

    _compiled = False

    def _compile(self, state: list[Handle], others: list[Array]) -> None:
        """Compile ahead of the first run, while Ctrl-C still works."""
        heap.expect(self._peak_bytes)
        if hasattr(self.executable, "lower"):  # stages compile as they come
            with announced(f"{self.name}, of {len(self.graph.nodes)} operators"):
                self.executable.lower(list(map(lend, state)), others).compile()
        if state:
            heap.release_free_pages()
        self._compiled = True

    @functools.cached_property
    def _peak_bytes(self) -> int:
        return Interpreter(self.graph).peak_bytes

    @functools.cached_property
    def _ledger(self) -> Ledger | None:
        if self.family is None or self.graph.has_effects or is_deterministic():
            return None
        # Most of a long graph may be an optimizer's arithmetic, which becomes one node and takes no compiling.
        is_long = compile_seconds(self.graph) > LONG_WAIT
        ledger = Ledger(self._interpreter if is_long else Interpreter(self.graph), self.family)
        return ledger if ledger.can_start_slowly else None

    def _is_interpreted_now(self) -> bool:
        return self._ledger is not None and not self._ledger.pays()

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        tuning.prepare_process()
        graph = without_identities(self.graph)
        if self.state_count and tuning.tuned() and is_loaded():
            graph, _ = with_joint_updates(graph, range(self.state_count), can_fail=False)
        return Interpreter(graph)

    def _interpret(self, inputs: list[Handle]) -> Any:
        found = self._interpreter([x.__storage__.read() for x in inputs])
        return self.finish_with_state(inputs, [wrap(Value(x.data, x.shape, x.dtype)) for x in found])

    def _rebind(self, state: list[Handle], arrays: list[Array]) -> None:
        for tensor, array in zip(state, arrays, strict=False):
            old = tensor.__storage__
            if not tensor.__is_parameter__:
                tensor.__store__(Value(array, old.shape, old.dtype))
            elif type(old) is Owned and old.value is None:
                old.array = array
            else:
                tensor.__storage__ = Owned(array, old.shape, old.dtype)

    def finish_with_state(self, inputs: Sequence[Handle], outputs: Sequence[Tensor]) -> Any:
        """Like `finish`, for all of the graph's outputs. The state is written unless the run has failed."""
        result = self.finish(outputs[self.state_count :])
        with interrupts_deferred() if self.state_count else contextlib.nullcontext():
            for tensor, new in zip(inputs[: self.state_count], outputs, strict=False):
                write(tensor, new)
        return result

    def finish(self, outputs: Sequence[Tensor]) -> Any:
        """Raise the run's fault if it had one; otherwise repeat the capture's Python writes and build the result."""
        if self.can_fail:
            faults.raise_if_set(outputs[-1].__storage__.read().data)
        for slot, recipe in self.python_writes.items():
            slot.set(recipe(outputs))
        return self.result(outputs)


@dataclass(eq=False)
class Fallback:
    """A function that could not be captured, for as long as its guard holds."""

    guard: Guard
    reason: str
    location: tuple[str, int]
    cells: tuple[Any, ...] = ()  # those that were running when capture failed, and so would fail again
    error: Exception | None = None  # what capture raised, which may or may not happen when the code really runs

    def __str__(self) -> str:
        return f"{self.location[0]}:{self.location[1]}: {self.reason}"
