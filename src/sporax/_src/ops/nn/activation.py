"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar

import jax
import numpy as np

from sporax._src.backend.arrays import namespace, on_host, widened
from sporax._src.backend.kernels import fused
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    FLOAT,
    INEXACT,
    REAL,
    as_axis,
    name_of,
    require_choice,
    require_kind,
    require_number,
    require_rank,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.ops.base.arithmetic import maximum, minimum
from sporax._src.ops.base.comparison import select
from sporax._src.ops.base.elementary import tanh
from sporax._src.ops.base.elementwise import Unary, as_floating
from sporax._src.ops.base.joining import Cut

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "ReLU", "ReLUV2", "ReLU6", "Sigmoid", "SiLU", "GeLU", "Gelu", "FastGeLU", "FastGelu", "Elu", "CeLU", "SeLU",
    "Softplus", "Softsign", "Mish", "HSigmoid", "HSwish", "HShrink", "SoftShrink", "PReLU", "GLU", "Swiglu", "relu",
    "relu6", "leaky_relu", "sigmoid", "logsigmoid", "silu", "gelu", "fast_gelu", "elu", "celu", "selu", "softplus",
    "softsign", "mish", "hardsigmoid", "hardswish", "hardtanh", "hardshrink", "softshrink", "soft_shrink", "tanhshrink",
    "threshold", "prelu", "glu", "swiglu",
]  # fmt: skip


_FEW = 1 << 13


class Activation(Unary):
    """A function of each element. `pull(xp, x, out, dout)` gives the gradient; both work in at least float32."""

    kinds = FLOAT
    pull: Callable[..., Array]

    def kernel(self, x: Array) -> Array:
        if self.is_native(x):
            return fused.activate(x, self.definition, None)
        return self.plain(x)

    def plain(self, x: Array) -> Array:
        """The kernel, in the array's own library."""
        return self.compute(namespace(x), widened(x)).astype(x.dtype, copy=False)

    def is_native(self, x: Array) -> bool:
        """Tell whether a native kernel could be faster than NumPy. XLA does better by fusing."""
        return on_host(x) and x.size > _FEW and type(self) in FUSABLE

    @property
    def definition(self) -> fused.Activation:
        """One of `FUSABLE`, as kernels take it."""
        return fused.Activation(FUSABLE[type(self)], self.plain, lambda x, dout: self.pull(namespace(x), x, x, dout))

    def infer(self, x: Value) -> Value:
        return Value(None, x.shape, x.dtype)

    def vjp(self, x: Tensor, out: Tensor, dout: Tensor) -> Tensor:
        return apply(ActivationGrad(self), x, out, dout)


class ActivationGrad(Primitive):
    """The gradient of an activation, in one pass over its input, its output and the output's gradient."""

    tier = Tier.EITHER
    elementwise = True

    def __init__(self, forward: Activation) -> None:
        super().__init__(f"{forward.name}Grad")
        self.forward = forward

    @property
    def key(self) -> Hashable:
        return ActivationGrad, self.forward.key

    def kernel(self, x: Array, out: Array, dout: Array) -> Array:
        if self.forward.is_native(x):
            return fused.activate(x, self.forward.definition, dout)
        return self.forward.pull(namespace(x), widened(x), widened(out), widened(dout)).astype(x.dtype, copy=False)

    def infer(self, x: Value, out: Value, dout: Value) -> Value:
        return Value(None, x.shape, x.dtype)


def _sigmoid(xp: ModuleType, x: Array) -> Array:
    return 1 / (1 + np.exp(-x)) if xp is np else jax.nn.sigmoid(x)


class ReLU(Activation):
    """Return `max(x, 0)` for each element. The gradient at zero is zero.

    Example:
        >>> ops.ReLU()(Tensor([-1.0, 0.0, 2.0])).tolist()
        [0.0, 0.0, 2.0]
    """

    kinds = REAL

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.maximum(x, 0)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where(out > 0, dout, 0)


class ReLUV2(Primitive):
    """Return `max(x, 0)`, and a uint8 mask of the positive elements."""

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return relu(x), (x > 0).astype(dtypes.uint8)


class ReLU6(Activation):
    """Limit `x` to between 0 and 6."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.clip(x, 0, 6)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where((x > 0) & (x <= 6), dout, 0)


@dataclass(eq=False, repr=False)
class LeakyReLU(Activation):
    """Scale negative elements by `alpha`."""

    alpha: float
    kinds = REAL

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.where(x > 0, x, x * self.alpha)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        # MindSpore takes a maximum of the two lines, whose tie at zero shares the gradient.
        return xp.where(x > 0, dout, xp.where(x < 0, dout * self.alpha, dout * ((1 + self.alpha) / 2)))


class Sigmoid(Activation):
    """Return `1 / (1 + exp(-x))` for each element; integers become float32.

    Example:
        >>> ops.Sigmoid()(Tensor([-1000.0, 0.0, 1000.0])).tolist()
        [0.0, 0.5, 1.0]
    """

    kinds = INEXACT

    def __call__(self, input: Tensor) -> Tensor:
        return super().__call__(as_floating(input))

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return _sigmoid(xp, x)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return dout * out * (1 - out)


class SiLU(Activation):
    """Return `x * sigmoid(x)`."""

    steepness: ClassVar[float] = 1.0

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x * _sigmoid(xp, self.steepness * x)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        gate = _sigmoid(xp, self.steepness * x)
        return dout * gate * (1 + self.steepness * x * (1 - gate))


class FastGeLU(SiLU):
    """Return `x * sigmoid(1.702 * x)`."""

    steepness = 1.702


class GeLU(Activation):
    """Return `x` times the normal distribution function of `x`, approximated with tanh."""

    def _gate(self, xp: ModuleType, x: Array) -> Array:
        return 0.5 + 0.5 * xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x * self._gate(xp, x)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        gate = self._gate(xp, x)
        return dout * gate * (1 + (1 - gate) * x * (math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)))


Gelu, FastGelu = GeLU, FastGeLU


class ExactGeLU(GeLU):
    """Return `x` times the normal distribution function of `x`."""

    def _gate(self, xp: ModuleType, x: Array) -> Array:
        if xp is np:
            from scipy.special import ndtr  # slow to import

            return ndtr(x)
        return 0.5 + 0.5 * jax.lax.erf(x * math.sqrt(0.5))

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return dout * (self._gate(xp, x) + x * xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


# By their names in `fused.ACTIVATIONS`.
FUSABLE: dict[type[Primitive], str] = {kind: kind.name for kind in (ReLU, ReLU6, SiLU, ExactGeLU, GeLU)}


def _elu(xp: ModuleType, x: Array, alpha: float) -> Array:
    return xp.where(x > 0, x, alpha * xp.expm1(xp.minimum(x, 0)))


@dataclass(eq=False, repr=False)
class Elu(Activation):
    """Return `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        self.alpha = require_number(self, "alpha", self.alpha)

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return _elu(xp, x, self.alpha)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where(x > 0, dout, dout * (out + self.alpha))


class CeLU(Elu):
    """Return `x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha == 0:
            raise ValueError("CeLU needs an 'alpha' other than 0.")

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.where(x > 0, x, self.alpha * xp.expm1(xp.minimum(x, 0) / self.alpha))

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where(x > 0, dout, dout * (out / self.alpha + 1))


class SeLU(Activation):
    """The ELU, scaled so that it keeps a mean of 0 and a variance of 1."""

    kinds = REAL
    _ALPHA, _SCALE = 1.6732632423543772, 1.0507009873554805

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return self._SCALE * _elu(xp, x, self._ALPHA)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return dout * xp.where(x > 0, self._SCALE, out + self._SCALE * self._ALPHA)


class Softplus(Activation):
    """Return `log(1 + exp(x))`."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.logaddexp(x, 0)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return dout * _sigmoid(xp, x)


class Softsign(Activation):
    """Return `x / (1 + |x|)`."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x / (1 + xp.abs(x))

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return dout / xp.square(1 + xp.abs(x))


class Mish(Activation):
    """Return `x * tanh(softplus(x))`."""

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x * xp.tanh(xp.logaddexp(x, 0))

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        gate = xp.tanh(xp.logaddexp(x, 0))
        return dout * (gate + x * (1 - gate * gate) * _sigmoid(xp, x))


class HSigmoid(Activation):
    """Return `relu6(x + 3) / 6`."""

    kinds = REAL

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.clip(x + 3, 0, 6) / 6

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where(xp.abs(x) < 3, dout / 6, 0)


class HSwish(Activation):
    """Return `x * relu6(x + 3) / 6`."""

    kinds = REAL

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x * xp.clip(x + 3, 0, 6) / 6

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where(x < -3, 0, xp.where(x > 3, dout, dout * (x / 3 + 0.5)))


@dataclass(eq=False, repr=False)
class HShrink(Activation):
    """Zero the elements within `lambd` of zero."""

    lambd: float = 0.5

    def __post_init__(self) -> None:
        self.lambd = require_number(self, "lambd", int(self.lambd) if type(self.lambd) is bool else self.lambd)

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return xp.where(xp.abs(x) <= self.lambd, 0, x)

    def pull(self, xp: ModuleType, x: Array, out: Array, dout: Array) -> Array:
        return xp.where(xp.abs(x) <= self.lambd, 0, dout)


class SoftShrink(HShrink):
    """Move each element toward zero by at most `lambd`."""

    def __post_init__(self) -> None:
        self.lambd = require_number(self, "lambd", int(self.lambd) if type(self.lambd) is bool else self.lambd, 0)

    def compute(self, xp: ModuleType, x: Array) -> Array:
        return x - xp.clip(x, -self.lambd, self.lambd)


class PReLU(Primitive):
    """Scale negative elements by `weight`, which has one value, or one for each channel."""

    def __call__(self, input: Tensor, weight: Tensor) -> Tensor:
        require_kind(self, "input", require_tensor(self, "input", input).dtype, FLOAT)
        channels = input.shape[1] if input.ndim > 1 else 1
        if require_tensor(self, "weight", weight).shape not in ((), (1,), (channels,)):
            raise ValueError(
                f"PReLU needs a 'weight' of 1 or {channels} values for shape {input.shape}, but got {weight.shape}."
            )
        slopes = weight.reshape((weight.size,) + (1,) * (input.ndim - 2) if input.ndim else ())
        return select(input > 0, input, input * as_tensor(slopes, input.dtype))


def _halves(who: object, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    require_rank(who, "x", require_tensor(who, "x", x).shape, at_least=1)
    axis = as_axis(who, axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"{name_of(who)} needs an even length along axis {axis}, but got shape {x.shape}.")
    return apply(Cut(axis), x, (half, half))


@dataclass(eq=False, repr=False)
class GLU(Primitive):
    """Return the first half of an axis times the sigmoid of the second."""

    axis: int = -1

    def __call__(self, x: Tensor) -> Tensor:
        values, gates = _halves(self, x, self.axis)
        return values * sigmoid(gates)


class Swiglu(Primitive):
    """Return the SiLU of the first half of an axis times the second."""

    def __call__(self, input: Tensor, dim: int = -1) -> Tensor:
        gates, values = _halves(self, input, dim)
        return silu(gates) * values


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `max(input, 0)`."""
    out = ReLU()(input)
    if inplace:
        input[...] = out
    return out


def relu6(x: Tensor) -> Tensor:
    """Limit each element to between 0 and 6."""
    return ReLU6()(x)


def leaky_relu(input: Tensor, alpha: float = 0.2) -> Tensor:
    """Scale negative elements by `alpha`."""
    return LeakyReLU(require_number("leaky_relu", "alpha", alpha))(input)


def sigmoid(input: Tensor) -> Tensor:
    """Return `1 / (1 + exp(-input))`."""
    return Sigmoid()(input)


def logsigmoid(x: Tensor) -> Tensor:
    """Return the logarithm of the sigmoid, without underflow."""
    return -Softplus()(-require_tensor("logsigmoid", "x", x))


def silu(input: Tensor) -> Tensor:
    """Return `input * sigmoid(input)`."""
    return SiLU()(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Return `input` times its normal distribution function, which "tanh" approximates."""
    return (GeLU if require_choice("gelu", "approximate", approximate, ("none", "tanh")) == "tanh" else ExactGeLU)()(
        input
    )


def fast_gelu(x: Tensor) -> Tensor:
    """Return `x * sigmoid(1.702 * x)`."""
    return FastGeLU()(x)


def elu(input_x: Tensor, alpha: float = 1.0) -> Tensor:
    """The exponential linear unit; see `Elu`."""
    return Elu(alpha)(input_x)


def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """The continuously differentiable exponential linear unit; see `CeLU`."""
    return CeLU(alpha)(x)


def selu(input_x: Tensor) -> Tensor:
    """The scaled exponential linear unit; see `SeLU`."""
    return SeLU()(input_x)


def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """Return `log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` is above `threshold`."""
    scaled = require_tensor("softplus", "input", input) * beta
    return select(scaled > threshold, input, Softplus()(scaled) / beta)


def softsign(x: Tensor) -> Tensor:
    """Return `x / (1 + |x|)`."""
    return Softsign()(x)


def mish(x: Tensor) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    return Mish()(x)


def hardsigmoid(input: Tensor) -> Tensor:
    """Return `relu6(input + 3) / 6`."""
    return HSigmoid()(input)


def hardswish(input: Tensor) -> Tensor:
    """Return `input * hardsigmoid(input)`."""
    return HSwish()(input)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """Limit each element to between `min_val` and `max_val`."""
    require_number("hardtanh", "max_val", max_val, require_number("hardtanh", "min_val", min_val))
    return minimum(maximum(require_tensor("hardtanh", "input", input), min_val), max_val)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Zero the elements within `lambd` of zero."""
    return HShrink(lambd)(input)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each element toward zero by at most `lambd`."""
    return SoftShrink(lambd)(input)


soft_shrink = softshrink


def tanhshrink(input: Tensor) -> Tensor:
    """Return `input - tanh(input)`."""
    return input - tanh(input)


def threshold(input: Tensor, thr: float, value: float) -> Tensor:
    """Replace the elements that are not above `thr` with `value`."""
    require_number("threshold", "value", value)
    return select(require_tensor("threshold", "input", input) > require_number("threshold", "thr", thr), input, value)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Scale negative elements by `weight`; see `PReLU`."""
    return PReLU()(input, weight)


def glu(x: Tensor, axis: int = -1) -> Tensor:
    """Return the first half of an axis times the sigmoid of the second."""
    return GLU(axis)(x)


def swiglu(input: Tensor, dim: int = -1) -> Tensor:
    """Return the SiLU of the first half of an axis times the second."""
    return Swiglu()(input, dim)
