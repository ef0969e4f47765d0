"""Joining tensors, and the cut that undoes it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sporax._src.backend.arrays import namespace
from sporax._src.backend.kernels.joining import join
from sporax._src.core.checks import (
    as_axis,
    name_of,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.dtypes import DType
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.promotion import promote
from sporax._src.core.signatures import Signature, dims
from sporax._src.ops.base.keywords import either_spelling
from sporax._src.ops.base.shape import atleast_1d, atleast_2d, atleast_3d, expand_dims, reshape

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Concat", "Stack", "concat", "stack", "Pack", "cat", "hstack", "vstack", "row_stack", "dstack", "column_stack",
    "ParallelConcat",
]  # fmt: skip


def _require_tensors(who: object, tensors: Any) -> list[Tensor]:
    if not require_type(who, "tensors", tensors, tuple, list):
        raise ValueError(f"{name_of(who)} needs at least one Tensor, but got none.")
    return promote(who, *[require_tensor(who, "tensors", x) for x in tensors])


def _with_length(x: Value, axis: int, length: int) -> Value:
    shape = list(x.shape)
    shape[axis] = length
    return Value(None, tuple(shape), x.dtype)


@dataclass(eq=False, repr=False)
class Concat(Primitive):
    """Join tensors along an axis that they have, the first by default.

    Call it with one tuple or list of tensors. Different element types are promoted to one.

    Shape:
        The shapes agree except along `axis`, where the lengths add up.

    Example:
        >>> ops.Concat(axis=1)((ops.ones((2, 3)), ops.zeros((2, 1)))).shape
        (2, 4)
    """

    axis: int = 0
    tier = Tier.EITHER
    takes_half = True

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        tensors = _require_tensors(self, tensors)
        shapes = [x.__storage__.shape for x in tensors]
        require_rank(self, "tensors", shapes[0], at_least=1)
        axis = as_axis(self, self.axis, len(shapes[0]))
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            given = ", ".join(map(str, shapes))
            raise ValueError(f"Concat needs shapes that differ only along axis {self.axis}, but got {given}.")
        return apply(self, *tensors)

    def kernel(self, *arrays: Array) -> Array:
        return join(arrays, self.axis)

    def infer(self, *inputs: Value) -> Value:
        return _with_length(inputs[0], self.axis, sum(x.shape[self.axis] for x in inputs))

    def dimension_signature(self, *inputs: Value) -> Signature:
        rank = len(inputs[0].shape)
        others = dims(rank, (self.axis % rank,))
        return Signature((others,) * len(inputs), (others,))

    def backward(self, inputs: Sequence[Tensor], outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        return apply(Cut(self.axis), douts[0], tuple([x.shape[self.axis] for x in inputs]))


@dataclass(eq=False, repr=False)
class Cut(Primitive):
    """Cut a tensor along an axis into pieces of given lengths, which add up to its own."""

    axis: int
    tier = Tier.EITHER
    takes_half = True

    def kernel(self, x: Array, lengths: tuple[int, ...]) -> tuple[Array, ...]:
        return tuple(namespace(x).split(x, list(itertools.accumulate(lengths))[:-1], self.axis))

    def infer(self, x: Value, lengths: tuple[int, ...]) -> tuple[Value, ...]:
        return tuple([_with_length(x, self.axis, length) for length in lengths])

    def dimension_signature(self, x: Value, lengths: tuple[int, ...]) -> Signature:
        others = dims(len(x.shape), (self.axis % len(x.shape),))
        return Signature((others,), (others,) * len(lengths))

    def vjp(self, x: Tensor, lengths: tuple[int, ...], out: Any, dout: tuple[Tensor, ...]) -> Tensor:
        return concat(dout, self.axis)


@dataclass(eq=False, repr=False)
class Stack(Primitive):
    """Join tensors of one shape along a new axis.

    Call it with one tuple or list of tensors. Different element types are promoted to one.

    Args:
        axis: The place of the new axis in the result, so -1 puts it last.

    Example:
        >>> ops.Stack(axis=1)([Tensor([1, 2]), Tensor([3, 4])]).tolist()
        [[1, 3], [2, 4]]
    """

    axis: int = 0

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        tensors = _require_tensors(self, tensors)
        if len({x.shape for x in tensors}) > 1:
            raise ValueError(f"Stack needs one shape, but got {', '.join(str(x.shape) for x in tensors)}.")
        axis = as_axis(self, self.axis, tensors[0].ndim + 1)
        return concat([expand_dims(x, axis) for x in tensors], axis)


class Pack(Stack):
    """The earlier name of `Stack`."""


@either_spelling
def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    return Concat(axis)(tensors)


@either_spelling
def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return Stack(axis)(tensors)


def stacked(items: Sequence[Any], dtype: DType | None) -> Tensor:
    """Return nested lists of tensors and numbers as one tensor."""
    rows = [stacked(item, dtype) if isinstance(item, list | tuple) else as_tensor(item, dtype) for item in items]
    return stack(rows)


@either_spelling
def cat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    return Concat(axis)(tensors)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their second axis, or vectors end to end."""
    rows = atleast_1d(_require_tensors("hstack", tensors))
    return concat(rows, min(1, rows[0].ndim - 1))


def vstack(inputs: Sequence[Tensor]) -> Tensor:
    """Join tensors along their first axis, with each vector as a row."""
    return concat(atleast_2d(_require_tensors("vstack", inputs)), 0)


row_stack = vstack


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their third axis, which they get if they lack it."""
    return concat(atleast_3d(_require_tensors("dstack", tensors)), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along their second axis, with each vector as a column."""
    return concat([x if x.ndim > 1 else reshape(x, (-1, 1)) for x in _require_tensors("column_stack", tensors)], 1)


class ParallelConcat(Primitive):
    """Join tensors along a first axis of length 1."""

    def __call__(self, values: Sequence[Tensor]) -> Tensor:
        for x in require_type(self, "values", values, tuple, list):
            if require_tensor(self, "values", x).shape[:1] != (1,):
                raise ValueError(f"ParallelConcat needs a first axis of length 1, but got shape {x.shape}.")
        return concat(values)
