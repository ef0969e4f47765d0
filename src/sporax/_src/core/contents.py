"""Looking at a tensor's numbers from Python, which a graph can seldom allow."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from sporax._src.core import dispatch
from sporax._src.core.errors import Uncapturable
from sporax._src.core.handle import Handle, read
from sporax._src.core.ir import Value
from sporax._src.core.state import outside_capture, state
from sporax._src.core.storage import Lazy, Storage


def contents(tensor: Handle, needed_by: str) -> np.ndarray:
    """Return a tensor's numbers, not to be written to.

    During capture that works for what is computed from constants and from tensor attributes, which the executable is
    then specialised on. For anything else the function falls back, and `needed_by` is the reason given.
    """
    value = read(tensor)
    if value.data is None:
        settle(value, needed_by)
    return np.asarray(value.data)


def static(x: Any, needed_by: str) -> Any:
    """Return a shape, an axis or the like with each tensor and NumPy value in it as Python numbers."""
    if x is None or type(x) is int:
        return x
    if isinstance(x, Handle):
        x = contents(x, needed_by)
    if isinstance(x, np.ndarray | np.generic):
        x = x.tolist()
    return tuple([static(item, needed_by) for item in x]) if isinstance(x, tuple | list) else x


def own_storage(source: Handle) -> Storage:
    """Return the contents of `source` as a Value of their own: a tape tells Parameters apart by that."""
    storage = source.__storage__
    if isinstance(storage, Lazy) and storage.value is None:
        return copy.copy(storage)
    value = read(source)
    settle(value, "A new Parameter")
    return Value(value.data, value.shape, value.dtype)


def settle(value: Value, needed_by: str) -> None:
    """Compute the data of a value of a graph."""
    pending = [value]
    while pending:
        top = pending[-1]
        if top.data is not None:
            pending.pop()
        elif top.node is None:
            top.data = _input_data(top, needed_by)
        elif top.node.op.has_effects:
            raise _unknown(needed_by)
        elif missing := [operand for operand in top.node.operands if operand.data is None]:
            pending += missing
        else:
            with outside_capture():
                result = dispatch.backend.run(top.node.op, top.node.inputs)
            for output, computed in zip(
                top.node.outputs, result if isinstance(result, tuple) else (result,), strict=True
            ):
                output.data = computed.data


def _input_data(value: Value, needed_by: str) -> Any:
    scope = value.scope
    source = scope.sources.get(value) if scope is not None and scope.open else None
    if scope is None or source is None or source.__is_parameter__:
        raise _unknown(needed_by)
    if scope.repeats and id(source) in scope.writes:
        raise _unknown(needed_by)
    if scope.parent is not None:
        outer = scope.parent.read(source)
    else:
        with outside_capture():
            outer = source.__storage__.read()
    settle(outer, needed_by)
    scope.pinned[id(source)] = source
    return outer.data


def _unknown(needed_by: str) -> BaseException:
    if state.scope is not None:
        return Uncapturable(f"{needed_by} needs the value of a tensor")
    return RuntimeError(
        f"{needed_by} got a tensor that was made inside a compiled function and has no value outside it. "
        "Return it from the function, or keep it in an attribute of a Cell."
    )
