"""Operators that rearrange a tensor's axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from sporax._src.backend.arrays import namespace
from sporax._src.core.checks import (
    as_axes,
    as_axis,
    as_ints,
    require_choice,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.dtypes import DType
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.lengths import larger
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature, dims, reshaping
from sporax._src.core.typing import Axes, Ints, ShapeLike, Tensors
from sporax._src.core.views import view
from sporax._src.ops.base.keywords import also_named, either_spelling

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Reshape", "Transpose", "BroadcastTo", "ExpandDims", "Squeeze", "Flatten", "reshape", "transpose", "broadcast_to",
    "expand_dims", "squeeze", "unsqueeze", "flatten", "unflatten", "ravel", "permute", "swapaxes", "swapdims",
    "movedim", "moveaxis", "t", "expand", "atleast_1d", "atleast_2d", "atleast_3d", "view_as",
]  # fmt: skip


def unpacked(arguments: tuple[Any, ...]) -> Any:
    """Return the sequence meant by either `f(2, 3)` or `f((2, 3))`."""
    return arguments[0] if len(arguments) == 1 else arguments


class Reshape(Primitive):
    """Give the same elements the shape given in the call; see `reshape`.

    Example:
        >>> ops.Reshape()(ops.ones((2, 3, 4)), (2, -1)).shape
        (2, 12)
    """

    tier = Tier.EITHER
    takes_half = True

    def __call__(self, input: Tensor, shape: ShapeLike) -> Tensor:
        size = math.prod(require_tensor(self, "input", input).__storage__.shape)
        shape = wanted = as_ints(self, "shape", shape, at_least=-1)
        if -1 in wanted:
            before, after = wanted[: (place := wanted.index(-1))], wanted[place + 1 :]
            shape = (*before, size // larger(math.prod(before + after), 1), *after)
        if math.prod(shape) != size or -1 in shape:
            raise ValueError(f"{self.name} needs a shape for the {size} elements of {input.shape}, but got {wanted}.")
        return self._reshaped(input, shape)

    def _reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        return view(x, _Reshaped(shape), apply(self, x, shape))

    def bulk(self, x: Value, shape: Shape) -> int:
        return 0

    def kernel(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def infer(self, x: Value, shape: Shape) -> Value:
        return Value(None, shape, x.dtype)

    def dimension_signature(self, x: Value, shape: Shape) -> Signature:
        return reshaping(x.shape, shape)

    def vjp(self, x: Tensor, shape: Shape, out: Tensor, dout: Tensor) -> Tensor:
        return apply(Reshape(), dout, x.shape)


class _Reshaped(NamedTuple):
    """The step to a view of another shape."""

    shape: Shape

    def take(self, whole: Tensor) -> Tensor:
        return apply(Reshape(), whole, self.shape)

    def put(self, whole: Tensor, part: Tensor) -> Tensor:
        return apply(Reshape(), part, whole.shape)


class ExpandDims(Reshape):
    """Insert an axis of length one. The call gives its place in the result, so -1 puts it last.

    Example:
        >>> x = ops.ones((2, 3))
        >>> ops.ExpandDims()(x, 0).shape, ops.ExpandDims()(x, -1).shape
        ((1, 2, 3), (2, 3, 1))
    """

    def __call__(self, input_x: Tensor, axis: int) -> Tensor:  # type: ignore[override]
        shape = require_tensor(self, "input_x", input_x).shape
        axis = as_axis(self, axis, len(shape) + 1)
        return self._reshaped(input_x, (*shape[:axis], 1, *shape[axis:]))


@dataclass(eq=False, repr=False)
class Squeeze(Reshape):
    """Remove axes of length one.

    Args:
        axis: The axes to consider, by default all. One of another length stays, where NumPy would refuse it.

    Example:
        >>> x = ops.ones((1, 3, 1))
        >>> ops.Squeeze()(x).shape, ops.Squeeze(2)(x).shape
        ((3,), (1, 3))
    """

    axis: int | Sequence[int] | None = ()

    def __call__(self, input: Tensor) -> Tensor:  # type: ignore[override]
        shape = require_tensor(self, "input", input).shape
        axes = as_axes(self, self.axis, len(shape))
        return self._reshaped(input, tuple([n for axis, n in enumerate(shape) if n != 1 or axis not in axes]))


class Flatten(Reshape):
    """Keep the first axis and join all the others.

    Shape:
        `(batch, ...)` to `(batch, features)`. A vector becomes a column.

    Example:
        >>> ops.Flatten()(ops.ones((2, 3, 4))).shape
        (2, 12)
    """

    def __call__(self, input_x: Tensor) -> Tensor:  # type: ignore[override]
        require_rank(self, "input_x", require_tensor(self, "input_x", input_x).shape, at_least=1)
        return self._reshaped(input_x, (input_x.shape[0], math.prod(input_x.shape[1:])))


class Transpose(Primitive):
    """Put the axes in another order: axis `i` of the result is axis `input_perm[i]` of the input.

    The order names every axis once, so this is PyTorch's `permute`. To exchange two axes, use `swapaxes`.

    Example:
        >>> ops.Transpose()(ops.ones((2, 3, 4, 5)), (0, 2, 3, 1)).shape
        (2, 4, 5, 3)
    """

    tier = Tier.EITHER
    takes_half = True

    @also_named(dims="input_perm")
    def __call__(self, input: Tensor, input_perm: Sequence[int] | Tensor) -> Tensor:
        rank = require_tensor(self, "input", input).ndim
        order = tuple([as_axis(self, axis, rank, "input_perm") for axis in as_ints(self, "input_perm", input_perm)])
        if sorted(order) != list(range(rank)):
            raise ValueError(f"Transpose needs each axis of shape {input.shape} once, but got {input_perm}.")
        return self._permuted(input, order)

    def _permuted(self, x: Tensor, order: tuple[int, ...]) -> Tensor:
        return view(x, _Permuted(order), apply(self, x, order))

    def bulk(self, x: Value, order: tuple[int, ...]) -> int:
        return 0

    def kernel(self, x: Array, order: tuple[int, ...]) -> Array:
        return x.transpose(order)

    def infer(self, x: Value, order: tuple[int, ...]) -> Value:
        return Value(None, tuple([x.shape[axis] for axis in order]), x.dtype)

    def dimension_signature(self, x: Value, order: tuple[int, ...]) -> Signature:
        return Signature((dims(len(order)),), (order,))

    def vjp(self, x: Tensor, order: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        return apply(Transpose(), dout, _inverse(order))


class _Permuted(NamedTuple):
    order: tuple[int, ...]

    def take(self, whole: Tensor) -> Tensor:
        return apply(Transpose(), whole, self.order)

    def put(self, whole: Tensor, part: Tensor) -> Tensor:
        return apply(Transpose(), part, _inverse(self.order))


def _inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


@dataclass(eq=False, repr=False)
class BroadcastTo(Primitive):
    """Repeat a tensor along new axes and those of length one. A -1 keeps an axis as it is."""

    shape: Sequence[int]
    tier = Tier.EITHER
    takes_half = True

    def __call__(self, input: Tensor) -> Tensor:
        wanted = as_ints(self, "shape", self.shape, at_least=-1)
        given = (-1,) * (len(wanted) - require_tensor(self, "input", input).ndim) + input.shape
        shape = tuple([old if new == -1 else new for old, new in zip(given, wanted, strict=False)])
        if (
            len(given) > len(wanted)
            or -1 in shape
            or [a for a, b in zip(given, shape, strict=True) if a not in (-1, 1, b)]
        ):
            raise ValueError(f"BroadcastTo cannot stretch shape {input.shape} to {wanted}.")
        stretched = apply(self if shape == self.shape else BroadcastTo(shape), input)
        return view(input, _Reshaped(shape), stretched) if math.prod(shape) == math.prod(input.shape) else stretched

    def bulk(self, x: Value) -> int:
        return math.prod(self.shape)

    def kernel(self, x: Array) -> Array:
        return namespace(x).broadcast_to(x, self.shape)

    def infer(self, x: Value) -> Value:
        return Value(None, tuple(self.shape), x.dtype)

    def dimension_signature(self, x: Value) -> Signature:
        out = dims(len(self.shape))
        return Signature((out[len(out) - len(x.shape) :],), (out,), is_view=True)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout


class Bitcast(Primitive):
    """Read a tensor's bytes as another type, which may change the length of the last axis."""

    differentiable = False

    def kernel(self, x: Array, dtype: DType) -> Array:
        return x.view(dtype.numpy)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """Read a tensor's bytes as another type."""
    return apply(Bitcast(), x, dtype)


def reshape(input: Tensor, shape: ShapeLike) -> Tensor:
    """Give the same elements, in row-major order, another shape.

    In eager mode the result is a view: a write to it changes `input` too.

    Args:
        shape: The new lengths. One may be -1, for whatever the others leave.

    Example:
        >>> ops.reshape(ops.arange(6), (2, -1)).tolist()
        [[0, 1, 2], [3, 4, 5]]
    """
    return Reshape()(input, shape)


def transpose(input: Tensor, input_perm: Sequence[int] | Tensor) -> Tensor:
    """Put the axes in the order `input_perm`."""
    return Transpose()(input, input_perm)


def broadcast_to(input: Tensor, shape: ShapeLike) -> Tensor:
    """Repeat a tensor to fill `shape`; see `BroadcastTo`."""
    return BroadcastTo(as_ints("broadcast_to", "shape", shape))(input)


@either_spelling
def expand_dims(input_x: Tensor, axis: int) -> Tensor:
    """Insert an axis of length one."""
    return ExpandDims()(input_x, axis)


@either_spelling
def squeeze(input: Tensor, axis: Axes = None) -> Tensor:
    """Remove those of the given axes, or of all axes, that have length one."""
    return Squeeze(axis)(input)


@either_spelling
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert an axis of length one."""
    return ExpandDims()(input, dim)


def flatten(input: Tensor, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """Join the axes from `start_dim` to `end_dim`. With `order="F"` the axes are reversed first."""
    rank = require_tensor("flatten", "input", input).ndim
    if require_choice("flatten", "order", require_type("flatten", "order", order, str), "CF") == "F":
        input = transpose(input, tuple(reversed(range(rank))))
    if rank < 2 and (start_dim, end_dim) == (1, -1):
        return ravel(input)
    first, last = as_axis("flatten", start_dim, rank, "start_dim"), as_axis("flatten", end_dim, rank, "end_dim")
    if first > last:
        raise ValueError(f"flatten needs 'start_dim' to come before 'end_dim', but got {start_dim} and {end_dim}.")
    return reshape(input, (*input.shape[:first], math.prod(input.shape[first : last + 1]), *input.shape[last + 1 :]))


def unflatten(input: Tensor, axis: int, unflattened_size: Sequence[int]) -> Tensor:
    """Part one axis into several."""
    axis = as_axis("unflatten", axis, require_tensor("unflatten", "input", input).ndim)
    return reshape(input, (*input.shape[:axis], *unflattened_size, *input.shape[axis + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """Return all the elements as a vector."""
    return reshape(input, (-1,))


def permute(input: Tensor, axis: Sequence[int]) -> Tensor:
    """Put the axes in the order `axis`."""
    return Transpose()(input, axis)


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Exchange two axes."""
    rank = require_tensor("swapaxes", "input", input).ndim
    a, b = as_axis("swapaxes", axis0, rank, "axis0"), as_axis("swapaxes", axis1, rank, "axis1")
    order = list(range(max(rank, 1)))
    order[a], order[b] = b, a
    return Transpose()._permuted(input, tuple(order[:rank]))


def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Exchange two axes."""
    return swapaxes(input, dim0, dim1)


def movedim(x: Tensor, source: Ints, destination: Ints) -> Tensor:
    """Move some axes to new places; the others keep their order."""
    rank = require_tensor("movedim", "x", x).ndim
    old, new = as_axes("movedim", source, rank, "source"), as_axes("movedim", destination, rank, "destination")
    if len(old) != len(new):
        raise ValueError(f"movedim needs a destination for each source, but got {source} and {destination}.")
    order = [axis for axis in range(rank) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


moveaxis = movedim


def t(input: Tensor) -> Tensor:
    """Transpose a matrix. A vector or a number stays as it is."""
    require_rank("t", "input", require_tensor("t", "input", input).shape, 0, 1, 2)
    return swapaxes(input, 0, -1)


def expand(input_x: Tensor, size: ShapeLike) -> Tensor:
    """Repeat a tensor to fill `size`; see `BroadcastTo`."""
    return broadcast_to(input_x, size)


def _at_least(who: str, inputs: Any, shape_for: Callable[[Shape], Shape]) -> Any:
    if isinstance(inputs, tuple | list):
        return tuple([_at_least(who, x, shape_for) for x in inputs])
    return reshape(inputs, shape_for(require_tensor(who, "inputs", inputs).shape))


def atleast_1d(inputs: Tensors) -> Tensors:
    """Give a tensor, or each of several, at least one axis."""
    return _at_least("atleast_1d", inputs, lambda shape: shape or (1,))


def atleast_2d(inputs: Tensors) -> Tensors:
    """Give a tensor, or each of several, at least two axes. A vector becomes a row."""
    return _at_least("atleast_2d", inputs, lambda shape: (1,) * (2 - len(shape)) + shape)


def atleast_3d(inputs: Tensors) -> Tensors:
    """Give a tensor, or each of several, at least three axes. A matrix gets a last one."""
    return _at_least("atleast_3d", atleast_2d(inputs), lambda shape: shape + (1,) * (3 - len(shape)))


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """Return `input` in the shape of `other`."""
    return reshape(input, require_tensor("view_as", "other", other).shape)
