"""XLA's own convolution, for any number of spatial axes."""

import jax
from jax import Array, lax

from sporax._src.backend.kernels.geometry import Geometry, Shape


def convolve(x: Array, weight: Array, geometry: Geometry) -> Array:
    channels_last = (0, x.ndim - 1, *range(1, x.ndim - 1))
    layout = lax.ConvDimensionNumbers(channels_last, tuple(range(x.ndim)), channels_last)
    return lax.conv_general_dilated(
        x, weight, geometry.strides, geometry.padding, None, geometry.dilation, layout, geometry.groups
    )


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry) -> Array:
    x = jax.ShapeDtypeStruct(x_shape, dout.dtype)
    return jax.linear_transpose(lambda x: convolve(x, weight, geometry), x)(dout)[0]


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    weight = jax.ShapeDtypeStruct(weight_shape, dout.dtype)
    return jax.linear_transpose(lambda weight: convolve(x, weight, geometry), weight)(dout)[0]
