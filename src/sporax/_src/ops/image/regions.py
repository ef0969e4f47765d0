"""Resampling regions of images to one size."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import widened
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    FLOAT,
    as_ints,
    require_choice,
    require_int,
    require_kind,
    require_number,
    require_rank,
    require_tensor,
)
from sporax._src.core.contents import contents
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Primitive
from sporax._src.core.typing import ShapeLike
from sporax._src.ops.arrays.gather import require_indices
from sporax._src.ops.base.faults import require_in_range
from sporax._src.ops.image.boxes import require_boxes

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["ROIAlign", "CropAndResize", "crop_and_resize"]


def _bilinear(images: Array, owners: Array, ys: Array, xs: Array) -> Array:
    """Sample NHWC images at each region's rows `ys` and columns `xs`, which are clamped to the image."""

    def neighbours(places: Array, length: int) -> list[tuple[Array, Array]]:
        places = places.clip(0, length - 1)
        below = jnp.floor(places).astype(np.int32)
        return [(below, 1 - (places - below)), (jnp.minimum(below + 1, length - 1), places - below)]

    return sum(
        images[owners[:, None, None], y[:, :, None], x[:, None]] * (y_share[:, :, None] * x_share[:, None])[..., None]
        for y, y_share in neighbours(ys, images.shape[1])
        for x, x_share in neighbours(xs, images.shape[2])
    )


def _require_rois(who: object, features: Tensor, rois: Tensor) -> None:
    require_rank(who, "features", require_tensor(who, "features", features).shape, 4)
    require_kind(who, "features", features.dtype, FLOAT)
    owners = as_tensor(require_boxes(who, "rois", rois, columns=5)[:, 0], dtypes.int32)
    require_in_range(who, "rois[:, 0]", owners, 0, len(features))


@dataclass(eq=False, repr=False)
class ROIAlign(Primitive):
    """Average `sample_num` by `sample_num` bilinear samples in each bin of each region (image, x1, y1, x2, y2).

    With `sample_num=0` there is a sample for each whole pixel of a bin, which a graph cannot know, so it falls back.
    """

    pooled_height: int
    pooled_width: int
    spatial_scale: float
    sample_num: int = 2
    roi_end_mode: int = 1

    def __post_init__(self) -> None:
        as_ints(self, "pooled_height and pooled_width", (self.pooled_height, self.pooled_width), at_least=1)
        require_number(self, "spatial_scale", self.spatial_scale)
        require_int(self, "sample_num", self.sample_num)
        require_choice(self, "roi_end_mode", self.roi_end_mode, (0, 1))

    def __call__(self, features: Tensor, rois: Tensor) -> Tensor:
        _require_rois(self, features, rois)
        most = self.sample_num
        if most <= 0:
            most = int(self._bins(widened(contents(rois, "ROIAlign without 'sample_num'")))[1].max(initial=1))
        return apply(self, features, rois, most)

    def _bins(self, rois: Array) -> tuple[Array, Array]:
        """Return each region's start and the sides of its bins, as (x, y)."""
        starts = rois[:, 1:3] * self.spatial_scale
        sides = (rois[:, 3:] + self.roi_end_mode) * self.spatial_scale - starts
        counts = np.array([self.pooled_width, self.pooled_height], rois.dtype)
        return starts, (sides if self.roi_end_mode else sides.clip(1)) / counts

    def kernel(self, features: Array, rois: Array, most: int) -> Array:
        starts, sides = self._bins(widened(jax.lax.stop_gradient(rois)))

        def samples(axis: int, bins: int, length: int) -> tuple[Array, Array]:
            start, side, steps = (
                starts[:, axis, None, None],
                sides[:, axis, None, None],
                np.arange(most, dtype=sides.dtype),
            )
            count = most if self.sample_num > 0 else jnp.floor(side).clip(1)
            places = start + side * (np.arange(bins, dtype=sides.dtype)[:, None] + (steps + 0.5) / count)
            counted = (steps < count) & (places >= -1) & (places <= length)
            return places.reshape(len(rois), bins * most), counted.astype(places.dtype) / count

        _, channels, height, width = features.shape
        (xs, x_shares), (ys, y_shares) = samples(0, self.pooled_width, width), samples(1, self.pooled_height, height)
        values = _bilinear(widened(features).transpose(0, 2, 3, 1), rois[:, 0].astype(np.int32), ys, xs)
        values = values.reshape(*y_shares.shape, *x_shares.shape[1:], channels)
        pooled = (values * y_shares[..., None, None, None] * x_shares[:, None, None, :, :, None]).sum((2, 4))
        return pooled.transpose(0, 3, 1, 2).astype(features.dtype)


@dataclass(eq=False, repr=False)
class PsROIPooling(Primitive):
    """Average each bin of each region over channels of that bin's own, as R-FCN does; also return those channels."""

    pooled_height: int
    pooled_width: int
    num_rois: int
    spatial_scale: float
    out_dim: int
    group_size: int

    def __call__(self, features: Tensor, rois: Tensor) -> tuple[Tensor, Tensor]:
        _require_rois(self, features, rois)
        wanted, found = (self.num_rois, self.out_dim * self.group_size**2), (len(rois), features.shape[1])
        if wanted != found or max(self.pooled_height, self.pooled_width) > self.group_size:
            raise ValueError(
                f"PsROIPooling needs {wanted} regions and channels and a group for each bin, but got {found}."
            )
        return apply(self, features, rois)

    def kernel(self, features: Array, rois: Array) -> tuple[Array, Array]:
        corners = jnp.floor(widened(jax.lax.stop_gradient(rois)) + 0.5)

        def shares(axis: int, bins: int, length: int) -> Array:
            start = corners[:, 1 + axis, None] * self.spatial_scale
            side = ((corners[:, 3 + axis, None] + 1) * self.spatial_scale - start).clip(0.1) / bins
            edges, pixels = (start + side * np.arange(bins + 1, dtype=side.dtype))[..., None], np.arange(length)
            inside = ((pixels >= jnp.floor(edges[:, :-1])) & (pixels < jnp.ceil(edges[:, 1:]))).astype(side.dtype)
            return inside / inside.sum(-1, keepdims=True).clip(1)

        images, count, height, width = features.shape
        channels = np.arange(count, dtype=np.int32).reshape(self.out_dim, self.group_size, self.group_size)
        channels = channels[:, : self.pooled_height, : self.pooled_width]
        owners = jax.nn.one_hot(rois[:, 0].astype(np.int32), images, dtype=corners.dtype)
        rows, columns = shares(1, self.pooled_height, height), shares(0, self.pooled_width, width)
        pooled = jnp.einsum("rn,ndijhw,rih,rjw->rdij", owners, widened(features)[:, channels], rows, columns)
        return pooled.astype(features.dtype), jnp.broadcast_to(channels, pooled.shape)


@dataclass(eq=False, repr=False)
class CropAndResize(Primitive):
    """Resample boxes (y1, x1, y2, x2) of NHWC images to float32 crops. Coordinates run from 0 to 1 over an image.

    "bilinear" and "nearest" sample from corner to corner; "bilinear_v2" cuts out whole pixels and resizes them.
    """

    method: str = "bilinear"
    extrapolation_value: float = 0.0

    def __post_init__(self) -> None:
        require_choice(self, "method", self.method, ("bilinear", "nearest", "bilinear_v2"))
        require_number(self, "extrapolation_value", self.extrapolation_value)

    def __call__(self, x: Tensor, boxes: Tensor, box_index: Tensor, crop_size: ShapeLike) -> Tensor:
        require_rank(self, "x", require_tensor(self, "x", x).shape, 4)
        if require_indices(self, "box_index", box_index).shape != require_boxes(self, "boxes", boxes).shape[:1]:
            raise ValueError(
                f"CropAndResize needs an image for each of {boxes.shape[0]} boxes, but got {box_index.shape}."
            )
        require_in_range(self, "box_index", box_index, 0, x.shape[0])
        return apply(self, x, boxes, box_index, as_ints(self, "crop_size", crop_size, length=2, at_least=1))

    def _places(self, first: Array, last: Array, count: int, length: int) -> tuple[Array, Array]:
        """Return where each box is sampled along one axis, and which samples count as inside the image."""
        steps = np.arange(count, dtype=first.dtype)
        if self.method == "bilinear_v2":
            start = jnp.trunc(first * length)
            side = (jnp.trunc(last * length) - start + 1).clip(1)
            places = start + ((steps + 0.5) * side / count - 0.5).clip(0, side - 1)
            return places, jnp.ones(places.shape, bool)
        share = steps / (count - 1) if count > 1 else 0.5
        places = (first * (1 - share) + last * share) * (length - 1)
        # Rounding must not push a sample on the image's edge out of it.
        inside = (places >= -1e-6 * length) & (places <= length - 1 + 1e-6 * length)
        return jnp.floor(places + 0.5) if self.method == "nearest" else places, inside

    def kernel(self, images: Array, boxes: Array, owners: Array, size: tuple[int, int]) -> Array:
        y1, x1, y2, x2 = jnp.split(widened(boxes), 4, -1)
        ys, y_inside = self._places(y1, y2, size[0], images.shape[1])
        xs, x_inside = self._places(x1, x2, size[1], images.shape[2])
        inside = (y_inside[:, :, None] & x_inside[:, None])[..., None]
        return jnp.where(inside, _bilinear(images, owners, ys, xs), self.extrapolation_value).astype(np.float32)


def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: ShapeLike,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Resample boxes of NHWC images to one size; see `CropAndResize`."""
    return CropAndResize(method, extrapolation_value)(image, boxes, box_indices, crop_size)
