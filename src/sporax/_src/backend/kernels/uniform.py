"""Uniform numbers as a keyed hash of each element's position. Threefry costs several times more on a CPU."""

import math

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.backend.platforms import Kernel
from sporax._src.core.ir import Array, Shape


def mix(bits: Array, shifts: tuple[int, int, int], factors: tuple[int, int]) -> Array:
    """Scramble unsigned integers one to one, so that each input bit affects each output bit."""
    for shift, factor in zip(shifts, factors, strict=False):
        bits = (bits ^ (bits >> shift)) * bits.dtype.type(factor)
    return bits ^ (bits >> shifts[2])


def uniform_at(key: Array, positions: Array) -> Array:
    """Return the number that a uint64 key gives each uint32 position."""
    bits = positions
    for half in (key.astype(np.uint32), (key >> 32).astype(np.uint32)):
        bits = mix(bits ^ half, (16, 13, 16), (0x85EBCA6B, 0xC2B2AE35))
    return (bits >> 8).astype(np.int32).astype(np.float32) * np.float32(2**-24)


@Kernel
def uniform_from(key: Array, shape: Shape) -> Array:
    """Return float32 numbers in [0, 1), the same on every platform."""
    return uniform_at(key, namespace(key).arange(math.prod(shape), dtype=np.uint32)).reshape(shape)
