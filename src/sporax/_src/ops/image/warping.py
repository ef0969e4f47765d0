"""Reading images at positions that a tensor gives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import widened
from sporax._src.backend.kernels.geometry import Geometry
from sporax._src.core.checks import (
    as_ints,
    require_choice,
    require_int,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Primitive
from sporax._src.core.typing import Ints, ShapeLike
from sporax._src.ops.base.layout import as_padding, per_axis, require_fit, require_image, spans
from sporax._src.ops.base.matmul import BatchMatMul
from sporax._src.ops.image.resizing import cubic_weights
from sporax._src.ops.nn.dense import bias_add

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["GridSampler2D", "GridSampler3D", "AffineGrid", "grid_sample", "affine_grid", "deformable_conv2d"]

Tap = tuple[Array, Array]  # whole-numbered positions along one axis, and their weights


def _linear_taps(places: Array) -> list[Tap]:
    low = jnp.floor(places)
    return [(low, 1 - (places - low)), (low + 1, places - low)]


def _sampled(x: Array, taps: Sequence[Sequence[Tap]]) -> Array:
    """Return weighted sums of the (batch, channels, ...) `x`, which is zero outside, from each axis's taps."""
    size, total = x.shape[2:], jnp.zeros((), x.dtype)
    rows = x.reshape(*x.shape[:2], -1).mT  # so that one lookup fetches all channels
    for corner in itertools.product(*taps):
        flat, weight, inside = 0, 1, True
        for (places, share), length in zip(corner, size, strict=True):
            flat, weight = flat * length + places.astype(np.int32), weight * share
            inside = inside & (places >= 0) & (places < length)
        values = jax.vmap(lambda image, at: image[at])(rows, jnp.where(inside, flat, 0))
        total = total + jnp.where(jnp.expand_dims(inside, -1), values, 0) * jnp.expand_dims(weight, -1)
    return jnp.moveaxis(total, -1, 1)


@dataclass(eq=False, repr=False)
class GridSampler2D(Primitive):
    """Read images at the (x, y) positions in `grid`, which run from -1 to 1 across the image."""

    interpolation_mode: str = "bilinear"
    padding_mode: str = "zeros"
    align_corners: bool = False
    rank: ClassVar[int] = 2

    def __post_init__(self) -> None:
        require_choice(self, "interpolation_mode", self.interpolation_mode, ("bilinear", "nearest", "bicubic"))
        require_choice(self, "padding_mode", self.padding_mode, ("zeros", "border", "reflection"))
        require_type(self, "align_corners", self.align_corners, bool)

    def __call__(self, input_x: Tensor, grid: Tensor) -> Tensor:
        x, grid = (
            require_image(self, "input_x", input_x, self.rank + 2),
            require_image(self, "grid", grid, self.rank + 2),
        )
        if (grid.shape[0], grid.shape[-1]) != (x.shape[0], self.rank):
            raise ValueError(
                f"{self.name} needs a grid of shape ({x.shape[0]}, ..., {self.rank}), but got {grid.shape}."
            )
        return apply(self, x, grid)

    def _inside(self, places: Array, length: int) -> Array:
        if self.padding_mode == "zeros":
            return places
        if self.padding_mode == "reflection":
            low, span = (0, max(length - 1, 1)) if self.align_corners else (-0.5, length)
            places = low + span - jnp.abs((places - low) % (2 * span) - span)
        return jnp.where(places <= 0, 0, jnp.where(places >= length - 1, length - 1, places))

    def _taps(self, unit: Array, length: int) -> list[Tap]:
        places = (unit + 1) / 2 * (length - 1) if self.align_corners else ((unit + 1) * length - 1) / 2
        if self.interpolation_mode == "nearest":
            return [(jnp.round(self._inside(places, length)), jnp.ones_like(places))]
        if self.interpolation_mode == "bilinear":
            return _linear_taps(self._inside(places, length))
        neighbours = [jnp.floor(places) + step for step in (-1, 0, 1, 2)]
        return [(self._inside(at, length), cubic_weights(jnp.abs(at - places), -0.75)) for at in neighbours]

    def kernel(self, x: Array, grid: Array) -> Array:
        taps = [self._taps(widened(grid)[..., -1 - axis], length) for axis, length in enumerate(x.shape[2:])]
        return _sampled(x, taps).astype(x.dtype)


class GridSampler3D(GridSampler2D):
    """Read volumes at the (x, y, z) positions in `grid`, which run from -1 to 1 across the volume."""

    rank = 3


@dataclass(eq=False, repr=False)
class AffineGrid(Primitive):
    """Return the grid, for an output of shape `output_size`, that each affine matrix in `theta` makes."""

    align_corners: bool = False

    def __call__(self, theta: Tensor, output_size: ShapeLike) -> Tensor:
        batch, _, *size = as_ints(self, "output_size", output_size, at_least=1)
        rank = len(size)
        if rank not in (2, 3) or require_image(self, "theta", theta).shape != (batch, rank, rank + 1):
            raise ValueError(
                f"AffineGrid needs 'theta' of shape (N, 2, 3) or (N, 3, 4), but got {theta.shape} "
                f"for shape {output_size}."
            )
        reaches = [float(n > 1) if self.align_corners else 1 - 1 / n for n in size]
        axes = np.meshgrid(
            *[np.linspace(-reach, reach, n) for reach, n in zip(reaches, size, strict=True)], indexing="ij"
        )
        points = np.stack([*axes[::-1], np.ones(size)], -1).reshape(1, -1, rank + 1)
        return BatchMatMul(transpose_b=True)(as_tensor(points, theta.dtype), theta).reshape(batch, *size, rank)


class DeformableConvolution(Primitive):
    """A convolution whose taps are each moved by an offset and scaled by a mask."""

    def kernel(self, x: Array, weight: Array, offsets: Array, geometry: Geometry, parts: int) -> Array:
        (batch, channels), (filters, _, height, width), size = x.shape[:2], weight.shape, offsets.shape[2:]
        moves = widened(offsets).reshape(batch, 3, parts, height, width, *size)
        across, down, mask = moves.swapaxes(0, 1).reshape(3, batch * parts, height, width, *size)
        row, column, i, j = np.ogrid[:height, :width, : size[0], : size[1]]
        (top, left), strides, gaps = geometry.before, geometry.strides, geometry.dilation
        rows, columns = i * strides[0] + row * gaps[0] - top, j * strides[1] + column * gaps[1] - left
        taps = [_linear_taps(down + rows.astype(down.dtype)), _linear_taps(across + columns.astype(down.dtype))]
        patches = _sampled(x.reshape(batch * parts, channels // parts, *x.shape[2:]), taps) * mask[:, None]
        groups = geometry.groups
        out = weight.reshape(groups, filters // groups, -1) @ patches.reshape(batch, groups, -1, math.prod(size))
        return out.reshape(batch, filters, *size).astype(x.dtype)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    interpolation_mode: str | None = None,
) -> Tensor:
    """Read images or volumes at the positions in `grid`; see `GridSampler2D`. `mode` was once `interpolation_mode`."""
    sampler = GridSampler2D if require_image("grid_sample", "input", input, 4, 5).ndim == 4 else GridSampler3D
    return sampler(interpolation_mode or mode, padding_mode, False if align_corners is None else align_corners)(
        input, grid
    )


def affine_grid(theta: Tensor, size: ShapeLike, align_corners: bool = False) -> Tensor:
    """Return the grid for `grid_sample` that each affine matrix in `theta` makes."""
    return AffineGrid(align_corners)(theta, size)


def deformable_conv2d(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    kernel_size: Ints,
    strides: Ints,
    padding: Ints,
    bias: Tensor | None = None,
    dilations: Ints = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: bool = True,
) -> Tensor:
    """A deformable convolution. The channels of `offsets` are all x offsets, then all y offsets, then all masks."""
    who = "deformable_conv2d"
    require_choice(who, "modulated", modulated, (True,))
    batch, channels, *size = require_image(who, "x", x, 4).shape
    kernel, parts = (
        per_axis(who, "kernel_size", kernel_size, 2),
        require_int(who, "deformable_groups", deformable_groups, 1),
    )
    steps, gaps = per_axis(who, "strides", strides, 2), per_axis(who, "dilations", dilations, 2)
    geometry = Geometry(steps, as_padding(who, "padding", padding, 2), gaps, require_int(who, "groups", groups, 1))
    require_fit(who, x.shape, tuple(size), spans(kernel, gaps), geometry.padding)
    filters = len(require_image(who, "weight", weight, 4))
    if channels % parts or channels % groups or filters % groups or weight.shape[1:] != (channels // groups, *kernel):
        raise ValueError(
            f"{who} needs channels that both kinds of groups divide, and a weight (filters, channels / groups, "
            f"*kernel_size), but got shapes {x.shape} and {weight.shape}."
        )
    shape = (batch, 3 * parts * math.prod(kernel), *geometry.output_size(tuple(size), kernel))
    if require_image(who, "offsets", offsets).shape != shape:
        raise ValueError(f"{who} needs 'offsets' of shape {shape}, but got {offsets.shape}.")
    out = apply(DeformableConvolution(), x, weight, offsets, geometry, parts)
    return out if bias is None else bias_add(out, bias)
