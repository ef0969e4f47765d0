"""XLA's own convolution, for any number of spatial axes."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from sporax._src.backend.kernels.geometry import Geometry, Shape


def convolve(x: Array, weight: Array, geometry: Geometry) -> Array:
    padding = geometry.padding
    reaches = (gap * (taps - 1) for gap, taps in zip(geometry.dilation, weight.shape[2:], strict=True))
    if any(max(edges) > reach for edges, reach in zip(padding, reaches, strict=True)):
        # The input's gradient would be a convolution with negative padding, which XLA's CPU backend can get wrong.
        x, padding = jnp.pad(x, [(0, 0), *padding, (0, 0)]), ((0, 0),) * len(padding)
    channels_last = (0, x.ndim - 1, *range(1, x.ndim - 1))
    layout = lax.ConvDimensionNumbers(channels_last, tuple(range(x.ndim)), channels_last)
    return lax.conv_general_dilated(
        x, weight, geometry.strides, padding, None, geometry.dilation, layout, geometry.groups
    )


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry) -> Array:
    x = jax.ShapeDtypeStruct(x_shape, dout.dtype)
    return jax.linear_transpose(lambda x: convolve(x, weight, geometry), x)(dout)[0]


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    weight = jax.ShapeDtypeStruct(weight_shape, dout.dtype)
    return jax.linear_transpose(lambda weight: convolve(x, weight, geometry), weight)(dout)[0]
