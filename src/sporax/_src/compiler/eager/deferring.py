"""The backend of `apply`: it runs an operator at once, or notes it and promises its outputs."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sporax._src.backend import eager
from sporax._src.backend.arrays import NUMPY_LIMIT
from sporax._src.backend.devices import is_deterministic, platform
from sporax._src.backend.offsets import with_free_offsets
from sporax._src.backend.uses import infer as infer
from sporax._src.backend.uses import use_of
from sporax._src.backend.writes import is_small_write
from sporax._src.compiler.eager.trace import Trace, switch
from sporax._src.core.context import options
from sporax._src.core.ir import Value
from sporax._src.core.primitive import Primitive, Tier

_EITHER, _RENAME, _NDARRAY = Tier.EITHER, Tier.RENAME, np.ndarray
_RESTS_PER_OPERATOR = 16


class _Thread(threading.local):
    trace: Trace | None = None
    rest = 0  # how many more large operators to run at once, because the last ones were unlikely to come again


_thread = _Thread()
_watchers: list[None] = []


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Have all threads run each operator at once, for the length of a block."""
    flush()
    _watchers.append(None)
    try:
        yield
    finally:
        _watchers.pop()


def _may_defer() -> bool:
    if _thread.rest > 0:
        return False
    return not (_watchers or options["pynative_synchronize"] or is_deterministic() or switch() == "off")


def run(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Return an operator's outputs. Small work on values that are there is done at once, and the rest is deferred."""
    if op.tier is _EITHER:
        arrays = []
        for x in inputs:
            if type(x) is Value:
                # No variable may hold a large array, which would keep it from being written in place.
                if type(x.array) is not _NDARRAY or x.array.size > NUMPY_LIMIT or x.dtype.itemsize == 2:
                    break
                x = x.array
            arrays.append(x)
        else:  # most operators of most programs, so they get the shortest way
            is_small = (op.bulk(*inputs) or 0) <= NUMPY_LIMIT and platform() == "cpu"
            if is_small and (done := eager.on_arrays(op, arrays)) is not None:
                return done
    elif op.tier is _RENAME:
        result = op.kernel(*inputs)
        return tuple(map(_renamed, result)) if type(result) is tuple else _renamed(result)
    return _run_or_defer(op, inputs)


def _run_or_defer(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    trace, largest = _thread.trace, 0
    if trace is not None and trace.is_closed:
        _closed(trace)
        trace = None
    for x in inputs:
        if type(x) is Value:
            if trace is not None and x.promise is trace:
                break
            if (size := math.prod(x.shape)) > largest:
                largest = size
    else:
        if (bulk := op.bulk(*inputs)) is not None:
            # What reads a weight belongs with the deferred work around it, but a slice's place may differ each time.
            largest = bulk if trace is None or op.reads_part else max(bulk, largest)
        if largest <= NUMPY_LIMIT or (trace is None and not _may_defer()):
            _thread.rest -= 1
            return eager.run(op, inputs)
    if platform() != "cpu":
        op, inputs = with_free_offsets(op, inputs)
    elif is_small_write(op, inputs) and inputs[0].promise is None:  # an executable would copy the whole
        if trace is not None and inputs[0] in trace.inputs:
            flush()
        return eager.run(op, inputs)
    use = use_of(op, inputs)
    if use.promised is None:
        return eager.run(op, inputs)
    if trace is not None and trace.is_full(use):
        trace.was_cut = True
        flush()
        trace = None
    if trace is None:
        trace = _thread.trace = Trace()
    result = trace.note(use, inputs)
    return run(op, inputs) if trace.is_closed else result  # another thread has asked for a value meanwhile


def run_on_loan(op: Primitive, inputs: Sequence[Any]) -> Value:
    """Take a part, at once, of an array that may change as soon as this returns."""
    lent, *others = inputs
    arguments = [np.asarray(x.data) if type(x) is Value else x for x in others]
    if not op.suits_numpy(lent.data, *arguments):
        return eager.run(op, [Value.of(lent.data.copy()), *others])  # type: ignore[return-value]
    part = op.kernel(lent.data, *arguments)
    return Value.of(np.array(part, copy=np.may_share_memory(part, lent.data) or None))


def _renamed(value: Value) -> Value:
    if type(trace := value.promise) is Trace:
        twin = trace.promised(value, value.place)
        if not trace.is_closed:
            return twin
    return Value(eager.data_of(value, "An operator"), value.shape, value.dtype)


def _closed(trace: Trace) -> None:
    _thread.trace, _thread.rest = None, _RESTS_PER_OPERATOR * trace.wasted


def flush() -> None:
    """Start on the operators that this thread has deferred."""
    if (trace := _thread.trace) is not None:
        try:
            trace.run()
        finally:
            _closed(trace)


if sys.platform != "win32":  # a forked process has none of XLA's threads to keep a promise with
    os.register_at_fork(before=flush)
