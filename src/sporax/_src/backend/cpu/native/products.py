"""The rules for matrix products and convolutions. `benchmarks/kernels.py` times the choices that they make."""

import math
from collections.abc import Sequence

import numpy as np

from sporax._src.backend.arrays import is_half, widened
from sporax._src.backend.cpu.native.direct import UNWANTED, Result
from sporax._src.backend.cpu.native.library import accepts, call, floats
from sporax._src.backend.kernels.fused import ACTIVATIONS, Epilogue
from sporax._src.backend.kernels.geometry import Geometry, Shape
from sporax._src.core.ir import Array

_NOTHING = Epilogue()
# In a stack of matrices with fewer multiplications than this each, setting one up takes longer than multiplying.
_LEAST_MULTIPLICATIONS = 1 << 13
# With fewer channels or filters, Winograd's transforms cost more than its products save.
_LEAST_WINOGRAD_CHANNELS = 16


def _with_epilogue(
    kernel: str, inputs: Sequence[Array], shape: Shape, integers: Sequence[int], epilogue: Epilogue
) -> tuple[Array, ...]:
    outputs = floats(shape, shape if epilogue.keeps_input else None)
    results = call(kernel, [*inputs, *epilogue[:4]], outputs, [*integers, ACTIVATIONS.index(epilogue.activation.name)])
    return tuple(results[: 1 + epilogue.keeps_input])


def _first(results: tuple[Array, ...], like: Array) -> Array:
    return results if results is NotImplemented else results[0].astype(like.dtype, copy=False)


def matmul_then(a: Array, b: Array, transpose_a: bool, transpose_b: bool, epilogue: Epilogue) -> tuple[Array, ...]:
    """Half precision on the right is read as it is, so a few rows cost only one pass over the weights."""
    if not (accepts(widened(a)) and b.size and (is_half(b) or accepts(b))):
        return NotImplemented
    rows, depth = a.shape[-2:][:: -1 if transpose_a else 1]
    columns, batch = b.shape[-2 if transpose_b else -1], a.shape[:-2]
    if batch != b.shape[:-2]:
        batch = np.broadcast_shapes(batch, b.shape[:-2])
    if math.prod(batch) > 64 and rows * depth * columns < _LEAST_MULTIPLICATIONS:
        return NotImplemented
    operands = [widened(a), b]
    if a.ndim != b.ndim:
        operands = [x.reshape((1,) * (len(batch) + 2 - x.ndim) + x.shape) for x in operands]
    return _with_epilogue("matmul", operands, (*batch, rows, columns), (transpose_a, transpose_b), epilogue)


def matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    return _first(matmul_then(a, b, transpose_a, transpose_b, _NOTHING), a)


def matmul_of_arrays(a: np.ndarray, b: np.ndarray, transpose_a: bool, transpose_b: bool) -> Array:
    """Reads a transposed matrix where it lies. Small products are NumPy's, whose call costs less."""
    if b.size < _LEAST_MULTIPLICATIONS * 8 // max(a.shape[-1 if transpose_a else -2], 1):
        return NotImplemented
    if a.ndim == b.ndim == 2 and a.dtype is b.dtype and a.flags.c_contiguous and b.flags.c_contiguous and accepts(a):
        out = Result((a.shape[transpose_a], b.shape[not transpose_b]))  # a decoder has hundreds of these for each token
        return call("matmul", (a, b, *_NOTHING[:4]), (out, UNWANTED), (transpose_a, transpose_b, 0))[0]
    if not a.flags.c_contiguous and a.mT.flags.c_contiguous:
        a, transpose_a = a.mT, not transpose_a
    if not b.flags.c_contiguous and b.mT.flags.c_contiguous:
        b, transpose_b = b.mT, not transpose_b
    return matmul(a, b, transpose_a, transpose_b)


def method_for(x_shape: Shape, weight_shape: Shape, geometry: Geometry) -> str:
    """Return the family of kernels that is fastest for a convolution and its gradients."""
    filters, channels, *taps = weight_shape
    if channels == 1 and filters == geometry.groups > 1:
        return "depthwise"
    if taps == [3, 3] and geometry.strides == geometry.dilation == (1, 1) and geometry.groups == 1:
        size = geometry.output_size(x_shape[1:-1], (3, 3))
        tiles = x_shape[0] * math.prod(-(-length // 4) for length in size)
        # Each tile takes 36 products where a pixel takes 9, and transforming the filters takes as long as 4 tiles.
        if min(filters, channels) >= _LEAST_WINOGRAD_CHANNELS and 36 * (tiles + 4) < 7 * x_shape[0] * math.prod(size):
            return "winograd"
    return "direct"


def window_of(taps: Shape, geometry: Geometry) -> list[int]:
    """Return a window as kernels take it, always with three axes."""
    fields = (taps, 1), (geometry.strides, 1), (geometry.before, 0), (geometry.dilation, 1)
    return [number for values, absent in fields for number in (absent,) * (3 - len(values)) + tuple(values)]


def _can_convolve(x_shape: Shape, weight_shape: Shape, geometry: Geometry, *operands: Array) -> bool:
    size = geometry.output_size(x_shape[1:-1], weight_shape[2:])
    return len(size) <= 3 and 0 not in (*x_shape, *weight_shape, *size) and accepts(*operands)


def convolve_then(x: Array, weight: Array, geometry: Geometry, epilogue: Epilogue) -> tuple[Array, ...]:
    if not _can_convolve(x.shape, weight.shape, geometry, x, weight):
        return NotImplemented
    shape = len(x), *geometry.output_size(x.shape[1:-1], weight.shape[2:]), len(weight)
    kernel = method_for(x.shape, weight.shape, geometry) + "_convolution"
    return _with_epilogue(kernel, (x, weight), shape, window_of(weight.shape[2:], geometry), epilogue)


def input_gradient_then(
    dout: Array, weight: Array, x_shape: Shape, geometry: Geometry, epilogue: Epilogue
) -> tuple[Array, ...]:
    if not _can_convolve(x_shape, weight.shape, geometry, dout, weight):
        return NotImplemented
    kernel = method_for(x_shape, weight.shape, geometry) + "_input_gradient"
    return _with_epilogue(kernel, (dout, weight), x_shape, window_of(weight.shape[2:], geometry), epilogue)


def convolve(x: Array, weight: Array, geometry: Geometry) -> Array:
    return _first(convolve_then(widened(x), widened(weight), geometry, _NOTHING), x)


def input_gradient(dout: Array, weight: Array, x_shape: Shape, geometry: Geometry) -> Array:
    return _first(input_gradient_then(widened(dout), widened(weight), x_shape, geometry, _NOTHING), dout)


def weight_gradient(x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
    operands = widened(x), widened(dout)
    if not _can_convolve(x.shape, weight_shape, geometry, *operands):
        return NotImplemented
    kernel = method_for(x.shape, weight_shape, geometry) + "_weight_gradient"
    return _first(tuple(call(kernel, operands, floats(weight_shape), window_of(weight_shape[2:], geometry))), x)
