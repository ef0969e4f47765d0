"""Reading and decoding image files."""

import contextlib
import io
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sporax._src.core.checks import require_type
from sporax._src.core.typing import PathLike
from sporax._src.dataset import arguments
from sporax._src.dataset.rows import FileBytes
from sporax._src.dataset.transforms.base import refusal
from sporax._src.dataset.vision.base import ImageTransform, opencv

__all__ = ["Decode", "ImageReadMode", "read_file", "read_image"]

_JPEG_MAGIC = b"\xff\xd8\xff"
_JPEG_END = b"\xff\xd9"
# Arbitrary image data, with each of the eight restart markers in it.
_JPEG_FILLER = b"".join(b"\xa5\x5a" * 32 + bytes([0xFF, marker]) for marker in range(0xD0, 0xD8)) + b"\xa5\x5a" * 32
# Not every format that Pillow knows: it decodes EPS by running Ghostscript on the file.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")


def read_bytes(path: Path | str) -> FileBytes:
    return FileBytes.of(np.fromfile(path, np.uint8), str(path))


def _damaged(encoded: np.ndarray, cause: object) -> RuntimeError:
    what = f"'{origin}'" if (origin := getattr(encoded, "origin", None)) else f"{encoded.nbytes} bytes"
    return RuntimeError(f"Cannot decode {what} as an image: {cause}.")


def _load(content: bytes) -> Image.Image:
    Image.init()
    image = Image.open(io.BytesIO(content), formats=[name for name in _FORMATS if name in Image.OPEN])
    image.load()
    return image


def _completed(content: bytes) -> bytes:
    """Add the end marker to a JPEG that lacks nothing else: then no pixel depends on what stands before the marker."""
    if content.startswith(_JPEG_MAGIC) and not content.endswith(_JPEG_END):
        body = content.rstrip(b"\xff")
        with contextlib.suppress(Exception):  # reading it as it is explains the failure
            if _load(body + _JPEG_END).tobytes() == _load(body + _JPEG_FILLER + _JPEG_END).tobytes():
                return body + _JPEG_END
    return content


def _open_image(encoded: np.ndarray, content: bytes) -> Image.Image:
    try:
        return _load(content)
    except Image.UnidentifiedImageError:
        raise _damaged(encoded, "it is in no known format" if encoded.nbytes else "it is empty") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file
        raise _damaged(encoded, error) from None


def _decode_with_pillow(encoded: np.ndarray, mode: str, keeps_labels: bool = False) -> Image.Image:
    image = _open_image(encoded, _completed(encoded.tobytes()))
    if image.mode == mode:
        return image
    if image.mode.startswith(("I", "F")):
        levels = np.asarray(image)
        if not (keeps_labels and 0 <= levels.min() <= levels.max() <= 255):
            if image.mode == "F" or not 0 <= levels.min() <= levels.max() <= 0xFFFF:
                raise _damaged(encoded, f"its {levels.dtype} levels have no 8-bit form. Use read_image to keep them")
            levels = levels >> 8  # as OpenCV does; Pillow would clip a photograph to white
        return Image.fromarray(levels.astype(np.uint8)).convert(mode)
    return (image.convert("RGBA") if "transparency" in image.info else image).convert(mode)


def _decode_with_opencv(content: np.ndarray, flags: int) -> np.ndarray | None:
    with contextlib.suppress(opencv().error):
        return opencv().imdecode(content, flags)
    return None


def decode(encoded: np.ndarray) -> np.ndarray:
    """Decode to (H, W, 3) RGB, whatever the colour mode. As in MindSpore, an EXIF orientation is not applied."""
    content = np.frombuffer(np.ascontiguousarray(encoded), np.uint8)
    if content[:3].tobytes() == _JPEG_MAGIC:  # OpenCV gives the same pixels sooner, and Pillow explains a failure
        flags = opencv().IMREAD_COLOR_RGB | opencv().IMREAD_IGNORE_ORIENTATION
        if (image := _decode_with_opencv(content, flags)) is not None:
            return image
    return np.array(_decode_with_pillow(encoded, "RGB"))


def require_encoded(who: ImageTransform, value: Any) -> None:
    is_bytes = isinstance(value, np.ndarray) and value.dtype.kind == "S" and value.size == 1
    if not (is_bytes or (isinstance(value, np.ndarray) and value.dtype.itemsize == 1 and value.ndim == 1)):
        raise refusal(who, "the bytes of an image file", value)


class Decode(ImageTransform):
    """Decode the bytes of an image file, such as a JPEG or a PNG, to an `(H, W, 3)` RGB array of uint8.

    Args:
        to_pil: Give a PIL image, on which the transforms after it in the same `map` use Pillow.

    Example:
        >>> from PIL import Image
        >>> Image.new("RGB", (6, 4)).save("black.png")
        >>> content = np.fromfile("black.png", np.uint8)
        >>> ds.vision.Decode()(content).shape
        (4, 6, 3)
    """

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = self.__is_python__ = require_type(self, "to_pil", to_pil, bool)

    def __check__(self, image: Any) -> None:
        require_encoded(self, image)

    def __transform__(self, image: Any) -> Any:
        return _decode_with_pillow(image, "RGB", keeps_labels=True) if self.to_pil else decode(image)


class ImageReadMode(IntEnum):
    """The channels that `read_image` gives."""

    UNCHANGED = 0
    GRAYSCALE = 1
    COLOR = 2


def read_file(filename: PathLike) -> np.ndarray:
    """Return the bytes of a file as a uint8 vector."""
    return np.fromfile(arguments.file("read_file", "filename", filename), np.uint8)


def read_image(filename: PathLike, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> np.ndarray:
    """Return the image in a file as an (H, W, C) array, with 1 channel or 3.

    As in MindSpore, UNCHANGED keeps the file's depth, and the other modes give uint8 and apply an EXIF orientation.
    """
    require_type("read_image", "mode", mode, ImageReadMode)
    encoded, cv2 = read_bytes(arguments.file("read_image", "filename", filename)), opencv()
    content = _completed(encoded.tobytes())
    _open_image(encoded, content)  # OpenCV would give no cause for a damaged file
    flags = {
        ImageReadMode.UNCHANGED: cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION,
        ImageReadMode.GRAYSCALE: cv2.IMREAD_GRAYSCALE,
        ImageReadMode.COLOR: cv2.IMREAD_COLOR,
    }
    image = _decode_with_opencv(np.frombuffer(content, np.uint8), flags[mode])
    if image is None:  # a format that this build of OpenCV lacks
        return np.atleast_3d(np.array(_decode_with_pillow(encoded, "L" if mode is ImageReadMode.GRAYSCALE else "RGB")))
    return np.ascontiguousarray(np.atleast_3d(image)[..., 2::-1])
