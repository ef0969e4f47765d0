"""Tensors that share their elements with another, as `x[0]` and `x.reshape(...)` do.

A view is a base and the steps that take this part from it. A write to a view goes back through the steps into the base.
In eager mode a view notices at its next read that its base has changed. Graph mode has `Aliases` for that.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.handle import Handle, wrap
from sporax._src.core.ir import Value
from sporax._src.core.state import state
from sporax._src.core.storage import Shared, Storage, same_bytes

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor


class Step(Protocol):
    """A way from a tensor to a part of it, and back. Both are made of operators, so gradients follow."""

    def take(self, whole: Tensor) -> Tensor:
        """Return the part."""

    def put(self, whole: Tensor, part: Tensor) -> Tensor:
        """Return `whole` with the part replaced."""


class Whole:
    """The base of steps that leave every element where it is."""


class Memory:
    """The elements that some views share, and the tensor that holds them."""

    __slots__ = ("__weakref__", "base")

    def __init__(self, base: Tensor) -> None:
        self.base = base


Path = tuple["Path | None", Step]  # linked, so that a view of a view costs the same however deep it is


_NEVER = weakref.ref(Value(None, (), dtypes.bool_))  # which is dead already


class View:
    """The contents of a view in eager mode."""

    __slots__ = ("dtype", "memory", "path", "seen", "shape", "value")

    def __init__(self, memory: Memory, path: Path, value: Value) -> None:
        self.memory, self.path, self.value = memory, path, value
        self.shape, self.dtype = value.shape, value.dtype
        # The base's value when this was taken, by a weak reference, which lets a write to the base reuse its array.
        whole = memory.base.__storage__
        self.seen = _NEVER if type(whole) is Shared and self._borrows(whole) else weakref.ref(whole.read())

    def _borrows(self, whole: Shared) -> bool:
        """Tell whether it is cheaper to take the part again than to see if the base has changed."""
        return whole.can_lend() and hasattr(self._steps()[0], "reads_part")

    @property
    def is_whole(self) -> bool:
        """Whether it differs from its base in nothing but its gradient."""
        return all(isinstance(step, Whole) for step in self._steps())

    def _steps(self) -> list[Step]:
        steps = []
        path: Path | None = self.path
        while path is not None:
            path, step = path
            steps.append(step)
        return steps[::-1]

    def read(self) -> Value:
        storage = self.memory.base.__storage__
        if storage is self.seen():
            return self.value
        if type(storage) is Shared and self._borrows(storage):
            self.seen, fresh = _NEVER, self.part_of(self.memory.base).__storage__.read()
            if not same_bytes(np.asarray(fresh.data), np.asarray(self.value.data)):
                self.value = fresh
        elif (current := storage.read()) is not self.seen():
            self.seen, self.value = weakref.ref(current), self.part_of(wrap(current)).__storage__.read()
        return self.value

    def part_of(self, whole: Tensor) -> Tensor:
        """Take this part from any tensor of the base's shape."""
        for step in self._steps():
            whole = step.take(whole)
        return whole

    def whole_with(self, part: Tensor) -> Tensor:
        """Return the base's contents with this part replaced."""
        steps, wholes = self._steps(), [wrap(self.memory.base.__storage__.read())]
        for step in steps[:-1]:
            wholes.append(step.take(wholes[-1]))
        for step, whole in zip(reversed(steps), reversed(wholes), strict=True):
            part = step.put(whole, part)
        return part

    def written(self, value: Value) -> View:
        self.memory.base.__store__(self.whole_with(wrap(value)).__storage__.read())
        return self


def view(x: Tensor, step: Step, part: Tensor) -> Tensor:
    """Make `part`, which is a new tensor equal to `step.take(x)`, a view of `x`, and return it."""
    if part.__rows__ is not None:  # a view would be the whole table
        return part
    if state.aliases is not None:
        state.aliases.add(x, step, part)
        return part
    storage, earlier = x.__storage__, None
    if type(storage) is View:
        memory, earlier = storage.memory, storage.path
    elif x.__memory__ is not None and (found := x.__memory__()) is not None:
        memory = found
    else:
        memory = Memory(x)
        x.__memory__ = weakref.ref(memory)
    part.__storage__ = View(memory, (earlier, step), part.__storage__.read())
    return part


def memory_of(x: Handle) -> Memory | None:
    """Return what a tensor shares with its base or its views in eager mode, if it shares anything."""
    if type(x.__storage__) is View:
        return x.__storage__.memory
    return None if x.__memory__ is None else x.__memory__()


def share_memory(tensors: Sequence[Handle]) -> bool:
    """Tell whether a write to one of some tensors could change another."""
    memories = [memory for x in {id(x): x for x in tensors}.values() if (memory := memory_of(x)) is not None]
    return len(set(memories)) < len(memories)


def rebind(x: Handle, storage: Storage) -> None:
    """Give a tensor other contents, of any shape and type. Its base and its views keep the old ones."""
    if (memory := memory_of(x)) is not None and memory.base is x:
        memory.base = wrap(x.__storage__)
        memory.base.__memory__, x.__memory__ = x.__memory__, None
    x.__storage__ = storage
