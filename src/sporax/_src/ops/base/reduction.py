"""Operators that reduce axes to one value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sporax._src.backend.arrays import NUMPY_LIMIT, is_integral, namespace, quotient, widened
from sporax._src.backend.kernels import reduction as kernels
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    ANY,
    BOOL,
    FLOAT,
    NUMBER,
    REAL,
    as_axes,
    name_of,
    require_kind,
    require_same_dtype,
    require_tensor,
    require_type,
)
from sporax._src.core.contents import static
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.typing import Axes, DTypeLike
from sporax._src.ops.base.comparison import masked
from sporax._src.ops.base.elementary import exp
from sporax._src.ops.base.elementwise import as_floating
from sporax._src.ops.base.keywords import also_named, either_spelling
from sporax._src.ops.base.shape import broadcast_to, reshape

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceAll", "ReduceAny", "ReduceProd", "EqualCount",
    "CountNonZero", "sum", "mean", "reduce_sum", "prod", "reduce_prod", "all", "any", "logsumexp", "count_nonzero",
    "reduce_mean",
]  # fmt: skip


@dataclass(eq=False, repr=False)
class Reduction(Primitive):
    """The base of reductions. An empty `axis` means every axis."""

    keep_dims: bool = False
    tier = Tier.EITHER
    kinds: ClassVar[str] = ANY

    def __post_init__(self) -> None:
        require_type(self, "keep_dims", self.keep_dims, bool)

    @also_named(input="x")
    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        require_kind(self, "x", require_tensor(self, "x", x).dtype, self.kinds)
        return apply(self, x, as_axes(self, axis, x.ndim))

    def suits_numpy(self, x: Array, axes: tuple[int, ...]) -> bool:
        if x.size <= NUMPY_LIMIT:
            return True
        # NumPy adds in pairs along the axes that lie together in memory, and along the others one by one, which loses
        # too much over a long way.
        last_kept = max(set(range(x.ndim)) - set(axes), default=-1) if x.flags.c_contiguous else x.ndim
        return math.prod(x.shape[axis] for axis in axes if axis < last_kept) <= NUMPY_LIMIT

    def reduced(self, x: Value, axes: tuple[int, ...]) -> Value:
        """Return an empty output of the input's type."""
        lengths = [1 if axis in axes else n for axis, n in enumerate(x.shape) if self.keep_dims or axis not in axes]
        return Value(None, tuple(lengths), x.dtype)

    def restored(self, reduced: Tensor, shape: Shape, axes: tuple[int, ...]) -> Tensor:
        """Return an output, or its gradient, with the reduced axes back at length one."""
        return reduced if self.keep_dims else reshape(reduced, [1 if i in axes else n for i, n in enumerate(shape)])

    def dimension_signature(self, x: Value, axes: tuple[int, ...]) -> Signature:
        rank = len(x.shape)
        out = dims(rank, axes) if self.keep_dims else tuple([axis for axis in range(rank) if axis not in axes])
        return Signature((dims(rank),), (out,))


@dataclass(eq=False, repr=False)
class ReduceSum(Reduction):
    """Sum along axes, given in the call as an int or several. Without any, sum all elements.

    The result keeps the element type, so narrow integers can overflow; `ops.sum` adds them as int64.

    Args:
        keep_dims: Keep each summed axis, at length one.
        skip_mode: Take an empty `axis` to mean no axis, and return the elements as they are.

    Example:
        >>> x = Tensor([[1, 2], [3, 4]])
        >>> ops.ReduceSum()(x).item(), ops.ReduceSum(keep_dims=True)(x, 1).tolist()
        (10, [[3], [7]])
    """

    skip_mode: bool = False

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        if self.skip_mode and static(axis, "'axis' of ReduceSum") == ():
            return require_tensor(self, "x", x).copy()
        return super().__call__(x, axis)

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        return kernels.total(widened(x), axes, self.keep_dims).astype(x.dtype)

    def infer(self, x: Value, axes: tuple[int, ...]) -> Value:
        return self.reduced(x, axes)

    def vjp(self, x: Tensor, axes: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        return broadcast_to(self.restored(dout, x.shape, axes), x.shape)


class ReduceMean(Reduction):
    """Average along axes, given in the call as an int or several. Without any, average all elements.

    The result keeps the element type, so the mean of integers is rounded toward zero.

    Args:
        keep_dims: Keep each averaged axis, at length one.

    Example:
        >>> ops.ReduceMean(keep_dims=True)(ops.ones((2, 3, 4, 4)), (2, 3)).shape
        (2, 3, 1, 1)
        >>> ops.ReduceMean()(Tensor([1.0, 2.0])).item()
        1.5
    """

    kinds = NUMBER

    def suits_numpy(self, x: Array, axes: tuple[int, ...]) -> bool:
        return not is_integral(x) and super().suits_numpy(x, axes)

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        total = kernels.total(x.astype(np.float64) if is_integral(x) else widened(x), axes, self.keep_dims)
        return quotient(total, math.prod([x.shape[axis] for axis in axes])).astype(x.dtype, copy=False)

    def infer(self, x: Value, axes: tuple[int, ...]) -> Value:
        return self.reduced(x, axes)

    def vjp(self, x: Tensor, axes: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        share = dout * (1 / max(1, math.prod(x.shape[axis] for axis in axes)))
        return broadcast_to(self.restored(share, x.shape, axes), x.shape)


class ReduceProd(Reduction):
    """Multiply along axes, keeping the type."""

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        return widened(x).prod(axes, keepdims=self.keep_dims).astype(x.dtype)


class LogSumExp(Reduction):
    """Return `log(sum(exp(x)))` along axes, without overflow."""

    kinds = FLOAT

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        xp, wide = namespace(x), widened(x)
        top = wide.max(axes, keepdims=True, initial=-np.inf)
        shift = xp.where(xp.isfinite(top), top, 0)
        total = (xp.log(xp.exp(wide - shift).sum(axes, keepdims=True)) + shift).astype(x.dtype)
        return total if self.keep_dims else total.squeeze(axes)

    def vjp(self, x: Tensor, axes: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        return self.restored(dout, x.shape, axes) * exp(x - self.restored(out, x.shape, axes))


def require_elements(who: object, shape: Shape, axes: tuple[int, ...]) -> None:
    """Check that there is something to choose from along each of the axes."""
    if 0 in [shape[axis] for axis in axes]:
        raise ValueError(f"{name_of(who)} needs an element along each of the axes {axes}, but got shape {shape}.")


class ReduceMax(Reduction):
    """Take the largest along axes. Ties share the gradient.

    Args:
        keep_dims: Leave the reduced axes in the result, with length 1.

    Example:
        >>> x = Tensor([[1, 5], [3, 2]])
        >>> ops.ReduceMax()(x).item(), ops.ReduceMax(keep_dims=True)(x, 1).tolist()
        (5, [[5], [3]])
    """

    kinds = BOOL + REAL

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        require_elements(self, x.shape, axes)
        return x.max(axes, keepdims=self.keep_dims)

    def vjp(self, x: Tensor, axes: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        winners = x == self.restored(out, x.shape, axes)
        count = apply(ReduceSum(True), winners.astype(dtypes.int32), axes)
        return masked(self.restored(dout, x.shape, axes) / count, winners)


class ReduceMin(ReduceMax):
    """Take the smallest along axes. Ties share the gradient."""

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        require_elements(self, x.shape, axes)
        return x.min(axes, keepdims=self.keep_dims)


class ReduceAll(Reduction):
    """Tell whether all elements along axes are true."""

    differentiable = False

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.all(axes, keepdims=self.keep_dims)


class ReduceAny(Reduction):
    """Tell whether any element along axes is true."""

    differentiable = False

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.any(axes, keepdims=self.keep_dims)


class EqualCount(Primitive):
    """Count the places where two tensors agree, as a tensor of their type and of shape (1,)."""

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        require_same_dtype(self, x=require_tensor(self, "x", x), y=require_tensor(self, "y", y))
        if x.shape != y.shape:
            raise ValueError(f"EqualCount needs inputs of one shape, but got {x.shape} and {y.shape}.")
        return as_tensor(sum(x == y), x.dtype).reshape(1)


@dataclass(eq=False, repr=False)
class CountNonZero(Primitive):
    """Count the elements that are not zero along `dims`, as int64."""

    dims: Axes = None

    def __call__(self, x: Tensor) -> Tensor:
        return count_nonzero(x, self.dims, dtype=dtypes.int64)


def in_single(x: Tensor) -> Tensor:
    """Return half precision as float32, because squares and long sums overflow it, and anything else as it is."""
    return as_tensor(x, dtypes.float32) if x.dtype in (dtypes.float16, dtypes.bfloat16) else x


def accumulated_as(who: str, x: Tensor, dtype: DTypeLike | None) -> Tensor:
    """Return `x` in the type of its total: `dtype` if given, and otherwise int64 for integers and booleans."""
    integral = require_tensor(who, "input", x).dtype.kind in "biu"
    return as_tensor(x, dtypes.int64 if dtype is None and integral else dtype)


@either_spelling
def sum(input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
    """Sum along axes. Integers and booleans are summed as int64, unless `dtype` says otherwise."""
    return ReduceSum(keepdim)(accumulated_as("sum", input, dtype), dim)


@either_spelling
def reduce_sum(x: Tensor, axis: Axes = (), keep_dims: bool = False) -> Tensor:
    """Sum along axes, keeping the type."""
    return ReduceSum(keep_dims)(x, axis)


@either_spelling
def prod(input: Tensor, axis: Axes = None, keep_dims: bool = False, dtype: DTypeLike | None = None) -> Tensor:
    """Multiply along axes. Integers and booleans are multiplied as int64, unless `dtype` says otherwise."""
    return ReduceProd(keep_dims)(accumulated_as("prod", input, dtype), axis)


@either_spelling
def reduce_prod(x: Tensor, axis: Axes = (), keep_dims: bool = False) -> Tensor:
    """Multiply along axes, keeping the type."""
    return ReduceProd(keep_dims)(x, axis)


@either_spelling
def mean(x: Tensor, axis: Axes = None, keep_dims: bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
    """Average along axes, or over all elements.

    Unlike NumPy's, the mean of integers is an integer, rounded toward zero, unless `dtype` says otherwise.

    Args:
        axis: An int or several; also spelled `dim`.
        keep_dims: Keep each averaged axis, at length one; also spelled `keepdims` or `keepdim`.
        dtype: The type to convert to first, which the result then has.

    Example:
        >>> x = Tensor([[1, 2], [3, 4]])
        >>> x.mean(1).tolist(), x.mean(1, dtype=ms.float32).tolist()
        ([1, 3], [1.5, 3.5])
    """
    return ReduceMean(keep_dims)(as_tensor(require_tensor("mean", "x", x), dtype), axis)


@either_spelling
def all(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """Tell whether all elements along axes are true."""
    return ReduceAll(keep_dims)(input, axis)


@either_spelling
def any(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """Tell whether any element along axes is true."""
    return ReduceAny(keep_dims)(input, axis)


@either_spelling
def logsumexp(input: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    """Return `log(sum(exp(input)))` along axes, without overflow."""
    return LogSumExp(keepdim)(as_floating(input), dim)


@either_spelling
def count_nonzero(x: Tensor, axis: Axes = (), keep_dims: bool = False, dtype: DTypeLike = dtypes.int32) -> Tensor:
    """Count the elements that are not zero along axes."""
    return as_tensor(sum(require_tensor("count_nonzero", "x", x) != 0, axis, keep_dims), dtype)


reduce_mean = mean


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape` by summing."""
    new = x.ndim - len(shape)
    axes = tuple([axis for axis, n in enumerate(x.shape) if axis < new or (n != 1 and shape[axis - new] == 1)])
    total = apply(ReduceSum(), x, axes) if axes else x
    return total if total.shape == shape else reshape(total, shape)
