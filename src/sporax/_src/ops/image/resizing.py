"""Changing the spatial size of images. Each way is one sparse linear map for each axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import namespace, widened
from sporax._src.core.checks import (
    ANY,
    FLOAT,
    as_ints,
    name_of,
    require_choice,
    require_number,
    require_type,
)
from sporax._src.core.contents import static
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.lengths import holds_free, is_free, larger
from sporax._src.core.primitive import Primitive
from sporax._src.core.typing import Ints, ShapeLike
from sporax._src.ops.base.layout import ChannelOperator, batched, require_image
from sporax._src.ops.nn.pooling import Pool

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "ResizeNearestNeighbor", "ResizeNearestNeighborV2", "ResizeBilinear", "ResizeBilinearV2", "ResizeBicubic",
    "ResizeLinear1D", "UpsampleNearest3D", "UpsampleTrilinear3D", "AdaptiveAvgPool2D", "AdaptiveAvgPool3D",
    "interpolate", "upsample", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
]  # fmt: skip

_MOST_TAPS = 8  # beyond this many inputs for an output, a dense product is faster than a sum of gathers


def cubic_weights(distances: Array, a: float) -> Array:
    """Return Keys' cubic convolution kernel at distances from 0 to 2."""
    near, far = ((a + 2) * distances - (a + 3)) * distances**2 + 1, a * (distances - 1) * (distances - 2) ** 2
    return namespace(distances).where(distances <= 1, near, far)


def adaptive_windows(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and the ends of `target` windows that cover `source` positions evenly."""
    places = (jnp if holds_free((source, target)) else np).arange(target)
    return places * source // target, -(-(places + 1) * source // target)


def _single(x: Any) -> Array:
    return x.dimension_as_value().astype(np.float32) if is_free(x) else np.float32(x)


@dataclass(frozen=True)
class AxisMap:
    """How `target` positions are made from `source` positions."""

    source: int
    target: int
    method: str  # "nearest", "linear", "area", "cubic", or "edge_cubic", which always repeats the edge as PyTorch does
    alignment: str  # "asymmetric", "half_pixel" or "align_corners"
    scale: float | None = None  # if other than target / source

    @property
    def is_free(self) -> bool:
        """Whether an export leaves a length free, so that the graph has to compute the taps."""
        return holds_free(self)

    def _centres(self, xp: Any) -> Array:
        # In float32, as in MindSpore: the rounding decides which neighbour is the nearest.
        places = xp.arange(self.target, dtype=np.float32)
        if self.alignment == "align_corners":
            return places * _single((self.source - 1) / larger(self.target - 1, 1))
        step = _single(1 / self.scale if self.scale else self.source / self.target)
        return (places + 0.5) * step - 0.5 if self.alignment == "half_pixel" else places * step

    def taps(self) -> tuple[Array, Array]:
        """Return a row of source positions for each target position, and their weights."""
        xp: Any = jnp if self.is_free else np
        if self.method == "area":
            starts, ends = (edges[:, None] for edges in adaptive_windows(self.source, self.target))
            places = starts + xp.arange(self.source // self.target + 2 if self.is_free else (ends - starts).max())
            weights = (places < ends) / (ends - starts)
        elif self.method == "nearest":
            places = xp.floor(self._centres(xp)[:, None] + (0 if self.alignment == "asymmetric" else 0.5))
            weights = xp.ones(places.shape)
        else:
            centres = self._centres(xp)[:, None].astype(np.float64)
            places = xp.floor(centres) + np.array([0, 1] if self.method == "linear" else [-1, 0, 1, 2])
            distances = abs(places - centres)
            weights = 1 - distances if self.method == "linear" else cubic_weights(distances, -0.75)
            if self.method == "cubic" and self.alignment == "half_pixel":  # TensorFlow's variant, which MindSpore uses
                weights = cubic_weights(distances, -0.5) * ((places >= 0) & (places < self.source))
                weights /= weights.sum(1, keepdims=True)
        return places.clip(0, self.source - 1).astype(np.int32), weights

    def transposed_taps(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of target positions for each source position, and their weights."""
        places, weights = self.taps()
        targets, sources, weights = np.nonzero(weights)[0], places[weights != 0], weights[weights != 0]
        order = sources.argsort(kind="stable")
        targets, sources, weights = targets[order], sources[order], weights[order]
        slots = np.arange(len(sources)) - np.searchsorted(sources, sources)
        rows, row_weights = np.zeros((self.source, slots.max() + 1), np.int32), np.zeros((self.source, slots.max() + 1))
        rows[sources, slots], row_weights[sources, slots] = targets, weights
        return rows, row_weights


def _mixed(x: Array, axis: int, places: np.ndarray, weights: np.ndarray) -> Array:
    if places.shape[1] == 1 and (weights == 1).all():
        return jnp.take(x, places[:, 0], axis, mode="clip")
    x = widened(x)
    if places.shape[1] > _MOST_TAPS:
        matrix = np.zeros((len(places), x.shape[axis]), x.dtype)
        np.add.at(matrix, (np.arange(len(places))[:, None], places), weights)
        return jnp.moveaxis(jnp.tensordot(matrix, x, (1, axis)), 0, axis)
    columns = weights.T.astype(x.dtype).reshape(*weights.T.shape, *[1] * (x.ndim - axis - 1))
    return sum(
        jnp.where(w != 0, jnp.take(x, at, axis, mode="clip") * w, 0) for at, w in zip(places.T, columns, strict=True)
    )


def _mixed_freely(x: Array, axis: int, each: AxisMap, transposed: bool) -> Array:
    if transposed:
        like = jnp.zeros((*x.shape[:axis], each.source, *x.shape[axis + 1 :]), x.dtype)
        out, pull_back = jax.vjp(lambda y: _mixed_freely(y, axis, each, False), like)
        return pull_back(x.astype(out.dtype))[0]
    places, weights = each.taps()
    if each.method == "nearest":
        return jnp.take(x, places[:, 0], axis, mode="clip")
    taken = jnp.take(widened(x), places, axis, mode="clip")
    weights = weights.astype(taken.dtype).reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
    return jnp.where(weights != 0, taken * weights, 0).sum(axis + 1)


@dataclass(eq=False, repr=False)
class Resize(ChannelOperator):
    """Apply an `AxisMap` to each spatial axis or, for the gradient, its transpose."""

    transposed: bool = False
    data_format: str = "NCHW"

    def compute(self, x: Array, maps: tuple[AxisMap, ...]) -> Array:
        out = x
        for axis, each in enumerate(maps, 1):
            if each.is_free:
                out = _mixed_freely(out, axis, each, self.transposed)
            elif each.source != each.target or each.scale not in (None, 1):
                out = _mixed(out, axis, *(each.transposed_taps() if self.transposed else each.taps()))
        return out.astype(x.dtype)

    def infer(self, x: Value, maps: tuple[AxisMap, ...]) -> Value:
        size = tuple([each.source if self.transposed else each.target for each in maps])
        return Value(None, self.joined(*self.parts(x.shape)[:2], size), x.dtype)

    def vjp(self, x: Tensor, maps: tuple[AxisMap, ...], out: Tensor, dout: Tensor) -> Tensor:
        return apply(Resize(not self.transposed, self.data_format), dout, maps)


def _resized(
    who: object,
    x: Tensor,
    rank: int,
    size: ShapeLike,
    method: str,
    alignment: str = "asymmetric",
    scales: Sequence[float] | None = None,
) -> Tensor:
    require_image(who, "x", x, rank + 2, kinds=ANY if method == "nearest" else FLOAT)
    size = as_ints(who, "size", size, rank, at_least=1)
    if 0 in x.shape[2:]:
        raise ValueError(f"{name_of(who)} needs an input with no empty spatial axis, but got shape {x.shape}.")
    axes = zip(x.shape[2:], size, scales or itertools.repeat(None), strict=False)
    return apply(Resize(), x, tuple([AxisMap(old, new, method, alignment, scale) for old, new, scale in axes]))


def _alignment(who: object, align_corners: bool, half_pixel_centers: bool) -> str:
    require_type(who, "half_pixel_centers", half_pixel_centers, bool)
    if require_type(who, "align_corners", align_corners, bool) and half_pixel_centers:
        raise ValueError(f"{name_of(who)} takes 'align_corners' or 'half_pixel_centers', but got both.")
    return "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"


@dataclass(eq=False, repr=False)
class _ResizeTo(Primitive):
    size: Sequence[int]
    align_corners: bool = False
    half_pixel_centers: bool = False
    method: ClassVar[str]

    def __post_init__(self) -> None:
        as_ints(self, "size", require_type(self, "size", self.size, tuple, list), 2, at_least=1)
        _alignment(self, self.align_corners, self.half_pixel_centers)

    def __call__(self, input_x: Tensor) -> Tensor:
        return _resized(
            self, input_x, 2, self.size, self.method, _alignment(self, self.align_corners, self.half_pixel_centers)
        )


class ResizeNearestNeighbor(_ResizeTo):
    """Resize images by copying pixels. By default, output pixel `i` is input pixel `floor(i * old / new)`.

    Args:
        size: The new `(height, width)`.
        align_corners: Make the first and the last pixels of the input and the output coincide.
        half_pixel_centers: Measure from the centres of pixels, like PyTorch's "nearest-exact". It excludes
            `align_corners`.

    Shape:
        `(batch, channels, height, width)` to `(batch, channels, *size)`.

    Example:
        >>> ops.ResizeNearestNeighbor((2, 4))(Tensor([[[[1.0, 2.0]]]])).tolist()
        [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """

    method = "nearest"


class ResizeBilinear(_ResizeTo):
    """Resize images to `size` by linear interpolation."""

    method = "linear"


@dataclass(eq=False, repr=False)
class _ResizeToInput(Primitive):
    align_corners: bool = False
    half_pixel_centers: bool = False
    method: ClassVar[str]

    def __post_init__(self) -> None:
        _alignment(self, self.align_corners, self.half_pixel_centers)

    def __call__(self, image: Tensor, size: ShapeLike) -> Tensor:
        return _resized(
            self, image, 2, size, self.method, _alignment(self, self.align_corners, self.half_pixel_centers)
        )


class ResizeNearestNeighborV2(_ResizeToInput):
    """Resize images to a size given with them, by taking the nearest pixel."""

    method = "nearest"


class ResizeBilinearV2(_ResizeToInput):
    """Resize images to a size given with them, by linear interpolation."""

    method = "linear"


class ResizeBicubic(_ResizeToInput):
    """Resize images to a size given with them, by cubic interpolation."""

    method = "cubic"


_ALIGNMENTS = ("align_corners", "half_pixel", "asymmetric")


@dataclass(eq=False, repr=False)
class ResizeLinear1D(Primitive):
    """Resize sequences by linear interpolation."""

    coordinate_transformation_mode: str = "align_corners"

    def __post_init__(self) -> None:
        require_choice(self, "coordinate_transformation_mode", self.coordinate_transformation_mode, _ALIGNMENTS)

    def __call__(self, x: Tensor, size: ShapeLike) -> Tensor:
        return _resized(self, x, 1, size, "linear", self.coordinate_transformation_mode)


class UpsampleNearest3D(Primitive):
    """Resize volumes to `output_size`, or by `scales`, by taking the nearest voxel."""

    def __call__(
        self, x: Tensor, output_size: ShapeLike | None = None, scales: float | Sequence[float] | None = None
    ) -> Tensor:
        return interpolate(require_image(self, "x", x, 5, kinds=ANY), output_size, scales)


@dataclass(eq=False, repr=False)
class UpsampleTrilinear3D(Primitive):
    """Resize volumes to `output_size`, or by `scales`, by linear interpolation."""

    align_corners: bool = False

    def __call__(
        self, x: Tensor, output_size: ShapeLike | None = None, scales: float | Sequence[float] | None = None
    ) -> Tensor:
        return interpolate(x, output_size, scales, "trilinear", self.align_corners)


# Each mode's method, and the number of spatial axes if it is fixed.
_MODES = {
    "nearest": ("nearest", 0),
    "nearest-exact": ("nearest", 0),
    "area": ("area", 0),
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
}


def interpolate(
    input: Tensor,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str | None = None,
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    **early: Any,  # not spelled out, because libraries tell the release by looking for `sizes` in this signature
) -> Tensor:
    """Resize to `size` or by `scale_factor`. The modes are those of PyTorch, and "nearest" is the default.

    The arguments of releases before 2.0, `(x, roi, scales, sizes, coordinate_transformation_mode, mode)`, work too.
    """
    require_image("interpolate", "input", input, 3, 4, 5, kinds=ANY)
    if isinstance(align_corners, str):
        return _early_interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor)
    if early:
        if unknown := early.keys() - {"roi", "scales", "sizes", "coordinate_transformation_mode"}:
            raise TypeError(f"interpolate got an unexpected keyword argument '{min(unknown)}'.")
        return _early_interpolate(input, mode=mode, **early)
    return resampled(input, size, scale_factor, mode, align_corners, recompute_scale_factor)


def resampled(
    input: Tensor,
    size: ShapeLike | None,
    scale_factor: float | Sequence[float] | None,
    mode: str | None,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    as_pytorch: bool = False,
) -> Tensor:
    """`interpolate` with today's arguments. `as_pytorch` follows PyTorch where MindSpore's `ops` does not."""
    who = "interpolate"
    method, rank = _MODES[require_choice(who, "mode", mode or "nearest", _MODES)]
    if align_corners is not None and not rank:
        raise ValueError(f"interpolate takes 'align_corners' only in the linear and cubic modes, but got {mode!r}.")
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError(f"interpolate needs either 'size' or 'scale_factor', but got {size} and {scale_factor}.")
    factors = None
    if size is None:
        factors = _factors(scale_factor, input.ndim - 2)
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
    alignment = _alignment(who, bool(align_corners), not align_corners and (rank > 0 or mode == "nearest-exact"))
    scales = None if recompute_scale_factor else factors
    if as_pytorch and method == "cubic":
        method = "edge_cubic"
    elif as_pytorch and scales and mode != "nearest-exact":
        # An axis that keeps its length is copied, whatever its factor, and "nearest" doubles one likewise.
        whole = (1, 2) if method == "nearest" else (1,)
        axes = zip(input.shape[2:], cast("list[int]", size), scales, strict=True)
        scales = [
            new / old if old and not is_free(new / old) and new / old in whole else scale for old, new, scale in axes
        ]
    return _resized(who, input, rank or input.ndim - 2, size, method, alignment, scales)


def _factors(given: Any, rank: int) -> list[float]:
    given = static(given, "'scale_factor' of interpolate")
    factors = given if isinstance(given, tuple) else (given,) * rank
    if len(factors) != rank:
        raise ValueError(f"interpolate needs one scale factor, or {rank}, but got {given}.")
    return [require_number("interpolate", "scale_factor", factor, 0, ends="()") for factor in factors]


def _early_interpolate(
    x: Tensor,
    roi: Any = None,  # no mode of those releases read it
    scales: Any = None,
    sizes: Any = None,
    coordinate_transformation_mode: str | None = None,
    mode: str | None = None,
) -> Tensor:
    who, alignment = "interpolate", coordinate_transformation_mode
    rank = _MODES[require_choice(who, "mode", mode or "linear", ("linear", "bilinear"))][1]
    alignment = require_choice(who, "coordinate_transformation_mode", alignment or "align_corners", _ALIGNMENTS)
    if (sizes is None) == (scales is None):
        raise ValueError(f"interpolate needs either 'sizes' or 'scales', but got {sizes} and {scales}.")
    if sizes is None:
        sizes = [math.floor(n * factor) for n, factor in zip(x.shape, _factors(scales, x.ndim), strict=True)][2:]
    return _resized(who, x, rank, sizes, "linear", alignment)


upsample = interpolate


def adaptive_size(who: object, output_size: int | Sequence[int | None] | Tensor, size: Shape) -> Shape:
    """Return the spatial shape that adaptive pooling should give. None, or -1, keeps an axis as it is."""
    if isinstance(output_size, tuple | list) and len(output_size) == len(size):
        output_size = [old if new is None or new == -1 else new for old, new in zip(size, output_size, strict=True)]
    return as_ints(who, "output_size", output_size, len(size), at_least=1)


def even_pool(who: object, given: Shape, size: Shape) -> Pool | None:
    """Return the ordinary pooling that makes spatial shape `size` of `given`, if there is one."""
    if any(is_free(old % new) or old % new for old, new in zip(given, size, strict=True)):
        return None
    return Pool(who, len(size), [old // new for old, new in zip(given, size, strict=True)], None)


def _adaptive_mean(who: object, x: Tensor, rank: int, output_size: int | Sequence[int | None] | Tensor) -> Tensor:
    def pooled(x: Tensor) -> Tensor:
        size = adaptive_size(who, output_size, x.shape[2:])
        pool = even_pool(who, x.shape[2:], size)
        return pool.mean(x) if pool else _resized(who, x, rank, size, "area")

    return batched(who, x, rank, pooled)


@dataclass(eq=False, repr=False)
class AdaptiveAvgPool2D(Primitive):
    """Average an image over as many even windows as give `output_size`."""

    output_size: int | Sequence[int | None]
    rank: ClassVar[int] = 2

    def __post_init__(self) -> None:
        adaptive_size(self, self.output_size, (1,) * self.rank)

    def __call__(self, input: Tensor) -> Tensor:
        return _adaptive_mean(self, input, self.rank, self.output_size)


class AdaptiveAvgPool3D(AdaptiveAvgPool2D):
    """Average a volume over as many even windows as give `output_size`."""

    rank = 3


def adaptive_avg_pool1d(input: Tensor, output_size: Ints) -> Tensor:
    """Average a sequence over `output_size` even windows."""
    return _adaptive_mean("adaptive_avg_pool1d", input, 1, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average an image over as many even windows as give `output_size`."""
    return AdaptiveAvgPool2D(output_size)(input)


def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Average a volume over as many even windows as give `output_size`."""
    return AdaptiveAvgPool3D(output_size)(input)
