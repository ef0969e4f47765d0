"""Operators on tensors with a batch axis, a channel axis and spatial axes, and the arguments that they share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from sporax._src.core.checks import (
    FLOAT,
    as_ints,
    name_of,
    require_choice,
    require_kind,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.ir import Shape
from sporax._src.core.lengths import larger
from sporax._src.core.primitive import Primitive
from sporax._src.core.typing import Ints

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

Padding = tuple[tuple[int, int], ...]


class ChannelOperator(Primitive):
    """An operator whose `compute` works with channels last, whatever its `data_format`.

    Its other inputs and attributes must mean the same in either format, so that a pass can switch it.
    """

    data_format: str
    images: ClassVar[int] = 1  # how many of the leading inputs are in `data_format`
    returns_image: ClassVar[bool] = True  # whether the first output is
    compute: Callable[..., Any]

    def kernel(self, *inputs: Any) -> Any:
        if is_channels_last(self.data_format):
            return self.compute(*inputs)
        rank = inputs[0].ndim
        result = self.compute(
            *[x.transpose(channels_last(rank)) for x in inputs[: self.images]], *inputs[self.images :]
        )
        if not self.returns_image:
            return result
        order = channels_first(rank)
        return (result[0].transpose(order), *result[1:]) if isinstance(result, tuple) else result.transpose(order)

    def parts(self, shape: Shape) -> tuple[int, int, Shape]:
        """Return the batch size, the number of channels and the spatial shape."""
        return (
            (shape[0], shape[-1], shape[1:-1])
            if is_channels_last(self.data_format)
            else (shape[0], shape[1], shape[2:])
        )

    def joined(self, batch: int, channels: int, size: Shape) -> Shape:
        """Undo `parts`."""
        return (batch, *size, channels) if is_channels_last(self.data_format) else (batch, channels, *size)

    def channel_axis(self, rank: int) -> int:
        """Return the axis of the channels."""
        return rank - 1 if is_channels_last(self.data_format) else 1

    def other_axes(self, rank: int) -> tuple[int, ...]:
        """Return every axis but that of the channels."""
        return tuple(range(rank - 1)) if is_channels_last(self.data_format) else (0, *range(2, rank))

    def along_channels(self, vector: Tensor, rank: int) -> Tensor:
        """Return one value for each channel, shaped to broadcast against an input."""
        return vector.reshape(self.joined(1, vector.size, (1,) * (rank - 2)))

    def require_per_channel(self, x: Tensor, **vectors: Tensor) -> None:
        """Check that each vector has one value for each channel of `x`."""
        channels = self.parts(x.shape)[1]
        for name, vector in vectors.items():
            if require_tensor(self, name, vector).shape != (channels,):
                raise ValueError(
                    f"{self.name} needs '{name}' of shape ({channels},) for the channels of an input of shape "
                    f"{x.shape}, but got {vector.shape}."
                )


def is_channels_last(data_format: str) -> bool:
    """Tell whether a format such as "NCHW" ends with the channels."""
    return data_format[-1] == "C"


def channels_last(rank: int) -> tuple[int, ...]:
    """Return the transposition that moves the second axis to the end."""
    return (0, *range(2, rank), 1)


def channels_first(rank: int) -> tuple[int, ...]:
    """Return the transposition that undoes `channels_last`."""
    return (0, rank - 1, *range(1, rank - 1))


def as_format(who: object, data_format: str, rank: int = 2) -> str:
    """Check the `data_format` of an operator on `rank` spatial axes."""
    formats = ("NCDHW", "NDHWC") if rank == 3 else ("NCHW", "NHWC")
    return require_choice(who, "data_format", data_format, formats)


def as_pad_mode(who: object, pad_mode: str, modes: Sequence[str] = ("valid", "same", "pad")) -> str:
    """Return a `pad_mode` in lower case."""
    return require_choice(who, "pad_mode", require_type(who, "pad_mode", pad_mode, str).lower(), modes)


def per_axis(who: object, name: str, x: Any, rank: int, at_least: int = 1) -> Shape:
    """Return an int for each spatial axis. Ones for the batch and the channels may be given too."""
    if isinstance(x, tuple | list) and len(x) == rank + 2 and x[0] == 1 and 1 in (x[1], x[-1]):
        x = x[2:] if x[1] == 1 else x[1:-1]
    return as_ints(who, name, x[0] if isinstance(x, tuple | list) and len(x) == 1 else x, rank, at_least)


def as_padding(who: object, name: str, padding: Ints, rank: int, pad_mode: str = "pad") -> Padding:
    """Return (before, after) for each axis, from one int, one for each axis, or two for each axis."""
    if isinstance(padding, tuple | list) and len(padding) == 2 * rank:
        edges = as_ints(who, name, padding, at_least=0)
        pairs = tuple(zip(edges[::2], edges[1::2], strict=True))
    else:
        pairs = tuple([(edge, edge) for edge in per_axis(who, name, padding, rank, at_least=0)])
    if pad_mode != "pad" and any(map(any, pairs)):
        raise ValueError(f"{name_of(who)} needs pad_mode='pad' to use {name}={padding}, but got {pad_mode!r}.")
    return pairs


def spans(kernel: Shape, dilation: Shape) -> Shape:
    """Return how many positions a dilated kernel covers along each axis."""
    return tuple([gap * (taps - 1) + 1 for taps, gap in zip(kernel, dilation, strict=True)])


def same_padding(size: Shape, window: Shape, strides: Shape) -> Padding:
    """Return the padding that gives ceil(size / stride) outputs. An odd position goes at the end."""
    totals = [larger((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(size, window, strides, strict=True)]
    return tuple([(total // 2, total - total // 2) for total in totals])


def require_fit(who: object, shape: Shape, size: Shape, window: Shape, padding: Padding) -> None:
    """Check that a window has at least one position on a padded input of spatial shape `size`."""
    if any(n + sum(edges) < k for n, k, edges in zip(size, window, padding, strict=True)):
        raise ValueError(
            f"{name_of(who)} needs room for its window {window}, but got shape {shape} with padding {padding}."
        )


def require_image(who: object, name: str, x: Tensor, *ranks: int, kinds: str = FLOAT) -> Tensor:
    """Return `x` if it is a tensor of one of the ranks and kinds."""
    require_rank(who, name, require_tensor(who, name, x).shape, *ranks)
    require_kind(who, name, x.dtype, kinds)
    return x


def batched(who: object, x: Tensor, rank: int, function: Callable[[Tensor], Any]) -> Any:
    """Call a function of a batch with `rank` spatial axes on `x`, which may also be one sample."""
    require_rank(who, "x", require_tensor(who, "x", x).shape, rank + 1, rank + 2)
    if x.ndim == rank + 2:
        return function(x)
    result = function(x.expand_dims(0))
    return tuple([item.squeeze(0) for item in result]) if isinstance(result, tuple) else result.squeeze(0)
