"""One operator, now: on a CPU with NumPy and the native kernels, and otherwise as an executable of its own."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from sporax._src.backend import tuning
from sporax._src.backend.arrays import is_half, on_host
from sporax._src.backend.cpu import heap
from sporax._src.backend.devices import platform
from sporax._src.backend.offsets import with_free_offsets
from sporax._src.backend.platforms import NeedsXLAError
from sporax._src.backend.uses import use_of
from sporax._src.backend.writes import PartialWrite, is_small_write, written_in_place
from sporax._src.core import dtypes
from sporax._src.core.contents import settle
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier

_BESIDE_ACCELERATOR = 1 << 10  # with a GPU or a TPU, NumPy keeps only bookkeeping: host arrays up to this size
_ONE_THREAD = 1 << 23  # on more elements than this, XLA's threads make up for compiling an elementwise operator
_HALVES = frozenset({dtypes.float16, dtypes.bfloat16})
_EITHER, _XLA = Tier.EITHER, Tier.XLA
with np.errstate(all="ignore"):  # running in a copy of this context costs a tenth of entering `errstate`
    _QUIET = contextvars.copy_context()


def data_of(value: Value, needed_by: str) -> Array:
    """Return a value's array, even if it has escaped from a graph."""
    if value.data is None:
        settle(value, needed_by)
    return value.data


def device_data(value: Value) -> Array:
    """Return a value's data for XLA. A host array moves to the device for good, so that it is copied only once."""
    array = value.array
    if array is None:
        array = data_of(value, "An operator")
    if on_host(array):
        tuning.prepare_process()
        array = value.data = jax.device_put(array)
    return array


def run(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Compute an operator now. On a CPU, the way depends on the operator and its inputs alone."""
    tier = op.tier
    if tier is _EITHER:
        if (platform() == "cpu" or _is_bookkeeping(op, inputs)) and (result := _on_host(op, inputs)) is not None:
            return result
        op, inputs = with_free_offsets(op, inputs)
    elif tier is not _XLA:
        return _values(op.kernel(*[data_of(x, op.name) if type(x) is Value else x for x in inputs]))
    arrays = [device_data(x) if x.shape else data_of(x, op.name) for x in inputs if type(x) is Value]
    result = _values(use_of(op, inputs).executable(*arrays))
    if type(result) is Value:
        heap.note_work(result.nbytes)
    return result


def _is_bookkeeping(op: Primitive, inputs: Sequence[Any]) -> bool:
    """Tell whether an operator's work is too little to send to an accelerator."""
    operands = [x for x in inputs if type(x) is Value]
    if not all(on_host(x.array) and x.array.size <= _BESIDE_ACCELERATOR for x in operands):  # type: ignore[union-attr]
        return False
    if op.elementwise:  # at most this many elements come of broadcasting
        return math.prod(map(math.prod, {x.shape for x in operands})) <= _BESIDE_ACCELERATOR
    return (op.bulk(*inputs) or 0) <= _BESIDE_ACCELERATOR


def _on_host(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...] | None:
    if isinstance(op, PartialWrite) and is_small_write(op, inputs):
        part, *indices = (np.asarray(data_of(x, op.name)) for x in inputs[1:])
        if (written := _QUIET.copy().run(written_in_place, op, inputs[0], part, indices)) is not None:
            return written
    arguments, widens = [], False
    for x in inputs:
        if type(x) is Value:
            array = x.array
            if type(array) is not np.ndarray:
                array = np.asarray(data_of(x, op.name))
            if array.size > _ONE_THREAD and op.elementwise:
                return None
            if x.dtype in _HALVES:
                widens = not op.takes_half
            x = array
        arguments.append(x)
    if not widens:
        return on_arrays(op, arguments)
    # Half precision is computed as XLA does on a CPU. NumPy would round after each step, even within a sum.
    like = use_of(op, inputs).result
    wide = on_arrays(op, [x.astype(np.float32) if type(x) is np.ndarray and is_half(x) else x for x in arguments])
    if wide is None:
        return None
    return tuple(map(_rounded, wide, like)) if isinstance(wide, tuple) else _rounded(wide, like)  # type: ignore[arg-type]


def on_arrays(op: Primitive, arguments: Sequence[Any]) -> Value | tuple[Value, ...] | None:
    """Run the kernel of a `Tier.EITHER` operator on NumPy arrays, or return None if they are XLA's to compute."""
    if not op.suits_numpy(*arguments):
        return None
    try:
        result = _QUIET.copy().run(op.kernel, *arguments)
    except NeedsXLAError:
        return None
    if type(result) is np.ndarray and (dtype := dtypes.BY_NUMPY.get(result.dtype)) is not None:
        return Value(result, result.shape, dtype)
    return _values(result)


def _rounded(wide: Value, like: Value) -> Value:
    return Value(_QUIET.copy().run(np.asarray, wide.array, like.dtype.numpy), wide.shape, like.dtype)


def _values(result: Any) -> Any:
    if type(result) is not np.ndarray:
        if isinstance(result, tuple | list):
            return tuple([_values(item) for item in result])
        result = np.asarray(result) if isinstance(result, np.generic) else result
    return Value(result, result.shape, dtypes.from_numpy(result.dtype))
