"""The operators behind Python's arithmetic signs, and their near kin."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import is_integral, quotient
from sporax._src.core import dtypes
from sporax._src.core.checks import NUMBER, REAL, require_choice, require_kind, require_tensor
from sporax._src.core.handle import as_tensor, is_tensor
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Gradient
from sporax._src.core.promotion import promote
from sporax._src.core.typing import TensorLike, TensorOrNumber
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.elementary import log
from sporax._src.ops.base.elementwise import Binary, Unary

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Add", "TensorAdd", "Sub", "Mul", "Div", "RealDiv", "FloorDiv", "FloorMod", "Mod", "Pow", "Neg", "Abs", "Sign",
    "Maximum", "Minimum", "TruncateDiv", "TruncateMod", "add", "sub", "mul", "div", "floor_div", "floor_mod", "pow",
    "neg", "abs", "sign", "maximum", "minimum", "truncate_div", "fmod", "positive", "tensor_add", "subtract",
    "tensor_sub", "multiply", "tensor_mul", "divide", "true_divide", "tensor_div", "floor_divide", "floordiv",
    "tensor_floordiv", "remainder", "floormod", "tensor_mod", "truncate_mod", "pows", "tensor_pow", "negative",
    "neg_tensor", "absolute", "sgn",
]  # fmt: skip


class Add(Binary):
    """Return `x + y` for tensors or numbers, which are broadcast together and promoted to one type.

    Unlike in NumPy, an integer tensor with a float32 one, or with a Python float, gives float32.

    Example:
        >>> ops.Add()(Tensor([[10], [20]]), Tensor([1, 2])).tolist()
        [[11, 12], [21, 22]]
        >>> ops.Add()(Tensor([1]), 0.5).dtype
        mindspore.float32
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return x + y

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return dout, dout


TensorAdd = Add


class Sub(Binary):
    """Return `x - y`.

    Example:
        >>> ops.Sub()(Tensor([[1], [2]]), Tensor([1, 2])).tolist()
        [[0, -1], [1, 0]]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return x ^ y if x.dtype == bool else x - y

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return dout, lambda: dout if dout.dtype is dtypes.bool_ else -dout


class Mul(Binary):
    """Return `x * y` for each element, broadcast and promoted as in `Add`. For matrix products, see `MatMul`.

    Example:
        >>> ops.Mul()(Tensor([[1, 2], [3, 4]]), Tensor([10, 100])).tolist()
        [[10, 200], [30, 400]]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return x * y

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return lambda: dout * y, lambda: dout * x


class _Division(Binary):
    def suits_numpy(self, x: Array, y: Array) -> bool:
        return not is_integral(x) or bool(np.all(y > 0))  # the two disagree on division by zero, and on overflow


class RealDiv(_Division):
    """Return `x / y`, broadcast and promoted as in `Add`.

    In spite of the name, integers stay integers, rounded toward zero. `Div` and the `/` sign give floats for them.

    Example:
        >>> ops.RealDiv()(Tensor([7.0, -7.0]), 2).tolist(), ops.RealDiv()(Tensor([7, -7]), 2).tolist()
        ([3.5, -3.5], [3, -3])
    """

    kinds = NUMBER

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        if not is_integral(x):
            return quotient(x, y)
        return (x - np.fmod(x, y)) // y if xp is np else jax.lax.div(*jnp.broadcast_arrays(x, y))

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        share = self(dout, y)
        return share, lambda: -share * out


class Div(RealDiv):
    """Return `x / y`; integers become float32.

    Example:
        >>> ops.Div()(Tensor([1, 3]), 2).tolist()
        [0.5, 1.5]
    """

    floating = True


class FloorDiv(_Division):
    """Return `x // y`."""

    kinds = REAL
    differentiable = False

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        if not is_integral(x):
            # In float32, 1 / 0.1 would round up to 10, though `1 % 0.1` leaves almost all of the tenth part.
            return xp.floor(quotient(x.astype(np.float64), y.astype(np.float64))).astype(x.dtype)
        limits = np.iinfo(x.dtype)
        by_zero = xp.where(x > 0, x.dtype.type(limits.max), xp.where(x < 0, x.dtype.type(limits.min), x))
        return xp.where(y == 0, by_zero, x // y)


class FloorMod(_Division):
    """Return `x % y`, which has the sign of `y`."""

    kinds = REAL

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return x % y

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return dout, lambda: -dout * ((x - out) / y)


class Mod(FloorMod):
    """Return the remainder of `x / y` that has the sign of `x`."""

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.fmod(x, y)


class TruncateMod(Mod):
    """Return the remainder of `x / y` that has the sign of `x`."""


class TruncateDiv(RealDiv):
    """Return `x / y` rounded toward zero."""

    kinds = REAL
    differentiable = False

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return super().compute(xp, x, y) if is_integral(x) else xp.trunc(quotient(x, y))


class Pow(Binary):
    """Return `input ** exponent`, broadcast and promoted as in `Add`.

    Integers stay integers, so a negative power of one is 0 unless the base is 1 or -1. NumPy refuses those.

    Example:
        >>> ops.Pow()(Tensor([2.0, 4.0]), -1).tolist(), ops.Pow()(2, Tensor([3, -1])).tolist()
        ([0.5, 0.25], [8, 0])
    """

    def __call__(self, input: TensorLike, exponent: TensorLike) -> Tensor:
        if is_tensor(input):
            require_kind(self, "input", input.dtype, NUMBER)
        return super().__call__(input, exponent)

    def suits_numpy(self, x: Array, y: Array) -> bool:
        return not is_integral(x)  # NumPy refuses negative powers of integers

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        if not is_integral(x):
            return xp.power(x, y)
        return xp.where((y < 0) & (xp.abs(x) != 1), 0, xp.power(x, xp.abs(y)))

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        # A power of zero has slope zero even at x = 0, so that the derivatives of a polynomial end in zeros, not NaN.
        return (
            lambda: dout * y * x ** select(y == 0, y, y - 1),
            lambda: dout * out * log(select(x > 0, x, 1)),
        )


class Neg(Unary):
    """Return `-x`."""

    kinds = NUMBER

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return -x

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return -dout


class Sign(Unary):
    """Return -1, 0 or 1 by the sign of `x`."""

    differentiable = False

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x if x.dtype == bool else xp.sign(x)


class Abs(Unary):
    """Return `|x|`."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.abs(x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout * (sign(x).conj() if x.dtype.kind == "c" else sign(x))


class Maximum(Binary):
    """Return the larger of each pair of elements, broadcast and promoted as in `Add`.

    A NaN in either gives NaN. At a tie each gets half of the gradient. For the largest along an axis, see `ReduceMax`.

    Example:
        >>> ops.Maximum()(Tensor([1, 5]), 3).tolist()
        [3, 5]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.maximum(x, y)

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        share = select(x == y, dout / 2, dout) if dout.dtype.kind == "f" else dout
        return lambda: masked(share, x == out), lambda: masked(share, y == out)


class Minimum(Maximum):
    """Return the smaller of each pair of elements, broadcast and promoted as in `Add`.

    A NaN in either gives NaN. At a tie each gets half of the gradient. For the smallest along an axis, see `ReduceMin`.

    Example:
        >>> ops.Minimum()(Tensor([1, 5]), 3).tolist()
        [1, 3]
    """

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.minimum(x, y)


def _scaled(x: Any, alpha: TensorOrNumber) -> TensorLike:
    if type(alpha) is int and alpha == 1:
        return x
    return (as_tensor(x) if isinstance(x, list | tuple) else x) * alpha


def add(input: TensorLike, other: TensorLike, *, alpha: TensorOrNumber = 1) -> Tensor:
    """Return `input + alpha * other`."""
    return Add()(input, _scaled(other, alpha))


def sub(input: TensorLike, other: TensorLike, *, alpha: TensorOrNumber = 1) -> Tensor:
    """Return `input - alpha * other`."""
    return Sub()(input, _scaled(other, alpha))


def mul(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input * other`."""
    return Mul()(input, other)


def div(input: TensorLike, other: TensorLike, *, rounding_mode: str | None = None) -> Tensor:
    """Return `input / other`, rounded down with "floor" or toward zero with "trunc"."""
    if rounding_mode is None:
        return Div()(input, other)
    if require_choice("div", "rounding_mode", rounding_mode, ("floor", "trunc")) == "floor":
        return floor_div(input, other)
    return truncate_div(input, other)


def truncate_div(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x / y` rounded toward zero."""
    return TruncateDiv()(x, y)


def fmod(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the remainder of `input / other` that has the sign of `input`."""
    return Mod()(input, other)


def floor_div(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input // other`."""
    return FloorDiv()(input, other)


def floor_mod(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input % other`."""
    return FloorMod()(input, other)


def pow(input: TensorLike, exponent: TensorLike) -> Tensor:
    """Return `input ** exponent`."""
    if is_tensor(input) and input.dtype is dtypes.bool_:  # which only the class refuses
        input, exponent = promote("pow", input, exponent)
    return Pow()(input, exponent)


def neg(input: Tensor) -> Tensor:
    """Return `-input`."""
    return Neg()(input)


def positive(input: Tensor) -> Tensor:
    """Return `+input`."""
    require_kind("positive", "input", require_tensor("positive", "input", input).dtype, NUMBER)
    return input


def sign(input: Tensor) -> Tensor:
    """Return -1, 0 or 1 by the sign of each element."""
    return Sign()(input)


def abs(input: Tensor) -> Tensor:
    """Return the absolute value of each element."""
    return Abs()(input)


def maximum(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the larger of each pair of elements."""
    return Maximum()(input, other)


def minimum(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the smaller of each pair of elements."""
    return Minimum()(input, other)


tensor_add = add
subtract = tensor_sub = sub
multiply = tensor_mul = mul
divide = true_divide = tensor_div = div
floor_divide = floordiv = tensor_floordiv = floor_div
remainder = floormod = tensor_mod = floor_mod
truncate_mod = fmod
pows = tensor_pow = pow
negative = neg_tensor = neg
absolute = abs
sgn = sign
