"""Convolutions and their transposes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from sporax._src.backend.kernels import convolution as kernels
from sporax._src.backend.kernels.geometry import Geometry
from sporax._src.core.checks import (
    NUMBER,
    as_ints,
    require_choice,
    require_int,
    require_same_dtype,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.signatures import Dims, Signature
from sporax._src.core.typing import Ints, ShapeLike
from sporax._src.ops.base.layout import (
    ChannelOperator,
    as_format,
    as_pad_mode,
    as_padding,
    batched,
    channels_first,
    is_channels_last,
    per_axis,
    require_fit,
    require_image,
    same_padding,
    spans,
)
from sporax._src.ops.nn.dense import BiasAdd

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv2DBackpropFilter", "Conv2DTranspose",
    "Conv3DTranspose", "conv1d", "conv2d", "conv3d", "conv_transpose2d", "conv3d_transpose",
]  # fmt: skip


def _signature(op: ChannelOperator, out: Value, weight: Value, geometry: Geometry, *, transposed: bool) -> Signature:
    """Return the signature of the convolution that gives `out`, or of its transpose. Groups stay together."""
    batch, inner, *space, outer = range(len(weight.shape) + 1)
    images = [op.joined(batch, channels, tuple(space)) for channels in (inner, outer)]
    filters: Dims = (outer, inner) + (None,) * len(space)
    if geometry.groups > 1:
        images = [tuple([None if factor in (inner, outer) else factor for factor in image]) for image in images]  # type: ignore[misc]
        filters = (None,) * len(filters)
    source, target = images[::-1] if transposed else images
    return Signature((source, filters), (target,), 2 * math.prod(out.shape + weight.shape[1:]), tuple(space))


# The three operators of a convolution are each other's gradients. Their weight is always (out, in / groups, *kernel).
class ConvolutionForward(ChannelOperator):
    """The base of the operators that convolve."""

    tier = Tier.EITHER

    def compute(self, x: Array, weight: Array, geometry: Geometry) -> Array:
        return kernels.convolve(x, weight, geometry)

    def bulk(self, x: Value, weight: Value, geometry: Geometry) -> int:
        return math.prod(x.shape) * max(math.prod(weight.shape) // weight.shape[1] // 64, 1) if weight.shape[1] else 0

    def infer(self, x: Value, weight: Value, geometry: Geometry) -> Value:
        batch, _, size = self.parts(x.shape)
        return Value(None, self.joined(batch, weight.shape[0], geometry.output_size(size, weight.shape[2:])), x.dtype)

    def dimension_signature(self, x: Value, weight: Value, geometry: Geometry) -> Signature:
        return _signature(self, self.infer(x, weight, geometry), weight, geometry, transposed=False)

    def vjp(self, x: Tensor, weight: Tensor, geometry: Geometry, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return (
            lambda: apply(ConvolutionInputGrad(self.data_format), dout, weight, self.parts(x.shape)[2], geometry),
            lambda: apply(ConvolutionWeightGrad(self.data_format), x, dout, weight.shape, geometry),
        )


class ConvolutionBackward(ChannelOperator):
    """The base of the operators that give a convolution's gradient for its input."""

    tier = Tier.EITHER

    def compute(self, dout: Array, weight: Array, size: Shape, geometry: Geometry) -> Array:
        x_shape = (dout.shape[0], *size, weight.shape[1] * geometry.groups)
        return kernels.input_gradient(dout, weight, x_shape, geometry)

    def infer(self, dout: Value, weight: Value, size: Shape, geometry: Geometry) -> Value:
        return Value(None, self.joined(dout.shape[0], weight.shape[1] * geometry.groups, size), dout.dtype)

    def dimension_signature(self, dout: Value, weight: Value, size: Shape, geometry: Geometry) -> Signature:
        return _signature(self, dout, weight, geometry, transposed=True)

    def vjp(
        self, y: Tensor, weight: Tensor, size: Shape, geometry: Geometry, out: Tensor, dout: Tensor
    ) -> tuple[Gradient, ...]:
        return (
            lambda: apply(Convolution(self.data_format), dout, weight, geometry),
            lambda: apply(ConvolutionWeightGrad(self.data_format), dout, y, weight.shape, geometry),
        )


@dataclass(eq=False, repr=False)
class Convolution(ConvolutionForward):
    """A convolution of a known geometry."""

    data_format: str


@dataclass(eq=False, repr=False)
class ConvolutionInputGrad(ConvolutionBackward):
    """The gradient of a convolution for its input, which has the spatial shape `size`."""

    data_format: str


@dataclass(eq=False, repr=False)
class ConvolutionWeightGrad(ChannelOperator):
    """The gradient of a convolution for its weight."""

    data_format: str
    images = 2
    returns_image = False
    tier = Tier.EITHER

    def compute(self, x: Array, dout: Array, weight_shape: Shape, geometry: Geometry) -> Array:
        return kernels.weight_gradient(x, dout, weight_shape, geometry)

    def infer(self, x: Value, dout: Value, weight_shape: Shape, geometry: Geometry) -> Value:
        return Value(None, weight_shape, x.dtype)

    def vjp(
        self, x: Tensor, y: Tensor, shape: Shape, geometry: Geometry, out: Tensor, dout: Tensor
    ) -> tuple[Gradient, ...]:
        return (
            lambda: apply(ConvolutionInputGrad(self.data_format), y, dout, self.parts(x.shape)[2], geometry),
            lambda: apply(Convolution(self.data_format), x, dout, geometry),
        )


class _Settings(ChannelOperator):
    """The attributes of MindSpore's convolution operators, and the checks of tensors against them."""

    rank: ClassVar[int] = 2
    out_channel: int
    kernel_size: Any  # given as `Ints`, and like `stride` and `dilation` kept as a tuple
    pad_mode: str
    pad: Any
    stride: Any
    dilation: Any
    group: int
    mode: int

    def __post_init__(self) -> None:
        require_int(self, "out_channel", self.out_channel, 1)
        require_int(self, "group", self.group, 1)
        require_choice(self, "mode", self.mode, (1,))
        as_format(self, self.data_format, self.rank)
        self.pad_mode = as_pad_mode(self, self.pad_mode)
        self.kernel_size = per_axis(self, "kernel_size", self.kernel_size, self.rank)
        self.stride = per_axis(self, "stride", self.stride, self.rank)
        self.dilation = per_axis(self, "dilation", self.dilation, self.rank)
        self._padding = as_padding(self, "pad", self.pad, self.rank, self.pad_mode)
        self._span = spans(self.kernel_size, self.dilation)

    def _geometry(self, size: Shape) -> Geometry:
        padding = same_padding(size, self._span, self.stride) if self.pad_mode == "same" else self._padding
        return Geometry(self.stride, padding, self.dilation, self.group)

    def _filters(self, x: Tensor, weight: Tensor) -> Tensor:
        """Check an input and a weight, and return the weight with its channels before its spatial axes."""
        require_image(self, "x", x, self.rank + 2, kinds=NUMBER)
        require_image(self, "weight", weight, self.rank + 2, kinds=NUMBER)
        require_same_dtype(self, x=x, weight=weight)
        if self.parts(weight.shape)[2] != self.kernel_size or len(weight) % self.group:
            raise ValueError(
                f"{self.name} needs a weight with kernels of size {self.kernel_size} in {self.group} equal groups, "
                f"but got shape {weight.shape}."
            )
        return weight.transpose(channels_first(weight.ndim)) if is_channels_last(self.data_format) else weight

    def _require_channels(self, x: Tensor, weight: Tensor, channels: int) -> None:
        if self.parts(x.shape)[1] != channels:
            raise ValueError(
                f"{self.name} needs an input with {channels} channels for a weight of shape {weight.shape} and "
                f"group={self.group}, but got shape {x.shape} in format {self.data_format}."
            )


@dataclass(eq=False, repr=False)
class Conv2D(_Settings, ConvolutionForward):
    """Correlate images with `out_channel` filters. `pad` is one int or (top, bottom, left, right)."""

    out_channel: int
    kernel_size: Ints
    mode: int = 1
    pad_mode: str = "valid"
    pad: Ints = 0
    stride: Ints = 1
    dilation: Ints = 1
    group: int = 1
    data_format: str = "NCHW"

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        filters = self._filters(x, weight)
        if len(weight) != self.out_channel:
            raise ValueError(
                f"{self.name} needs a weight with {self.out_channel} filters, but got shape {weight.shape}."
            )
        self._require_channels(x, weight, filters.shape[1] * self.group)
        size = self.parts(x.shape)[2]
        geometry = self._geometry(size)
        require_fit(self, x.shape, size, self._span, geometry.padding)
        return apply(self, x, filters, geometry)


@dataclass(eq=False, repr=False)
class Conv3D(Conv2D):
    """Correlate volumes with `out_channel` filters."""

    data_format: str = "NCDHW"
    rank = 3


@dataclass(eq=False, repr=False)
class DepthwiseConv2dNative(Primitive):
    """Correlate each channel with filters of its own. The weight is (channel_multiplier, channels, height, width)."""

    channel_multiplier: int
    kernel_size: Ints
    mode: int = 3
    pad_mode: str = "valid"
    pad: Ints = 0
    stride: Ints = 1
    dilation: Ints = 1
    group: int = 1

    def __post_init__(self) -> None:
        require_choice(self, "mode", self.mode, (3,))
        require_int(self, "channel_multiplier", self.channel_multiplier, 1)
        self._grouped(1)

    def _grouped(self, channels: int) -> Conv2D:
        filters = channels * self.channel_multiplier
        return Conv2D(filters, self.kernel_size, 1, self.pad_mode, self.pad, self.stride, self.dilation, channels)

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        channels = require_image(self, "x", x, 4).shape[1]
        if require_image(self, "weight", weight, 4).shape[:2] != (self.channel_multiplier, channels):
            raise ValueError(
                f"{self.name} needs a weight of shape ({self.channel_multiplier}, {channels}, ...) for an input of "
                f"shape {x.shape}, but got {weight.shape}."
            )
        return self._grouped(channels)(x, weight.transpose(1, 0, 2, 3).reshape(-1, 1, *weight.shape[2:]))


class _Transposed(_Settings, ConvolutionBackward):
    def _spread(self, x: Tensor, weight: Tensor, size: Shape, geometry: Geometry) -> Tensor:
        filters = self._filters(x, weight)
        self._require_channels(x, weight, len(weight))
        if any(n < 1 for n in size) or geometry.output_size(size, self.kernel_size) != self.parts(x.shape)[2]:
            raise ValueError(
                f"{self.name} cannot make an output of spatial shape {size} from shape {x.shape} with kernel_size "
                f"{self.kernel_size}, stride {self.stride} and padding {geometry.padding}."
            )
        return apply(self, x, filters, size, geometry)

    def upsample(self, x: Tensor, weight: Tensor, output_padding: Ints = 0) -> Tensor:
        """Return the transposed convolution at the size that the attributes imply."""
        extras = self.checked_output_padding(output_padding)
        given = self.parts(require_image(self, "x", x, self.rank + 2, kinds=NUMBER).shape)[2]
        overhang = [span - stride for span, stride in zip(self._span, self.stride, strict=True)]
        growth = {
            "same": [0] * self.rank,
            "valid": [max(n, 0) for n in overhang],
            "pad": [n - sum(edges) + extra for n, edges, extra in zip(overhang, self._padding, extras, strict=True)],
        }[self.pad_mode]
        size = tuple([n * stride + more for n, stride, more in zip(given, self.stride, growth, strict=True)])
        # Extra positions that add up to a whole stride must not give the convolution another output.
        padding = [
            (before, after - extra // stride * stride)
            for (before, after), extra, stride in zip(self._geometry(size).padding, extras, self.stride, strict=True)
        ]
        return self._spread(x, weight, size, Geometry(self.stride, tuple(padding), self.dilation, self.group))

    def checked_output_padding(self, output_padding: Ints) -> Shape:
        """Return how many positions to add at the end of each axis."""
        extras = per_axis(self, "output_padding", output_padding, self.rank, at_least=0)
        if any(extras) and self.pad_mode != "pad":
            raise ValueError(f"{self.name} needs pad_mode='pad' to use 'output_padding', but got {self.pad_mode!r}.")
        if any(extra >= max(steps) for extra, *steps in zip(extras, self.stride, self.dilation, strict=True)):
            raise ValueError(
                f"{self.name} needs 'output_padding' below the stride or the dilation, but got {output_padding}."
            )
        return extras


@dataclass(eq=False, repr=False)
class Conv2DBackpropInput(_Transposed):
    """The gradient of `Conv2D` for an input of shape `input_size`, also known as a transposed convolution."""

    out_channel: int
    kernel_size: Ints
    pad_mode: str = "valid"
    pad: Ints = 0
    pad_list: Sequence[int] | None = None
    mode: int = 1
    stride: Ints = 1
    dilation: Ints = 1
    group: int = 1
    data_format: str = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pad_list is not None and any(self.pad_list):
            self.pad_mode, self._padding = "pad", as_padding(self, "pad_list", self.pad_list, 2)

    def __call__(self, dout: Tensor, weight: Tensor, input_size: ShapeLike) -> Tensor:
        shape = as_ints(self, "input_size", input_size, 4, at_least=0)
        size = self.parts(shape)[2]
        out = self._spread(dout, weight, size, self._geometry(size))
        if out.shape != shape:
            raise ValueError(
                f"{self.name} makes {out.shape} of {dout.shape} and {weight.shape}, but 'input_size' is {shape}."
            )
        return out


class Conv2DTranspose(Conv2DBackpropInput):
    """A transposed convolution with an output of shape `input_size`."""


@dataclass(eq=False, repr=False)
class Conv2DBackpropFilter(_Settings):
    """The gradient of `Conv2D` for a weight of shape `filter_size`."""

    out_channel: int
    kernel_size: Ints
    pad_mode: str = "valid"
    pad: Ints = 0
    pad_list: Sequence[int] | None = None
    mode: int = 1
    stride: Ints = 1
    dilation: Ints = 1
    group: int = 1
    data_format: str = "NCHW"

    def __call__(self, dout: Tensor, x: Tensor, filter_size: ShapeLike) -> Tensor:
        filters, channels, kernel = self.parts(as_ints(self, "filter_size", filter_size, 4, at_least=1))
        batch, given, size = self.parts(require_image(self, "x", x, 4).shape)
        geometry = self._geometry(size)
        if self.pad_list is not None and any(self.pad_list):
            geometry = replace(geometry, padding=as_padding(self, "pad_list", self.pad_list, 2))
        expected = self.joined(batch, filters, geometry.output_size(size, kernel))
        if require_tensor(self, "dout", dout).shape != expected or given != channels * self.group:
            raise ValueError(
                f"{self.name} got no convolution's shapes: input {x.shape}, weight {filter_size}, output {dout.shape}."
            )
        require_same_dtype(self, dout=dout, x=x)
        out = apply(ConvolutionWeightGrad(self.data_format), x, dout, (filters, channels, *kernel), geometry)
        return out.transpose(0, 2, 3, 1) if is_channels_last(self.data_format) else out


@dataclass(eq=False, repr=False)
class Conv3DTranspose(_Transposed):
    """A transposed convolution of volumes. The weight is `(in_channel, out_channel / group, *kernel_size)`."""

    in_channel: int
    out_channel: int
    kernel_size: Ints
    mode: int = 1
    pad_mode: str = "valid"
    pad: Ints = 0
    stride: Ints = 1
    dilation: Ints = 1
    group: int = 1
    output_padding: Ints = 0
    data_format: str = "NCDHW"
    rank = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int(self, "in_channel", self.in_channel, 1)
        self.checked_output_padding(self.output_padding)

    def __call__(self, dout: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return _biased(self.upsample(dout, weight, self.output_padding), bias)


def _biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else BiasAdd()(x, bias)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    pad_mode: str = "valid",
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate sequences of shape (batch, channels, length) with the filters of `weight`."""
    filters = require_image("conv1d", "weight", weight, 3, kinds=NUMBER).expand_dims(2)
    steps, gaps = (1, *per_axis("conv1d", "stride", stride, 1)), (1, *per_axis("conv1d", "dilation", dilation, 1))
    edges = (0, 0, *as_padding("conv1d", "padding", padding, 1)[0])
    return batched(
        "conv1d",
        input,
        1,
        lambda x: conv2d(x.expand_dims(2), filters, bias, steps, pad_mode, edges, gaps, groups).squeeze(2),
    )


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    pad_mode: str = "valid",
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate images of shape (batch, channels, height, width) with the filters of `weight`."""
    shape = require_image("conv2d", "weight", weight, 4, kinds=NUMBER).shape
    return _biased(Conv2D(shape[0], shape[2:], 1, pad_mode, padding, stride, dilation, groups)(input, weight), bias)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    pad_mode: str = "valid",
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate volumes of shape (batch, channels, depth, height, width) with the filters of `weight`."""
    shape = require_image("conv3d", "weight", weight, 5, kinds=NUMBER).shape
    return _biased(Conv3D(shape[0], shape[2:], 1, pad_mode, padding, stride, dilation, groups)(input, weight), bias)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """A transposed convolution of images. The weight is (in, out / groups, height, width)."""
    shape = require_image("conv_transpose2d", "weight", weight, 4).shape
    op = Conv2DTranspose(shape[0], shape[2:], "pad", padding, stride=stride, dilation=dilation, group=groups)
    return batched("conv_transpose2d", input, 2, lambda x: _biased(op.upsample(x, weight, output_padding), bias))


def conv3d_transpose(
    inputs: Tensor,
    weight: Tensor,
    pad_mode: str = "valid",
    padding: Ints = 0,
    stride: Ints = 1,
    dilation: Ints = 1,
    group: int = 1,
    output_padding: Ints = 0,
) -> Tensor:
    """A transposed convolution of volumes; see `Conv3DTranspose`."""
    given, made, *kernel = require_image("conv3d_transpose", "weight", weight, 5).shape
    return Conv3DTranspose(given, made * group, kernel, 1, pad_mode, padding, stride, dilation, group, output_padding)(
        inputs, weight
    )
