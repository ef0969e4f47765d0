"""Evenly spaced numbers, coordinate grids, and encodings of positions."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    INTEGER,
    REAL,
    as_axis,
    as_ints,
    name_of,
    require_choice,
    require_int,
    require_kind,
    require_rank,
    require_strategy,
    require_tensor,
    require_type,
)
from sporax._src.core.contents import contents, static
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor, constant
from sporax._src.core.ir import Array, Value
from sporax._src.core.lengths import holds_free, is_free, larger
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.promotion import convert, promote
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.typing import DTypeLike, Strategy, TensorOrNumber
from sporax._src.ops.base.comparison import less
from sporax._src.ops.base.creation import positions
from sporax._src.ops.base.keywords import whichever
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.base.python_values import require_scalar
from sporax._src.ops.base.shape import broadcast_to, expand_dims, reshape

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Range", "LinSpace", "Meshgrid", "OneHot", "range", "arange", "linspace", "logspace", "meshgrid", "one_hot",
    "sequence_mask", "LogSpace", "RaggedRange",
]  # fmt: skip


def _steps(
    who: object, start: float | Tensor, end: float | Tensor, step: float | Tensor, longest: float = math.inf
) -> np.ndarray | Tensor:
    bounds = {"start": start, "end": end, "step": step}
    start, end, step = (static(require_scalar(who, name, x), name_of(who)) for name, x in bounds.items())
    if step == 0 or (end - start) * step < 0:
        raise ValueError(f"{name_of(who)} needs a step that leads from {start} to {end}, but got {step}.")
    if holds_free((start, end, step)):
        wide = dtypes.int64 if all(isinstance(x, int) for x in (start, end, step)) else dtypes.float64
        return convert(positions(math.ceil((end - start) / step)), wide) * step + start
    if (end - start) / step > longest:
        raise ValueError(
            f"{name_of(who)} makes at most 'maxlen' = {longest} numbers, but {start} to {end} by {step} needs more."
        )
    return np.arange(start, end, step)


@dataclass(eq=False, repr=False)
class Range(Primitive):
    """Return the numbers from `start` up to `end`, which is left out."""

    maxlen: int = 1000000

    def __call__(self, start: float | Tensor, end: float | Tensor, step: float | Tensor) -> Tensor:
        steps = _steps(self, start, end, step, require_int(self, "maxlen", self.maxlen, at_least=1))
        return as_tensor(steps, promote(self, start, end, step)[0].dtype)


class LinSpace(Primitive):
    """Return `num` evenly spaced numbers from `start` to `stop`, both included."""

    def __call__(self, start: float | Tensor, stop: float | Tensor, num: int | Tensor) -> Tensor:
        start, stop = require_scalar(self, "start", start), require_scalar(self, "stop", stop)
        dtype = promote(self, start, stop, floating=True)[0].dtype
        num = require_int(self, "num", static(num, "LinSpace"), at_least=1)
        share = (
            convert(positions(num), dtypes.float64) / larger(num - 1, 1)
            if is_free(num)
            else constant(np.linspace(0, 1, num))
        )
        return convert(convert(start, dtypes.float64) * (1 - share) + convert(stop, dtypes.float64) * share, dtype)


@dataclass(eq=False, repr=False)
class Meshgrid(Primitive):
    """Stretch each vector over a grid with an axis for each. With `indexing="xy"` the first two axes change places."""

    indexing: str = "xy"

    def __post_init__(self) -> None:
        require_choice(self, "indexing", require_type(self, "indexing", self.indexing, str), ("xy", "ij"))

    def __call__(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        for x in require_type(self, "inputs", inputs, tuple, list):
            require_rank(self, "inputs", require_tensor(self, "inputs", x).shape, 0, 1)
        axes = list(builtins.range(len(inputs)))
        if self.indexing == "xy":
            axes[:2] = axes[1::-1]
        shape = [inputs[axis].size for axis in axes]
        lines = [reshape(x, [x.size if axis == own else 1 for axis in axes]) for own, x in enumerate(inputs)]
        return tuple([broadcast_to(line, shape) for line in lines])


@dataclass(eq=False, repr=False)
class OneHot(Primitive):
    """Add an axis of length `depth` that holds `on_value` at each index and `off_value` elsewhere.

    The call is `(indices, depth, on_value, off_value)`. The two values, numbers or tensors of one element, decide the
    type of the result. An index that is negative or too large is no error: it leaves all of its axis off.

    Args:
        axis: The place of the new axis in the result.

    Shape:
        `(...)` to `(..., depth)` by default.

    Example:
        >>> ops.OneHot()(Tensor([2, 0, -1]), 3, 1.0, 0.0).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """

    axis: int = -1
    tier = Tier.EITHER

    def __call__(self, indices: Tensor, depth: int, on_value: TensorOrNumber, off_value: TensorOrNumber) -> Tensor:
        require_kind(self, "indices", require_tensor(self, "indices", indices).dtype, INTEGER)
        (depth,) = as_ints(self, "depth", depth, length=1, at_least=0)
        values = require_scalar(self, "on_value", on_value), require_scalar(self, "off_value", off_value)
        return apply(self, indices, *promote(self, *values), depth, as_axis(self, self.axis, indices.ndim + 1))

    def bulk(self, indices: Value, on: Value, off: Value, depth: int, axis: int) -> int:
        return math.prod(indices.shape) * depth

    def kernel(self, indices: Array, on: Array, off: Array, depth: int, axis: int) -> Array:
        xp = namespace(indices)
        classes = xp.arange(depth, dtype=np.int32).reshape((depth,) + (1,) * (indices.ndim - axis))
        return xp.where(xp.expand_dims(indices, axis) == classes, on, off)

    def dimension_signature(self, indices: Value, on: Value, off: Value, depth: int, axis: int) -> Signature:
        out = dims(len(indices.shape) + 1)
        return Signature((out[:axis] + out[axis + 1 :], (), ()), (out,))

    def shard(self, in_strategy: Strategy = None, out_strategy: Strategy = None) -> Self:
        """Unlike any other operator's, the first entry of this one's strategy describes the output."""
        return super().shard(
            None, out_strategy or (require_strategy(self.name, "in_strategy", in_strategy) or ())[:1] or None
        )


def range(start: float | Tensor, end: float | Tensor, step: float | Tensor, maxlen: int = 1000000) -> Tensor:
    """Return the numbers from `start` up to `end`, which is left out."""
    return Range(maxlen)(start, end, step)


def arange(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return the numbers from `start` up to `end`, or from zero up to `start`: int64, or float32 if any is a float."""
    steps = _steps("arange", 0, start, step) if end is None else _steps("arange", start, end, step)
    return as_tensor(steps, dtype or (dtypes.float32 if steps.dtype.kind == "f" else dtypes.int64))


def linspace(
    start: float | Tensor,
    end: float | Tensor | None = None,
    steps: int | Tensor | None = None,
    *,
    stop: float | Tensor | None = None,
    num: int | Tensor | None = None,
) -> Tensor:
    """Return evenly spaced numbers, both ends included. `stop` and `num` are earlier names of `end` and `steps`."""
    return LinSpace()(start, whichever(end, stop), whichever(steps, num))


def logspace(
    start: float | Tensor, end: float | Tensor, steps: int, base: float = 10, *, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """Return `base` to the power of evenly spaced numbers."""
    return as_tensor(base ** linspace(convert(start, dtypes.float64), end, steps), dtype)


def meshgrid(*inputs: Tensor | Sequence[Tensor], indexing: str = "xy") -> tuple[Tensor, ...]:
    """Stretch each vector over a grid; see `Meshgrid`."""
    vectors: Any = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], tuple | list) else inputs
    return Meshgrid(indexing)(vectors)


def one_hot(
    indices: Tensor, depth: int, on_value: TensorOrNumber = 1, off_value: TensorOrNumber = 0, axis: int = -1
) -> Tensor:
    """Add an axis of length `depth` that is on at each index; see `OneHot`."""
    return OneHot(axis)(indices, depth, on_value, off_value)


def sequence_mask(lengths: Tensor, maxlen: int | None = None) -> Tensor:
    """Add a last axis that is true at the first `lengths` positions."""
    require_tensor("sequence_mask", "lengths", lengths)
    longest = int(contents(lengths, "sequence_mask without 'maxlen'").max(initial=0)) if maxlen is None else maxlen
    return less(positions(*as_ints("sequence_mask", "maxlen", longest, length=1, at_least=0)), expand_dims(lengths, -1))


@dataclass(eq=False, repr=False)
class LogSpace(Primitive):
    """Return `base` to the power of `steps` evenly spaced numbers."""

    steps: int = 10
    base: int = 10
    dtype: DTypeLike = dtypes.float32

    def __call__(self, start: Tensor, end: Tensor) -> Tensor:
        return logspace(start, end, self.steps, self.base, dtype=self.dtype)


@dataclass(eq=False, repr=False)
class RaggedRange(Primitive):
    """Return where each of several ranges begins in their concatenation and the last ends, and that concatenation."""

    Tsplits: DTypeLike

    def __call__(self, starts: Tensor, limits: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        given = {"starts": starts, "limits": limits, "deltas": deltas}
        ends = [contents(require_image(self, name, x, 0, 1, kinds=REAL), self.name) for name, x in given.items()]
        if not ends[2].all():
            raise ValueError("RaggedRange needs 'deltas' other than 0.")
        rows = [np.arange(*row) for row in np.broadcast(*ends)]
        splits = np.cumsum([0, *map(len, rows)])
        return as_tensor(splits, self.Tsplits), as_tensor(np.concatenate(rows or [np.zeros(0)]), starts.dtype)
