"""Comparisons, logic and selection."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from sporax._src.backend.arrays import namespace
from sporax._src.core.checks import BOOL, broadcast_shapes, require_kind, require_tensor
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.promotion import convert, promote
from sporax._src.core.typing import TensorLike
from sporax._src.ops.base.elementwise import Binary, Unary

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr", "LogicalNot",
    "Select", "LogicalXor", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and",
    "logical_or", "logical_not", "select", "where", "logical_xor", "eq", "ne", "lt", "tensor_lt", "le", "tensor_le",
    "gt", "tensor_gt", "ge", "tensor_ge",
]  # fmt: skip


class Predicate(Binary):
    """A binary operator whose result is boolean."""

    differentiable = False


class Equal(Predicate):
    """Return `x == y` for each element as a bool tensor, broadcast and promoted as in `Add`.

    This is PyTorch's `eq`. Its `equal`, with one answer for whole tensors, is `mint.equal`.

    Example:
        >>> ops.Equal()(Tensor([1, 2, 3]), 2).tolist()
        [False, True, False]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.equal(x, y)


class NotEqual(Predicate):
    """Return `x != y` for each element."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.not_equal(x, y)


class Less(Predicate):
    """Return `x < y` for each element.

    Example:
        >>> ops.Less()(Tensor([1, 2, 3]), 2).tolist()
        [True, False, False]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.less(x, y)


class LessEqual(Predicate):
    """Return `x <= y` for each element."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.less_equal(x, y)


class Greater(Predicate):
    """Return `x > y` for each element as a bool tensor, broadcast and promoted as in `Add`.

    Example:
        >>> ops.Greater()(Tensor([1, 2, 3]), 2).tolist()
        [False, False, True]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.greater(x, y)


class GreaterEqual(Predicate):
    """Return `x >= y` for each element."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.greater_equal(x, y)


class LogicalAnd(Predicate):
    """Return `x and y` for each element."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.logical_and(x, y)


class LogicalOr(Predicate):
    """Return `x or y` for each element."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.logical_or(x, y)


class LogicalXor(Predicate):
    """Tell for each element whether exactly one of `x` and `y` is true."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.logical_xor(x, y)


class LogicalNot(Unary):
    """Return `not x` for each element."""

    differentiable = False

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.logical_not(x)


class Select(Primitive):
    """Take each element from `input` where `condition` holds, and from `other` elsewhere, as NumPy's `where` does.

    The condition is a bool tensor. The choices are tensors or numbers, promoted to one type, and all three broadcast.

    Example:
        >>> x = Tensor([-1.0, 2.0])
        >>> ops.Select()(x > 0, x, 0.0).tolist()
        [0.0, 2.0]
    """

    tier = Tier.EITHER
    takes_half = True
    elementwise = True

    def __call__(self, condition: Tensor, input: TensorLike, other: TensorLike) -> Tensor:
        require_kind(self, "condition", require_tensor(self, "condition", condition).dtype, BOOL)
        input, other = promote(self, input, other)
        broadcast_shapes(self, condition.shape, input.shape, other.shape)
        return apply(self, condition, input, other)

    def kernel(self, condition: Array, x: Array, y: Array) -> Array:
        return namespace(x).where(condition, x, y)

    def vjp(self, condition: Tensor, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return None, lambda: masked(dout, condition), lambda: masked(dout, ~condition)


def masked(x: Tensor, keep: Tensor) -> Tensor:
    """Return `x` where `keep` holds and zero elsewhere, even where `x` is not finite."""
    return Select()(keep, x, convert(0, x.dtype))


def equal(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input == other` for each element."""
    return Equal()(input, other)


def not_equal(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input != other` for each element."""
    return NotEqual()(input, other)


def less(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input < other` for each element."""
    return Less()(input, other)


def less_equal(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input <= other` for each element."""
    return LessEqual()(input, other)


def greater(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input > other` for each element."""
    return Greater()(input, other)


def greater_equal(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input >= other` for each element."""
    return GreaterEqual()(input, other)


def logical_and(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input and other` for each element."""
    return LogicalAnd()(input, other)


def logical_or(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input or other` for each element."""
    return LogicalOr()(input, other)


def logical_xor(input: TensorLike, other: TensorLike) -> Tensor:
    """Tell for each element whether exactly one of `input` and `other` is true."""
    return LogicalXor()(input, other)


def logical_not(input: Tensor) -> Tensor:
    """Return `not input` for each element."""
    return LogicalNot()(input)


def select(condition: Tensor, input: TensorLike, other: TensorLike) -> Tensor:
    """Take each element from `input` where `condition` holds, and from `other` elsewhere."""
    return Select()(condition, input, other)


where = select
eq = equal
ne = not_equal
lt = tensor_lt = less
le = tensor_le = less_equal
gt = tensor_gt = greater
ge = tensor_ge = greater_equal
