"""Calling a C function of the user's, as `Custom` does for the type "aot"."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np


class CFunction:
    """`int f(int count, void** data, int* ranks, int64_t** shapes, const char** types, void* stream, void* extra)`."""

    def __init__(self, text: object) -> None:
        path, _, self.name = text.rpartition(":") if isinstance(text, str) else ("", "", "")
        if not path or not self.name:
            raise TypeError(f"Custom needs 'func' to be like './add.so:Add' for the type 'aot', but got {text!r}.")
        self.path = Path(path).absolute()

    def fill(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        """Have the function compute `outputs`. All the arrays are contiguous."""
        arrays = [*inputs, *outputs]
        shapes = [np.array(x.shape, np.int64) for x in arrays]
        status = _loaded(self.path, self.name)(
            len(arrays),
            _row(ctypes.c_void_p, [x.ctypes.data for x in arrays]),
            _row(ctypes.c_int, [x.ndim for x in arrays]),
            _row(ctypes.c_void_p, [shape.ctypes.data for shape in shapes]),
            _row(ctypes.c_char_p, [x.dtype.name.encode() for x in arrays]),
            None,
            None,
        )
        if status:
            raise RuntimeError(f"Custom needs {self.name} to return 0, but it returned {status}.")


def _row(kind: Any, items: Sequence[object]) -> Any:
    return (kind * len(items))(*items)


@functools.cache
def _loaded(path: Path, name: str) -> Any:
    """Return a library's function, or refuse one that needs more than arrays in host memory."""
    if path.suffix in (".cc", ".cpp", ".cu"):
        raise NotImplementedError(f"Custom does not compile '{path}'. Give it a shared library for the CPU.")
    if b".nv_fatbin" in path.read_bytes():
        raise NotImplementedError(f"Custom runs functions on the CPU, but '{path}' holds CUDA kernels.")
    library = ctypes.CDLL(str(path))
    if any(hasattr(library, name + more) for more in ("Init", "InferShape", "InferType")):
        raise NotImplementedError(f"Custom cannot give {name} the AotExtra of MindSpore's C++ interface.")
    return library[name]
