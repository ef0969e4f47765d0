"""Convolutions of integers, which XLA would hand to cuDNN, and cuDNN refuses. Here each tap is one product."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sporax._src.backend.arrays import is_integral
from sporax._src.backend.kernels.geometry import Geometry, Shape


def _seen_by_taps(kernel: Shape, size: Shape, geometry: Geometry) -> dict[Shape, tuple[slice, ...]]:
    """Return the part of the padded input that each tap reads, for an output of this size."""

    def seen(tap: Shape) -> tuple[slice, ...]:
        steps = zip(tap, geometry.dilation, geometry.strides, size, strict=True)
        return slice(None), *[slice(at * gap, at * gap + stride * n, stride) for at, gap, stride, n in steps]

    return {tap: seen(tap) for tap in np.ndindex(kernel)}


def _padded(x: Array, geometry: Geometry, sign: int = 1) -> Array:
    """Add the padding, which may be negative, or take it off again."""
    edges = [(sign * before, sign * after, 0) for before, after in geometry.padding]
    return lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0), (0, 0, 0)])


def _by_group(x: Array, geometry: Geometry, axis: int = -1) -> Array:
    axis %= x.ndim
    return x.reshape(*x.shape[:axis], geometry.groups, x.shape[axis] // geometry.groups, *x.shape[axis + 1 :])


def convolve(x: Array, weight: Array, geometry: Geometry) -> Array:
    """A rule for `convolve`."""
    if not is_integral(x):
        return NotImplemented
    size = geometry.output_size(x.shape[1:-1], weight.shape[2:])
    padded, filters = _padded(_by_group(x, geometry), geometry), _by_group(weight, geometry, 0)
    taps = _seen_by_taps(weight.shape[2:], size, geometry)
    first, *others = [jnp.einsum("...gi,goi->...go", padded[seen], filters[..., *tap]) for tap, seen in taps.items()]
    return sum(others, first).reshape(len(x), *size, len(weight))


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry) -> Array:
    """A rule for `input_gradient`, which is also the transposed convolution."""
    if not is_integral(dout):
        return NotImplemented
    padded = _padded(_by_group(jnp.zeros(x_shape, dout.dtype), geometry), geometry)
    filters = _by_group(weight, geometry, 0)
    for tap, seen in _seen_by_taps(weight.shape[2:], dout.shape[1:-1], geometry).items():
        padded = padded.at[seen].add(jnp.einsum("...go,goi->...gi", _by_group(dout, geometry), filters[..., *tap]))
    return _padded(padded, geometry, -1).reshape(x_shape)


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    """A rule for `weight_gradient`."""
    if not is_integral(dout):
        return NotImplemented
    padded, dout = _padded(_by_group(x, geometry), geometry), _by_group(dout, geometry)
    taps = _seen_by_taps(weight_shape[2:], dout.shape[1:-2], geometry)
    products = [jnp.einsum("...gi,...go->goi", padded[seen], dout) for seen in taps.values()]
    return jnp.stack(products, -1).reshape(weight_shape)
