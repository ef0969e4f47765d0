"""Convolution as one matrix product with the unfolded input. A 1x1 kernel unfolds to the input itself."""

import jax.numpy as jnp
from jax import Array

from sporax._src.backend.kernels import windows
from sporax._src.backend.kernels.geometry import Geometry, Shape


def _patches(x: Array, kernel: Shape, geometry: Geometry) -> Array:
    """One row for each output position, holding its window in (height, width, channels) order."""
    patches = jnp.concatenate(windows.taps(x, kernel, geometry), -1)
    return patches.reshape(-1, patches.shape[-1])


def _matrix(weight: Array) -> Array:
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)


def convolve(x: Array, weight: Array, geometry: Geometry) -> Array:
    kernel = weight.shape[2:]
    out = _patches(x, kernel, geometry) @ _matrix(weight).T
    return out.reshape(len(x), *geometry.output_size(x.shape[1:3], kernel), len(weight))


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry) -> Array:
    kernel = weight.shape[2:]
    dpatches = (dout.reshape(-1, len(weight)) @ _matrix(weight)).reshape(*dout.shape[:3], *kernel, -1)
    return windows.fold(dpatches, x_shape, geometry)


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    filters, channels, *kernel = weight_shape
    gradient = dout.reshape(-1, filters).T @ _patches(x, tuple(kernel), geometry)
    return gradient.reshape(filters, *kernel, channels).transpose(0, 3, 1, 2)
