"""Matrix products."""

import jax.numpy as jnp
from jax import Array


def matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool, tuned: bool) -> Array:
    """Multiply the last two axes, each operand transposed first if asked; batch axes broadcast.

    XLA folds the transposes into the product. No other formulation measured faster, so `tuned` changes nothing.
    """
    return jnp.matmul(a.mT if transpose_a else a, b.mT if transpose_b else b)
