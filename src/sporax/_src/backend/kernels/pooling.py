"""Max and sum pooling of channels-last activations."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@dataclass(frozen=True)
class Window:
    """Size, strides and (before, after) padding for each spatial axis."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]


def _reduce(x, initial, combine, window):
    return lax.reduce_window(
        x,
        np.array(initial, x.dtype),
        combine,
        (1, *window.size, 1),
        (1, *window.strides, 1),
        ((0, 0), *window.padding, (0, 0)),
    )


def max_pool(x: Array, window: Window, tuned: bool) -> Array:
    return _reduce(x, -np.inf if jnp.issubdtype(x.dtype, jnp.floating) else jnp.iinfo(x.dtype).min, lax.max, window)


def max_pool_gradient(x: Array, out: Array, dout: Array, window: Window, tuned: bool) -> Array:
    return jax.vjp(lambda x: max_pool(x, window, False), x)[1](dout)[0]


def sum_pool(x: Array, window: Window, tuned: bool) -> Array:
    return _reduce(x, 0, lax.add, window)


def sum_pool_gradient(dout: Array, x_shape: tuple[int, ...], window: Window, tuned: bool) -> Array:
    return jax.linear_transpose(lambda x: sum_pool(x, window, tuned), jax.ShapeDtypeStruct(x_shape, dout.dtype))(dout)[
        0
    ]
