"""A captured function, and running it with its state."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import jax

from sporax._src.backend.cpu.heap import release_free_pages
from sporax._src.compiler.python.guards import Guard
from sporax._src.compiler.python.results import Recipe
from sporax._src.compiler.python.slots import Slot
from sporax._src.compiler.run import late_faults
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.executable import compile_graph, give_up, interrupts_deferred, keep, lend
from sporax._src.core.handle import Handle, wrap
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
        state, others = inputs[:count], list(map(keep if graph.has_effects else lend, inputs[count:]))
        if graph.has_effects or not count:
            arrays = self.executable(list(map(keep, state)), others)
            if graph.has_effects:
                jax.block_until_ready(arrays)
                jax.effects_barrier()
            self._rebind(state, arrays)
        else:
            self._compile_once(state, others)
            with interrupts_deferred():
                arrays = self.executable(list(map(give_up, state)), others)
                self._rebind(state, arrays)
        outputs = zip(arrays[count:], graph.outputs[count:], strict=True)
        values = [Value(array, like.shape, like.dtype) for array, like in outputs]
        if self.can_fail and count and not (graph.has_effects or self.python_writes) and late_faults.may_wait():
            return self.result(late_faults.unchecked(values[:-1], arrays[-1]))
        return self.finish(list(map(wrap, values)))

    _compiled = False

    def _compile_once(self, state: list[Handle], others: list[Array]) -> None:
        """Compile ahead of the first run, while Ctrl-C still works."""
        if not self._compiled:
            self.executable.lower(list(map(lend, state)), others).compile()
            self._compiled = True
            release_free_pages()

    def _rebind(self, state: list[Handle], arrays: list[Array]) -> None:
        for tensor, array in zip(state, arrays, strict=False):
            old = tensor.__storage__
            if not tensor.__is_parameter__:
                tensor.__store__(Value(array, old.shape, old.dtype))
            elif type(old) is Owned and old.value is None:
                old.array = array
            else:
                tensor.__storage__ = Owned(array, old.shape, old.dtype)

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
    error: Exception | None = None  # what capture raised, which may or may not happen when the code really runs

    def __str__(self) -> str:
        return f"{self.location[0]}:{self.location[1]}: {self.reason}"
