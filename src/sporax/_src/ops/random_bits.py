"""The source of every random operator: a stream of keys, and cheap uniform numbers from a key."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.backend.eager import NUMPY_LIMIT
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import write
from sporax._src.core.ir import Array, Shape
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.seed import RandomState, random_state

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor


def _mix(bits: Array, shifts: tuple[int, int, int], factors: tuple[int, int]) -> Array:
    """Scramble unsigned integers one to one, so that each input bit affects each output bit."""
    for shift, factor in zip(shifts, factors, strict=False):
        bits = (bits ^ (bits >> shift)) * bits.dtype.type(factor)
    return bits ^ (bits >> shifts[2])


class NextKey(Primitive):
    """Return a stream's next key, as SplitMix64 would, and its state after that."""

    tier = Tier.EITHER
    differentiable = False

    def kernel(self, stream: Array) -> tuple[Array, Array]:
        stream = stream + np.array([0, 1], np.uint64)
        position = stream[0] + stream[1] * np.uint64(0x9E3779B97F4A7C15)
        return _mix(position, (30, 27, 31), (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)), stream


def next_key(stream: RandomState = random_state) -> Tensor:
    """Draw a uint64 key for one random operator. Eager and compiled runs draw the same keys."""
    key, advanced = apply(NextKey(), stream)
    write(stream, advanced)
    return key


def uniform_from(key: Array, shape: Shape) -> Array:
    """Return float32 numbers in [0, 1), the same in NumPy and in XLA.

    Each is a keyed hash of its position, which fuses into its consumer; Threefry costs several times more on a CPU.
    """
    bits = namespace(key).arange(math.prod(shape), dtype=np.uint32)
    for half in (key.astype(np.uint32), (key >> 32).astype(np.uint32)):
        bits = _mix(bits ^ half, (16, 13, 16), (0x85EBCA6B, 0xC2B2AE35))
    return ((bits >> 8).astype(np.int32).astype(np.float32) * np.float32(2**-24)).reshape(shape)


class RandomUniform(Primitive):
    """Return float32 numbers in [0, 1) for a key."""

    tier = Tier.EITHER
    differentiable = False

    def suits_numpy(self, key: Array, shape: Shape) -> bool:
        return math.prod(shape) <= NUMPY_LIMIT

    def kernel(self, key: Array, shape: Shape) -> Array:
        return uniform_from(key, shape)


def draw_uniform(shape: Shape, stream: RandomState = random_state) -> Tensor:
    """Draw float32 numbers in [0, 1)."""
    return apply(RandomUniform(), next_key(stream), shape)
