"""Operators that reduce axes to one value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sporax._src.backend.arrays import is_integral, widened
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    ANY,
    NUMBER,
    as_axes,
    require_kind,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Shape
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.ops.comparison import masked
from sporax._src.ops.shape import broadcast_to, reshape

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor

__all__ = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceAll", "ReduceAny", "sum", "mean"]

Axes = tuple[int, ...]


@dataclass(eq=False, repr=False)
class Reduction(Primitive):
    """The base of reductions. An empty `axis` means every axis."""

    keep_dims: bool = False
    tier = Tier.EITHER
    kinds: ClassVar[str] = ANY

    def __post_init__(self) -> None:
        require_type(self, "keep_dims", self.keep_dims, bool)

    def __call__(self, x: Tensor, axis: Any = ()) -> Tensor:
        require_kind(self, "x", require_tensor(self, "x", x).dtype, self.kinds)
        return apply(self, x, as_axes(self, axis, x.ndim))

    def restored(self, reduced: Tensor, shape: Shape, axes: Axes) -> Tensor:
        """Return an output, or its gradient, with the reduced axes back at length one."""
        return reduced if self.keep_dims else reshape(reduced, [1 if i in axes else n for i, n in enumerate(shape)])


class ReduceSum(Reduction):
    """Sum along axes, keeping the type."""

    def kernel(self, x: Array, axes: Axes) -> Array:
        return widened(x).sum(axes, keepdims=self.keep_dims).astype(x.dtype)

    def vjp(self, x: Tensor, axes: Axes, out: Tensor, dout: Tensor) -> Tensor:
        return broadcast_to(self.restored(dout, x.shape, axes), x.shape)


class ReduceMean(Reduction):
    """Average along axes. The mean of integers is rounded toward zero."""

    kinds = NUMBER

    def suits_numpy(self, x: Array, axes: Axes) -> bool:
        return not is_integral(x)

    def kernel(self, x: Array, axes: Axes) -> Array:
        total = (x.astype(np.float64) if is_integral(x) else widened(x)).sum(axes, keepdims=self.keep_dims)
        return (total / math.prod(x.shape[axis] for axis in axes)).astype(x.dtype)

    def vjp(self, x: Tensor, axes: Axes, out: Tensor, dout: Tensor) -> Tensor:
        share = dout * (1 / max(1, math.prod(x.shape[axis] for axis in axes)))
        return broadcast_to(self.restored(share, x.shape, axes), x.shape)


class ReduceMax(Reduction):
    """Take the largest along axes. Ties share the gradient."""

    def kernel(self, x: Array, axes: Axes) -> Array:
        return x.max(axes, keepdims=self.keep_dims)

    def vjp(self, x: Tensor, axes: Axes, out: Tensor, dout: Tensor) -> Tensor:
        winners = x == self.restored(out, x.shape, axes)
        count = apply(ReduceSum(True), winners.astype(dtypes.int32), axes)
        return masked(self.restored(dout, x.shape, axes) / count, winners)


class ReduceMin(ReduceMax):
    """Take the smallest along axes. Ties share the gradient."""

    def kernel(self, x: Array, axes: Axes) -> Array:
        return x.min(axes, keepdims=self.keep_dims)


class ReduceAll(Reduction):
    """Tell whether all elements along axes are true."""

    differentiable = False

    def kernel(self, x: Array, axes: Axes) -> Array:
        return x.all(axes, keepdims=self.keep_dims)


class ReduceAny(Reduction):
    """Tell whether any element along axes is true."""

    differentiable = False

    def kernel(self, x: Array, axes: Axes) -> Array:
        return x.any(axes, keepdims=self.keep_dims)


def sum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Sum along axes. Integers and booleans are summed as int64, unless `dtype` says otherwise."""
    if dtype is None and require_tensor("sum", "input", input).dtype.kind in "biu":
        dtype = dtypes.int64
    return ReduceSum(keepdim)(as_tensor(input, dtype), dim)


def mean(x: Tensor, axis: Any = None, keep_dims: bool = False) -> Tensor:
    """Average along axes."""
    return ReduceMean(keep_dims)(x, axis)


def sum_to(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast from `shape` by summing."""
    new = x.ndim - len(shape)
    axes = tuple([axis for axis, n in enumerate(x.shape) if axis < new or (n != 1 and shape[axis - new] == 1)])
    total = apply(ReduceSum(), x, axes) if axes else x
    return total if total.shape == shape else reshape(total, shape)
