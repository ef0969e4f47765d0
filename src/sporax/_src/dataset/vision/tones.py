"""Functions that change colours. As in MindSpore, an array and a PIL image can come out a few levels apart."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from sporax._src.dataset.vision.base import Picture, get_image_num_channels, is_pil, opencv, shaped_like

_LEVELS = np.arange(256)
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def _blend(image: np.ndarray, neutral: np.ndarray, factor: float) -> np.ndarray:
    return shaped_like(image, opencv().addWeighted(image, factor, neutral, 1 - factor, 0))


def _luminance(image: np.ndarray) -> np.ndarray:
    if get_image_num_channels(image) != 3:
        raise ValueError("it must have 3 channels, last")
    return opencv().cvtColor(image, opencv().COLOR_RGB2GRAY)


def grey(image: Picture, channels: int) -> Picture:
    if is_pil(image):
        return image.convert("L").convert("L" if channels == 1 else "RGB")
    plane = image.reshape(image.shape[:2]) if get_image_num_channels(image) == 1 else _luminance(image)
    return plane if channels == 1 else opencv().merge([plane] * 3)


def brightness(image: Picture, factor: float) -> Picture:
    return (
        ImageEnhance.Brightness(image).enhance(factor) if is_pil(image) else _blend(image, np.zeros_like(image), factor)
    )


def contrast(image: Picture, factor: float) -> Picture:
    if is_pil(image):
        return ImageEnhance.Contrast(image).enhance(factor)
    mean = opencv().mean(grey(image, 1))[0]
    return _blend(image, np.full_like(image, round(mean) if image.dtype.kind in "iu" else mean), factor)


def saturation(image: Picture, factor: float) -> Picture:
    if is_pil(image):
        return ImageEnhance.Color(image).enhance(factor)
    return image if get_image_num_channels(image) == 1 else _blend(image, grey(image, 3), factor)


def hue(image: Picture, turn: float) -> Picture:
    """Move round the colour wheel by `turn`, from -0.5 to 0.5."""
    if get_image_num_channels(image) == 1:
        return image
    shifted = ((_LEVELS + int(turn * 255)) % 256).astype(np.uint8)
    if is_pil(image):
        hues, *others = image.convert("HSV").split()
        return Image.merge("HSV", [hues.point(shifted.tolist()), *others]).convert(image.mode)
    cv2 = opencv()
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] = shifted[hsv[..., 0]] if hsv.dtype == np.uint8 else (hsv[..., 0] + 360 * turn) % 360
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def sharpness(image: Picture, factor: float) -> Picture:
    if is_pil(image):
        return ImageEnhance.Sharpness(image).enhance(factor)
    smooth = image.copy()  # the outermost pixels stay as they are
    smooth[1:-1, 1:-1] = shaped_like(image, opencv().filter2D(image, -1, _SMOOTHING))[1:-1, 1:-1]
    return _blend(image, smooth, factor)


def _require_bytes(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8:
        raise ValueError("it must be uint8")
    return image


def map_levels(image: Picture, table: np.ndarray) -> Picture:
    """Replace each of the 256 levels by its entry in `table`."""
    if is_pil(image):
        return image.point(table.tolist() * get_image_num_channels(image))
    return shaped_like(image, opencv().LUT(_require_bytes(image), table.astype(np.uint8)))


def invert(image: Picture) -> Picture:
    return map_levels(image, 255 - _LEVELS) if is_pil(image) else 255 - image


def posterize(image: Picture, bits: int) -> Picture:
    return map_levels(image, _LEVELS >> (8 - bits) << (8 - bits))


def solarize(image: Picture, low: float, high: float = 255) -> Picture:
    if not is_pil(image) and image.dtype != np.uint8:
        return np.where((low <= image) & (high >= image), 255 - image, image)
    return map_levels(image, np.where((low <= _LEVELS) & (high >= _LEVELS), 255 - _LEVELS, _LEVELS))


def gamma(image: Picture, exponent: float, gain: float) -> Picture:
    if not is_pil(image) and image.dtype.kind == "f":
        return np.clip(gain * image**exponent, 0, 1)
    levels = gain * (_LEVELS / 255) ** exponent
    return map_levels(image, np.clip((256 - 1e-3) * levels if is_pil(image) else 255.5 * levels, 0, 255).astype(int))


def _channel_by_channel(image: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    planes = opencv().split(_require_bytes(image))
    return shaped_like(image, opencv().merge([function(plane) for plane in planes]))


def equalize(image: Picture) -> Picture:
    return ImageOps.equalize(image) if is_pil(image) else _channel_by_channel(image, opencv().equalizeHist)


def auto_contrast(image: Picture, cutoff: float = 0.0, ignore: Sequence[int] = ()) -> Picture:
    """Stretch each channel to 0..255, without its `cutoff` per cent at either end or the levels in `ignore`."""

    def stretch(plane: Any) -> Any:
        return ImageOps.autocontrast(plane, cutoff, list(ignore))

    if is_pil(image):
        return stretch(image)
    return _channel_by_channel(image, lambda plane: np.asarray(stretch(Image.fromarray(plane))))
