"""Infinities, NaN, signs of zero and nearness: what sets floating point apart from the real numbers."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import ml_dtypes

from sporax._src.backend.arrays import is_integral, widened
from sporax._src.core.checks import (
    BOOL,
    FLOAT,
    REAL,
    require_kind,
    require_number,
    require_tensor,
    require_type,
)
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Primitive
from sporax._src.core.promotion import promote
from sporax._src.core.typing import TensorLike
from sporax._src.ops.base.arithmetic import abs
from sporax._src.ops.base.comparison import Predicate, select
from sporax._src.ops.base.elementwise import Binary, Unary

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "IsNan", "IsInf", "IsFinite", "IsClose", "ApproximateEqual", "NextAfter", "Fmax", "Fmin", "NanToNum", "isnan",
    "isinf", "isfinite", "isposinf", "isneginf", "signbit", "copysign", "isclose", "approximate_equal", "nextafter",
    "fmax", "fmin", "nan_to_num",
]  # fmt: skip


class _Test(Unary):
    differentiable = False


class IsNan(_Test):
    """Tell which elements are NaN."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.isnan(x)


class IsInf(_Test):
    """Tell which elements are infinite."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.isinf(x)


class IsFinite(_Test):
    """Tell which elements are neither infinite nor NaN."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.isfinite(x)


class _SignBit(_Test):
    kinds = BOOL + REAL

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x < 0 if is_integral(x) else xp.signbit(x)


@dataclass(eq=False, repr=False)
class IsClose(Predicate):
    """Tell where `|x - y| <= atol + rtol * |y|`."""

    rtol: float = 1e-5
    atol: float = 1e-8
    equal_nan: bool = False

    def __post_init__(self) -> None:
        require_number(self, "rtol", self.rtol, low=0)
        require_number(self, "atol", self.atol, low=0)
        require_type(self, "equal_nan", self.equal_nan, bool)

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.isclose(widened(x), widened(y), self.rtol, self.atol, self.equal_nan)


@dataclass(eq=False, repr=False)
class ApproximateEqual(Predicate):
    """Tell where `|x - y| < tolerance`."""

    tolerance: float = 1e-5
    kinds = FLOAT

    def __post_init__(self) -> None:
        require_number(self, "tolerance", self.tolerance)

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.abs(x - y) < self.tolerance


class NextAfter(Binary):
    """Return the neighbour of `x` in the direction of `y`."""

    kinds = FLOAT
    takes_half = True

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.nextafter(x, y)

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout


class Fmax(Primitive):
    """Like `Maximum`, but a number wins over NaN, and `x` has the gradient at a tie."""

    def __call__(self, x: TensorLike, y: TensorLike) -> Tensor:
        x, y = promote(self, x, y)
        return select((x >= y) | isnan(y), x, y)


class Fmin(Primitive):
    """Like `Minimum`, but a number wins over NaN, and `x` has the gradient at a tie."""

    def __call__(self, x: TensorLike, y: TensorLike) -> Tensor:
        x, y = promote(self, x, y)
        return select((x <= y) | isnan(y), x, y)


@dataclass(eq=False, repr=False)
class NanToNum(Primitive):
    """Replace NaN and the infinities: by default with zero and the most extreme numbers of the type."""

    nan: float | None = None
    posinf: float | None = None
    neginf: float | None = None

    def __call__(self, input: Tensor) -> Tensor:
        require_kind(self, "input", require_tensor(self, "input", input).dtype, BOOL + REAL)
        if input.dtype.kind != "f":
            return input.copy()
        largest = float(ml_dtypes.finfo(input.dtype.numpy).max)
        x = select(isposinf(input), largest if self.posinf is None else self.posinf, input)
        x = select(isneginf(input), -largest if self.neginf is None else self.neginf, x)
        return select(isnan(input), self.nan or 0, x)


def isnan(input: Tensor) -> Tensor:
    """Tell which elements are NaN."""
    return IsNan()(input)


def isinf(input: Tensor) -> Tensor:
    """Tell which elements are infinite."""
    return IsInf()(input)


def isfinite(input: Tensor) -> Tensor:
    """Tell which elements are neither infinite nor NaN."""
    return IsFinite()(input)


def isposinf(input: Tensor) -> Tensor:
    """Tell which elements are plus infinity."""
    return isinf(input) & (input > 0)


def isneginf(input: Tensor) -> Tensor:
    """Tell which elements are minus infinity."""
    return isinf(input) & (input < 0)


def signbit(input: Tensor) -> Tensor:
    """Tell which elements have a minus sign, as -0.0 does."""
    return _SignBit()(input)


def copysign(x: TensorLike, other: TensorLike) -> Tensor:
    """Return the magnitude of `x` with the sign of `other`."""
    x, other = promote("copysign", x, other, floating=True)
    return select(signbit(other), -abs(x), abs(x))


def isclose(
    input: TensorLike, other: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Tell where `|input - other| <= atol + rtol * |other|`."""
    return IsClose(rtol, atol, equal_nan)(input, other)


def approximate_equal(x: TensorLike, y: TensorLike, tolerance: float = 1e-5) -> Tensor:
    """Tell where `|x - y| < tolerance`."""
    return ApproximateEqual(tolerance)(x, y)


def nextafter(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the neighbour of each element in the direction of `other`."""
    return NextAfter()(input, other)


def fmax(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the larger of each pair of elements, passing over NaN."""
    return Fmax()(input, other)


def fmin(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the smaller of each pair of elements, passing over NaN."""
    return Fmin()(input, other)


def nan_to_num(
    input: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities; see `NanToNum`."""
    return NanToNum(nan, posinf, neginf)(input)
