"""What Python and its libraries have dropped since MindSpore programs were written, and how each is brought back.

`startup/sitecustomize.py` loads this file before anything else, so it imports nothing of Sporax's, and a library is
cured only once the program imports it.
"""

from __future__ import annotations

import collections.abc
import ctypes
import functools
import importlib.machinery
import math
import os
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

Cures = dict[str, object]  # by a dotted name inside the module
Function = Callable[..., Any]


def _numpy(np: Any) -> Cures:
    np.set_printoptions(legacy="1.25")  # scalars print as `0.5` and not `np.float32(0.5)`, in files too
    return {
        # Other names for what is still there
        **{kind.__name__: kind for kind in (int, float, complex, object, str)},
        **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), np.inf),
        **dict.fromkeys(("NaN", "NAN"), np.nan),
        "NINF": -np.inf,
        "PZERO": 0.0,
        "NZERO": -0.0,
        "unicode": str,
        "bool8": np.bool_,
        "int0": np.intp,
        "uint0": np.uintp,
        "float_": np.float64,
        "longfloat": np.longdouble,
        "complex_": np.complex128,
        "cfloat": np.complex128,
        "string_": np.bytes_,
        "unicode_": np.str_,
        "product": np.prod,
        "cumproduct": np.cumprod,
        "alltrue": np.all,
        "sometrue": np.any,
        "round_": np.round,
        "row_stack": np.vstack,
        "mat": np.asmatrix,
        "trapz": np.trapezoid,
        "math": math,
        "warnings": warnings,
        "lib.pad": np.pad,
        **{name: getattr(np.exceptions, name) for name in np.exceptions.__all__},
        "RankWarning": np.exceptions.RankWarning,
        **{f"lib.{name}": np for name in _MERGED_INTO_NUMPY},
        "sctypes": {
            "int": [np.int8, np.int16, np.int32, np.int64],
            "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
            "float": [np.float16, np.float32, np.float64, np.longdouble],
            "complex": [np.complex64, np.complex128, np.clongdouble],
            "others": [bool, object, bytes, str, np.void],
        },
        # Functions and methods that are gone
        "asscalar": lambda a: a.item(),
        "alen": len,
        "msort": lambda a: np.sort(a, axis=0),
        "asfarray": lambda a, dtype=float: np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float),
        "in1d": lambda ar1, ar2, *args, **kwargs: np.isin(ar1, ar2, *args, **kwargs).ravel(),
        "ndarray.tostring": np.ndarray.tobytes,
        "generic.tostring": np.generic.tobytes,
        "ndarray.ptp": lambda a, *args, **kwargs: np.ptp(a, *args, **kwargs),
        "ndarray.itemset": _itemset,
        "ndarray.newbyteorder": lambda a, new_order="S": a.view(a.dtype.newbyteorder(new_order)),
        # Calls that are now refused, or give something else
        **{f"ndarray.{name}": _of_one_element(np, name) for name in ("__float__", "__int__", "__complex__")},
        "ndarray.__bool__": _false_if_empty(np.ndarray.__bool__),
        "array": _lenient_array(np.array),
        "fromstring": _with_binary_mode(np),
        "meshgrid": _giving_a_list(np.meshgrid),
        "reshape": _with_newshape(np.reshape),
    }


_MERGED_INTO_NUMPY = (
    "arraypad",
    "arraysetops",
    "function_base",
    "index_tricks",
    "shape_base",
    "twodim_base",
    "type_check",
)


def _scipy(scipy: Any) -> Cures:
    """Until 1.12 it offered NumPy's names too, and preferred the roots and logarithms that may be complex."""
    np = sys.modules["numpy"]
    offered = vars(np) | {name: getattr(np.emath, name) for name in np.emath.__all__}
    return {
        name: x for name, x in offered.items() if not (name[0] == "_" or name in scipy.__all__ or type(x) is ModuleType)
    }


CURES: dict[str, Callable[[Any], Cures]] = {
    "numpy": _numpy,
    "scipy": _scipy,
    "scipy.sparse": lambda _: {"spmatrix.A": property(lambda matrix: matrix.toarray())},
    "PIL.Image": lambda image: {
        "ANTIALIAS": image.LANCZOS,
        "CUBIC": image.BICUBIC,
        "LINEAR": image.BILINEAR,
        "Image.putpalette": _from_rows_too(image.Image.putpalette),
    },
    "PIL.ImageFont": lambda _: {
        f"{font}.getsize": lambda font, *args, **kwargs: font.getbbox(*args, **kwargs)[2:]
        for font in ("ImageFont", "FreeTypeFont")
    },
    "PIL.ImageDraw": lambda _: {
        "ImageDraw.textsize": lambda draw, text, font=None, **kwargs: draw.textbbox((0, 0), text, font, **kwargs)[2:]
    },
    "cv2": lambda cv2: {
        "imdecode": _from_a_string_too(cv2.imdecode),
        **{name: _with_float_points(getattr(cv2, name), places) for name, places in _PLACES_OF_POINTS.items()},
    },
    "nibabel.dataobj_images": lambda images: {
        "DataobjImage.get_data": lambda image, caching="fill": images.np.asanyarray(image.dataobj)
    },
    "collections": lambda _: {name: getattr(collections.abc, name) for name in _ABSTRACT_COLLECTIONS},
    "json.decoder": lambda decoder: {"JSONDecoder.__init__": _ignoring_encoding(decoder.JSONDecoder.__init__)},
    "json.encoder": lambda encoder: {"JSONEncoder.default": _with_numpy_numbers(encoder.JSONEncoder.default)},
    "time": lambda time: {"clock": time.process_time},
    "yaml": lambda yaml: {"load": _with_default_loader(yaml)},
}

_PLACES_OF_POINTS: dict[str, tuple[int, ...]] = {
    "arrowedLine": (1, 2),
    "circle": (1,),
    "line": (1, 2),
    "putText": (2,),
    "rectangle": (1, 2),
}

_ABSTRACT_COLLECTIONS: tuple[str, ...] = (
    "Callable", "Collection", "Container", "Generator", "Hashable", "ItemsView", "Iterable", "Iterator", "KeysView",
    "Mapping", "MutableMapping", "MutableSequence", "MutableSet", "Reversible", "Sequence", "Set", "Sized",
    "ValuesView",
)  # fmt: skip


def _itemset(array: Any, *place_and_value: Any) -> None:
    *place, value = place_and_value
    index = tuple(place) if len(place) > 1 else (place or [0])[0]
    (array if isinstance(index, tuple) else array.flat)[index] = value


def _of_one_element(np: Any, name: str) -> Function:
    convert = getattr(np.ndarray, name)
    return lambda array: convert(np.asarray(array).reshape(()) if array.ndim and array.size == 1 else array)


def _false_if_empty(truth: Function) -> Function:
    return lambda array: array.size > 0 and truth(array)


def _lenient_array(array: Function) -> Function:
    """`copy=False` meant "only if needed", and rows of different lengths gave an array of objects."""

    @functools.wraps(array)
    def lenient(*args: Any, **kwargs: Any) -> Any:
        if kwargs and kwargs.get("copy") == 0:  # False in any spelling, and none of the modes that have no truth value
            kwargs["copy"] = None
        try:
            return array(*args, **kwargs)
        except ValueError as error:
            is_untyped = len(args) < 2 and kwargs.get("dtype") is None
            if not is_untyped or "inhomogeneous" not in str(error) or _knows_numpy_2(sys._getframe(1).f_globals):
                raise
        return array(*args, **kwargs | {"dtype": object})

    return lenient


def _knows_numpy_2(names: dict[str, Any]) -> bool:
    """Tell whether a module's globals are those of Sporax or of an installed library, which may want the error."""
    return str(names.get("__name__")).startswith("sporax.") or f"-packages{os.sep}" in str(names.get("__file__"))


def _with_binary_mode(np: Any) -> Function:
    from_text = np.fromstring

    @functools.wraps(from_text)
    def fromstring(string: str | bytes, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()

    return fromstring


def _giving_a_list(function: Function) -> Function:
    return functools.wraps(function)(lambda *args, **kwargs: list(function(*args, **kwargs)))


def _with_newshape(reshape: Function) -> Function:
    @functools.wraps(reshape)
    def with_newshape(a: Any, *args: Any, newshape: Any = None, **kwargs: Any) -> Any:
        return reshape(a, *args, **kwargs) if newshape is None else reshape(a, newshape, **kwargs)

    return with_newshape


def _with_numpy_numbers(default: Function) -> Function:
    """NumPy 1 made `float32 / 2` a float64, which is a Python float. So programs write such a mean to JSON.

    It gets its shortest digits, so that one which was rounded stays so.
    """

    @functools.wraps(default)
    def with_numbers(encoder: object, o: Any) -> object:
        np = sys.modules.get("numpy")
        return float(str(o)) if np and isinstance(o, np.floating) else default(encoder, o)

    return with_numbers


def _ignoring_encoding(function: Function) -> Function:
    return functools.wraps(function)(lambda *args, encoding=None, **kwargs: function(*args, **kwargs))


def _from_a_string_too(imdecode: Function) -> Function:
    """Programs give it a MindRecord's `bytes` field, which was uint8 and is now one string."""

    def from_a_string_too(buf: Any, *args: Any, **kwargs: Any) -> Any:
        is_string = hasattr(buf, "dtype") and buf.dtype.kind == "S"
        return imdecode(sys.modules["numpy"].frombuffer(buf, "uint8") if is_string else buf, *args, **kwargs)

    from_a_string_too.__module__, from_a_string_too.__qualname__ = "cv2", "imdecode"  # where pickle looks for it
    return from_a_string_too


def _from_rows_too(putpalette: Function) -> Function:
    @functools.wraps(putpalette)
    def from_rows_too(image: object, data: Any, *args: Any, **kwargs: Any) -> Any:
        return putpalette(image, data.ravel().tolist() if hasattr(data, "ravel") else data, *args, **kwargs)

    return from_rows_too


def _with_float_points(draw: Function, places: tuple[int, ...]) -> Function:
    """OpenCV truncated a point's coordinates until 4.5.2."""

    def with_float_points(*args: Any, **kwargs: Any) -> Any:
        are_points = [i in places and isinstance(x, tuple) and len(x) == 2 for i, x in enumerate(args)]
        return draw(*[tuple(map(int, x)) if cut else x for x, cut in zip(args, are_points, strict=True)], **kwargs)

    with_float_points.__module__, with_float_points.__qualname__ = "cv2", draw.__name__
    return with_float_points


def _with_default_loader(yaml: Any) -> Function:
    load = yaml.load
    return functools.wraps(load)(lambda stream, Loader=yaml.FullLoader: load(stream, Loader))


_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_FLAGS_OFFSET = object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p)  # of `tp_flags` in a PyTypeObject


def _assign(owner: object, name: str, value: object) -> None:
    """Do `setattr`, even on a type that is written in C. Python then updates its slots and its subclasses."""
    if not (isinstance(owner, type) and owner.__flags__ & _IMMUTABLE):
        return setattr(owner, name, value)
    flags = ctypes.c_ulong.from_address(id(owner) + _FLAGS_OFFSET)
    assert flags.value == owner.__flags__
    flags.value &= ~_IMMUTABLE
    try:
        setattr(owner, name, value)
    finally:
        flags.value |= _IMMUTABLE


def _cure(module: ModuleType) -> None:
    for path, value in CURES[module.__name__](module).items():
        *owners, name = path.split(".")
        _assign(functools.reduce(getattr, owners, module), name, value)
        if value is module:
            sys.modules[f"{module.__name__}.{path}"] = module


class _CuringFinder:
    """Has a module of `CURES` cured as soon as it has been imported."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in CURES else None
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        spec.loader = _CuringLoader(name, spec.loader.path)
        return spec


class _CuringLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if _is_the_library(module):
            _cure(module)


def _is_the_library(module: ModuleType) -> bool:
    """A project may have a `yaml.py` of its own."""
    return module.__name__ != "yaml" or hasattr(module, "FullLoader")


def restore_libraries() -> None:
    """Cure the modules of `CURES` in this process, now or when they are imported."""
    if _CuringFinder not in sys.meta_path:
        sys.meta_path.insert(0, _CuringFinder)
        for name in CURES.keys() & sys.modules.keys():
            if _is_the_library(sys.modules[name]):
                _cure(sys.modules[name])


def default_variables() -> None:
    """Set the variables that programs expect from their shell script: those of a job of one, or of their launcher's."""
    size, rank, device = (os.environ.get(f"OMPI_COMM_WORLD_{name}") for name in ("SIZE", "RANK", "LOCAL_RANK"))
    if not size and os.environ.get("MS_NODE_ID", "").isdecimal():
        size, rank, device = (os.environ.get(f"MS_{name}") for name in ("WORKER_NUM", "NODE_ID", "NODE_ID"))
    os.environ.setdefault("RANK_SIZE", size or "1")
    os.environ.setdefault("DEVICE_NUM", os.environ["RANK_SIZE"])
    os.environ.setdefault("DEVICE_ID", device or "0")
    if size or os.environ["RANK_SIZE"] == "1":  # among several, a guess would make two processes rank 0
        os.environ.setdefault("RANK_ID", rank or "0")
