"""Calling a native kernel on NumPy arrays, with no compiler in the way."""

from __future__ import annotations

import ctypes
import math
import os
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from sporax._src.core.ir import Shape

ABSENT = np.zeros((0, 0, 0, 0), np.float32)

_TYPES = {np.dtype(np.float32): 0, np.dtype(np.float16): 1, np.dtype(jnp.bfloat16): 2}  # as `Type` in call.h
_HEADER = object.__basicsize__
_ABSENT_ROW = id(ABSENT) + _HEADER, 0
_ALIGNMENT = 64
_LARGE = 1 << 16
_THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Result(NamedTuple):
    """The shape and type of a kernel's output."""

    shape: Shape
    dtype: type[np.generic] = np.float32


UNWANTED = Result(ABSENT.shape)


def _empty(shape: Shape, dtype: type[np.generic]) -> np.ndarray:
    """XLA takes an aligned array without a copy."""
    if (size := math.prod(shape)) < _LARGE:
        return np.empty(shape, dtype)
    memory = np.empty(size + _ALIGNMENT, dtype)
    start = -memory.ctypes.data % _ALIGNMENT // memory.itemsize
    return memory[start : start + size].reshape(shape)


def call(
    library: ctypes.CDLL,
    kernel: str,
    inputs: Sequence[np.ndarray | None],
    outputs: Sequence[Result],
    integers: Sequence[int],
    reals: Sequence[float],
) -> list[np.ndarray]:
    """Run a kernel now. It writes to new arrays only."""
    arrays = [ABSENT if x is None else np.asarray(x, order="C") for x in inputs]
    results = [ABSENT if output is UNWANTED else _empty(*output) for output in outputs]
    table = [_THREADS, len(arrays), len(results)]
    for x in arrays + results:
        table += _ABSENT_ROW if x is ABSENT else (id(x) + _HEADER, _TYPES.get(x.dtype, 3))
    table += integers
    packed = array("q", table).tobytes(), array("d", reals).tobytes()
    if failure := library.sporax_call(kernel.encode(), *packed):
        raise (
            MemoryError(f"Out of memory in the kernel {kernel}.") if failure == 1 else RuntimeError(f"{kernel} failed.")
        )
    return results
