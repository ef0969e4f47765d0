"""Adding up the gradients of values, at the cost of the parts that are not zero."""

from __future__ import annotations

import math

import numpy as np

from sporax._src.core.dispatch import apply
from sporax._src.core.handle import constant
from sporax._src.core.ir import Value
from sporax._src.ops.base.indexing import TENSOR, AddItem, Patch, Pattern
from sporax._src.ops.base.joining import concat
from sporax._src.ops.base.shape import reshape
from sporax._src.tensor.tensor import Tensor

_ALL = slice(None)
_FEW = 3


class Sums:
    """Each value's gradient so far. Small slices wait, to be put in their places all at once."""

    def __init__(self) -> None:
        self._totals: dict[Value, Tensor] = {}
        self._slices: dict[Value, list[Patch]] = {}

    def add(self, value: Value, gradient: Tensor | Patch) -> None:
        """Add to a value's gradient."""
        total = self._totals.get(value)
        if isinstance(gradient, Patch):
            if not gradient.indices and gradient.is_small and bool not in map(type, gradient.pattern):
                self._slices.setdefault(value, []).append(gradient)
                return
            if total is not None and total.__rows__ is None and gradient.is_small:
                self._totals[value] = apply(AddItem(gradient.pattern), total, gradient.part, *gradient.indices)
                return
            gradient = gradient.whole()
        self._totals[value] = gradient if total is None else total + gradient

    def get(self, value: Value) -> Tensor | None:
        """Return a value's gradient, or None for zero."""
        if value in self._slices:
            alike: dict[tuple[int, int], list[Patch]] = {}
            for patch in self._slices.pop(value):
                alike.setdefault(_cut_axes(patch), []).append(patch)
            for axes, patches in alike.items():
                for whole in map(Patch.whole, patches) if len(patches) <= _FEW else [_joined(patches, *axes)]:
                    self.add(value, whole)
        return self._totals.get(value)

    def pop(self, value: Value) -> Tensor | None:
        """Like `get`, and forget it."""
        total = self.get(value)
        self._totals.pop(value, None)
        return total


def _for_each_axis(patch: Patch) -> Pattern:
    items = [item for item in patch.pattern if item is not None]
    rest = items.index(...) if ... in items else len(items)
    before, after = items[:rest], items[rest + 1 :]
    return (*before, *[_ALL] * (len(patch.shape) - len(before) - len(after)), *after)


def _cut_axes(patch: Patch) -> tuple[int, int]:
    """Return the range of axes outside which a slice takes everything."""
    cut = [axis for axis, item in enumerate(_for_each_axis(patch)) if item != _ALL]
    return cut[0], cut[-1] + 1


def _joined(patches: list[Patch], first: int, last: int) -> Tensor:
    """Return the sum of slices as one scatter. XLA would take minutes to compile a chain of hundreds of writes."""
    shape = patches[0].shape
    before, cut, after = map(math.prod, (shape[:first], shape[first:last], shape[last:]))
    numbers = np.arange(cut).reshape(shape[first:last])
    places = np.concatenate([np.ravel(numbers[_for_each_axis(patch)[first:last]]) for patch in patches])
    parts = concat([reshape(patch.part, (before, -1, after)) for patch in patches], 1)
    return reshape(Patch((_ALL, TENSOR), (before, cut, after), parts, [constant(places)]).whole(), shape)
