"""An operator with the types of its inputs, and what follows from those alone."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from sporax._src.backend import tuning
from sporax._src.backend.lowering import kernel_of
from sporax._src.backend.platforms import without_native_rules
from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.keys import freeze
from sporax._src.core.lengths import holds_free
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.shields import is_ours
from sporax._src.core.state import outside_capture

_MOST_USES = 1 << 14
_uses: dict[Hashable, Use] = {}


def _snapshot(x: Any) -> Any:
    if type(x) is Value:
        return Value(None, x.shape, x.dtype)
    return copy.copy(x) if isinstance(x, list | dict | np.ndarray) else x


class Use:
    """A copy of an operator and its plain inputs, safe from later changes to them, with empty Values for the others."""

    def __init__(self, op: Primitive, inputs: Sequence[Any]) -> None:
        self.op = object.__new__(type(op))
        vars(self.op).update({name: _snapshot(x) for name, x in vars(op).items()})
        self.inputs = list(map(_snapshot, inputs))

    def kernel(self, *arrays: Array) -> Any:
        """Run the operator's kernel on the inputs that are arrays."""
        remaining = iter(arrays)
        return kernel_of(self.op)(*[next(remaining) if type(x) is Value else x for x in self.inputs])

    @functools.cached_property
    def executable(self) -> Callable[..., Any]:
        """The kernel, compiled alone."""
        return tuning.jit(self.kernel)

    @functools.cached_property
    def result(self) -> Value | tuple[Value, ...]:
        """The outputs, without data. This raises what the kernel would for such inputs."""
        if (declared := self.op.infer(*self.inputs)) is not None:
            return declared
        operands = [x for x in self.inputs if type(x) is Value]
        if self.op.elementwise and self.op.tier is Tier.EITHER and (shape := _common_shape(operands)):
            # Tracing takes a millisecond, so it is done once for all shapes.
            single = [Value(None, (), x.dtype) if type(x) is Value else x for x in self.inputs]
            if type(like := use_of(self.op, single).result) is Value:
                return Value(None, shape, like.dtype)
        with outside_capture(), without_native_rules():  # which would start XLA before `prepare_process` has run
            types = jax.eval_shape(self.kernel, *[jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in operands])
        return tuple(map(_empty, types)) if isinstance(types, tuple | list) else _empty(types)

    @functools.cached_property
    def promised(self) -> Value | tuple[Value, ...] | None:
        """The outputs, if running the kernel later can neither fail nor be noticed."""
        if not is_ours(type(self.op).__module__) or self.op.has_effects or self.op.tier is Tier.DIRECT:
            return None
        try:
            return self.result if hasattr(self.op, "kernel") else None
        except Exception:  # running it raises the error, unless NumPy can do what JAX cannot, as with strings
            return None


def _common_shape(operands: Sequence[Value]) -> Shape | None:
    shapes = {x.shape for x in operands}
    if holds_free(list(shapes)):
        return None
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


def _empty(like: Any) -> Value:
    return Value(None, like.shape, dtypes.from_numpy(like.dtype))


def use_of(op: Primitive, inputs: Sequence[Any]) -> Use:
    """Return the one Use for all calls like this."""
    key = (op.key, *[(x.shape, x.dtype) if type(x) is Value else (freeze(x),) for x in inputs])
    use = _uses.get(key)
    if use is None:
        if len(_uses) >= _MOST_USES:
            _uses.clear()
        use = _uses[key] = Use(op, inputs)
    return use


def infer(op: Primitive, inputs: Sequence[Any]) -> Value | tuple[Value, ...]:
    """Check an operator's inputs and return its outputs without data."""
    if (declared := op.infer(*inputs)) is not None:
        return declared
    like = use_of(op, inputs).result
    return tuple(map(_snapshot, like)) if isinstance(like, tuple) else _snapshot(like)
