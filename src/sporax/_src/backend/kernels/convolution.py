"""XLA's own convolution, for any number of spatial axes. Weights are (out, in / groups, *kernel)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sporax._src.backend.kernels.geometry import Geometry, Shape
from sporax._src.backend.platforms import JaxKernel
from sporax._src.backend.precision import convolution_precision
from sporax._src.core.lengths import holds_free


@JaxKernel
def convolve(x: Array, weight: Array, geometry: Geometry) -> Array:
    """Correlate x with each filter."""
    padding = geometry.padding
    reaches = (gap * (taps - 1) for gap, taps in zip(geometry.dilation, weight.shape[2:], strict=True))
    # The input's gradient would be a convolution with negative padding, which XLA's CPU backend can get wrong. And
    # JAX takes no padding that follows a free length.
    if holds_free(padding) or any(max(edges) > reach for edges, reach in zip(padding, reaches, strict=True)):
        x, padding = jnp.pad(x, [(0, 0), *padding, (0, 0)]), ((0, 0),) * len(padding)
    channels_last = (0, x.ndim - 1, *range(1, x.ndim - 1))
    layout = lax.ConvDimensionNumbers(channels_last, tuple(range(x.ndim)), channels_last)
    precision = convolution_precision()
    return lax.conv_general_dilated(
        x, weight, geometry.strides, padding, None, geometry.dilation, layout, geometry.groups, precision=precision
    )


@JaxKernel
def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry) -> Array:
    """The gradient of `convolve` for x."""
    x = jax.ShapeDtypeStruct(x_shape, dout.dtype)
    return jax.linear_transpose(lambda x: convolve.plain(x, weight, geometry), x)(dout)[0]


@JaxKernel
def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    """The gradient of `convolve` for the weight."""
    weight = jax.ShapeDtypeStruct(weight_shape, dout.dtype)
    return jax.linear_transpose(lambda weight: convolve.plain(x, weight, geometry), weight)(dout)[0]


def grouped_weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    """A rule for `weight_gradient` with several groups: one product for each tap."""
    if geometry.groups == 1:
        return NotImplemented
    padded = jnp.pad(x, [(0, 0), *geometry.padding, (0, 0)])
    by_group = dout.reshape(*dout.shape[:-1], geometry.groups, -1)

    def product(tap: Shape) -> Array:
        steps = zip(tap, geometry.dilation, geometry.strides, dout.shape[1:-1], strict=True)
        seen = padded[:, *[slice(at * gap, at * gap + stride * (n - 1) + 1, stride) for at, gap, stride, n in steps]]
        return jnp.einsum("...go,...gi->goi", by_group, seen.reshape(*seen.shape[:-1], geometry.groups, -1))

    return jnp.stack(list(map(product, np.ndindex(weight_shape[2:]))), -1).reshape(weight_shape)
