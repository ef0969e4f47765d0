"""What a Tensor can hold besides a plain Value."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.state import outside_capture

_PIECE = 1 << 16  # elements

# Held while state is read and replaced as one step: by an executable that overwrites it, or by a random draw.
exchange = threading.RLock()
if sys.platform != "win32":  # a dataset's worker must not begin life with a lock that nobody will release
    os.register_at_fork(before=exchange.acquire, after_in_parent=exchange.release, after_in_child=exchange.release)


class Storage(Protocol):
    """The contents of a Tensor."""

    shape: Shape
    dtype: dtypes.DType

    def read(self) -> Value:
        """Return the contents as they are now. The same Value comes back until they change."""

    def written(self, value: Value) -> Storage:
        """Return what the Tensor holds after `value` is written into it."""


class Lazy:
    """Contents that take no memory until their first read."""

    def __init__(self, shape: Shape, dtype: dtypes.DType, make: Callable[[], np.ndarray]) -> None:
        self.shape, self.dtype, self.make = shape, dtype, make
        self.value: Value | None = None

    def read(self) -> Value:
        if self.value is None:
            with outside_capture():
                self.value = Value.of(self.make())
        return self.value

    def written(self, value: Value) -> Storage:
        return value


def same_bytes(a: np.ndarray, b: np.ndarray) -> bool:
    """Compare two arrays of one shape and type bit for bit, in pieces that fit in a cache."""
    if a.size <= _PIECE:
        return a.tobytes() == b.tobytes()
    rows = max(len(a) * _PIECE // a.size, 1)
    return all(a[at : at + rows].tobytes() == b[at : at + rows].tobytes() for at in range(0, len(a), rows))


class Shared:
    """Contents that the user can also write through a NumPy array.

    Operators get a snapshot, so that such a write never reaches a tape or a running executable.
    """

    def __init__(self, buffer: np.ndarray, snapshot: Value | None = None) -> None:
        self.shape, self.dtype = buffer.shape, dtypes.from_numpy(buffer.dtype)
        self.buffer: np.ndarray | None = buffer
        self.snapshot = snapshot

    def read(self) -> Value:
        if self.buffer is not None:
            # Two references, the attribute and the argument, mean that the user has dropped the array.
            private = sys.getrefcount(self.buffer) == 2 and self.buffer.flags.owndata
            if self.snapshot is None or not same_bytes(np.asarray(self.snapshot.data), self.buffer):
                self.snapshot = Value.of(self.buffer if private else self.buffer.copy())
            if private:
                self.buffer = None
        assert self.snapshot is not None
        return self.snapshot

    def can_lend(self) -> bool:
        """Tell whether an operator that copies a part at once may read the buffer itself.

        It may not while anybody holds the snapshot, as a tape does that is to follow the part back to it.
        """
        if self.buffer is None or self.buffer.size <= _PIECE:
            return False
        return self.snapshot is None or sys.getrefcount(self.snapshot) == 2

    def written(self, value: Value) -> Storage:
        if self.buffer is None or not self.buffer.flags.writeable:
            return value
        self.buffer[...] = value.data
        self.snapshot = value
        return self


class Owned:
    """An executable's output. While nobody has read it, the next step may reuse its memory."""

    __slots__ = ("array", "dtype", "shape", "value")

    def __init__(self, array: Array, shape: Shape, dtype: dtypes.DType) -> None:
        self.array, self.shape, self.dtype = array, shape, dtype
        self.value: Value | None = None

    def forget_readers(self) -> None:
        """Count as unread again if all who read it have let go, as an eager backward pass has when it ends."""
        # The references that are left: the argument, this object's and, to the array, the value's.
        if self.value is not None and sys.getrefcount(self.value) == 2 and sys.getrefcount(self.array) == 3:
            self.value = None

    def read(self) -> Value:
        if (value := self.value) is None:
            with exchange:
                value = self.value = self.value or Value(self.array, self.shape, self.dtype)
        return value

    def written(self, value: Value) -> Storage:
        return value
