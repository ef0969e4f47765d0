"""Bounding boxes, as rows of (x1, y1, x2, y2). Except in `NMSWithMask`, a box includes its last pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import widened
from sporax._src.core.checks import (
    FLOAT,
    REAL,
    as_ints,
    name_of,
    require_choice,
    require_kind,
    require_number,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Primitive
from sporax._src.core.promotion import promote

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "IOU", "NMSWithMask", "CheckValid", "BoundingBoxEncode", "BoundingBoxDecode", "iou", "check_valid",
    "bounding_box_encode", "bounding_box_decode",
]  # fmt: skip


def require_boxes(who: object, name: str, boxes: Tensor, columns: int = 4, kinds: str = FLOAT) -> Tensor:
    """Return `boxes` if it is a matrix with a row for each box."""
    require_kind(who, name, require_tensor(who, name, boxes).dtype, kinds)
    if boxes.ndim != 2 or boxes.shape[1] != columns:
        raise ValueError(f"{name_of(who)} needs '{name}' of shape (boxes, {columns}), but got {boxes.shape}.")
    return boxes


def _area(low: Array, high: Array, last_pixel: int) -> Array:
    sides = high - low + last_pixel
    return sides[..., 0] * sides[..., 1]


def overlap(a: Array, b: Array, last_pixel: int, *, of_first: bool = False) -> Array:
    """Return the area that boxes share, as a part of their union or of the first one."""
    low, high = jnp.maximum(a[..., :2], b[..., :2]), jnp.minimum(a[..., 2:4], b[..., 2:4])
    shared = _area(low, jnp.maximum(high, low - last_pixel), last_pixel)
    first, second = (_area(box[..., :2], box[..., 2:4], last_pixel) for box in (a, b))
    return shared / ((first if of_first else first + second - shared) + 1e-10)


@dataclass(eq=False, repr=False)
class IOU(Primitive):
    """Return the overlap of each true box (rows) and anchor (columns), over their union or, for "iof", the former."""

    mode: str = "iou"
    differentiable = False

    def __post_init__(self) -> None:
        require_choice(self, "mode", self.mode, ("iou", "iof"))

    def __call__(self, anchor_boxes: Tensor, gt_boxes: Tensor) -> Tensor:
        boxes = require_boxes(self, "anchor_boxes", anchor_boxes), require_boxes(self, "gt_boxes", gt_boxes)
        return apply(self, *promote(self, *boxes))

    def kernel(self, anchors: Array, truths: Array) -> Array:
        return overlap(widened(truths)[:, None], widened(anchors), 1, of_first=self.mode == "iof").astype(truths.dtype)


@dataclass(eq=False, repr=False)
class NMSWithMask(Primitive):
    """Sort boxes by the score in their fifth column, and drop each that overlaps too much with a better one that stays.

    Returns the sorted boxes, their positions in that order, and a mask of those that stay.
    """

    iou_threshold: float = 0.5
    differentiable = False

    def __post_init__(self) -> None:
        require_number(self, "iou_threshold", self.iou_threshold)

    def __call__(self, bboxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return apply(self, require_boxes(self, "bboxes", bboxes, columns=5))

    def kernel(self, boxes: Array) -> tuple[Array, Array, Array]:
        boxes = boxes[jnp.argsort(-boxes[:, 4])]
        wide, places = widened(boxes), jnp.arange(boxes.shape[0], dtype=np.int32)

        def suppress(stays: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
            place, box = row
            beaten = (places > place) & (overlap(box, wide, 0) > self.iou_threshold)
            return stays & ~(stays[place] & beaten), None

        stays = jnp.ones(boxes.shape[0], bool)
        return boxes, places, jax.lax.scan(suppress, stays, (places, wide))[0] if boxes.shape[0] else stays


class CheckValid(Primitive):
    """Tell which boxes lie inside an image, given as (height, width, scale)."""

    differentiable = False

    def __call__(self, bboxes: Tensor, img_metas: Tensor) -> Tensor:
        if require_tensor(self, "img_metas", img_metas).ndim != 1 or img_metas.size < 3:
            raise ValueError(f"CheckValid needs 'img_metas' to be (height, width, scale), but got {img_metas.shape}.")
        return apply(self, require_boxes(self, "bboxes", bboxes, kinds=REAL), img_metas)

    def kernel(self, boxes: Array, image: Array) -> Array:
        image = image.astype(np.float32)
        return ((boxes[:, :2] >= 0) & (boxes[:, 2:] <= image[1::-1] * image[2] - 1)).all(-1)


def _centres_and_sides(boxes: Array) -> tuple[Array, Array]:
    low, high = jnp.split(widened(boxes), 2, -1)
    return (low + high) / 2, high - low + 1


class _BoxCoding(Primitive):
    means: Sequence[float]
    stds: Sequence[float]
    differentiable = False

    def __post_init__(self) -> None:
        for name in ("means", "stds"):
            numbers = require_type(self, name, getattr(self, name), tuple, list)
            if len(numbers) != 4:
                raise ValueError(f"{self.name} needs four '{name}', but got {numbers}.")
            setattr(self, name, tuple([require_number(self, name, x) for x in numbers]))

    def _apply(self, anchors: Tensor, name: str, others: Tensor) -> Tensor:
        if require_boxes(self, "anchor_box", anchors).shape != require_boxes(self, name, others).shape:
            raise ValueError(
                f"{self.name} needs a row of '{name}' for each of {len(anchors)} anchors, but got {len(others)}."
            )
        return apply(self, *promote(self, anchors, others))


@dataclass(eq=False, repr=False)
class BoundingBoxEncode(_BoxCoding):
    """Describe each true box by its anchor's shift and log-scale, less `means` and over `stds`."""

    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0)

    def __call__(self, anchor_box: Tensor, groundtruth_box: Tensor) -> Tensor:
        return self._apply(anchor_box, "groundtruth_box", groundtruth_box)

    def kernel(self, anchors: Array, truths: Array) -> Array:
        (centres, sides), (true_centres, true_sides) = _centres_and_sides(anchors), _centres_and_sides(truths)
        deltas = jnp.concatenate([(true_centres - centres) / sides, jnp.log(true_sides / sides)], -1)
        means, stds = np.array([self.means, self.stds], deltas.dtype)
        return ((deltas - means) / stds).astype(anchors.dtype)


@dataclass(eq=False, repr=False)
class BoundingBoxDecode(_BoxCoding):
    """Undo `BoundingBoxEncode`, with the scale bounded by `wh_ratio_clip` and the boxes by (height, width)."""

    max_shape: Sequence[int] | None
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0)
    wh_ratio_clip: float = 0.016

    def __call__(self, anchor_box: Tensor, deltas: Tensor) -> Tensor:
        require_number(self, "wh_ratio_clip", self.wh_ratio_clip, 0, ends="(]")
        return self._apply(anchor_box, "deltas", deltas)

    def kernel(self, anchors: Array, deltas: Array) -> Array:
        centres, sides = _centres_and_sides(anchors)
        means, stds = np.array([self.means, self.stds], centres.dtype)
        shifts, scales = jnp.split(deltas * stds + means, 2, -1)
        limit = abs(math.log(self.wh_ratio_clip))
        centres, reach = centres + sides * shifts, (sides * jnp.exp(scales.clip(-limit, limit)) - 1) / 2
        boxes = jnp.concatenate([centres - reach, centres + reach], -1)
        if self.max_shape is not None:
            boxes = boxes.clip(0, np.array(as_ints(self, "max_shape", self.max_shape, 2)[::-1] * 2))
        return boxes.astype(anchors.dtype)


def iou(anchor_boxes: Tensor, gt_boxes: Tensor, mode: str = "iou") -> Tensor:
    """Return the overlap of each true box with each anchor; see `IOU`."""
    return IOU(mode)(anchor_boxes, gt_boxes)


def check_valid(bboxes: Tensor, img_metas: Tensor) -> Tensor:
    """Tell which boxes lie inside an image, given as (height, width, scale)."""
    return CheckValid()(bboxes, img_metas)


def bounding_box_encode(
    anchor_box: Tensor,
    groundtruth_box: Tensor,
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
) -> Tensor:
    """Describe each true box relative to its anchor; see `BoundingBoxEncode`."""
    return BoundingBoxEncode(means, stds)(anchor_box, groundtruth_box)


def bounding_box_decode(
    anchor_box: Tensor,
    deltas: Tensor,
    max_shape: Sequence[int] | None,
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    """Undo `bounding_box_encode`; see `BoundingBoxDecode`."""
    return BoundingBoxDecode(max_shape, means, stds, wh_ratio_clip)(anchor_box, deltas)
