"""The source of every random operator: a stream of keys, and cheap uniform numbers from a key."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.backend.kernels.uniform import mix, uniform_from
from sporax._src.core import dtypes
from sporax._src.core.checks import require_int
from sporax._src.core.dispatch import apply
from sporax._src.core.generator import Generator
from sporax._src.core.handle import write
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.seed import RandomState, random_state, seeded_state
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.storage import exchange

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

Seed: TypeAlias = int | Generator | None


def _split_mix(key: Array, position: Array) -> Array:
    return mix(key + position * np.uint64(0x9E3779B97F4A7C15), (30, 27, 31), (0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def stream_of_operator(who: object, seed: int, seed2: int = 0) -> RandomState:
    """Return a new stream for an operator's seeds, or the global one if both are zero."""
    combined = require_int(who, "seed", seed, at_least=0) + (require_int(who, "seed2", seed2, at_least=0) << 64)
    return RandomState(combined) if combined else random_state


def stream_of_call(who: object, seed: Seed) -> RandomState:
    """Return the stream for a function's `seed` argument: it goes on from call to call, and repeats from run to run."""
    if isinstance(seed, Generator):
        return seed.__stream__
    return random_state if seed is None else seeded_state(require_int(who, "seed", seed, at_least=0))


class NextKey(Primitive):
    """Return a stream's next key, as SplitMix64 would, and its state after that."""

    tier = Tier.EITHER
    differentiable = False

    def kernel(self, stream: Array) -> tuple[Array, Array]:
        stream = stream + np.array([0, 1], np.uint64)
        return _split_mix(stream[0], stream[1]), stream


def next_key(stream: RandomState = random_state) -> Tensor:
    """Draw a uint64 key for one random operator. Eager and compiled runs draw the same keys."""
    with exchange:
        key, advanced = apply(NextKey(), stream)
        write(stream, advanced)
    return key


def bits_from(key: Array, shape: Shape) -> Array:
    """Return uint64 numbers, for draws that need more than the 24 bits of `uniform_from`."""
    return _split_mix(key, namespace(key).arange(math.prod(shape), dtype=np.uint64)).reshape(shape)


def fine_uniform_from(key: Array, shape: Shape) -> Array:
    """Return float64 numbers in (0, 1)."""
    return ((bits_from(key, shape) >> 12).astype(np.float64) + 0.5) * 2**-52


class RandomUniform(Primitive):
    """Return float32 numbers in [0, 1) for a key."""

    tier = Tier.EITHER
    differentiable = False
    dtype: dtypes.DType = dtypes.float32

    def bulk(self, key: Value, shape: Shape) -> int:
        return math.prod(shape)

    def infer(self, key: Value, shape: Shape) -> Value:
        return Value(None, tuple(shape), self.dtype)

    def kernel(self, key: Array, shape: Shape) -> Array:
        return uniform_from(key, shape)

    def dimension_signature(self, key: Value, shape: Shape) -> Signature:
        return Signature(((),), (dims(len(shape)),))


def draw_uniform(shape: Shape, stream: RandomState = random_state) -> Tensor:
    """Draw float32 numbers in [0, 1)."""
    return apply(RandomUniform(), next_key(stream), shape)


class RandomBits(RandomUniform):
    """Return int64 numbers that are not negative for a key."""

    dtype = dtypes.int64

    def kernel(self, key: Array, shape: Shape) -> Array:
        return (bits_from(key, shape) >> 1).astype(np.int64)


class RandomFineUniform(RandomUniform):
    """Return float64 numbers in (0, 1) for a key."""

    dtype = dtypes.float64

    def kernel(self, key: Array, shape: Shape) -> Array:
        return fine_uniform_from(key, shape)


class RandomNormal(RandomUniform):
    """Return standard normal float32 numbers for a key, by the Box-Muller transform."""

    def kernel(self, key: Array, shape: Shape) -> Array:
        xp = namespace(key)
        radius = xp.sqrt(np.float32(-2) * xp.log(np.float32(1) - uniform_from(key, shape)))
        return radius * xp.cos(np.float32(2 * math.pi) * uniform_from(_split_mix(key, np.uint64(1)), shape))


def draw_normal(shape: Shape, stream: RandomState = random_state) -> Tensor:
    """Draw standard normal float32 numbers."""
    return apply(RandomNormal(), next_key(stream), shape)
