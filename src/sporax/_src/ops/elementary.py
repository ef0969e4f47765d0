"""Powers, exponentials and logarithms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from sporax._src.backend.arrays import is_integral
from sporax._src.core.checks import (
    INEXACT,
    NUMBER,
)
from sporax._src.core.ir import Array
from sporax._src.ops.elementwise import Unary, as_floating

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor

__all__ = [
    "Square", "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log", "Tanh", "square", "sqrt", "rsqrt", "reciprocal", "exp",
    "log", "tanh",
]  # fmt: skip


class Square(Unary):
    """Return `x * x`."""

    def compute(self, xp: Any, x: Array) -> Array:
        return x * x

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout * (x * 2)


class Sqrt(Unary):
    """Return the square root; integers become float32."""

    kinds = NUMBER

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.sqrt(x.astype(np.float32) if is_integral(x) else x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout / (out * 2)


class Rsqrt(Unary):
    """Return one over the square root."""

    kinds = INEXACT

    def compute(self, xp: Any, x: Array) -> Array:
        return 1 / np.sqrt(x) if xp is np else jax.lax.rsqrt(x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout * (out * out * out * -0.5)


class Reciprocal(Unary):
    """Return `1 / x`; integers become float32."""

    def compute(self, xp: Any, x: Array) -> Array:
        return 1 / (x.astype(np.float32) if is_integral(x) else x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return -dout * out * out


class Exp(Unary):
    """Return `e ** x`."""

    kinds = INEXACT

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.exp(x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout * out


class Log(Unary):
    """Return the natural logarithm."""

    kinds = INEXACT

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.log(x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout / x


class Tanh(Unary):
    """Return the hyperbolic tangent."""

    kinds = INEXACT

    def compute(self, xp: Any, x: Array) -> Array:
        return xp.tanh(x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout * (1 - out * out)


def square(input: Tensor) -> Tensor:
    """Return the square of each element."""
    return Square()(input)


def sqrt(x: Tensor) -> Tensor:
    """Return the square root of each element."""
    return Sqrt()(x)


def rsqrt(input: Tensor) -> Tensor:
    """Return one over the square root of each element."""
    return Rsqrt()(as_floating(input))


def reciprocal(input: Tensor) -> Tensor:
    """Return one over each element."""
    return Reciprocal()(input)


def exp(input: Tensor) -> Tensor:
    """Return the exponential of each element."""
    return Exp()(as_floating(input))


def log(input: Tensor) -> Tensor:
    """Return the natural logarithm of each element."""
    return Log()(as_floating(input))


def tanh(input: Tensor) -> Tensor:
    """Return the hyperbolic tangent of each element."""
    return Tanh()(as_floating(input))
