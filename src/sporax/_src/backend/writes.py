"""Writing a part of a large array at the cost of that part.

The array is changed in place and goes to the new Value. The old Value keeps the part that was overwritten, from which
it gets its array back if anybody still asks, so values stay immutable to all who hold them.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from sporax._src.backend.arrays import NUMPY_LIMIT, on_host
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.storage import exchange

Index = tuple[Any, ...]


class PartialWrite(Primitive):
    """The base of operators that take `x`, a part and index arrays, and return `x` with the part set or added."""

    tier = Tier.EITHER
    adds: ClassVar[bool] = False

    def index(self, indices: Sequence[Array]) -> Index:
        """Return the place of the part, as NumPy names it."""
        return tuple(indices)

    def kernel(self, x: Array, part: Array, *indices: Array) -> Array:
        index = self.index(indices)
        if on_host(x):
            self.write(x := np.array(x, order="C"), part, index)
            return x
        return x.at[index].add(part) if self.adds else x.at[index].set(part)

    def write(self, x: np.ndarray, part: Array, index: Index) -> None:
        """Change `x` itself."""
        if self.adds:
            add_at(x, part, index)
        else:
            x[index] = part


def add_at(x: np.ndarray, part: Array, index: Index) -> None:
    """Do `x[index] += part`, once for each time that a place is named."""
    arrays = list(filter(on_host, index))
    if len(arrays) <= 1 and all(
        places.min(initial=0) >= 0 and np.unique(places).size == places.size for places in arrays
    ):
        x[index] += part
    elif len(index) == 1 and x.ndim > 1 and x.flags.c_contiguous:  # NumPy is ten times faster on a single axis
        width = math.prod(x.shape[1:])
        places = index[0].astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        np.add.at(x.reshape(-1), places.ravel(), np.broadcast_to(part, index[0].shape + x.shape[1:]).ravel())
    else:
        np.add.at(x, index, part)


def is_small_write(op: Primitive, inputs: Sequence[Any]) -> bool:
    """Tell whether an operator writes so little of so much that it is worth doing in place."""
    if not isinstance(op, PartialWrite):
        return False
    whole, part = inputs[:2]
    return whole.size > NUMPY_LIMIT and 4 * part.size <= whole.size


class _Undo:
    """The promise of a Value whose array went to a later one."""

    __slots__ = ("index", "later", "part")

    def __init__(self, later: Value, index: Index, part: np.ndarray) -> None:
        self.later, self.index, self.part = later, index, part

    def keep(self, value: Value) -> None:
        with exchange:
            if value.array is not None:
                return
            undos = [self]
            while type(promise := undos[-1].later.promise) is _Undo:
                undos.append(promise)
            array = np.array(undos[-1].later.data)
            for undo in reversed(undos):
                array[undo.index] = undo.part
            value.data = array


def written_in_place(op: PartialWrite, old: Value, part: Array, indices: Sequence[Array]) -> Value | None:
    """Return the result of a write, unless `old` shares its array with anything."""
    with exchange:
        array = old.array
        if type(array) is not np.ndarray or not (array.flags.owndata and array.flags.writeable):
            return None
        index, new = op.index(indices), Value(array, old.shape, old.dtype)
        # In this order, Ctrl-C leaves `old` whole at any point, and no other thread can take the array unseen.
        old.promise = _Undo(new, index, np.array(array[index]))
        old.array = None
        if sys.getrefcount(array) > 3:  # the argument, the variable and `new`
            old.data = array
            return None
        op.write(array, part, index)
        return new
