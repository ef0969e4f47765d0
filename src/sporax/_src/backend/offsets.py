"""Making an index's offsets inputs, so that on an accelerator one executable serves `x[k : k + 32]` for every k."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Primitive


@dataclass(eq=False, repr=False)
class Patterned(Primitive):
    """The base of operators that work at an index of ints, slices, None, '...' and places for tensors."""

    pattern: tuple[Any, ...]

    def whole_shape(self, first: Value) -> Shape:
        """Return the shape that the index is for."""
        return first.shape

    def in_window(self, starts: Sequence[Array], sizes: Shape, *arrays: Array) -> Array:
        """Do what the kernel does, for an index that counts from the corner of a window."""
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class _Windowed(Primitive):
    """Takes the inputs of `inner`, and then where the window starts on each of `axes`."""

    inner: Patterned
    sizes: Shape
    axes: tuple[int, ...]

    @property
    def key(self) -> Hashable:
        return _Windowed, self.inner.key, self.sizes, self.axes

    def kernel(self, *arrays: Array) -> Array:
        count = len(arrays) - len(self.axes)
        given = dict(zip(self.axes, arrays[count:], strict=True))
        starts = [given.get(axis, np.int64(0)) for axis in range(len(self.sizes))]
        return self.inner.in_window(starts, self.sizes, *arrays[:count])


def _takes_axis(item: Any) -> bool:
    return not (item is None or item is Ellipsis or isinstance(item, bool))


def with_free_offsets(op: Primitive, inputs: Sequence[Any]) -> tuple[Primitive, Sequence[Any]]:
    """Return an operator and inputs that give the same result, with the offsets of an index among the inputs."""
    if not isinstance(op, Patterned):
        return op, inputs
    sizes, pattern, starts, axis = list(op.whole_shape(inputs[0])), list(op.pattern), {}, 0
    for place, item in enumerate(op.pattern):
        if type(item) is int:
            starts[axis], sizes[axis], pattern[place] = item % sizes[axis], 1, 0
        elif type(item) is slice and item != slice(None) and (taken := range(sizes[axis])[item]):
            starts[axis], sizes[axis] = min(taken[0], taken[-1]), abs(taken[-1] - taken[0]) + 1
            pattern[place] = slice(None, None, item.step)
        axis += len(sizes) - sum(map(_takes_axis, pattern)) if item is Ellipsis else _takes_axis(item)
    if not starts:
        return op, inputs
    windowed = _Windowed(dataclasses.replace(op, pattern=tuple(pattern)), tuple(sizes), tuple(starts))
    return windowed, [*inputs, *[Value.of(np.array(start, np.int64)) for start in starts.values()]]
