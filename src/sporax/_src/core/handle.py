"""The mutable cell at the heart of a Tensor, and the few ways in and out of it.

Operators see tensors through this module, because the Tensor class itself names operators.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.ir import Shape, Value
from sporax._src.core.state import state
from sporax._src.core.storage import Storage

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor


class Handle:
    """A mutable reference to an immutable value."""

    _storage: Storage
    _tensor_class: ClassVar[type[Tensor]]
    _is_parameter: ClassVar[bool] = False
    _is_number: ClassVar[bool] = False  # stands for a Python number in a graph, and promotes like one
    _may_be_parameter = False  # in a graph, holds the value of whichever Parameter a branch chose
    _master: Tensor | None = None  # the Parameter of which this is a copy in a Cell's `to_float` type

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._storage.shape

    @property
    def dtype(self) -> dtypes.DType:
        """The element type."""
        return self._storage.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._storage.shape)

    def _store(self, value: Value) -> None:
        self._storage = self._storage.written(value)


def is_tensor(x: Any) -> TypeGuard[Tensor]:
    """Tell whether `x` is a Tensor or a Parameter."""
    return isinstance(x, Handle)


def wrap(storage: Storage) -> Tensor:
    """Return a new Tensor that holds `storage`."""
    tensor = object.__new__(Handle._tensor_class)
    tensor._storage = storage
    return tensor


def constant(array: np.ndarray) -> Tensor:
    """Return a Tensor for a host array that nobody will write to."""
    return wrap(Value(array, array.shape, dtypes.from_numpy(array.dtype), state.scope))


def as_tensor(x: Any, dtype: Any = None) -> Tensor:
    """Return `x` itself if it is a Tensor of the right type, and otherwise `Tensor(x, dtype)`."""
    if is_tensor(x) and (dtype is None or x.dtype is dtype) and not x._is_number:
        return x
    return Handle._tensor_class(x, None if dtype is None else dtypes.as_dtype(dtype))


def read(handle: Handle) -> Value:
    """Return the value that a tensor has now."""
    scope = state.scope
    return handle._storage.read() if scope is None else scope.read(handle)


def write(handle: Handle, source: Handle) -> None:
    """Make a tensor hold the value of `source`, which has its shape and type."""
    if state.scope is None:
        handle._store(source._storage.read())
    else:
        state.scope.write(handle, state.scope.read(source))
