"""Loading the native library, and calling its kernels on NumPy arrays or from a program that JAX is tracing."""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from jax import ShapeDtypeStruct

from sporax._src.backend.arrays import on_host
from sporax._src.backend.cpu.native import building, direct
from sporax._src.backend.cpu.native.direct import ABSENT, UNWANTED, Result
from sporax._src.backend.devices import platform
from sporax._src.backend.disk_cache import prepared_folder
from sporax._src.core.ir import Array, Shape

_HERE = Path(__file__).parent
_FLOAT32 = np.dtype(np.float32)


def _find_or_build() -> Path:
    """A wheel brings its libraries. After a change to the source, or with other flags, one is built now."""
    instruction_set, flags = building.this_instruction_set(), shlex.split(os.environ.get("SPORAX_CXXFLAGS", ""))
    name = building.file_name(instruction_set, flags)
    if (_HERE / name).exists():
        return _HERE / name
    folder = _HERE if os.access(_HERE, os.W_OK) else prepared_folder()
    if folder is None:
        raise building.BuildError("there is no folder to build them in")
    if not (folder / name).exists() and building.find_compiler():
        print("Sporax: compiling its CPU kernels, once.", file=sys.stderr)
    return building.build(folder, instruction_set, flags)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(_find_or_build()))


def is_loaded() -> bool:
    """Tell whether work goes to a CPU, and the library could be loaded for it."""
    return platform() == "cpu" and _load()


@functools.cache
def _load() -> bool:
    """Load the library, building it if need be, and tell whether that worked. A failure is reported once."""
    try:
        jax.ffi.register_ffi_target("sporax", jax.ffi.pycapsule(_library().sporax_kernel), platform="cpu")
    except (building.BuildError, OSError, jax.errors.JaxRuntimeError) as error:
        print(f"Sporax: running on plain XLA, without its faster CPU kernels: {error}", file=sys.stderr)
        return False
    return True


def accepts(*arrays: Array | ShapeDtypeStruct | None) -> bool:
    """Tell whether kernels can take these: float32 that is not empty, or None for an argument that is left out."""
    for x in arrays:
        if x is not None and (x.dtype != _FLOAT32 or x.size == 0):
            return False
    return is_loaded()


def floats(*shapes: Shape | None) -> list[Result]:
    """Describe float32 results. None stands for one that is not wanted."""
    return [UNWANTED if shape is None else Result(shape) for shape in shapes]


def call(
    kernel: str,
    inputs: Sequence[Array | None],
    outputs: Sequence[Result],
    integers: Sequence[int] = (),
    reals: Sequence[float] = (),
    overwrites: dict[int, int] | None = None,
) -> Sequence[Array]:
    """Run a kernel, which takes each kind of argument in this order. `overwrites` maps inputs to outputs."""
    if on_host(inputs[1] if inputs[0] is None else inputs[0]):
        return direct.call(_library(), kernel, inputs, outputs, integers, reals)
    function = jax.ffi.ffi_call("sporax", [ShapeDtypeStruct(*x) for x in outputs], input_output_aliases=overwrites)
    arrays = [ABSENT if x is None else x for x in inputs]
    return function(*arrays, kernel=kernel, integers=np.array(integers, np.int64), reals=np.array(reals, np.float64))
