"""Joining arrays."""

from sporax._src.backend.arrays import namespace
from sporax._src.backend.platforms import Kernel
from sporax._src.core.ir import Array


@Kernel
def join(arrays: tuple[Array, ...], axis: int) -> Array:
    """The arrays, one after another along an axis."""
    return namespace(arrays[0]).concatenate(arrays, axis)
