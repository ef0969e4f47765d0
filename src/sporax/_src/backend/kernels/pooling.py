"""Max and sum pooling."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sporax._src.backend.kernels.geometry import Shape, Window
from sporax._src.backend.platforms import JaxKernel


def _reduce(x: Array, initial: float, combine: Callable[[Array, Array], Array], window: Window) -> Array:
    padding = (0, 0), *window.padding, (0, 0)
    return lax.reduce_window(
        x, np.array(initial, x.dtype), combine, (1, *window.size, 1), (1, *window.strides, 1), padding
    )


def _lowest(dtype: np.dtype) -> float:
    return -np.inf if jnp.issubdtype(dtype, jnp.floating) else jnp.iinfo(dtype).min


@JaxKernel
def max_pool(x: Array, window: Window) -> Array:
    """The largest value in each window."""
    return _reduce(x, _lowest(x.dtype), lax.max, window)


@JaxKernel
def max_pool_gradient(x: Array, out: Array, dout: Array, window: Window) -> Array:
    """The gradient of `max_pool`. Of equal values, the first in the window gets all of it."""
    return jax.vjp(lambda x: max_pool.plain(x, window), x)[1](dout)[0]


@JaxKernel
def sum_pool(x: Array, window: Window) -> Array:
    """The sum of each window, accumulated in at least float32."""
    wide = x.astype(np.float32) if x.dtype in (jnp.float16, jnp.bfloat16) else x
    return _reduce(wide, 0, lax.add, window).astype(x.dtype)


@JaxKernel
def sum_pool_gradient(dout: Array, x_shape: Shape, window: Window) -> Array:
    """The gradient of `sum_pool`."""
    x = jax.ShapeDtypeStruct(x_shape, dout.dtype)
    return jax.linear_transpose(lambda x: sum_pool.plain(x, window), x)(dout)[0]
