"""One operator at a time: small work in NumPy, the rest as a cached XLA executable."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from sporax._src.backend import tuning
from sporax._src.backend.arrays import on_host
from sporax._src.core import dtypes
from sporax._src.core.contents import settle
from sporax._src.core.context import get_context
from sporax._src.core.ir import Array, Value
from sporax._src.core.keys import freeze
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.state import outside_capture

# Up to this many elements in each input, NumPy is done before XLA would have been dispatched a few times.
NUMPY_LIMIT = 1 << 16
_NOT_FOR_NUMPY = (dtypes.float16, dtypes.bfloat16)  # NumPy accumulates in half precision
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


def kernel_of(op: Primitive) -> Callable[..., Any]:
    """Return an operator's kernel."""
    if not hasattr(op, "kernel"):
        raise RuntimeError(f"{op.name} has no kernel, so it can be compiled and planned but cannot run.")
    return op.kernel


@functools.lru_cache(maxsize=4096)
def _executable(use: _Use) -> Callable[..., Any]:
    return tuning.jit(use.function())


@functools.lru_cache(maxsize=16384)
def _output_types(use: _Use, signature: tuple[tuple[Hashable, dtypes.DType], ...]) -> Any:
    with outside_capture():
        return jax.eval_shape(use.function(), *[jax.ShapeDtypeStruct(s, dtype.numpy) for s, dtype in signature])


def device_data(value: Value) -> Array:
    """Return a value's data for XLA. A host array moves to the device for good, so that it is copied only once."""
    if value.data is None:
        settle(value, "An operator")
    if on_host(value.data):
        tuning.prepare_process()
        value.data = jax.device_put(value.data)
    return value.data


def _is_small(value: Value) -> bool:
    data: Array = value.data
    return data.size <= NUMPY_LIMIT and value.dtype not in _NOT_FOR_NUMPY and (on_host(data) or _in_host_memory())


def _in_host_memory() -> bool:
    return get_context("device_target") == "CPU"


def run(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Compute an operator now. The tier depends on the operator, shapes, types and placement alone."""
    operands = [x for x in inputs if type(x) is Value]
    for operand in operands:
        if operand.data is None:
            settle(operand, op.name)
    if op.tier is Tier.DIRECT:
        return _values(op.kernel(*[x.data if type(x) is Value else x for x in inputs]))
    if op.tier is Tier.EITHER and all(map(_is_small, operands)):
        arrays = [np.asarray(x.data) if type(x) is Value else x for x in inputs]
        if op.suits_numpy(*arrays):
            with np.errstate(all="ignore"):
                return _values(op.kernel(*arrays))
    arrays = [device_data(x) if x.shape else x.data for x in operands]
    return _values(_executable(_Use(op, inputs))(*arrays))


def _values(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tuple([_values(item) for item in result])
    return Value.of(np.asarray(result) if isinstance(result, np.generic) else result)


def infer(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Check an operator's inputs and return its outputs without data."""
    declared = op.infer(*inputs)
    if declared is not None:
        return declared
    types = _output_types(_Use(op, inputs), tuple([(x.shape, x.dtype) for x in inputs if type(x) is Value]))
    return tuple(map(_empty, types)) if isinstance(types, tuple | list) else _empty(types)


def _empty(like: Any) -> Value:
    return Value(None, like.shape, dtypes.from_numpy(like.dtype))
