"""The special functions of probability and physics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jax.scipy import special

from sporax._src.backend.arrays import on_host, widened
from sporax._src.core.checks import (
    FLOAT,
    INEXACT,
    broadcast_shapes,
    require_int,
    require_kind,
    require_number,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.promotion import promote
from sporax._src.core.typing import TensorLike
from sporax._src.ops.base.comparison import select
from sporax._src.ops.base.elementary import exp, log
from sporax._src.ops.base.elementwise import Binary, Unary, as_floating
from sporax._src.ops.math.rounding import clamp

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Erf", "Erfc", "Erfinv", "Lgamma", "Digamma", "Mvlgamma", "Sinc", "BesselI0", "BesselI0e", "BesselI1", "BesselI1e",
    "Igamma", "Igammac", "Zeta", "Polygamma", "Xlogy", "Logit", "erf", "erfc", "erfinv", "lgamma", "digamma",
    "polygamma", "mvlgamma", "sinc", "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "igamma", "igammac", "zeta",
    "xlogy", "logit", "i0", "Betainc", "erfinv_",
]  # fmt: skip


class _Special(Unary):
    tier = Tier.XLA
    kinds = FLOAT

    def kernel(self, x: Array) -> Array:
        return self.compute(widened(x)).astype(x.dtype)


class _SpecialOfTwo(Binary):
    tier = Tier.XLA
    kinds = FLOAT
    floating = True

    def kernel(self, x: Array, y: Array) -> Array:
        return self.compute(widened(x), widened(y)).astype(x.dtype)


class Erf(_Special):
    """Return the error function."""

    tier = Tier.EITHER  # models spell out GELU with it, on shapes that vary

    def compute(self, x: Array) -> Array:
        if not on_host(x):
            return special.erf(x)
        from scipy.special import erf  # which takes a tenth of a second to import

        return erf(x)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return dout * (exp(-x * x) * (2 / math.sqrt(math.pi)))


class Erfc(_Special):
    """Return one minus the error function, accurately also where that is tiny."""

    def compute(self, x: Array) -> Array:
        return special.erfc(x)


class Erfinv(_Special):
    """Return the inverse of the error function."""

    def compute(self, x: Array) -> Array:
        return special.erfinv(x)


class Lgamma(_Special):
    """Return the logarithm of the absolute value of the gamma function."""

    def compute(self, x: Array) -> Array:
        return special.gammaln(x)


class Digamma(_Special):
    """Return the derivative of `Lgamma`."""

    def compute(self, x: Array) -> Array:
        return special.digamma(x)


@dataclass(eq=False, repr=False)
class Mvlgamma(_Special):
    """Return the logarithm of the gamma function of `p` variables."""

    p: int

    def __post_init__(self) -> None:
        require_int(self, "p", self.p, at_least=1)

    def compute(self, x: Array) -> Array:
        return special.multigammaln(x, self.p)


class Sinc(_Special):
    """Return `sin(pi * x) / (pi * x)`, and one at zero."""

    def compute(self, x: Array) -> Array:
        return jnp.sinc(x)


class BesselI0(_Special):
    """Return the modified Bessel function of order zero."""

    def compute(self, x: Array) -> Array:
        return special.i0(x)


class BesselI0e(_Special):
    """Return `BesselI0` times `exp(-|x|)`."""

    def compute(self, x: Array) -> Array:
        return special.i0e(x)


class BesselI1(_Special):
    """Return the modified Bessel function of order one."""

    def compute(self, x: Array) -> Array:
        return special.i1(x)


class BesselI1e(_Special):
    """Return `BesselI1` times `exp(-|x|)`."""

    def compute(self, x: Array) -> Array:
        return special.i1e(x)


class Igamma(_SpecialOfTwo):
    """Return the lower regularised incomplete gamma function of `(a, x)`."""

    def compute(self, a: Array, x: Array) -> Array:
        return special.gammainc(a, x)


class Igammac(_SpecialOfTwo):
    """Return the upper regularised incomplete gamma function of `(a, x)`."""

    def compute(self, a: Array, x: Array) -> Array:
        return special.gammaincc(a, x)


class Zeta(_SpecialOfTwo):
    """Return the Hurwitz zeta function of `(x, q)`."""

    def compute(self, x: Array, q: Array) -> Array:
        return special.zeta(x, q)


class Polygamma(_SpecialOfTwo):
    """Return the derivative of order `n` of `Digamma`, given `(n, x)`."""

    def compute(self, n: Array, x: Array) -> Array:
        return special.polygamma(n.astype(np.int32), x)


class LogBeta(_SpecialOfTwo):
    """Return `lgamma(x) + lgamma(y) - lgamma(x + y)`, without the cancellation."""

    def compute(self, x: Array, y: Array) -> Array:
        return special.betaln(x, y)


class Betainc(Primitive):
    """Return the regularised incomplete beta function of `(a, b, x)`. Only `x` gets a gradient."""

    elementwise = True

    def __call__(self, a: Tensor, b: Tensor, x: Tensor) -> Tensor:
        a, b, x = promote(self, a, b, x, floating=True)
        require_kind(self, "x", x.dtype, FLOAT)
        broadcast_shapes(self, a.shape, b.shape, x.shape)
        return apply(self, a, b, x)

    def kernel(self, a: Array, b: Array, x: Array) -> Array:
        return special.betainc(widened(stop_gradient(a)), widened(stop_gradient(b)), widened(x)).astype(x.dtype)


class Xlogy(Binary):
    """Return `x * log(y)`, and zero where `x` is zero."""

    kinds = INEXACT
    floating = True

    def compute(self, xp: ModuleType, x: Array, y: Array) -> Array:
        return xp.where((x == 0) & (y == y), x, x * xp.log(y))

    def vjp(self, x: Tensor, y: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        safe = select((x == 0) & (y <= 0), 1, y)
        return lambda: dout * log(safe), lambda: dout * x / safe


@dataclass(eq=False, repr=False)
class Logit(Primitive):
    """Return `log(x / (1 - x))`. Unless `eps` is negative, `x` is first kept that far from zero and one."""

    eps: float = -1.0

    def __call__(self, input: Tensor) -> Tensor:
        require_kind(self, "input", require_tensor(self, "input", input).dtype, FLOAT)
        x = input if require_number(self, "eps", self.eps) < 0 else clamp(input, self.eps, 1 - self.eps)
        return log(x / (1 - x))


def erf(input: Tensor) -> Tensor:
    """Return the error function of each element."""
    return Erf()(as_floating(input))


def erfc(input: Tensor) -> Tensor:
    """Return one minus the error function of each element."""
    return Erfc()(as_floating(input))


def erfinv(input: Tensor) -> Tensor:
    """Return the inverse error function of each element."""
    return Erfinv()(as_floating(input))


def lgamma(input: Tensor) -> Tensor:
    """Return `log(|gamma(input)|)`."""
    return Lgamma()(as_floating(input))


def digamma(input: Tensor) -> Tensor:
    """Return the derivative of `lgamma`."""
    return Digamma()(as_floating(input))


def polygamma(n: int | Tensor, input: Tensor) -> Tensor:
    """Return the derivative of order `n` of `digamma`."""
    return Polygamma()(n, input)


def mvlgamma(input: Tensor, p: int) -> Tensor:
    """Return the logarithm of the gamma function of `p` variables."""
    return Mvlgamma(p)(as_floating(input))


def sinc(input: Tensor) -> Tensor:
    """Return `sin(pi * input) / (pi * input)`, and one at zero."""
    return Sinc()(as_floating(input))


def bessel_i0(x: Tensor) -> Tensor:
    """Return the modified Bessel function of order zero."""
    return BesselI0()(as_floating(x))


def bessel_i0e(x: Tensor) -> Tensor:
    """Return `bessel_i0(x) * exp(-|x|)`."""
    return BesselI0e()(as_floating(x))


def bessel_i1(x: Tensor) -> Tensor:
    """Return the modified Bessel function of order one."""
    return BesselI1()(as_floating(x))


def bessel_i1e(x: Tensor) -> Tensor:
    """Return `bessel_i1(x) * exp(-|x|)`."""
    return BesselI1e()(as_floating(x))


def igamma(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the lower regularised incomplete gamma function."""
    return Igamma()(input, other)


def igammac(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the upper regularised incomplete gamma function."""
    return Igammac()(input, other)


def zeta(input: TensorLike, other: TensorLike) -> Tensor:
    """Return the Hurwitz zeta function."""
    return Zeta()(input, other)


def xlogy(input: TensorLike, other: TensorLike) -> Tensor:
    """Return `input * log(other)`, and zero where `input` is zero."""
    return Xlogy()(input, other)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Return the inverse of the sigmoid; see `Logit`."""
    return Logit(-1.0 if eps is None else eps)(as_floating(input))


i0 = bessel_i0


def erfinv_(input: Tensor) -> Tensor:
    """Do `erfinv` in place."""
    return require_tensor("erfinv_", "input", input).erfinv_()
