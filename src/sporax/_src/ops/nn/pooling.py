"""The maximum or the mean of each window."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import is_integral, namespace, quotient, widened
from sporax._src.backend.kernels import pooling as kernels
from sporax._src.backend.kernels.geometry import Geometry, Window
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    FLOAT,
    REAL,
    name_of,
    require_choice,
    require_int,
    require_kind,
    require_number,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor, constant
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.lengths import holds_free
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature
from sporax._src.core.typing import DTypeLike, Ints
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.layout import (
    ChannelOperator,
    Padding,
    as_format,
    as_pad_mode,
    as_padding,
    batched,
    channels_first,
    channels_last,
    is_channels_last,
    per_axis,
    require_fit,
    require_image,
    same_padding,
    spans,
)
from sporax._src.ops.base.reduction import ReduceMean

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "MaxPool", "MaxPool3D", "MaxPoolWithArgmax", "MaxPoolWithArgmaxV2", "MaxPool3DWithArgmax", "AvgPool", "AvgPool3D",
    "max_pool2d", "max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d",
]  # fmt: skip

# What a window's sum is divided by: a fixed number, or how much of it lies on the input and on this much padding.
Divisor = int | Padding


def _signature(op: ChannelOperator, x: Value) -> Signature:
    image = tuple(range(len(x.shape)))
    return Signature((image,), (image,), windows=op.parts(image)[2])


def _pooled(op: ChannelOperator, x: Value, window: Window) -> Value:
    batch, channels, size = op.parts(x.shape)
    return Value(None, op.joined(batch, channels, window.geometry.output_size(size, window.size)), x.dtype)


@dataclass(eq=False, repr=False)
class MaxPooling(ChannelOperator):
    """The largest value in each window."""

    data_format: str
    name = "MaxPool"
    tier = Tier.EITHER

    def compute(self, x: Array, window: Window) -> Array:
        return kernels.max_pool(x, window)

    def infer(self, x: Value, window: Window) -> Value:
        return _pooled(self, x, window)

    def dimension_signature(self, x: Value, window: Window) -> Signature:
        return _signature(self, x)

    def vjp(self, x: Tensor, window: Window, out: Tensor, dout: Tensor) -> Tensor:
        return apply(MaxPoolGrad(self.data_format), stop_gradient(x), stop_gradient(out), dout, window)


@dataclass(eq=False, repr=False)
class MaxPoolGrad(ChannelOperator):
    """Give each window's gradient to the first of its largest values."""

    data_format: str
    images = 3
    tier = Tier.EITHER

    def compute(self, x: Array, out: Array, dout: Array, window: Window) -> Array:
        return kernels.max_pool_gradient(x, out, dout, window)

    def infer(self, x: Value, out: Value, dout: Value, window: Window) -> Value:
        return Value(None, x.shape, x.dtype)


def _divided(sums: Array, size: Shape, window: Window, divisor: Divisor) -> Array:
    counts: Any = divisor
    if not isinstance(divisor, int):
        xp: Any = namespace(sums) if holds_free((size, window)) else np
        counts = xp.ones((), int)
        for axis, (before, after) in enumerate(divisor):
            starts = xp.arange(sums.shape[axis + 1]) * window.strides[axis] - window.padding[axis][0]
            covered = xp.minimum(starts + window.size[axis], size[axis] + after) - xp.maximum(starts, -before)
            counts = counts[..., None] * xp.maximum(covered, 1)
        counts = counts.flat[0] if xp is np and counts.min() == counts.max() else counts[..., None]
    return quotient(sums, namespace(sums).asarray(counts, sums.dtype))


@dataclass(eq=False, repr=False)
class AvgPooling(ChannelOperator):
    """The sum of each window over a `Divisor`."""

    data_format: str
    name = "AvgPool"
    tier = Tier.EITHER

    def compute(self, x: Array, window: Window, divisor: Divisor) -> Array:
        sums = kernels.sum_pool(widened(x), window)
        return _divided(sums, x.shape[1:-1], window, divisor).astype(x.dtype)

    def infer(self, x: Value, window: Window, divisor: Divisor) -> Value:
        return _pooled(self, x, window)

    def dimension_signature(self, x: Value, window: Window, divisor: Divisor) -> Signature:
        return _signature(self, x)

    def vjp(self, x: Tensor, window: Window, divisor: Divisor, out: Tensor, dout: Tensor) -> Tensor:
        return apply(AvgPoolGrad(self.data_format), dout, self.parts(x.shape)[2], window, divisor)


@dataclass(eq=False, repr=False)
class AvgPoolGrad(ChannelOperator):
    """Share each window's gradient among its positions on an input of spatial shape `size`."""

    data_format: str
    tier = Tier.EITHER

    def compute(self, dout: Array, size: Shape, window: Window, divisor: Divisor) -> Array:
        shares, x_shape = _divided(widened(dout), size, window, divisor), (dout.shape[0], *size, dout.shape[-1])
        return kernels.sum_pool_gradient(shares, x_shape, window).astype(dout.dtype)

    def infer(self, dout: Value, size: Shape, window: Window, divisor: Divisor) -> Value:
        return Value(None, self.joined(*self.parts(dout.shape)[:2], size), dout.dtype)

    def vjp(self, y: Tensor, size: Shape, window: Window, divisor: Divisor, out: Tensor, dout: Tensor) -> Tensor:
        return apply(AvgPooling(self.data_format), dout, window, divisor)


def window_positions(starts: Sequence[Array], offsets: Sequence[Array], size: Shape) -> Array:
    """Return each window's flat positions on an input, along a last axis, from each spatial axis's own.

    Position j of window i is at `starts[axis][i] + offsets[axis][j]`. One that lies outside the input is -1.
    """
    rank, flat, inside = len(size), 0, True
    for axis, length in enumerate(size):
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = len(starts[axis]), -1
        places = (starts[axis][:, None] + offsets[axis]).reshape(shape)
        flat, inside = flat * length + places, inside & (places >= 0) & (places < length)
    return jnp.where(inside, flat, -1).reshape(*map(len, starts), -1)


def largest_at(x: Array, positions: Array) -> tuple[Array, Array]:
    """Return the largest value of each window of a channels-first `x`, and its flat position in its channel."""
    lowest = np.iinfo(x.dtype).min if is_integral(x) else -np.inf
    values = jnp.where(positions >= 0, x.reshape(*x.shape[:2], -1)[:, :, positions], np.array(lowest, x.dtype))
    winners = values.argmax(-1, keepdims=True)
    places = jnp.take_along_axis(jnp.broadcast_to(positions, values.shape), winners, -1)
    return jnp.take_along_axis(values, winners, -1)[..., 0], places[..., 0].astype(np.int64)


class MaxPoolingWithIndices(Primitive):
    """The largest value in each dilated window, and its flat position in its channel."""

    def kernel(self, x: Array, kernel: Shape, geometry: Geometry) -> tuple[Array, Array]:
        counts = geometry.output_size(x.shape[2:], kernel)
        starts = [
            jnp.arange(n) * step - edge for n, step, edge in zip(counts, geometry.strides, geometry.before, strict=True)
        ]
        offsets = [jnp.arange(taps) * gap for taps, gap in zip(kernel, geometry.dilation, strict=True)]
        return largest_at(x, window_positions(starts, offsets, x.shape[2:]))


class Pool:
    """Checked settings for pooling over `rank` axes, which every operator, function and layer here goes through."""

    def __init__(
        self,
        who: object,
        rank: int,
        kernel_size: Ints,
        stride: Ints | None,
        pad_mode: str = "pad",
        padding: Ints = 0,
        ceil_mode: bool = False,
        dilation: Ints = 1,
        data_format: str | None = None,
    ) -> None:
        self.who, self.rank = name_of(who), rank
        self.kernel = per_axis(who, "kernel_size", kernel_size, rank)
        self.strides = self.kernel if stride is None else per_axis(who, "stride", stride, rank)
        self.dilation = per_axis(who, "dilation", dilation, rank)
        self.pad_mode = as_pad_mode(who, pad_mode)
        self.padding = as_padding(who, "padding", padding, rank, self.pad_mode)
        self.ceil_mode = require_type(who, "ceil_mode", ceil_mode, bool)
        self.data_format = "NCHW" if data_format is None else as_format(who, data_format, rank)
        self.span = spans(self.kernel, self.dilation)
        if any(max(edges) >= span for edges, span in zip(self.padding, self.span, strict=True)):
            raise ValueError(f"{self.who} needs 'padding' smaller than its window {self.span}, but got {padding}.")

    def _window(self, x: Tensor) -> Window:
        size = MaxPooling(self.data_format).parts(x.shape)[2]
        padding = same_padding(size, self.span, self.strides) if self.pad_mode == "same" else self.padding
        if self.ceil_mode:
            padding = tuple(map(_rounded_up, size, self.span, self.strides, padding))
        require_fit(self.who, x.shape, size, self.span, padding)
        return Window(self.kernel, self.strides, padding)

    def maximum(self, x: Tensor, return_indices: bool = False) -> Any:
        """Return each window's largest value and, if asked, its flat position in its channel."""
        return batched(self.who, x, self.rank, functools.partial(self._maximum, return_indices=return_indices))

    def _maximum(self, x: Tensor, return_indices: bool) -> Any:
        require_kind(self.who, "x", x.dtype, REAL)
        window = self._window(x)
        if not return_indices and max(self.dilation) == 1:
            return apply(MaxPooling(self.data_format), x, window)
        last = is_channels_last(self.data_format)
        geometry = Geometry(self.strides, window.padding, self.dilation, 1)
        pair = apply(MaxPoolingWithIndices(), x.transpose(channels_first(x.ndim)) if last else x, self.kernel, geometry)
        pair = tuple([item.transpose(channels_last(x.ndim)) for item in pair]) if last else pair
        return pair if return_indices else pair[0]

    def mean(self, x: Tensor, count_include_pad: bool = False, divisor_override: int | None = None) -> Tensor:
        """Return each window's mean. The padding of `ceil_mode` never counts, and that of "same" only for volumes."""
        counted = require_type(self.who, "count_include_pad", count_include_pad, bool)
        divisor = require_int(self.who, "divisor_override", divisor_override or 0, 0)
        return batched(self.who, x, self.rank, lambda x: self._mean(x, counted, divisor))

    def _mean(self, x: Tensor, count_include_pad: bool, divisor_override: int) -> Tensor:
        require_kind(self.who, "x", x.dtype, FLOAT)
        op, window = AvgPooling(self.data_format), self._window(x)
        padding = window.padding if self.pad_mode == "same" and self.rank == 3 else self.padding
        divisor: Divisor = divisor_override or (padding if count_include_pad else ((0, 0),) * self.rank)
        if op.parts(x.shape)[2] == self.kernel and not any(map(any, window.padding)) and not isinstance(divisor, int):
            return ReduceMean(True)(x, op.other_axes(x.ndim)[1:])
        return apply(op, x, window, divisor)


def _rounded_up(length: int, span: int, stride: int, edges: tuple[int, int]) -> tuple[int, int]:
    """Return padding with room for a last, partial window, unless that would start past the input."""
    before, after = edges
    last_start = -(-(length + before + after - span) // stride) * stride
    return edges if last_start >= length + before else (before, last_start + span - length - before)


class _Pool2D(Primitive):
    """Early releases called `kernel_size` and `pad_mode` by the names `ksize` and `padding`."""

    def __init__(
        self,
        kernel_size: Ints = 1,
        strides: Ints = 1,
        pad_mode: str = "valid",
        data_format: str = "NCHW",
        *,
        ksize: Ints | None = None,
        padding: str | None = None,
    ) -> None:
        self.kernel_size, self.strides = kernel_size if ksize is None else ksize, strides
        self.pad_mode, self.data_format = pad_mode if padding is None else padding, data_format
        mode = as_pad_mode(self, self.pad_mode, ("valid", "same"))
        self._pool = Pool(self, 2, self.kernel_size, self.strides, mode, data_format=self.data_format)


class MaxPool(_Pool2D):
    """The largest value in each window of an image."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._pool.maximum(require_image(self, "x", x, 4, kinds=REAL))


class AvgPool(_Pool2D):
    """The mean of each window of an image. Padding is not counted."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._pool.mean(require_image(self, "x", x, 4))


class MaxPoolWithArgmax(_Pool2D):
    """The largest value in each window, and its flat int32 position in its image."""

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        out, places = self._pool.maximum(require_image(self, "x", x, 4, kinds=REAL), return_indices=True)
        if is_channels_last(self.data_format):
            places = places * x.shape[3] + constant(np.arange(x.shape[3]))
        else:
            places = places + constant(np.arange(x.shape[1])[:, None, None] * math.prod(x.shape[2:]))
        return out, places.astype(dtypes.int32)


@dataclass(eq=False, repr=False)
class MaxPoolWithArgmaxV2(Primitive):
    """The largest value in each window of an image, and its flat position in its channel."""

    kernel_size: Ints
    strides: Ints | None = None
    pads: Ints = 0
    dilation: Ints = 1
    ceil_mode: bool = False
    argmax_type: DTypeLike = dtypes.int64

    def __post_init__(self) -> None:
        require_choice(self, "argmax_type", self.argmax_type, (dtypes.int32, dtypes.int64))
        self._pool = Pool(self, 2, self.kernel_size, self.strides, "pad", self.pads, self.ceil_mode, self.dilation)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        out, places = self._pool.maximum(require_image(self, "x", x, 4, kinds=REAL), return_indices=True)
        return out, as_tensor(places, self.argmax_type)


@dataclass(eq=False, repr=False)
class MaxPool3DWithArgmax(Primitive):
    """The largest value in each window of a volume, and its flat position in its channel."""

    ksize: Ints
    strides: Ints
    pads: Ints
    dilation: Ints = 1
    ceil_mode: bool = False
    data_format: str = "NCDHW"
    argmax_type: DTypeLike = dtypes.int64

    def __post_init__(self) -> None:
        require_choice(self, "argmax_type", self.argmax_type, (dtypes.int32, dtypes.int64))
        self._pool = Pool(
            self, 3, self.ksize, self.strides, "pad", self.pads, self.ceil_mode, self.dilation, self.data_format
        )

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        out, places = self._pool.maximum(require_image(self, "x", x, 5, kinds=REAL), return_indices=True)
        return out, as_tensor(places, self.argmax_type)


@dataclass(eq=False, repr=False)
class MaxPool3D(Primitive):
    """The largest value in each window of a volume."""

    kernel_size: Ints = 1
    strides: Ints = 1
    pad_mode: str = "valid"
    pad_list: Ints = 0
    ceil_mode: bool | None = None
    data_format: str = "NCDHW"

    def __post_init__(self) -> None:
        ceil_mode = False if self.ceil_mode is None else self.ceil_mode
        self._pool = Pool(
            self, 3, self.kernel_size, self.strides, self.pad_mode, self.pad_list, ceil_mode, 1, self.data_format
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self._pool.maximum(require_image(self, "x", x, 5, kinds=REAL))


@dataclass(eq=False, repr=False)
class AvgPool3D(Primitive):
    """The mean of each window of a volume."""

    kernel_size: Ints = 1
    strides: Ints = 1
    pad_mode: str = "valid"
    pad: Ints = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int = 0
    data_format: str = "NCDHW"

    def __post_init__(self) -> None:
        self._pool = Pool(
            self, 3, self.kernel_size, self.strides, self.pad_mode, self.pad, self.ceil_mode, 1, self.data_format
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self._pool.mean(require_image(self, "x", x, 5), self.count_include_pad, self.divisor_override)


@overload
def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    return_indices: Literal[False] = False,
    ceil_mode: bool = False,
) -> Tensor: ...
@overload
def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Tensor | tuple[Tensor, Tensor]: ...
def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return the largest value in each window of an image and, if asked, its flat position in its channel."""
    return Pool("max_pool2d", 2, kernel_size, stride, "pad", padding, ceil_mode, dilation).maximum(x, return_indices)


def max_pool3d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return the largest value in each window of a volume and, if asked, its flat position in its channel."""
    return Pool("max_pool3d", 3, kernel_size, stride, "pad", padding, ceil_mode, dilation).maximum(x, return_indices)


def avg_pool1d(
    input_x: Tensor,
    kernel_size: Ints = 1,
    stride: Ints = 1,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Return the mean of each window of a sequence."""
    return Pool("avg_pool1d", 1, kernel_size, stride, "pad", padding, ceil_mode).mean(input_x, count_include_pad)


def avg_pool2d(
    input_x: Tensor,
    kernel_size: Ints = 1,
    stride: Ints = 1,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    """Return the mean of each window of an image."""
    return Pool("avg_pool2d", 2, kernel_size, stride, "pad", padding, ceil_mode).mean(
        input_x, count_include_pad, divisor_override
    )


def avg_pool3d(
    input_x: Tensor,
    kernel_size: Ints = 1,
    stride: Ints = 1,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    """Return the mean of each window of a volume."""
    return Pool("avg_pool3d", 3, kernel_size, stride, "pad", padding, ceil_mode).mean(
        input_x, count_include_pad, divisor_override
    )


def _lp_pool(pool: Pool, x: Tensor, norm_type: float) -> Tensor:
    if require_number(pool.who, "norm_type", norm_type) == 0:
        raise ValueError(f"{pool.who} needs a 'norm_type' other than 0.")
    total = pool.mean(require_tensor(pool.who, "x", x) ** norm_type) * math.prod(pool.kernel)
    return masked(select(total == 0, 1, total) ** (1 / norm_type), total != 0)  # a root has no gradient at zero


def lp_pool1d(
    x: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """Return the root of the sum of the powers in each window of a sequence."""
    return _lp_pool(Pool("lp_pool1d", 1, kernel_size, stride, ceil_mode=ceil_mode), x, norm_type)


def lp_pool2d(
    x: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False
) -> Tensor:
    """Return the root of the sum of the powers in each window of an image."""
    return _lp_pool(Pool("lp_pool2d", 2, kernel_size, stride, ceil_mode=ceil_mode), x, norm_type)
