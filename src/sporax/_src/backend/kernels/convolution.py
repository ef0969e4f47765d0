"""Convolution of channels-last activations with (out, in / groups, *kernel) weights.

With `tuned`, each function picks by shape the method that measured fastest on XLA's CPU backend.
"""

import math
from types import ModuleType
from typing import Literal

import numpy as np
from jax import Array

from sporax._src.backend.kernels import banded, depthwise, plain, unfolded, winograd
from sporax._src.backend.kernels.geometry import Geometry, Shape

__all__ = ["Geometry", "convolve", "input_gradient", "weight_gradient"]

Method = ModuleType | winograd.Winograd
Result = Literal["output", "input gradient", "weight gradient"]

# Methods that spell out each tap take longer to compile the more taps there are.
_MOST_TAPS = 49
# The band grows with the square of a row's length.
_LONGEST_BANDED_ROW = 256


def choose_method(result: Result, x_shape: Shape, weight_shape: Shape, geometry: Geometry, dtype: np.dtype) -> Method:
    """The tuned way to compute one of a convolution's three results."""
    filters, channels = weight_shape[:2]
    kernel = weight_shape[2:]
    size = geometry.output_size(x_shape[1:-1], kernel)
    if (
        geometry.dilation != (1, 1)
        or 0 in (*x_shape, *weight_shape, *size)
        or math.prod(kernel) > _MOST_TAPS
        or dtype not in (np.float32, np.float64)  # Partial sums in half precision would lose too much.
    ):
        return plain
    if geometry.groups > 1:
        return depthwise if channels == 1 and filters == geometry.groups else plain
    if kernel == (1, 1):
        return unfolded
    strided = geometry.strides != (1, 1)
    if kernel == (3, 3) and not strided and dtype == np.float32 and min(filters, channels) >= 64:
        # Transforming the filters pays only when enough tiles share them.
        for method in (winograd.TILE_4, winograd.TILE_2):
            if min(size) >= method.tile and x_shape[0] * math.prod(size) >= 32 * method.tile**2:
                return method
    if max(x_shape[2] * channels, size[1] * filters) <= _LONGEST_BANDED_ROW and channels <= 8:
        thin_output = result == "output" and channels == 1
        return banded if thin_output or result == "input gradient" else plain
    return unfolded if strided and (result == "input gradient" or channels >= 128) else plain


def convolve(x: Array, weight: Array, geometry: Geometry, tuned: bool) -> Array:
    """Correlate x with each filter."""
    method = choose_method("output", x.shape, weight.shape, geometry, x.dtype) if tuned else plain
    return method.convolve(x, weight, geometry)


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry, tuned: bool) -> Array:
    """The gradient of `convolve` for x."""
    method = choose_method("input gradient", x_shape, weight.shape, geometry, dout.dtype) if tuned else plain
    return method.input_gradient(dout, weight, x_shape, geometry)


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry, tuned: bool) -> Array:
    """The gradient of `convolve` for the weight."""
    method = choose_method("weight gradient", x.shape, weight_shape, geometry, x.dtype) if tuned else plain
    return method.weight_gradient(x, dout, weight_shape, geometry)
