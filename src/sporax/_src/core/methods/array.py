"""Indexing, conversion and changes of shape as methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sporax._src.core.checks import is_int
from sporax._src.ops import assignment, identity, indexing, joining
from sporax._src.ops import shape as shapes

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor


def _unpacked(arguments: tuple[Any, ...]) -> Any:
    """Return the sequence meant by either `f(2, 3)` or `f((2, 3))`."""
    return arguments[0] if len(arguments) == 1 and not is_int(arguments[0]) else arguments


class ArrayMethods:
    """See `Tensor`."""

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    broadcast_to = shapes.broadcast_to
    expand_dims = shapes.expand_dims
    squeeze = shapes.squeeze
    _assign = assignment.assign
    _converted = identity.converted
    _stacked = staticmethod(joining.stacked)

    def astype(self: Any, dtype: Any, copy: bool = True) -> Tensor:
        """Convert to a type."""
        return identity.cast(self, dtype)

    def copy(self: Any) -> Tensor:
        """Return a tensor with the same values, which writes to this one leave alone."""
        return identity.identity(self)

    clone = copy

    def reshape(self: Any, *shape: Any) -> Tensor:
        """Give the same elements another shape."""
        return shapes.reshape(self, _unpacked(shape))

    view = reshape

    def transpose(self: Any, *axes: Any) -> Tensor:
        """Put the axes in the given order, or reverse them."""
        return shapes.transpose(self, _unpacked(axes) or tuple(reversed(range(self.ndim))))

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return self.transpose()
