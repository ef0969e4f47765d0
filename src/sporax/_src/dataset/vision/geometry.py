"""Functions that move pixels. Arrays go through OpenCV and PIL images through Pillow, whose values differ."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from sporax._src.dataset.vision.base import (
    Border,
    Inter,
    Picture,
    fill_for,
    get_image_size,
    is_pil,
    opencv,
    shaped_like,
    to_pil,
)

_PILLOW = {
    Inter.NEAREST: Image.Resampling.NEAREST,
    Inter.ANTIALIAS: Image.Resampling.LANCZOS,
    Inter.BILINEAR: Image.Resampling.BILINEAR,
    Inter.BICUBIC: Image.Resampling.BICUBIC,
    Inter.AREA: Image.Resampling.BOX,
    Inter.PILCUBIC: Image.Resampling.BICUBIC,
}
_OPENCV = {Inter.NEAREST: 0, Inter.BILINEAR: 1, Inter.BICUBIC: 2, Inter.AREA: 3}  # its INTER_ constants


def _frame_by_frame(function: Callable[..., Picture]) -> Callable[..., Picture]:
    """Let a function of one image take a video or a batch too."""

    @functools.wraps(function)
    def mapped(image: Picture, *args: Any) -> Picture:
        if is_pil(image) or image.ndim <= 3:
            return function(image, *args)
        frames = np.array([function(frame, *args) for frame in image.reshape(-1, *image.shape[-3:])])
        return frames.reshape(*image.shape[:-3], *frames.shape[1:])

    return mapped


@_frame_by_frame
def resize(image: Picture, size: Sequence[int], interpolation: Inter) -> Picture:
    height, width = size
    if is_pil(image):
        return image.resize((width, height), _PILLOW[interpolation])
    if interpolation not in _OPENCV:
        return shaped_like(image, np.array(resize(to_pil(image), size, interpolation)))
    return shaped_like(image, opencv().resize(image, (width, height), interpolation=_OPENCV[interpolation]))


def window(image: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """A part of the image, which for an array is a view."""
    full_height, full_width = get_image_size(image)
    if top + height > full_height or left + width > full_width:
        raise ValueError(f"a crop of {height}x{width} at ({top}, {left}) does not fit in {full_height}x{full_width}")
    if is_pil(image):
        return image.crop((left, top, left + width, top + height))
    rows, columns = slice(top, top + height), slice(left, left + width)
    return image[rows, columns] if image.ndim == 2 else image[..., rows, columns, :]


def crop(image: Picture, top: int, left: int, height: int, width: int) -> Picture:
    part = window(image, top, left, height, width)
    return part if is_pil(part) else part.copy()


@_frame_by_frame
def pad(image: Picture, padding: Sequence[int], colour: tuple[int, ...], mode: Border) -> Picture:
    """`padding` is (left, top, right, bottom)."""
    left, top, right, bottom = padding
    if is_pil(image):
        padded = Image.fromarray(pad(np.asarray(image), padding, colour, mode))
        if image.mode == "P":
            padded.putpalette(image.getpalette())
        return padded
    if mode is not Border.CONSTANT:
        return np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], mode.value)
    height, width = image.shape[:2]
    canvas = np.zeros((top + height + bottom, left + width + right, *image.shape[2:]), image.dtype)
    if any(colour):
        canvas[...] = fill_for(image, colour)
    canvas[top : top + height, left : left + width] = image
    return canvas


@_frame_by_frame
def flip(image: Picture, is_horizontal: bool) -> Picture:
    if is_pil(image):
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT if is_horizontal else Image.Transpose.FLIP_TOP_BOTTOM)
    if is_horizontal and image.dtype in (np.uint8, np.float32) and image.shape[2:] == (3,):
        return opencv().flip(image, 1)  # NumPy is slow to copy runs of three
    return np.flip(image, int(is_horizontal)).copy()


def _warp(image: np.ndarray, matrix: Any, size: Sequence[int], flags: int, colour: tuple[int, ...]) -> np.ndarray:
    warp = opencv().warpAffine if len(matrix) == 2 else opencv().warpPerspective
    return shaped_like(image, warp(image, matrix, (size[1], size[0]), flags=flags, borderValue=colour))


def _warp_flag(interpolation: Inter) -> int:
    if interpolation not in _OPENCV:
        raise ValueError(f"an array cannot be warped with Inter.{interpolation.name}")
    return _OPENCV[interpolation]


@_frame_by_frame
def rotate(
    image: Picture,
    degrees: float,
    resample: Inter = Inter.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    colour: tuple[int, ...] = (0, 0, 0),
) -> Picture:
    """Rotate anticlockwise about `center`, which is (x, y)."""
    if is_pil(image):
        return image.rotate(degrees, _PILLOW[resample], expand, center, fillcolor=fill_for(image, colour))
    height, width = size = image.shape[:2]
    matrix = opencv().getRotationMatrix2D(tuple(center or ((width - 1) / 2, (height - 1) / 2)), degrees, 1)
    if expand:
        cos, sin = np.abs(matrix[0, :2])
        bounds = np.array([width * cos + height * sin, width * sin + height * cos])
        matrix[:, 2] += (bounds - (width, height)) / 2
        size = round(bounds[1]), round(bounds[0])
    return _warp(image, matrix, size, _warp_flag(resample), colour)


@_frame_by_frame
def affine(
    image: Picture,
    degrees: float,
    shift: Sequence[float],
    scale: float,
    shear: Sequence[float],
    resample: Inter,
    colour: tuple[int, ...],
) -> Picture:
    """Shear, rotate clockwise and scale about the centre, then shift by (x, y) pixels."""
    height, width = get_image_size(image)
    angle, (shear_x, shear_y) = math.radians(degrees), np.tan(np.radians(shear))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    inverse = np.linalg.inv(scale * turn @ [[1, 0], [-shear_y, 1]] @ [[1, -shear_x], [0, 1]])
    centre = np.array([width, height]) / 2 + (0.5 if is_pil(image) else -0.5)
    matrix = np.column_stack([inverse, centre - inverse @ (centre + shift)])
    if is_pil(image):
        method, fill = Image.Transform.AFFINE, fill_for(image, colour)
        return image.transform(image.size, method, matrix.ravel().tolist(), _PILLOW[resample], fillcolor=fill)
    return _warp(image, matrix, (height, width), _warp_flag(resample) | opencv().WARP_INVERSE_MAP, colour)


@_frame_by_frame
def perspective(image: Picture, start: Any, end: Any, interpolation: Inter) -> Picture:
    """Move four (x, y) points from `start` to `end`."""
    inverse = opencv().getPerspectiveTransform(np.array(end, np.float32), np.array(start, np.float32))
    if is_pil(image):
        method = Image.Transform.PERSPECTIVE
        return image.transform(image.size, method, inverse.ravel()[:8].tolist(), _PILLOW[interpolation])
    return _warp(image, inverse, image.shape, _warp_flag(interpolation) | opencv().WARP_INVERSE_MAP, (0, 0, 0))
