"""One operator at a time: small work in NumPy, the rest as a cached XLA executable."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from sporax._src.backend import tuning
from sporax._src.backend.arrays import NUMPY_LIMIT, on_host
from sporax._src.backend.devices import platform
from sporax._src.backend.lowering import kernel_of
from sporax._src.backend.platforms import without_native_rules
from sporax._src.core import dtypes
from sporax._src.core.contents import settle
from sporax._src.core.ir import Array, Value
from sporax._src.core.keys import freeze
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.state import outside_capture

# What is on the host already may be this much larger: XLA would gain less than it spends on compiling a new shape.
_HOST_ALLOWANCE = 16
_BESIDE_ACCELERATOR = 1 << 10  # with a GPU or a TPU, NumPy keeps only bookkeeping: host arrays up to this size
_NOT_FOR_NUMPY = frozenset({dtypes.float16, dtypes.bfloat16})  # NumPy accumulates in half precision
_EITHER = Tier.EITHER
with np.errstate(all="ignore"):  # running in a copy of this context costs a tenth of entering `errstate`
    _QUIET = contextvars.copy_context()
_ARRAY = object()


class _Use:
    """An operator with the inputs that are not arrays: a cache key that can also run."""

    __slots__ = ("key", "op", "statics")

    def __init__(self, op: Primitive, inputs: Sequence[Any]) -> None:
        self.op = op
        self.statics = [_ARRAY if type(x) is Value else x for x in inputs]
        self.key = (op.key, *[None if x is _ARRAY else (freeze(x),) for x in self.statics])

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Use) and self.key == other.key

    def function(self) -> Callable[..., Any]:
        """Return the kernel as a function of the arrays alone, safe from later changes to the operator."""
        op, statics = object.__new__(type(self.op)), self.statics
        vars(op).update(vars(self.op))

        def kernel(*arrays: Array) -> Any:
            remaining = iter(arrays)
            return kernel_of(op)(*[next(remaining) if x is _ARRAY else x for x in statics])

        return kernel


@functools.lru_cache(maxsize=4096)
def _executable(use: _Use) -> Callable[..., Any]:
    return tuning.jit(use.function())


@functools.lru_cache(maxsize=16384)
def _output_types(use: _Use, signature: tuple[tuple[Hashable, dtypes.DType], ...]) -> Any:
    with outside_capture(), without_native_rules():  # which would start XLA before `prepare_process` has run
        return jax.eval_shape(use.function(), *[jax.ShapeDtypeStruct(s, dtype.numpy) for s, dtype in signature])


def device_data(value: Value) -> Array:
    """Return a value's data for XLA. A host array moves to the device for good, so that it is copied only once."""
    if value.data is None:
        settle(value, "An operator")
    if on_host(value.data):
        tuning.prepare_process()
        value.data = jax.device_put(value.data)
    return value.data


def _for_numpy(op: Primitive, inputs: Sequence[Any]) -> list[Any] | None:
    """Return the kernel's arguments if it is to run in NumPy."""
    arguments, is_small = [], True
    for x in inputs:
        if type(x) is Value:
            if x.dtype in _NOT_FOR_NUMPY:
                return None
            x = x.data
            if type(x) is not np.ndarray:
                return _for_numpy_by_bulk(op, inputs)
            is_small = is_small and (x.size <= _BESIDE_ACCELERATOR or (x.size <= NUMPY_LIMIT and platform() == "cpu"))
        arguments.append(x)
    return arguments if is_small else _for_numpy_by_bulk(op, inputs)


def _for_numpy_by_bulk(op: Primitive, inputs: Sequence[Any]) -> list[Any] | None:
    if platform() != "cpu":
        return None
    operands = [x for x in inputs if type(x) is Value]
    for operand in operands:
        if operand.data is None:
            settle(operand, op.name)
        if operand.dtype in _NOT_FOR_NUMPY:
            return None
    bulk = op.bulk(*inputs)
    if bulk is None:
        bulk = max(x.data.size * (1 if on_host(x.data) else _HOST_ALLOWANCE) for x in operands)  # type: ignore[union-attr]
    if bulk >= _HOST_ALLOWANCE * NUMPY_LIMIT:
        return None
    return [np.asarray(x.data) if type(x) is Value else x for x in inputs]


def run(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Compute an operator now. The tier depends on the operator, shapes, types and placement alone."""
    tier = op.tier
    if tier is _EITHER and (arguments := _for_numpy(op, inputs)) is not None and op.suits_numpy(*arguments):
        return _values(_QUIET.copy().run(op.kernel, *arguments))
    operands = [x for x in inputs if type(x) is Value]
    for operand in operands:
        if operand.data is None:
            settle(operand, op.name)
    if tier is Tier.DIRECT:
        return _values(op.kernel(*[x.data if type(x) is Value else x for x in inputs]))
    arrays = [device_data(x) if x.shape else x.data for x in operands]
    return _values(_executable(_Use(op, inputs))(*arrays))


def _values(result: Any) -> Any:
    if type(result) is not np.ndarray:
        if isinstance(result, tuple | list):
            return tuple([_values(item) for item in result])
        result = np.asarray(result) if isinstance(result, np.generic) else result
    return Value(result, result.shape, dtypes.from_numpy(result.dtype))


def infer(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Check an operator's inputs and return its outputs without data."""
    declared = op.infer(*inputs)
    if declared is not None:
        return declared
    types = _output_types(_Use(op, inputs), tuple([(x.shape, x.dtype) for x in inputs if type(x) is Value]))
    return tuple(map(_empty, types)) if isinstance(types, tuple | list) else _empty(types)


def _empty(like: Any) -> Value:
    return Value(None, like.shape, dtypes.from_numpy(like.dtype))
