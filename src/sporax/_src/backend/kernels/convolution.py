"""Convolution of channels-last activations with (out, in / groups, *kernel) weights."""

import jax
from jax import Array, lax

from sporax._src.backend.kernels.geometry import Geometry, Shape

__all__ = ["Geometry", "convolve", "input_gradient", "weight_gradient"]


def convolve(x: Array, weight: Array, geometry: Geometry, tuned: bool) -> Array:
    channels_last = (0, x.ndim - 1, *range(1, x.ndim - 1))
    layout = lax.ConvDimensionNumbers(channels_last, tuple(range(x.ndim)), channels_last)
    return lax.conv_general_dilated(
        x, weight, geometry.strides, geometry.padding, None, geometry.dilation, layout, geometry.groups
    )


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry, tuned: bool) -> Array:
    x = jax.ShapeDtypeStruct(x_shape, dout.dtype)
    return jax.linear_transpose(lambda x: convolve(x, weight, geometry, tuned), x)(dout)[0]


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry, tuned: bool) -> Array:
    weight = jax.ShapeDtypeStruct(weight_shape, dout.dtype)
    return jax.linear_transpose(lambda weight: convolve(x, weight, geometry, tuned), weight)(dout)[0]
