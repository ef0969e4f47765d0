"""Cutting images into patches, and adding patches back together."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.kernels.geometry import Geometry
from sporax._src.core.checks import (
    ANY,
    INEXACT,
    as_ints,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape
from sporax._src.core.primitive import Primitive
from sporax._src.core.typing import Ints, ShapeLike
from sporax._src.ops.base.layout import as_padding, batched, per_axis, require_fit, require_image, spans

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["Im2Col", "Col2Im", "unfold", "fold", "col2im"]


class Patches(Primitive):
    """Return, as (batch, channels, taps, rows, columns), what each tap of a kernel meets at each of its positions."""

    def kernel(self, x: Array, kernel: Shape, geometry: Geometry) -> Array:
        rows, columns = geometry.output_size(x.shape[2:], kernel)
        (down, across), (row_gap, column_gap) = geometry.strides, geometry.dilation
        x = jnp.pad(x, [(0, 0), (0, 0), *geometry.padding])
        taps = [
            x[..., i * row_gap :: down, j * column_gap :: across][..., :rows, :columns] for i, j in np.ndindex(kernel)
        ]
        return jnp.stack(taps, 2)


class PatchSum(Primitive):
    """The transpose of `Patches`, for images of spatial shape `size`."""

    def kernel(self, patches: Array, size: Shape, kernel: Shape, geometry: Geometry) -> Array:
        images = jnp.zeros((*patches.shape[:2], *size), patches.dtype)
        return jax.vjp(lambda x: Patches().kernel(x, kernel, geometry), images)[1](patches)[0]


def patches(who: object, x: Tensor, kernel: Shape, geometry: Geometry) -> Tensor:
    """Check that a kernel fits a batch of images, and return their `Patches`."""
    require_fit(who, x.shape, x.shape[2:], spans(kernel, geometry.dilation), geometry.padding)
    return apply(Patches(), x, kernel, geometry)


def _settings(who: object, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> tuple[Shape, Geometry]:
    steps, gaps = per_axis(who, "stride", stride, 2), per_axis(who, "dilation", dilation, 2)
    return per_axis(who, "kernel_size", kernel_size, 2), Geometry(
        steps, as_padding(who, "padding", padding, 2), gaps, 1
    )


@dataclass(eq=False, repr=False)
class Im2Col(Primitive):
    """Return the patches of images as (batch, channels, taps, positions)."""

    ksizes: Ints
    strides: Ints = 1
    dilations: Ints = 1
    pads: Ints = 0

    def __post_init__(self) -> None:
        self._settings = _settings(self, self.ksizes, self.dilations, self.pads, self.strides)

    def __call__(self, x: Tensor) -> Tensor:
        out = patches(self, require_image(self, "x", x, 4, kinds=ANY), *self._settings)
        return out.reshape(*out.shape[:3], math.prod(out.shape[3:]))


@dataclass(eq=False, repr=False)
class Col2Im(Primitive):
    """Add (batch, channels, taps, positions) patches into images of spatial shape `output_size`."""

    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1

    def __post_init__(self) -> None:
        self._settings = _settings(self, self.kernel_size, self.dilation, self.padding, self.stride)

    def __call__(self, x: Tensor, output_size: ShapeLike) -> Tensor:
        size, (kernel, geometry) = as_ints(self, "output_size", output_size, 2, at_least=1), self._settings
        counts = geometry.output_size(size, kernel)
        expected = math.prod(kernel), math.prod(counts)
        if require_image(self, "x", x, 4, kinds=INEXACT).shape[2:] != expected:
            raise ValueError(
                f"Col2Im needs {expected} taps and positions for images of size {size}, but got shape {x.shape}."
            )
        return apply(PatchSum(), x.reshape(*x.shape[:3], *counts), size, kernel, geometry)


def unfold(input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> Tensor:
    """Return the patches of images as (batch, channels * taps, positions)."""
    out = Im2Col(kernel_size, stride, dilation, padding)(input)
    return out.reshape(out.shape[0], out.shape[1] * out.shape[2], out.shape[3])


def col2im(
    input_x: Tensor, output_size: ShapeLike, kernel_size: Ints, dilation: Ints, padding_value: Ints, stride: Ints
) -> Tensor:
    """Add patches into images; see `Col2Im`."""
    return Col2Im(kernel_size, dilation, padding_value, stride)(input_x, output_size)


def fold(
    input: Tensor, output_size: ShapeLike, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """Add (batch, channels * taps, positions) patches into images of spatial shape `output_size`."""
    taps = math.prod(per_axis("fold", "kernel_size", kernel_size, 2))

    def folded(x: Tensor) -> Tensor:
        if x.shape[1] % taps:
            raise ValueError(
                f"fold needs a multiple of the kernel's {taps} taps along the channels, but got shape {x.shape}."
            )
        return col2im(x.reshape(x.shape[0], -1, taps, x.shape[2]), output_size, kernel_size, dilation, padding, stride)

    return batched("fold", input, 1, folded)
