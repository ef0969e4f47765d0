"""Layers that rearrange their input."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sporax._src.backend.kernels.geometry import Geometry
from sporax._src.core.checks import (
    ANY,
    as_axis,
    as_ints,
    require_int,
    require_tensor,
    require_type,
)
from sporax._src.core.primitive import Primitive
from sporax._src.core.typing import Nest
from sporax._src.nn.cell import Cell
from sporax._src.ops.base.joining import stack
from sporax._src.ops.base.layout import as_pad_mode, require_image, same_padding, spans
from sporax._src.ops.image.blocks import channel_shuffle, pixel_shuffle, pixel_unshuffle
from sporax._src.ops.image.patches import patches
from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Identity", "Flatten", "Unflatten", "PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold", "TimeDistributed",
]  # fmt: skip


class Identity(Cell):
    """Return the input. Any arguments are accepted, so that it can stand in for another layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def construct(self, input: Nest) -> Nest:
        return input


class Flatten(Cell):
    """Join the axes from `start_dim` to `end_dim`, both included, into one. By default only the batch axis stays.

    Example:
        >>> nn.Flatten()(ops.ones((2, 3, 4, 5))).shape
        (2, 60)
        >>> nn.Flatten(0, 1)(ops.ones((2, 3, 4, 5))).shape
        (6, 4, 5)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = require_int(self, "start_dim", start_dim), require_int(self, "end_dim", end_dim)

    def construct(self, x: Tensor) -> Tensor:
        shape = require_tensor(self, "x", x).shape
        start, end = as_axis(self, self.start_dim, x.ndim, "start_dim"), as_axis(self, self.end_dim, x.ndim, "end_dim")
        if start > end:
            raise ValueError(
                f"Flatten needs 'start_dim' before 'end_dim', but got {start} and {end} for shape {shape}."
            )
        return x.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


class Unflatten(Cell):
    """Split an axis into several."""

    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.axis = require_int(self, "axis", axis)
        self.unflattened_size = require_type(self, "unflattened_size", unflattened_size, tuple, list)

    def construct(self, input_x: Tensor) -> Tensor:
        axis = as_axis(self, self.axis, require_tensor(self, "input_x", input_x).ndim)
        return input_x.reshape(*input_x.shape[:axis], *self.unflattened_size, *input_x.shape[axis + 1 :])


class PixelShuffle(Cell):
    """Trade channels for a height and width that are `upscale_factor` times as large."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = require_int(self, "upscale_factor", upscale_factor, 1)

    def construct(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Cell):
    """Undo `PixelShuffle`."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = require_int(self, "downscale_factor", downscale_factor, 1)

    def construct(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Cell):
    """Interleave the channels of `groups` equal groups."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = require_int(self, "groups", groups, 1)

    def construct(self, x: Tensor) -> Tensor:
        return channel_shuffle(x, self.groups)


class Unfold(Cell):
    """Put each patch of an image into the channels, tap by tap. Sizes are given as (1, rows, columns, 1)."""

    def __init__(
        self, ksizes: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str = "valid"
    ) -> None:
        super().__init__()
        for name, sizes in (("ksizes", ksizes), ("strides", strides), ("rates", rates)):
            if as_ints(self, name, require_type(self, name, sizes, tuple, list), 4, at_least=1)[::3] != (1, 1):
                raise ValueError(f"Unfold needs '{name}' of the form (1, rows, columns, 1), but got {sizes}.")
        self.ksizes, self.strides, self.rates = tuple(ksizes), tuple(strides), tuple(rates)
        self.padding = as_pad_mode(self, padding, ("valid", "same"))

    def construct(self, input_x: Tensor) -> Tensor:
        x = require_image(self, "input_x", input_x, 4, kinds=ANY)
        kernel, strides, rates = self.ksizes[1:3], self.strides[1:3], self.rates[1:3]
        edges = same_padding(x.shape[2:], spans(kernel, rates), strides) if self.padding == "same" else ((0, 0),) * 2
        out = patches(self, x, kernel, Geometry(strides, edges, rates, 1)).transpose(0, 2, 1, 3, 4)
        return out.reshape(x.shape[0], x.shape[1] * math.prod(kernel), *out.shape[3:])


class TimeDistributed(Cell):
    """Apply a layer to each step along `time_axis`: all at once, if told of an axis to join that one with."""

    def __init__(self, layer: Cell | Primitive, time_axis: int, reshape_with_axis: int | None = None) -> None:
        super().__init__()
        self.layer = require_type(self, "layer", layer, Cell, Primitive)
        self.time_axis = require_int(self, "time_axis", time_axis)
        self.reshape_with_axis = require_type(self, "reshape_with_axis", reshape_with_axis, int, type(None))

    def construct(self, inputs: Tensor) -> Tensor:
        time = as_axis(self, self.time_axis, require_tensor(self, "inputs", inputs).ndim, "time_axis")
        if self.reshape_with_axis is None:
            return stack(
                [self.layer(inputs[(slice(None),) * time + (step,)]) for step in range(inputs.shape[time])], time
            )
        partner = as_axis(self, self.reshape_with_axis, inputs.ndim, "reshape_with_axis")
        if partner == time:
            raise ValueError(f"TimeDistributed needs two different axes, but got {time} twice.")
        at = partner - (time < partner)
        x = _moved(inputs, time, at + 1)
        out = self.layer(x.reshape(*x.shape[:at], -1, *x.shape[at + 2 :]))
        return _moved(out.reshape(*out.shape[:at], *x.shape[at : at + 2], *out.shape[at + 1 :]), at + 1, time)


def _moved(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(target, order.pop(source))
    return x.transpose(order)
