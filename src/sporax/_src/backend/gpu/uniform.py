"""Uniform numbers that are made in their final shape."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from sporax._src.backend.kernels.uniform import uniform_at
from sporax._src.core.ir import Array, Shape


def uniform_from(key: Array, shape: Shape) -> Array:
    """A rule for `uniform_from`. XLA searches long for a way to tile a norm that reads a reshaped dropout mask."""
    positions = jnp.zeros(shape, np.uint32)
    for axis in range(len(shape)):
        positions += lax.broadcasted_iota(np.uint32, shape, axis) * np.uint32(math.prod(shape[axis + 1 :]) % 2**32)
    return uniform_at(key, positions)
