"""Arithmetic, comparisons and reductions as methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sporax._src.ops import arithmetic, comparison, elementary, reduction
from sporax._src.ops import matmul as products

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: function(other, self)


def _is_operand(x: Any) -> bool:
    return isinstance(x, int | float | complex | list | tuple) or hasattr(x, "__array__")


class MathMethods:
    """There are no in-place signs: `x += 1` rebinds `x`, and leaves other names for the same tensor alone."""

    __add__ = add = arithmetic.add
    __sub__ = sub = arithmetic.sub
    __mul__ = mul = arithmetic.mul
    __truediv__ = div = arithmetic.div
    __floordiv__ = arithmetic.floor_div
    __mod__ = arithmetic.floor_mod
    __pow__ = pow = arithmetic.pow
    __matmul__ = matmul = products.matmul
    __radd__ = _reflected(arithmetic.add)
    __rsub__ = _reflected(arithmetic.sub)
    __rmul__ = _reflected(arithmetic.mul)
    __rtruediv__ = _reflected(arithmetic.div)
    __rfloordiv__ = _reflected(arithmetic.floor_div)
    __rmod__ = _reflected(arithmetic.floor_mod)
    __rpow__ = _reflected(arithmetic.pow)
    __neg__ = neg = arithmetic.neg
    __abs__ = abs = arithmetic.abs
    __lt__ = less = comparison.less
    __le__ = less_equal = comparison.less_equal
    __gt__ = greater = comparison.greater
    __ge__ = greater_equal = comparison.greater_equal
    __and__ = logical_and = comparison.logical_and
    __or__ = logical_or = comparison.logical_or
    __invert__ = logical_not = comparison.logical_not
    square = elementary.square
    sqrt = elementary.sqrt
    exp = elementary.exp
    log = elementary.log
    tanh = elementary.tanh

    def __pos__(self: Any) -> Tensor:
        return self

    def __eq__(self, other: object) -> Any:
        return comparison.equal(self, other) if _is_operand(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return comparison.not_equal(self, other) if _is_operand(other) else NotImplemented

    def sum(self: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
        """Sum along axes."""
        return reduction.sum(self, axis, keepdims, dtype=dtype)

    def mean(self: Any, axis: Any = None, keep_dims: bool = False) -> Tensor:
        """Average along axes."""
        return reduction.mean(self, axis, keep_dims)
